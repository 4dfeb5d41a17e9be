// Review mode's entry point: binds the controls to the editor, and renders its state.

import { Camera } from "../dashboard/viewer/camera.js";
import { createClassLabel } from "../dashboard/viewer/dom.js";
import { bindShortcuts } from "../dashboard/viewer/shortcuts.js";
import { ClassPicker } from "./class-picker.js";
import { resolveConflict } from "./conflict-dialog.js";
import { createDraft } from "./draft.js";
import { DraftPane } from "./draft-pane.js";
import { Editor } from "./editor.js";
import { formatObjectCount, ObjectList } from "./object-list.js";
import { PromptInput } from "./prompt-input.js";
import { postJson, RequestError } from "./requests.js";

const getElement = (id) => document.getElementById(id);
const viewer = getElement("viewer");
const data = JSON.parse(getElement("review-data").textContent);
const scene = { width: data.width, height: data.height, photo: getElement("photo") };
const classesByName = new Map(data.classes.map((sceneClass) => [sceneClass.name, sceneClass]));
const choosableClasses = data.classes.filter(({ is_choosable }) => is_choosable);
const lastClassStorageKey = `lastClass:${data.dataset_id}`;

const editor = new Editor(data, createDraft(data, classesByName, data.selected_index));
editor.currentClass = classesByName.get(sessionStorage[lastClassStorageKey]) ?? null;
const state = {
  get draft() {
    return editor.draft;
  },
  get tool() {
    return editor.tool;
  },
  camera: new Camera(scheduleRedraw),
  opacity: getElement("opacity").valueAsNumber,
  showNames: data.classes.length !== 1,
  isOverlayHidden: false,
  hoveredKey: null,
};
const pane = new DraftPane(getElement("draft-pane"), scene, state);
const objectList = new ObjectList(getElement("objects"), { onHover: setHoveredKey, onChoose: chooseObject });
const classPicker = new ClassPicker(getElement("class-picker"), choosableClasses, data.new_class_colors);
state.input = new PromptInput(pane, {
  isActive: () => editor.isPrompting,
  onPrompt: (prompt) => runCommand(() => editor.extendPrompt(prompt)),
  onChange: () => pane.drawHighlight(),
});

let commandQueue = Promise.resolve();
let pendingCommandCount = 0;
let animationFrameId = null;
let isLeaving = false;

/** Runs `command` after all earlier ones, so that input during a request applies in order. */
function runCommand(command) {
  pendingCommandCount++;
  viewer.ariaBusy = true;
  commandQueue = commandQueue.then(async () => {
    showMessage("");
    try {
      if (!isLeaving) await command();
    } catch (error) {
      if (error instanceof RequestError) showMessage(error.message, "error");
      else reportError(error);
    }
    pendingCommandCount--;
    render();
  });
  return commandQueue;
}

function showMessage(text, level = "") {
  Object.assign(getElement("message"), { textContent: text, className: `notice ${level}`, hidden: !text });
}

function scheduleRedraw() {
  viewer.ariaBusy = true;
  animationFrameId ??= requestAnimationFrame(() => {
    animationFrameId = null;
    pane.drawScene();
    viewer.classList.toggle("zoomed", state.camera.zoom > 1);
    viewer.ariaBusy = pendingCommandCount > 0 || isLeaving;
  });
}

function render() {
  const { draft, history, selectedObject, tool, currentClass } = editor;
  if (!editor.isPrompting) state.input.reset();
  viewer.dataset.tool = tool;
  for (const button of viewer.querySelectorAll("[data-tool]")) button.ariaPressed = button.dataset.tool === tool;
  for (const button of viewer.querySelectorAll("[data-needs-selection]")) button.ariaDisabled = !selectedObject;
  const hintName = tool === "select" && !draft.objects.length ? "empty" : tool;
  for (const hint of viewer.querySelectorAll("[data-hint]")) hint.hidden = hint.dataset.hint !== hintName;
  getElement("prompt-controls").hidden = !editor.isPrompting;
  getElement("undo").ariaDisabled = !history.canUndo;
  getElement("redo").ariaDisabled = !history.canRedo;
  getElement("cycle-candidate").ariaDisabled = !(draft.prompt?.candidates.length > 1);
  getElement("toggle-names").ariaPressed = state.showNames;
  getElement("toggle-overlay").ariaPressed = !state.isOverlayHidden;
  getElement("unsaved").hidden = !history.isDirty;
  getElement("object-count").textContent = formatObjectCount(draft.objects);
  getElement("class-title").textContent = selectedObject ? "Selected object" : "Class of new objects";
  const shownClass = selectedObject?.sceneClass ?? currentClass;
  getElement("class-name").replaceChildren(shownClass ? createClassLabel(shownClass) : "Choose a class");
  objectList.renderDraft(draft, state.hoveredKey);
  scheduleRedraw();
}

function setHoveredKey(key) {
  if (key === state.hoveredKey) return;
  state.hoveredKey = key;
  objectList.renderDraft(editor.draft, key);
  pane.drawHighlight();
}

function chooseObject(key) {
  runCommand(() => (editor.tool === "merge" ? editor.mergeIntoSelection(key) : editor.selectObject(key)));
}

/** Steps through the list. While merging, this moves the highlight to the second object. */
function stepSelection(step) {
  const keys = editor.draft.objects.map(({ key }) => key).toReversed();
  const isMerging = editor.tool === "merge";
  const index = keys.indexOf((isMerging ? state.hoveredKey : null) ?? editor.draft.selectedKey);
  const key = keys.at(index < 0 ? Math.min(step, 0) : (index + step) % keys.length);
  state.hoveredKey = isMerging ? key : null;
  if (!isMerging) editor.selectObject(key);
}

function setClass(sceneClass) {
  if (!sceneClass) return;
  editor.setClass(sceneClass);
  sessionStorage[lastClassStorageKey] = sceneClass.name;
}

function activateTool(tool) {
  state.hoveredKey = null;
  editor.setTool(tool);
}

/** New objects get the class of the selected object, else the one last used, else the user's `choice`. */
async function startAdding(choice) {
  const suggestedClass = editor.selectedObject?.sceneClass ?? editor.currentClass;
  const sceneClass = choosableClasses.includes(suggestedClass) ? suggestedClass : await (choice || classPicker.pickClass());
  if (!sceneClass) return;
  activateTool("add");
  setClass(sceneClass);
}

function moveSelection(direction, toEnd) {
  if (!editor.selectedObject || editor.moveSelection(direction, toEnd)) return;
  showMessage(direction > 0 ? "No object covers this one." : "This object covers no other.");
}

function leavePage(navigate) {
  isLeaving = true;
  navigate();
}

/** An empty annotation teaches the model that nothing is there, so it must not be saved by accident. */
function confirmEmptyDraft() {
  return editor.draft.objects.length > 0 || confirm("This photo has no objects. Save it as a negative example?");
}

async function acceptDraft(baseVersion) {
  try {
    await editor.saveDraft(baseVersion);
  } catch (error) {
    const newerVersion = error.body?.newer_version;
    if (!newerVersion) throw error;
    const choice = await resolveConflict(getElement("conflict"), scene, editor.draft, newerVersion);
    if (choice === "mine") await acceptDraft(newerVersion.id);
    if (choice === "theirs") leavePage(() => location.assign(data.urls.annotation));
    return;
  }
  sessionStorage.savedName = data.upcoming_ids.length ? data.name : "";
  leavePage(() => location.assign(data.urls.next));
}

/** Has workers parse this photo if necessary and embed it and the next ones. */
async function preparePhoto() {
  const status = getElement("preparation-status");
  try {
    if (data.needs_parse) {
      status.textContent = "Parsing…";
      await postJson(data.urls.parse);
      if (!editor.history.isDirty) return leavePage(() => location.reload());
    }
    status.textContent = "Preparing clicks…";
    await postJson(data.urls.prepare, { upcoming_ids: data.upcoming_ids });
    status.textContent = "";
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    status.textContent = "";
    showMessage(error.message, "error");
  }
}

const commandsByButtonId = {
  "select-tool": () => activateTool("select"),
  "reshape-tool": () => activateTool("reshape"),
  "merge-tool": () => activateTool("merge"),
  delete: () => editor.deleteSelection(),
  "move-forward": () => moveSelection(1, false),
  "move-back": () => moveSelection(-1, false),
  "cycle-candidate": () => editor.cycleCandidate(),
  "finish-prompt": () => editor.finishPrompt(),
  undo: () => editor.stepHistory("undo"),
  redo: () => editor.stepHistory("redo"),
  accept: () => confirmEmptyDraft() && acceptDraft(data.base_version),
  "toggle-names": () => (state.showNames = !state.showNames),
  "toggle-overlay": () => (state.isOverlayHidden = !state.isOverlayHidden),
};
const commandsByShortcut = {
  ArrowDown: () => stepSelection(1),
  ArrowUp: () => stepSelection(-1),
  "}": () => moveSelection(1, true),
  "{": () => moveSelection(-1, true),
  Enter: () => (editor.tool === "merge" ? editor.mergeIntoSelection(state.hoveredKey) : editor.finishPrompt()),
  Escape: () => (editor.tool === "select" ? editor.selectObject(null) : editor.setTool("select")),
};
for (let index = 0; index < 9; index++) commandsByShortcut[index + 1] = () => setClass(choosableClasses[index]);

for (const [id, command] of Object.entries(commandsByButtonId)) getElement(id).addEventListener("click", () => runCommand(command));
// The picker opens at once, not in turn: otherwise a name typed during a request would run as shortcuts.
getElement("change-class").addEventListener("click", () => {
  const choice = classPicker.pickClass();
  runCommand(async () => setClass(await choice));
});
getElement("add-tool").addEventListener("click", () => {
  const suggestedClass = editor.selectedObject?.sceneClass ?? editor.currentClass;
  const choice = !choosableClasses.includes(suggestedClass) && !pendingCommandCount && classPicker.pickClass();
  runCommand(() => startAdding(choice));
});
bindShortcuts(viewer, state.camera, (shortcut, isRepeat) => {
  // A held key must not accept the following photos unseen.
  if (shortcut === "Control+Enter" && isRepeat) return true;
  if (state.input.handleShortcut(shortcut)) return true;
  if (Object.hasOwn(commandsByShortcut, shortcut)) return Boolean(runCommand(commandsByShortcut[shortcut]));
  return false;
});
getElement("opacity").addEventListener("input", ({ target }) => {
  state.opacity = target.valueAsNumber;
  scheduleRedraw();
});

const hitTest = ({ offsetX, offsetY }) => pane.hitTest({ x: offsetX, y: offsetY });
const handleTap = (event) => {
  const { object, cell } = hitTest(event);
  const isNegative = event.shiftKey || event.button === 2 || getElement("negative-clicks").checked;
  if (!editor.isPrompting) chooseObject(object?.key);
  else if (cell) state.input.submitPoint(cell, !isNegative);
};
state.camera.bindGestures(pane.element, handleTap, () => editor.isPrompting);
pane.element.addEventListener("pointermove", (event) => {
  if (pane.planeTransforms && !event.buttons) setHoveredKey(editor.isPrompting ? null : (hitTest(event).object?.key ?? null));
});
pane.element.addEventListener("pointerleave", () => setHoveredKey(null));

addEventListener("beforeunload", (event) => editor.history.isDirty && !isLeaving && event.preventDefault());
// A page restored from the back-forward cache would show the draft of a version that has been superseded.
addEventListener("pageshow", ({ persisted }) => persisted && isLeaving && location.reload());

if (sessionStorage.savedName) showMessage(`Saved ${sessionStorage.savedName}.`, "success");
sessionStorage.removeItem("savedName");
if (!data.objects.length && !data.needs_parse && choosableClasses.includes(editor.currentClass)) editor.setTool("add");
await scene.photo.decode();
pane.enlargePanorama();
render();
new ResizeObserver(scheduleRedraw).observe(getElement("viewport"));
preparePhoto();
