// The "Why" panel: score maps and the parse after each round. A worker computes them on request.

import { createElement } from "./dom.js";
import { LayeredScene, rasterizeGrid } from "./layered-scene.js";

const POLL_INTERVAL_MS = 500;
const COLORMAP = [[20, 11, 52], [132, 32, 107], [229, 92, 48], [252, 255, 164]];

/** Returns the RGB color for `score` in [0, 1]. */
function interpolateColormap(score) {
  const fractionalIndex = Math.min(score, 0.999) * (COLORMAP.length - 1);
  const [low, high] = COLORMAP.slice(Math.floor(fractionalIndex));
  return low.map((value, channel) => value + (high[channel] - value) * (fractionalIndex % 1));
}

/** `scores` is base64 of `size.height` × `size.width` uint8 values, row-major. */
function decodeScoreMap(scene, size, { class_id, scores }) {
  const bytes = atob(scores);
  const getScore = (cellIndex) => bytes.charCodeAt(cellIndex) / 255;
  return {
    sceneClass: scene.classes[class_id],
    image: rasterizeGrid(size, (cellIndex) => interpolateColormap(getScore(cellIndex))),
    getScoreAt: ({ x, y }) =>
      getScore(Math.floor((y / scene.height) * size.height) * size.width + Math.floor((x / scene.width) * size.width)),
  };
}

export class Explanation {
  /** The parse after each round, once loaded. The last is `finalParse`. */
  #roundParses = null;
  #scoreMaps = new Map();
  #loading = null;

  /** `updateState` receives the changes of `roundIndex` and `scoreClassId`, and no changes once the data has loaded. */
  constructor(root, scene, finalParse, updateState) {
    Object.assign(this, { root, scene, finalParse, updateState });
    const selectors = [".explain-button", "[role=status]", "#score-map", "#round"];
    [this.explainButton, this.statusText, this.classSelect, this.roundSlider] = selectors.map((selector) => root.querySelector(selector));
    this.explainButton?.addEventListener("click", () => {
      this.#loading = this.#loadData({ method: "POST", body: new FormData(document.forms.post) }).then(() => updateState({}));
    });
    this.classSelect.addEventListener("change", ({ target: { value } }) => {
      updateState({ view: "parse", peelCount: 0, isExploded: false, scoreClassId: value ? Number(value) : null });
    });
    this.roundSlider.addEventListener("input", ({ target: { value, max } }) => {
      updateState({ view: "parse", roundIndex: value === max ? null : Number(value), scoreClassId: null, selectedObject: null, peelCount: 0 });
    });
  }

  /** Loads the data once, if a worker has computed it or is computing it. */
  async loadIfStarted() {
    if ("started" in this.root.dataset) await (this.#loading ??= this.#loadData());
  }

  /** Returns the `parse` and `scoreMap` that the state selects, and updates the controls. */
  resolveState({ panel, roundIndex, scoreClassId }) {
    if (panel === "why" && !this.#loading) this.loadIfStarted().then(() => this.#roundParses && this.updateState({}));
    if (!this.#roundParses) return { parse: this.finalParse, scoreMap: null };
    const index = Math.min(roundIndex ?? Infinity, this.#roundParses.length - 1);
    const parse = this.#roundParses[index];
    const scoreMap = this.#scoreMaps.get(scoreClassId)?.() ?? null;
    this.classSelect.value = scoreMap ? scoreClassId : "";
    this.roundSlider.value = index;
    const label = index ? `Round ${index}, ${parse.objects.length} objects` : "Pixel labels alone";
    this.root.querySelector("output").value = this.roundSlider.ariaValueText = label;
    return { parse, scoreMap };
  }

  async #loadData(fetchOptions = {}) {
    if (this.explainButton) this.explainButton.hidden = true;
    this.statusText.textContent = "Computing…";
    const response = await fetch(this.root.dataset.url, fetchOptions).catch(() => null);
    const body = response?.ok && !response.redirected ? await response.json() : { error: "The request to the server failed." };
    if (body.pending) return new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS)).then(() => this.#loadData());
    this.statusText.textContent = body.error ?? "";
    if (!body.error) this.#showControls(body);
    else if (this.explainButton) this.explainButton.hidden = false;
  }

  #showControls({ size, score_maps: scoreMaps, rounds }) {
    const { scene } = this;
    this.#roundParses = [...rounds.map((data) => new LayeredScene("parse", data, scene)), this.finalParse];
    for (const data of scoreMaps) {
      let scoreMap;
      this.#scoreMaps.set(data.class_id, () => (scoreMap ??= decodeScoreMap(scene, size, data)));
      this.classSelect.append(createElement("option", { value: data.class_id }, scene.classes[data.class_id].name));
    }
    this.roundSlider.max = rounds.length;
    this.root.querySelector(".explanation-controls").hidden = false;
  }
}
