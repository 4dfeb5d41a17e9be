// Drawing primitives for one canvas. Paths are in grid cells; line widths and text sizes are in CSS pixels.

const DARK_COLOR = "#12141c";
const MAX_LABEL_LENGTH = 26;

export class CanvasRenderer {
  constructor(canvas, scene) {
    this.scene = scene;
    this.context = canvas.getContext("2d");
    const tile = new OffscreenCanvas(7, 7).getContext("2d");
    tile.strokeStyle = "#ffffff99";
    tile.stroke(new Path2D("M-1 8L8 -1M-1 1L1 -1M6 8L8 6"));
    this.hatchPattern = this.context.createPattern(tile.canvas, "repeat");
    this.bounds = new Path2D(`M0 0H${scene.width}V${scene.height}H0Z`);
  }

  resetCanvas(width, height) {
    this.labelBoxes = [];
    Object.assign(this.context.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  }

  /** `matrix` maps grid cells to CSS pixels. */
  setTransform(matrix) {
    this.matrix = matrix;
    this.cellsPerPixel = 1 / matrix.d;
    this.context.setTransform(new DOMMatrix().scale(devicePixelRatio).multiply(matrix));
    this.hatchPattern.setTransform(matrix.inverse());
  }

  /** Calls `callback` with `properties` set on the context, clipped to the intersection of `clipPaths`. */
  drawWithState(properties, callback, clipPaths = []) {
    this.context.save();
    Object.assign(this.context, properties);
    for (const clipPath of clipPaths) this.context.clip(clipPath, "evenodd");
    callback(this.context);
    this.context.restore();
  }

  drawImage(image, globalAlpha = 1, imageSmoothingEnabled = true) {
    const { width, height } = this.scene;
    this.drawWithState({ globalAlpha, imageSmoothingEnabled }, (context) => context.drawImage(image, 0, 0, width, height));
  }

  fillPath(path, fillStyle, globalAlpha = 1) {
    this.drawWithState({ fillStyle, globalAlpha }, (context) => context.fill(path, "evenodd"));
  }

  strokePath(path, strokeStyle, lineWidth, dashPattern = []) {
    const drawStroke = (context) => {
      context.setLineDash(dashPattern.map((length) => length * this.cellsPerPixel));
      context.stroke(path);
    };
    this.drawWithState({ strokeStyle, lineWidth: lineWidth * this.cellsPerPixel, lineJoin: "round" }, drawStroke, [this.bounds]);
  }

  /** Strokes `path` in white with a dark border, which is visible on any background. */
  strokeOutline(path, dashPattern = []) {
    this.strokePath(path, "#0b0c12", 4);
    this.strokePath(path, "#fff", 2, dashPattern);
  }

  /** Draws the photo desaturated and darkened, as the background of an overlay. */
  drawDimmedPhoto() {
    this.drawImage(this.scene.photo);
    this.drawWithState({ globalCompositeOperation: "saturation" }, () => this.fillPath(this.bounds, "#888"));
    this.fillPath(this.bounds, DARK_COLOR, 0.45);
  }

  /** Fills `object`'s amodal mask: the photo where visible, hatching in the class color where occluded. */
  drawAmodalMask(object, tintOpacity) {
    const { color } = object.sceneClass;
    const fillMask = () => {
      this.drawImage(this.scene.photo);
      this.fillPath(object.path, color, tintOpacity);
      for (const occluder of object.occluders) {
        this.fillPath(occluder.path, color);
        this.fillPath(occluder.path, this.hatchPattern);
      }
    };
    this.drawWithState({}, fillMask, [this.bounds, object.path]);
  }

  /** Strokes the visible contours of things. `objects` is back to front, and each erases what it occludes. */
  drawVisibleContours(objects, opacity) {
    for (const object of objects) {
      this.drawWithState({ globalCompositeOperation: "destination-out" }, () => this.fillPath(object.path, DARK_COLOR));
      if (object.sceneClass.kind === "thing") this.strokePath(object.path, `rgb(255 255 255 / ${opacity})`, 1.5);
    }
  }

  /** Draws `text` on a rounded box centered on `point`, unless it would overlap an earlier label. */
  drawTextLabel(text, point, swatchColor) {
    const { x, y } = this.matrix.transformPoint(point);
    this.drawWithState({ font: `600 11px ${getComputedStyle(document.body).fontFamily}`, textBaseline: "middle" }, (context) => {
      context.setTransform(new DOMMatrix().scale(devicePixelRatio));
      const truncatedText = text.length > MAX_LABEL_LENGTH ? `${text.slice(0, MAX_LABEL_LENGTH - 1)}…` : text;
      const indent = swatchColor ? 18 : 7;
      const width = context.measureText(truncatedText).width + indent + 7;
      const canvasWidth = context.canvas.width / devicePixelRatio;
      if (x < 0 || x > canvasWidth) return;
      const left = Math.min(Math.max(x - width / 2, 2), canvasWidth - width - 2);
      if (this.labelBoxes.some((box) => Math.abs(box.y - y) < 19 && box.left < left + width && left < box.right)) return;
      this.labelBoxes.push({ left, right: left + width, y });
      const background = new Path2D();
      background.roundRect(left, y - 9, width, 18, 9);
      this.fillPath(background, DARK_COLOR, 0.8);
      if (swatchColor) this.fillPath(new Path2D(`M${left + 6} ${y}a4 4 0 1 0 8 0a4 4 0 1 0 -8 0`), swatchColor);
      context.fillStyle = "#fff";
      context.fillText(truncatedText, left + indent, y + 0.5);
    });
  }
}
