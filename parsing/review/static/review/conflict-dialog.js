// Shows a refused draft beside the newer version that was saved in the meantime.

import { Camera } from "../dashboard/viewer/camera.js";
import { createDraft } from "./draft.js";
import { DraftPane } from "./draft-pane.js";

/** Returns a promise of the user's choice: "mine", "theirs", or "" to continue editing. */
export function resolveConflict(dialog, scene, draft, newerVersion) {
  const classesByName = new Map(newerVersion.classes.map((sceneClass) => [sceneClass.name, sceneClass]));
  const drafts = [createDraft(newerVersion, classesByName), { ...draft, selectedKey: null }];
  dialog.querySelector("[data-field=description]").textContent = newerVersion.description;
  dialog.returnValue = "";
  dialog.showModal();
  dialog.querySelectorAll(".pane").forEach((element, index) => {
    const { length } = drafts[index].objects;
    element.parentElement.querySelector("output").value = `${length} ${length === 1 ? "object" : "objects"}`;
    new DraftPane(element, scene, { draft: drafts[index], camera: new Camera(), opacity: 0.55, showNames: true }).drawScene();
  });
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}
