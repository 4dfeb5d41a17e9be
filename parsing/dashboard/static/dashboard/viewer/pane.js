// One view of the scene (photo, ground truth, parse or errors), flat or exploded into depth planes.
// It has two stacked canvases, so that hovering redraws only the highlight layer.

import { CanvasRenderer } from "./canvas-renderer.js";
import { rasterizeGrid, UNLABELLED } from "./layered-scene.js";

const ERROR_RGB = [255, 59, 92];
const PAIR_COLOR = "#ffd83d";
const ERROR_STROKES = { missed: ["#ffd83d", [6, 4]], false: ["#4fe0ff", []] };
const hitTestContext = new OffscreenCanvas(1, 1).getContext("2d");
const MIN_PANORAMA_HEIGHT_PIXELS = 150;

export function containsPoint(path, { x, y }) {
  return hitTestContext.isPointInPath(path, x, y, "evenodd");
}

export class Pane {
  constructor(element, scene, state) {
    Object.assign(this, { element, scene, state, view: element.dataset.view });
    [this.baseLayer, this.highlightLayer] = [...element.querySelectorAll("canvas")].map((canvas) => new CanvasRenderer(canvas, scene));
  }

  get layeredScene() {
    return this.view === "truth" ? this.state.groundTruth : (this.state.parse ?? this.state.groundTruth);
  }

  get hasDepthPlanes() {
    return this.view === "truth" || this.view === "parse";
  }

  get explodeProgress() {
    return this.hasDepthPlanes ? this.state.explodeProgress : 0;
  }

  /** The objects that can be hovered in this pane, back to front. */
  get objects() {
    const { groundTruth, parse, peelCount } = this.state;
    if (this.view === "errors") {
      return [...groundTruth.objects, ...parse.objects].filter((object) => object.match_status in ERROR_STROKES);
    }
    return this.layeredScene?.getRemainingObjects(this.hasDepthPlanes ? peelCount : 0) ?? [];
  }

  /** Returns one matrix per depth plane, mapping grid cells to this pane's CSS pixels. */
  computePlaneTransforms() {
    const { width, height } = this.scene;
    const { clientWidth, clientHeight } = this.element;
    const { zoom, x, y } = this.state.camera;
    const { explodeProgress } = this;
    const planeCount = this.layeredScene?.planeCount ?? 1;
    const stepX = explodeProgress * Math.min(0.5, 1.45 / Math.max(planeCount - 1, 1)) * width;
    const stepY = 0.2 * stepX;
    const [scaleX, shearY] = [1 - 0.3 * explodeProgress, 0.26 * explodeProgress];
    const totalWidth = scaleX * width + (planeCount - 1) * stepX;
    const totalHeight = height + shearY * width + (planeCount - 1) * stepY;
    const margin = 56 * explodeProgress;
    const viewTransform = new DOMMatrix()
      .translate((0.5 + x) * clientWidth, (0.5 + y) * clientHeight)
      .scale(zoom * Math.min((clientWidth - margin) / totalWidth, (clientHeight - margin) / totalHeight))
      .translate(-totalWidth / 2, -totalHeight / 2);
    return Array.from({ length: planeCount }, (_, depth) =>
      viewTransform.multiply(new DOMMatrix([scaleX, -shearY, 0, 1, depth * stepX, shearY * width + depth * stepY])),
    );
  }

  getObjectTransform(object) {
    return this.planeTransforms[this.explodeProgress ? object.depth : 0];
  }

  /** Zooms in if the whole photo would be too flat to see, as a panorama is on a phone. */
  enlargePanorama() {
    const fittedHeight = (this.element.clientWidth * this.scene.height) / this.scene.width;
    if (fittedHeight && fittedHeight < MIN_PANORAMA_HEIGHT_PIXELS) this.state.camera.zoomBy(MIN_PANORAMA_HEIGHT_PIXELS / fittedHeight);
  }

  drawScene() {
    const { baseLayer } = this;
    if (!this.element.clientWidth) return;
    this.planeTransforms = this.computePlaneTransforms();
    baseLayer.resetCanvas(this.element.clientWidth, this.element.clientHeight);
    baseLayer.setTransform(this.planeTransforms[0]);
    this.drawContent();
    this.drawHighlight();
  }

  drawContent() {
    const { baseLayer, scene, state } = this;
    if (this.view === "photo") baseLayer.drawImage(scene.photo);
    else if (this.view === "errors") this.drawErrors();
    else if (this.explodeProgress) this.drawDepthPlanes();
    else if (state.peelCount) this.drawRemainingObjects();
    else if (this.view === "parse" && state.scoreMap) this.drawScoreMap();
    else this.drawLabelMap();
  }

  drawLabelMap() {
    const { baseLayer, layeredScene } = this;
    const { opacity, showNames } = this.state;
    baseLayer.drawVisibleContours(layeredScene.objects, Math.min(1, opacity * 2));
    baseLayer.drawWithState({ globalCompositeOperation: "destination-over" }, () => {
      baseLayer.drawImage(layeredScene.labelImage, opacity, false);
      baseLayer.drawImage(this.scene.photo);
    });
    if (!showNames) return;
    for (const { sceneClass, x, y } of layeredScene.labelAnchors) baseLayer.drawTextLabel(sceneClass.name, { x, y }, sceneClass.color);
  }

  drawRemainingObjects() {
    this.baseLayer.fillPath(this.baseLayer.bounds, "#ffffff10");
    for (const object of this.objects) this.drawObject(object, this.state.opacity);
  }

  drawDepthPlanes() {
    const { baseLayer, objects, explodeProgress } = this;
    this.planeTransforms.forEach((transform, depth) => {
      const planeObjects = objects.filter((object) => object.depth === depth);
      if (!planeObjects.length) return;
      baseLayer.setTransform(transform);
      baseLayer.fillPath(baseLayer.bounds, "#c9d4ff", 0.05 * explodeProgress);
      baseLayer.strokePath(baseLayer.bounds, `rgb(201 212 255 / ${0.4 * explodeProgress})`, 2);
      // The tint is reduced because the photo's colors distinguish the planes better.
      for (const object of planeObjects) this.drawObject(object, this.state.opacity * (1 - 0.7 * explodeProgress));
      if (explodeProgress === 1) baseLayer.drawTextLabel(String(depth + 1), { x: 0, y: this.scene.height });
    });
  }

  drawObject(object, tintOpacity) {
    this.baseLayer.drawAmodalMask(object, tintOpacity);
    this.baseLayer.strokePath(object.path, object.sceneClass.kind === "thing" ? "#ffffffcc" : object.sceneClass.color, 1.2);
  }

  drawScoreMap() {
    this.baseLayer.drawDimmedPhoto();
    this.baseLayer.drawImage(this.state.scoreMap.image, Math.min(1, this.state.opacity * 1.6));
  }

  drawErrors() {
    const { groundTruth, parse, opacity } = this.state;
    const isMisclassified = (index) => groundTruth.labels[index] !== UNLABELLED && groundTruth.labels[index] !== parse.labels[index];
    parse.errorImage ??= rasterizeGrid(this.scene, (index) => isMisclassified(index) && ERROR_RGB);
    this.baseLayer.drawDimmedPhoto();
    this.baseLayer.drawImage(parse.errorImage, Math.min(1, opacity * 1.6), false);
    for (const object of this.objects) {
      const [color, dashPattern] = ERROR_STROKES[object.match_status];
      this.baseLayer.strokePath(object.path, color, 1.6, dashPattern);
    }
  }

  /** Draws the amodal mask of the hovered or selected object, or of its match in this pane's source. */
  drawHighlight() {
    const { highlightLayer, state } = this;
    if (!this.element.clientWidth || !this.planeTransforms) return;
    highlightLayer.resetCanvas(this.element.clientWidth, this.element.clientHeight);
    const activeObject = state.hoveredObject ?? state.selectedObject;
    if (!activeObject) return this.drawClassHighlight();
    const isFromOtherSource = ({ source }) => this.hasDepthPlanes && source !== this.view;
    const object = isFromOtherSource(activeObject) ? (activeObject.matchedObject ?? activeObject) : activeObject;
    const isUnmatched = isFromOtherSource(object);
    if (isUnmatched && this.explodeProgress) return;
    highlightLayer.setTransform(this.getObjectTransform(object));
    // A fill would hide the score map.
    const isContourOnly = this.view === "parse" && state.scoreMap;
    if (!this.explodeProgress && !isContourOnly) highlightLayer.fillPath(highlightLayer.bounds, "#0b0c12", state.selectedObject ? 0.4 : 0.15);
    if (!isUnmatched && !isContourOnly) highlightLayer.drawAmodalMask(object, this.hasDepthPlanes ? state.opacity * 0.4 : 0);
    highlightLayer.strokeOutline(object.path, isUnmatched ? [5, 4] : []);
    if (state.pairedObject && activeObject === state.selectedObject) this.drawPairedObject();
  }

  /** Outlines the second object of a pair, such as the one that the selected object should be in front of. */
  drawPairedObject() {
    const { highlightLayer, state } = this;
    const isFromOtherSource = this.hasDepthPlanes && state.pairedObject.source !== this.view;
    const object = isFromOtherSource ? state.pairedObject.matchedObject : state.pairedObject;
    if (!object) return;
    highlightLayer.setTransform(this.getObjectTransform(object));
    highlightLayer.strokePath(object.path, "#0b0c12", 4);
    highlightLayer.strokePath(object.path, PAIR_COLOR, 2);
  }

  /** Dims everything but the objects of the highlighted class, which may be an ignored one. */
  drawClassHighlight() {
    const { highlightLayer, layeredScene, state } = this;
    if (state.highlightedClassId === null || !layeredScene || this.explodeProgress) return;
    const objects = [...layeredScene.ignoredObjects, ...this.objects].filter(({ class_id }) => class_id === state.highlightedClassId);
    if (!objects.length) return;
    highlightLayer.setTransform(this.planeTransforms[0]);
    highlightLayer.fillPath(highlightLayer.bounds, "#0b0c12", 0.5);
    for (const object of objects) highlightLayer.drawAmodalMask(object, state.opacity * 0.6);
    for (const object of objects) highlightLayer.strokeOutline(object.path);
  }

  /** Returns the nearest `object` at `point` (CSS pixels), and the grid `cell` unless the view is exploded. */
  hitTest(point) {
    const object = this.objects.findLast((object) => containsPoint(object.path, this.getObjectTransform(object).inverse().transformPoint(point)));
    const cell = this.planeTransforms[0].inverse().transformPoint(point);
    const isInBounds = cell.x >= 0 && cell.y >= 0 && cell.x < this.scene.width && cell.y < this.scene.height;
    return { object, cell: isInBounds && !this.explodeProgress ? cell : null };
  }
}
