// Keyboard shortcuts and zoom buttons. A control declares its shortcuts in aria-keyshortcuts.

import { ARROW_DIRECTIONS } from "./camera.js";

const PAN_STEP_FRACTION = 0.15;
const ZOOM_STEP = 1.5;
const KEY_NAMES = { "+": "Plus", " ": "Space" };

/** Returns the event's shortcut, such as "e", "Shift+ArrowUp" or "Control+Shift+z". The Command key counts as Control. */
function formatShortcut(event) {
  const { key, shiftKey } = event;
  const hasControl = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  const isCharacter = key.length === 1;
  const name = KEY_NAMES[key] ?? (hasControl && isCharacter ? key.toLowerCase() : key);
  // Some layouts need Alt for a character such as "]", so Alt counts only with other keys.
  const modifiers = [hasControl && "Control", event.altKey && !isCharacter && "Alt", shiftKey && (hasControl || !isCharacter) && "Shift"];
  return [...modifiers.filter(Boolean), name].join("+");
}

/** Returns whether the element with keyboard focus handles `shortcut` itself. */
function isNativeShortcut(target, shortcut) {
  if (target.matches("select") || document.querySelector("dialog[open]")) return true;
  if (shortcut === "Escape") return Boolean(document.querySelector(":popover-open"));
  if (shortcut === "Enter" || shortcut === "Space") return target.matches(":is(a, button, input, summary):focus-visible");
  return shortcut in ARROW_DIRECTIONS && target.matches("input:focus-visible");
}

/** `handleShortcut(shortcut, isRepeat)` has priority over the controls in `viewer`, and returns whether it handled the shortcut. */
export function bindShortcuts(viewer, camera, handleShortcut) {
  document.getElementById("zoom-in").addEventListener("click", () => camera.zoomBy(ZOOM_STEP));
  document.getElementById("zoom-out").addEventListener("click", () => camera.zoomBy(1 / ZOOM_STEP));
  document.getElementById("zoom-reset").addEventListener("click", () => camera.resetZoom());

  document.addEventListener("keydown", (event) => {
    const shortcut = formatShortcut(event);
    if (isNativeShortcut(event.target, shortcut)) return;
    if (shortcut === `Shift+${event.key}` && event.key in ARROW_DIRECTIONS) {
      camera.panBy(...ARROW_DIRECTIONS[event.key].map((sign) => -sign * PAN_STEP_FRACTION));
    } else if (!handleShortcut(shortcut, event.repeat)) {
      const controls = [...viewer.querySelectorAll("[aria-keyshortcuts]")];
      const control = controls.find(({ ariaKeyShortcuts }) => ariaKeyShortcuts.split(" ").includes(shortcut));
      if (!control) return;
      control.click();
    }
    event.preventDefault();
  });
  // A clicked control must not keep the focus, or it would take the arrow keys, Space and Enter.
  viewer.addEventListener("click", ({ target, detail }) => detail && target.closest("input, button")?.blur());
}
