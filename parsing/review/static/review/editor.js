// The editing commands and the active tool: "select", "add", "reshape" or "merge". Independent of the DOM.

import * as drafts from "./draft.js";
import { postJson, RequestError } from "./requests.js";

export class Editor {
  tool = "select";
  /** The class of the next added object. */
  currentClass = null;
  /** By class, the area of the alternative that the user last chose for a first click. */
  #preferredAreas = new Map();

  constructor(data, draft) {
    this.data = data;
    this.history = new drafts.DraftHistory(draft);
  }

  get draft() {
    return this.history.current;
  }

  get selectedObject() {
    return drafts.findObject(this.draft, this.draft.selectedKey);
  }

  get isPrompting() {
    return this.tool === "add" || this.tool === "reshape";
  }

  setTool(tool) {
    if ((tool === "reshape" || tool === "merge") && !this.selectedObject) return;
    this.tool = tool;
    this.history.amend({ prompt: null, selectedKey: tool === "add" ? null : this.draft.selectedKey });
  }

  selectObject(key) {
    this.tool = "select";
    this.history.amend({ selectedKey: key ?? null, prompt: null });
  }

  /** Ends the clicks on one object. The add tool stays active for the next. */
  finishPrompt() {
    this.setTool(this.tool === "add" && this.draft.prompt ? "add" : "select");
  }

  /** Deletes the selected object. */
  deleteSelection() {
    if (!this.selectedObject) return;
    this.history.commit(drafts.deleteObject(this.draft, this.draft.selectedKey));
    if (this.tool !== "add") this.tool = "select";
  }

  /** Sets the class of the selected object, if any, and of the objects added next. */
  setClass(sceneClass) {
    const object = this.selectedObject;
    this.currentClass = sceneClass;
    if (object && object.sceneClass !== sceneClass) this.history.commit(drafts.updateObject(this.draft, object.key, { sceneClass }));
  }

  /** Returns whether the selected object moved. See `moveObject`. */
  moveSelection(direction, toEnd) {
    const draft = this.selectedObject && drafts.moveObject(this.draft, this.draft.selectedKey, direction, toEnd);
    if (draft) this.history.commit(draft);
    return Boolean(draft);
  }

  /** Merges the object `otherKey` into the selected one, which keeps its class, attributes and depth. */
  async mergeIntoSelection(otherKey) {
    const [target, other] = [this.selectedObject, drafts.findObject(this.draft, otherKey)];
    if (!target || !other || other === target) return;
    const outline = await postJson(this.data.urls.merge, { source: this.data.source, objects: [target, other].map(drafts.serializeObject) });
    const merged = drafts.updateObject(drafts.deleteObject(this.draft, otherKey), target.key, drafts.decodeOutline(outline));
    this.history.commit({ ...merged, selectedKey: target.key });
    this.tool = "select";
  }

  /** Extends the prompt by a `point` ({x, y, is_positive}) or a `box`, both in grid cells, and applies SAM's best mask. */
  async extendPrompt({ point, box }) {
    if (!this.isPrompting) return;
    // A second box in the add tool starts the next object.
    if (box && this.tool === "add") this.setTool("add");
    const { tool, selectedObject: object, draft } = this;
    const points = box ? [] : [...(draft.prompt?.points ?? []), point];
    box ??= draft.prompt?.box ?? null;
    if (!object && point && !point.is_positive) throw new RequestError("Start with a click on the object or a box around it.");
    // A box replaces the shape; a click while reshaping changes only the region around it.
    const base = tool === "reshape" && point ? drafts.serializeObject(object) : null;
    const { outlines } = await postJson(this.data.urls.segment, { source: this.data.source, points, box, base });
    if (!outlines.length) throw new RequestError("No shape was found there. Try another point or a box.");
    const candidates = outlines.map(drafts.decodeOutline);
    // One click is ambiguous, as between a grape and its cluster, so an earlier choice carries over.
    const preferredArea = !object && !box && this.#preferredAreas.get(this.currentClass);
    const computeDistance = ({ area }) => Math.abs(Math.log((area + 1) / preferredArea));
    if (preferredArea) candidates.sort((a, b) => computeDistance(a) - computeDistance(b));
    const edited = object
      ? drafts.updateObject(draft, object.key, candidates[0])
      : drafts.addObject(draft, drafts.createObject({ ...candidates[0], sceneClass: this.currentClass }));
    this.history.commit({ ...edited, prompt: { tool, points, box, candidates, candidateIndex: 0 } });
  }

  /** Applies the next of SAM's alternative masks for the last click. */
  cycleCandidate() {
    const { prompt, selectedKey } = this.draft;
    if (!(prompt?.candidates.length > 1)) return;
    const candidateIndex = (prompt.candidateIndex + 1) % prompt.candidates.length;
    const isFirstClick = prompt.tool === "add" && prompt.points.length === 1 && !prompt.box;
    if (isFirstClick) this.#preferredAreas.set(this.selectedObject.sceneClass, prompt.candidates[candidateIndex].area);
    const edited = drafts.updateObject(this.draft, selectedKey, prompt.candidates[candidateIndex]);
    this.history.commit({ ...edited, prompt: { ...prompt, candidateIndex } });
  }

  /** `step` is "undo" or "redo". The tool follows the restored draft. */
  stepHistory(step) {
    this.history[step]();
    if (this.draft.prompt) this.tool = this.draft.prompt.tool;
    else if (this.selectedObject || this.tool !== "add") this.tool = "select";
  }

  /** Saves the draft as the successor of the version `baseVersion`. */
  saveDraft(baseVersion) {
    const { objects, isReordered } = this.draft;
    const payload = { source: this.data.source, objects: objects.map(drafts.serializeObject), is_reordered: isReordered };
    return postJson(this.data.urls.accept, { ...payload, base_version: baseVersion });
  }
}
