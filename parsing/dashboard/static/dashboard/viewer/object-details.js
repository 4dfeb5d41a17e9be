// Renders the highlighted object's properties in the side panel's card and in the pointer tooltip.

import { createClassLabel, createElement } from "./dom.js";

const formatScore = (object) => object.score?.toFixed(2);

/** Returns the CSS class and the text for `object.match_status`. */
function describeMatchStatus(object) {
  if (object.match_status === "matched") return ["text-success", `Matched, IoU ${object.iou.toFixed(2)}`];
  if (object.match_status === "missed") return ["text-danger", "Missed: no parsed object matches it"];
  if (object.match_status === "false") return ["text-danger", "False: no true object matches it"];
  return ["muted", object.source === "truth" ? "From the annotation" : "Parsed"];
}

function formatClassCounts(objects) {
  const groups = [...Map.groupBy(objects, (object) => object.sceneClass.name)];
  return groups.map(([name, { length }]) => (length > 1 ? `${name} ×${length}` : name)).join(", ") || "nothing";
}

export function renderObjectCard(card, object) {
  card.querySelector(".hint").hidden = Boolean(object);
  card.querySelector(".properties").hidden = !object;
  if (!object) return;
  const getField = (name) => card.querySelector(`[data-field=${name}]`);
  const [className, textContent] = describeMatchStatus(object);
  getField("name").replaceChildren(createClassLabel(object.sceneClass));
  getField("score").textContent = object.score === null ? object.sceneClass.kind : `score ${formatScore(object)}`;
  Object.assign(getField("match-status"), { className, textContent });
  getField("depth").textContent = `${object.depth + 1}, ${Math.round(object.occluded_fraction * 100)}% hidden`;
  getField("occludees").textContent = getField("occludees").title = formatClassCounts(object.occludees);
  getField("occluders").textContent = getField("occluders").title = formatClassCounts(object.occluders);
  const exemplarLink = getField("exemplar");
  exemplarLink.hidden = !object.exemplar;
  if (!object.exemplar) return;
  exemplarLink.href = object.exemplar.page_url;
  exemplarLink.firstElementChild.src = object.exemplar.crop_url;
}

export function renderTooltip(tooltip, event, { object, cell }, { groundTruth, parse, peelCount, scoreMap }) {
  const createRow = (title, ...children) => createElement("div", {}, createElement("span", { className: "muted" }, title), ...children);
  const rows = [];
  if (object) rows.push(createElement("strong", {}, createClassLabel(object.sceneClass), formatScore(object)));
  if (cell && !peelCount) {
    if (groundTruth) rows.push(createRow("truth", createClassLabel(groundTruth.getClassAt(cell))));
    if (parse) rows.push(createRow("parse", createClassLabel(parse.getClassAt(cell))));
    if (scoreMap) rows.push(createRow("score", createClassLabel(scoreMap.sceneClass), scoreMap.getScoreAt(cell).toFixed(2)));
  }
  tooltip.replaceChildren(...rows);
  tooltip.hidden = !rows.length;
  const left = Math.min(event.clientX + 16, innerWidth - tooltip.offsetWidth - 8);
  const top = Math.min(event.clientY + 18, innerHeight - tooltip.offsetHeight - 8);
  tooltip.style.translate = `${left}px ${top}px`;
}
