// Turns pointer and keyboard input into the points and boxes of a prompt, in grid cells.

import { ARROW_DIRECTIONS, DRAG_THRESHOLD_PIXELS } from "../dashboard/viewer/camera.js";

const CURSOR_STEP_PIXELS = 12;

export class PromptInput {
  /** The points whose masks have not arrived yet. */
  pendingPoints = [];
  /** The keyboard cursor, once an arrow key has been pressed. */
  cursor = null;
  #corner = null;
  #oppositeCorner = null;

  /** `onPrompt` receives `{point}` or `{box}`, and returns a promise of its completion. */
  constructor(pane, { isActive, onPrompt, onChange }) {
    Object.assign(this, { pane, isActive, onPrompt, onChange });
    const { element } = pane;
    element.addEventListener("contextmenu", (event) => isActive() && event.preventDefault());
    element.addEventListener("pointerdown", (event) => {
      this.reset();
      // A second pointer starts a pinch, which cancels the box.
      if (isActive() && event.isPrimary && event.button === 0) this.#corner = this.#convertEvent(event);
    });
    element.addEventListener("pointermove", (event) => {
      if (!this.#corner || !event.buttons) return;
      this.#oppositeCorner = this.#convertEvent(event);
      onChange();
    });
    element.addEventListener("pointerup", () => this.#submitBox());
    element.addEventListener("pointercancel", () => this.reset());
  }

  /** The box being drawn, as [left, top, right, bottom]. */
  get draggedBox() {
    const [a, b] = [this.#corner, this.#oppositeCorner];
    return a && b && [Math.min(a.x, b.x), Math.min(a.y, b.y), Math.max(a.x, b.x), Math.max(a.y, b.y)];
  }

  reset() {
    this.cursor = this.#corner = this.#oppositeCorner = null;
  }

  async submitPoint({ x, y }, isPositive) {
    const point = { x, y, is_positive: isPositive };
    this.pendingPoints.push(point);
    this.onChange();
    await this.onPrompt({ point });
    this.pendingPoints.shift();
    this.onChange();
  }

  /** Handles the keys of the keyboard cursor, and returns whether `shortcut` is one of them. */
  handleShortcut(shortcut) {
    if (!this.isActive() || !(shortcut in ARROW_DIRECTIONS || ["Space", "x", "b"].includes(shortcut))) return false;
    const { clientWidth, clientHeight } = this.pane.element;
    this.cursor ??= this.#convertPoint({ x: clientWidth / 2, y: clientHeight / 2 });
    if (shortcut in ARROW_DIRECTIONS) this.#moveCursor(...ARROW_DIRECTIONS[shortcut]);
    else if (shortcut !== "b") this.submitPoint(this.cursor, shortcut === "Space");
    else if (this.#corner) this.#submitBox();
    else this.#corner = this.cursor;
    this.onChange();
    return true;
  }

  #moveCursor(signX, signY) {
    const { element, planeTransforms, state } = this.pane;
    const { x, y } = planeTransforms[0].transformPoint(this.cursor);
    const target = { x: x + signX * CURSOR_STEP_PIXELS, y: y + signY * CURSOR_STEP_PIXELS };
    this.cursor = this.#convertPoint(target);
    if (this.#corner) this.#oppositeCorner = this.cursor;
    const isOutside = target.x < 0 || target.y < 0 || target.x > element.clientWidth || target.y > element.clientHeight;
    if (isOutside) state.camera.panBy(-signX / 4, -signY / 4);
  }

  #submitBox() {
    const box = this.draggedBox;
    const minSide = DRAG_THRESHOLD_PIXELS * this.pane.baseLayer.cellsPerPixel;
    this.#corner = this.#oppositeCorner = null;
    if (box && Math.min(box[2] - box[0], box[3] - box[1]) >= minSide) this.onPrompt({ box });
    this.onChange();
  }

  #convertEvent({ offsetX, offsetY }) {
    return this.#convertPoint({ x: offsetX, y: offsetY });
  }

  /** Returns the grid point at `point` (CSS pixels), clamped to the photo. */
  #convertPoint(point) {
    const { x, y } = this.pane.planeTransforms[0].inverse().transformPoint(point);
    const { width, height } = this.pane.scene;
    return { x: Math.min(Math.max(x, 0), width), y: Math.min(Math.max(y, 0), height) };
  }
}
