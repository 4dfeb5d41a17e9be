// The scene viewer's entry point: the state, the controls that update it and the views that render it.
// The state is mirrored in the URL fragment, so it survives copying a link or opening the next image.

import { Camera } from "./camera.js";
import { createClassLabel } from "./dom.js";
import { Explanation } from "./explanation.js";
import { LayeredScene } from "./layered-scene.js";
import { renderObjectCard, renderTooltip } from "./object-details.js";
import { OcclusionGraph } from "./occlusion-graph.js";
import { Pane } from "./pane.js";
import { bindShortcuts } from "./shortcuts.js";
import { formatFragment, formatSharedFragment, parseFragment } from "./url-fragment.js";

const EXPLODE_SECONDS = matchMedia("(prefers-reduced-motion)").matches ? 0.001 : 0.45;
const FRAGMENT_DELAY_MS = 150;

const getElement = (id) => document.getElementById(id);
const viewer = getElement("viewer");
const getRadioButtons = (name) => [...viewer.querySelectorAll(`[name=${name}]`)];

const data = JSON.parse(getElement("scene").textContent);
const scene = { ...data, photo: getElement("photo") };
const groundTruth = data.ground_truth && new LayeredScene("truth", data.ground_truth, scene);
const parse = data.parse && new LayeredScene("parse", data.parse, scene);
for (const object of parse?.objects ?? []) {
  object.matchedObject = groundTruth?.objects.find(({ id }) => id === object.matched_id);
  if (object.matchedObject) object.matchedObject.matchedObject = object;
}

// `applyUrlFragment` adds the fields that a link stores.
const state = {
  groundTruth,
  parse,
  opacity: Number(localStorage.overlay ?? getElement("opacity").value),
  explodeProgress: 0,
  hoveredObject: null,
  scoreMap: null,
  camera: new Camera(handleCameraChange),
};

const panes = [...viewer.querySelectorAll(".pane")].map((element) => new Pane(element, scene, state));
const graph = new OcclusionGraph(getElement("graph"), { onHover: setHoveredObject, onSelect: toggleSelection });
const getActiveScene = () => (state.view === "truth" ? state.groundTruth : (state.parse ?? state.groundTruth));

const explanation = getElement("explanation") && new Explanation(getElement("explanation"), scene, parse, updateState);
const findObject = (reference) => ({ truth: groundTruth, parse: state.parse })[reference?.source]?.objects.find(({ id }) => id === reference.id) ?? null;

let animationFrameId = null;
let fragmentTimeoutId = null;

/** Browsers limit the rate of `replaceState`, so the fragment is updated after a gesture has paused. */
function handleCameraChange() {
  scheduleRedraw();
  clearTimeout(fragmentTimeoutId);
  fragmentTimeoutId = setTimeout(updateUrlFragment, FRAGMENT_DELAY_MS);
}

async function applyUrlFragment() {
  const { view, panel, viewport, ...fields } = parseFragment(location.hash);
  const findAvailable = (name, values) => values.find((value) => getRadioButtons(name).some((radio) => radio.value === value));
  // The fragment may name an object of an earlier round, so that round must be loaded first.
  if (fields.roundIndex !== null || fields.scoreClassId !== null) await explanation?.loadIfStarted();
  state.camera.setViewport(viewport ?? { zoom: 1, x: 0, y: 0 });
  updateState({
    ...fields,
    view: findAvailable("view", [view, "parse", "truth", "photo"]),
    panel: findAvailable("panel", [panel]) ?? "layers",
    isExploded: fields.isExploded && Boolean(groundTruth ?? parse),
  });
  if (!viewport) panes.find(({ element }) => element.clientWidth).enlargePanorama();
}

function scheduleRedraw() {
  if (animationFrameId !== null) return;
  const requestTime = performance.now();
  animationFrameId = requestAnimationFrame(() => {
    const step = (performance.now() - requestTime) / 1000 / EXPLODE_SECONDS;
    state.explodeProgress = Math.min(Math.max(state.explodeProgress + (state.isExploded ? step : -step), 0), 1);
    animationFrameId = null;
    if (state.explodeProgress !== Number(state.isExploded)) scheduleRedraw();
    for (const pane of panes) pane.drawScene();
    viewer.classList.toggle("zoomed", state.camera.zoom > 1);
    viewer.ariaBusy = animationFrameId !== null;
  });
  viewer.ariaBusy = true;
}

function setHoveredObject(object) {
  if (object === state.hoveredObject) return;
  state.hoveredObject = object;
  if (animationFrameId === null) for (const pane of panes) pane.drawHighlight();
  renderSidePanel();
}

function toggleSelection(object) {
  updateState({ selectedObject: object === state.selectedObject ? null : object, pairedObject: null });
}

function renderSidePanel() {
  if (!getActiveScene()) return;
  graph.updateHighlight(state);
  viewer.classList.toggle("has-selection", Boolean(state.selectedObject));
  renderObjectCard(getElement("object-card"), state.hoveredObject ?? state.selectedObject);
}

function updateState(changes) {
  Object.assign(state, changes);
  Object.assign(state, explanation?.resolveState(state));
  // Each round has its own objects.
  for (const name of ["selectedObject", "pairedObject"]) state[name] = findObject(state[name]);
  const activeScene = getActiveScene();
  const isFlatView = state.view === "photo" || state.view === "errors";
  if (activeScene && isFlatView && (changes.isExploded || changes.peelCount)) state.view = activeScene.source;
  for (const name of ["view", "panel"]) {
    viewer.dataset[name] = state[name];
    for (const radio of getRadioButtons(name)) radio.checked = radio.value === state[name];
  }
  if (activeScene) renderLayerControls(activeScene);
  renderSidePanel();
  updateReviewLink();
  updateUrlFragment();
  scheduleRedraw();
}

function renderLayerControls(layeredScene) {
  const objectCount = layeredScene.objects.length;
  state.peelCount = Math.min(Math.max(state.peelCount, 0), objectCount);
  Object.assign(getElement("peel"), { max: objectCount, value: state.peelCount });
  getElement("visible-count").value = getElement("peel").ariaValueText = `${objectCount - state.peelCount} of ${objectCount}`;
  getElement("toggle-explode").ariaPressed = state.isExploded;
  getElement("toggle-names").ariaPressed = state.showNames;
  getElement("graph-title").textContent = `${objectCount} ${layeredScene.source === "truth" ? "true" : "parsed"} objects, nearest first`;
  const highlightedClass = scene.classes[state.highlightedClassId];
  getElement("class-highlight").hidden = !highlightedClass;
  if (highlightedClass) getElement("class-highlight").replaceChildren(createClassLabel(highlightedClass), "×");
  getElement("inferred-order-note").hidden = layeredScene.isOrdered;
  graph.renderScene(layeredScene);
}

/** Makes review mode open with the same object selected, if it starts from that object's source. */
function updateReviewLink() {
  const index = state.selectedObject?.review_index;
  if (getElement("review")) getElement("review").search = index === undefined ? "" : `?object=${index}`;
}

function updateUrlFragment() {
  for (const link of viewer.querySelectorAll("a[data-keeps-view][href]")) link.hash = formatSharedFragment(state);
  const fragment = formatFragment(state);
  if (fragment !== location.hash) history.replaceState(null, "", fragment);
}

for (const pane of panes) {
  const hitTest = ({ offsetX, offsetY }) => pane.hitTest({ x: offsetX, y: offsetY });
  state.camera.bindGestures(pane.element, (event) => toggleSelection(hitTest(event).object));
  pane.element.addEventListener("pointermove", (event) => {
    if (!pane.planeTransforms || event.buttons) return;
    const hit = hitTest(event);
    setHoveredObject(hit.object);
    renderTooltip(getElement("tooltip"), event, hit, state);
  });
  pane.element.addEventListener("pointerleave", () => {
    setHoveredObject(null);
    getElement("tooltip").hidden = true;
  });
}

const clickHandlers = {
  "toggle-explode": () => updateState({ isExploded: !state.isExploded }),
  "toggle-names": () => updateState({ showNames: !state.showNames }),
  "class-highlight": () => updateState({ highlightedClassId: null }),
};
for (const [id, handler] of Object.entries(clickHandlers)) getElement(id).addEventListener("click", handler);
for (const name of ["view", "panel"]) {
  for (const radio of getRadioButtons(name)) radio.addEventListener("change", () => updateState({ [name]: radio.value }));
}
getElement("peel").addEventListener("input", ({ target }) => updateState({ peelCount: target.valueAsNumber }));
getElement("opacity").addEventListener("input", ({ target }) => updateState({ opacity: target.valueAsNumber }));

bindShortcuts(viewer, state.camera, (shortcut) => {
  if (shortcut === "]" || shortcut === "[") updateState({ peelCount: state.peelCount + (shortcut === "]" ? 1 : -1) });
  else if (shortcut === "Escape") updateState({ selectedObject: null, pairedObject: null });
  else return false;
  return true;
});

await scene.photo.decode();
await applyUrlFragment();
state.explodeProgress = Number(state.isExploded);
addEventListener("hashchange", applyUrlFragment);
new ResizeObserver(scheduleRedraw).observe(getElement("viewport"));
