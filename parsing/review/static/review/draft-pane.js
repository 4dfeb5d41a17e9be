// The pane of review mode. It draws objects from their paths, so an edit needs no label map from the server.

import { containsPoint, Pane } from "../dashboard/viewer/pane.js";
import { intersectBoxes } from "./draft.js";

const DARK_COLOR = "#0b0c12";
const POINT_COLORS = { positive: "#2fd573", negative: "#ff3b5c" };

/** `state` has the `camera`, `draft`, `opacity`, `showNames` and, optionally, `hoveredKey`, `tool` and `input`. */
export class DraftPane extends Pane {
  get objects() {
    return this.state.draft.objects;
  }

  drawContent() {
    const { baseLayer, objects } = this;
    const { opacity, showNames, isOverlayHidden } = this.state;
    if (isOverlayHidden) return baseLayer.drawImage(this.scene.photo);
    // A polygon may extend beyond the photo.
    baseLayer.drawWithState({}, () => objects.forEach((object) => this.drawObject(object, opacity)), [baseLayer.bounds]);
    baseLayer.drawWithState({ globalCompositeOperation: "destination-over" }, () => baseLayer.drawImage(this.scene.photo));
    if (showNames) this.drawNames();
  }

  drawObject({ path, sceneClass, isIgnoreRegion }, opacity) {
    const { baseLayer } = this;
    baseLayer.drawWithState({ globalCompositeOperation: "destination-out" }, () => baseLayer.fillPath(path, DARK_COLOR));
    baseLayer.fillPath(path, sceneClass.color, opacity);
    if (isIgnoreRegion || sceneClass.is_ignored) baseLayer.fillPath(path, baseLayer.hatchPattern, opacity);
    baseLayer.strokePath(path, sceneClass.kind === "thing" ? "#ffffffd9" : sceneClass.color, 1.3);
  }

  /** Names each object that is large enough on screen and visible at its anchor, largest first. */
  drawNames() {
    const minArea = (44 * this.baseLayer.cellsPerPixel) ** 2;
    for (const object of this.objects.filter(({ area }) => area > minArea).sort((a, b) => b.area - a.area)) {
      const { anchor, sceneClass } = object;
      const isVisible = !this.findOccluders(object).some(({ path }) => containsPoint(path, anchor));
      if (isVisible) this.baseLayer.drawTextLabel(sceneClass.title ?? sceneClass.name, anchor, sceneClass.color);
    }
  }

  /** Returns the nearer objects whose boxes intersect that of `object`. */
  findOccluders(object) {
    return this.objects.slice(this.objects.indexOf(object) + 1).filter(({ box }) => intersectBoxes(box, object.box));
  }

  drawHighlight() {
    const { highlightLayer: layer, state } = this;
    if (!this.planeTransforms) return;
    layer.resetCanvas(this.element.clientWidth, this.element.clientHeight);
    layer.setTransform(this.planeTransforms[0]);
    const [selected, hovered] = [state.draft.selectedKey, state.hoveredKey].map((key) => this.objects.find((object) => object.key === key));
    if (selected && !state.isOverlayHidden) {
      if (state.tool === "select") layer.fillPath(layer.bounds, DARK_COLOR, 0.35);
      layer.drawAmodalMask({ ...selected, occluders: this.findOccluders(selected) }, state.opacity * 0.6);
    }
    if (selected) layer.strokeOutline(selected.path);
    if (hovered && hovered !== selected) {
      layer.drawWithState({}, () => layer.fillPath(hovered.path, "#fff", 0.18), [layer.bounds]);
      layer.strokeOutline(hovered.path, [5, 4]);
    }
    if (state.input) this.drawPrompt(state.draft.prompt, state.input);
  }

  drawPrompt(prompt, { pendingPoints, draggedBox, cursor }) {
    const layer = this.highlightLayer;
    const box = draggedBox ?? prompt?.box;
    if (box) layer.strokeOutline(new Path2D(`M${box[0]} ${box[1]}H${box[2]}V${box[3]}H${box[0]}Z`), [6, 4]);
    for (const { x, y, is_positive } of [...(prompt?.points ?? []), ...pendingPoints]) {
      const [disc, sign, arm] = [new Path2D(), new Path2D(), 3.5 * layer.cellsPerPixel];
      disc.arc(x, y, 7 * layer.cellsPerPixel, 0, 2 * Math.PI);
      sign.addPath(new Path2D(`M${x - arm} ${y}h${2 * arm}${is_positive ? `M${x} ${y - arm}v${2 * arm}` : ""}`));
      layer.fillPath(disc, POINT_COLORS[is_positive ? "positive" : "negative"]);
      layer.strokePath(disc, "#fff", 1.5);
      layer.strokePath(sign, DARK_COLOR, 1.6);
    }
    if (!cursor) return;
    const arm = 12 * layer.cellsPerPixel;
    layer.strokeOutline(new Path2D(`M${cursor.x - arm} ${cursor.y}h${2 * arm}M${cursor.x} ${cursor.y - arm}v${2 * arm}`));
  }
}
