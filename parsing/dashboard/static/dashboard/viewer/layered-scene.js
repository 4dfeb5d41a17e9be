// A ground truth or a parse, decoded from `viewer_data.py`: a label map and objects, back to front.

export const UNLABELLED = -1;

export class LayeredScene {
  /** `source` is "truth" or "parse". `scene` holds the grid size, the classes and the photo. */
  constructor(source, data, scene) {
    this.source = source;
    this.scene = scene;
    this.isOrdered = data.is_ordered;
    this.labels = new Int32Array(scene.width * scene.height);
    let offset = 0;
    data.runs.lengths.forEach((length, index) => this.labels.fill(data.runs.values[index], offset, (offset += length)));
    this.labelAnchors = data.label_anchors.map(({ class_id, x, y }) => ({ sceneClass: scene.classes[class_id], x, y }));

    const decodeObject = (object) => ({ ...object, source, sceneClass: scene.classes[object.class_id], path: new Path2D(object.svg_path), occluders: [] });
    this.objects = data.objects.map(decodeObject);
    this.ignoredObjects = (data.ignored_objects ?? []).map(decodeObject);
    const objectsById = new Map(this.objects.map((object) => [object.id, object]));
    for (const object of this.objects) object.occludees = object.occludes.map((id) => objectsById.get(id));
    for (const object of this.objects) {
      object.occluders = this.objects.filter((other) => other.occludees.includes(object));
    }
    this.planeCount = 1 + Math.max(0, ...this.objects.map((object) => object.depth));
    this.frontToBack = this.objects.toReversed().sort((a, b) => b.depth - a.depth);
  }

  /** Returns the objects, back to front, without the nearest `peelCount`. */
  getRemainingObjects(peelCount) {
    const removed = new Set(this.frontToBack.slice(0, peelCount));
    return this.objects.filter((object) => !removed.has(object));
  }

  getClassAt({ x, y }) {
    const { width, classes } = this.scene;
    return classes[this.labels[Math.floor(y) * width + Math.floor(x)]];
  }

  get labelImage() {
    const { classes } = this.scene;
    return (this.cachedLabelImage ??= rasterizeGrid(this.scene, (cellIndex) => classes[this.labels[cellIndex]]?.rgb));
  }
}

/** Returns a canvas with one pixel per cell, transparent where `getColor(cellIndex)` is falsy. */
export function rasterizeGrid({ width, height }, getColor) {
  const image = new ImageData(width, height);
  for (let cellIndex = 0, offset = 0; cellIndex < width * height; cellIndex++, offset += 4) {
    const rgb = getColor(cellIndex);
    if (!rgb) continue;
    image.data[offset] = rgb[0];
    image.data[offset + 1] = rgb[1];
    image.data[offset + 2] = rgb[2];
    image.data[offset + 3] = 255;
  }
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
