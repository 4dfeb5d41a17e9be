// The annotation being edited. A draft is immutable: each edit returns a new one, which makes undo a stack of drafts.
//
// A draft has `objects` (back to front), `selectedKey`, `isReordered` and `prompt`, the clicks on the object in progress.
// An object has a unique `key`, a `sceneClass`, its outline (`path`, `box`, `anchor`), and for the server its
// `sourceIndex` and `rle`. While `rle` is empty, the server keeps the shape of the source object unchanged.

// Adjacent masks overlap slightly, which must not count as occlusion.
const MIN_OVERLAP_FRACTION = 0.02;
const overlapContext = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
let nextKey = 0;

/** Returns the object fields for an outline from the server. */
export function decodeOutline({ svg_path, box, anchor, area, rle = "" }) {
  return { path: new Path2D(svg_path), box, anchor, area, rle };
}

export function createObject(fields) {
  return { key: nextKey++, sourceIndex: null, score: null, isIgnoreRegion: false, ...fields };
}

/** Returns the draft of a source that `page_data.py` serialized. */
export function createDraft({ objects }, classesByName, selectedIndex = null) {
  const draftObjects = objects.map((data, sourceIndex) =>
    createObject({
      ...decodeOutline(data),
      sourceIndex,
      sceneClass: classesByName.get(data.class_name),
      score: data.score,
      isIgnoreRegion: data.is_ignore_region,
    }),
  );
  return { objects: draftObjects, selectedKey: draftObjects[selectedIndex]?.key ?? null, isReordered: false, prompt: null };
}

export function serializeObject({ sourceIndex, sceneClass, rle }) {
  return { source_index: sourceIndex, class_name: sceneClass.name, kind: sceneClass.kind, rle };
}

export function findObject(draft, key) {
  return draft.objects.find((object) => object.key === key);
}

export function addObject(draft, object) {
  return { ...draft, objects: [...draft.objects, object], selectedKey: object.key };
}

export function updateObject(draft, key, changes) {
  return { ...draft, objects: draft.objects.map((object) => (object.key === key ? { ...object, ...changes } : object)) };
}

export function deleteObject(draft, key) {
  return { ...draft, objects: draft.objects.filter((object) => object.key !== key), selectedKey: null, prompt: null };
}

/**
 * Moves an object forward (`direction` 1) or back (-1), past the next object that it overlaps or, with `toEnd`,
 * past all objects. Returns null if there is none.
 */
export function moveObject(draft, key, direction, toEnd) {
  const object = findObject(draft, key);
  const index = draft.objects.indexOf(object);
  const candidates = direction > 0 ? draft.objects.slice(index + 1) : draft.objects.slice(0, index).toReversed();
  const target = toEnd ? candidates.at(-1) : candidates.find((other) => isOverlapping(object, other));
  if (!target) return null;
  const objects = draft.objects.toSpliced(index, 1).toSpliced(draft.objects.indexOf(target), 0, object);
  return { ...draft, objects, isReordered: true };
}

/** Returns the intersection of two boxes [left, top, right, bottom], or null if it is empty. */
export function intersectBoxes(a, b) {
  const box = [Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])];
  return box[0] < box[2] && box[1] < box[3] ? box : null;
}

function isOverlapping(first, second) {
  const box = intersectBoxes(first.box, second.box);
  if (!box) return false;
  const [width, height] = [box[2] - box[0], box[3] - box[1]];
  Object.assign(overlapContext.canvas, { width, height });
  overlapContext.resetTransform();
  overlapContext.translate(-box[0], -box[1]);
  overlapContext.clip(first.path, "evenodd");
  overlapContext.fill(second.path, "evenodd");
  // The fill is black, so only the alpha channel adds to the sum.
  const area = overlapContext.getImageData(0, 0, width, height).data.reduce((sum, value) => sum + value, 0) / 255;
  return area > MIN_OVERLAP_FRACTION * Math.min(first.area, second.area);
}

export class DraftHistory {
  #undoStack = [];
  #redoStack = [];

  constructor(draft) {
    this.current = draft;
    this.initialObjects = draft.objects;
  }

  get isDirty() {
    return this.current.objects !== this.initialObjects;
  }

  get canUndo() {
    return this.#undoStack.length > 0;
  }

  get canRedo() {
    return this.#redoStack.length > 0;
  }

  /** Makes `draft` current, as one undo step. */
  commit(draft) {
    this.#undoStack.push(this.current);
    this.#redoStack = [];
    this.current = draft;
  }

  /** Changes the selection or the prompt, without an undo step. */
  amend(changes) {
    this.current = { ...this.current, ...changes };
  }

  undo() {
    this.#transfer(this.#undoStack, this.#redoStack);
  }

  redo() {
    this.#transfer(this.#redoStack, this.#undoStack);
  }

  #transfer(source, target) {
    if (!source.length) return;
    target.push(this.current);
    this.current = source.pop();
  }
}
