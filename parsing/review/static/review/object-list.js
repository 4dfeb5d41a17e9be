// The side panel's list of objects, nearest first.

import { createClassLabel, createElement } from "../dashboard/viewer/dom.js";
import { RESERVED_NAME } from "./class-picker.js";

/** Returns the list's heading. As on every other page, ignore regions do not count as objects. */
export function formatObjectCount(objects) {
  const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
  const regionCount = objects.filter(({ isIgnoreRegion, sceneClass }) => isIgnoreRegion || sceneClass.name === RESERVED_NAME).length;
  const objectText = formatCount(objects.length - regionCount, "object");
  if (regionCount) return `${objectText}, ${formatCount(regionCount, "ignore region")}`;
  return objects.length > 1 ? `${objectText}, nearest first` : objectText;
}

export class ObjectList {
  #rows = new Map();

  constructor(root, { onHover, onChoose }) {
    Object.assign(this, { root, onHover, onChoose });
  }

  renderDraft({ objects, selectedKey }, hoveredKey) {
    if (objects !== this.objects) {
      this.objects = objects;
      this.#rows = new Map(objects.toReversed().map((object) => [object.key, this.#createRow(object)]));
      this.root.replaceChildren(...this.#rows.values());
    }
    for (const [key, row] of this.#rows) {
      row.ariaSelected = key === selectedKey;
      row.classList.toggle("highlighted", key === hoveredKey);
    }
    // Scroll only if the list has its own scrollbar. In the stacked layout the viewport would move.
    if (this.root.scrollHeight > this.root.clientHeight && !this.root.matches(":hover")) {
      this.#rows.get(selectedKey)?.scrollIntoView({ block: "nearest" });
    }
  }

  #createRow({ key, sceneClass, score, rle, sourceIndex, isIgnoreRegion }) {
    const notes = [isIgnoreRegion && "ignore region", sourceIndex === null ? "added" : rle ? "reshaped" : score?.toFixed(2)];
    const handlers = { onclick: () => this.onChoose(key), onpointerenter: () => this.onHover(key), onpointerleave: () => this.onHover(null) };
    const note = createElement("small", { className: "muted" }, notes.filter(Boolean).join(" · "));
    return createElement("li", { role: "option", ...handlers }, createClassLabel(sceneClass), note);
  }
}
