// Zoom and pan, shared by all panes. `x` and `y` are the scene's offset as fractions of the pane size.

const MAX_ZOOM = 24;
export const DRAG_THRESHOLD_PIXELS = 4;
export const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Camera {
  zoom = 1;
  x = 0;
  y = 0;

  constructor(onChange) {
    this.onChange = onChange;
  }

  /** Multiplies the zoom by `factor` about the fixed point (`x`, `y`), relative to the pane's center. */
  zoomBy(factor, x = 0, y = 0) {
    const clampedFactor = Math.min(Math.max(this.zoom * factor, 1), MAX_ZOOM) / this.zoom;
    this.zoom *= clampedFactor;
    this.panBy((this.x - x) * (clampedFactor - 1), (this.y - y) * (clampedFactor - 1));
  }

  panBy(deltaX, deltaY) {
    const maxOffset = Math.min(this.zoom - 1, this.zoom / 2);
    const clampOffset = (offset) => Math.min(Math.max(offset, -maxOffset), maxOffset);
    [this.x, this.y] = [clampOffset(this.x + deltaX), clampOffset(this.y + deltaY)];
    this.onChange();
  }

  resetZoom() {
    this.zoomBy(0);
  }

  setViewport({ zoom, x, y }) {
    this.zoomBy(zoom / this.zoom);
    this.panBy(x - this.x, y - this.y);
  }

  /**
   * Handles wheel, drag and pinch on `element`. Calls `onTap` for a press that is not a drag.
   * While `isDrawing()`, the primary button neither pans nor resets the zoom.
   */
  bindGestures(element, onTap, isDrawing = () => false) {
    const activePointers = new Map();
    let dragDistance = 0;
    const normalizePosition = ({ offsetX, offsetY }) => ({
      x: offsetX / element.clientWidth - 0.5,
      y: offsetY / element.clientHeight - 0.5,
    });
    const computeDistance = (a, b) => Math.hypot((a.x - b.x) * element.clientWidth, (a.y - b.y) * element.clientHeight);
    element.addEventListener("wheel", (event) => {
      event.preventDefault();
      const { x, y } = normalizePosition(event);
      this.zoomBy(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 400)), x, y);
    });
    element.addEventListener("dblclick", () => isDrawing() || this.resetZoom());
    element.addEventListener("pointerdown", (event) => {
      element.setPointerCapture(event.pointerId);
      activePointers.set(event.pointerId, normalizePosition(event));
      dragDistance = 0;
    });
    element.addEventListener("pointermove", (event) => {
      const [previous, current] = [activePointers.get(event.pointerId), normalizePosition(event)];
      if (!previous) return;
      activePointers.set(event.pointerId, current);
      dragDistance += computeDistance(previous, current);
      const pivot = [...activePointers.values()].find((pointer) => pointer !== current);
      if (pivot) this.zoomBy(computeDistance(current, pivot) / computeDistance(previous, pivot) || 1, pivot.x, pivot.y);
      else if (!isDrawing() || event.buttons !== 1) this.panBy(current.x - previous.x, current.y - previous.y);
    });
    element.addEventListener("pointercancel", (event) => activePointers.delete(event.pointerId));
    element.addEventListener("pointerup", (event) => {
      if (activePointers.delete(event.pointerId) && dragDistance < DRAG_THRESHOLD_PIXELS) onTap(event);
    });
  }
}
