// Progressive enhancements that a page enables with data attributes.

const BUSY_POLL_INTERVAL_MS = 700;
const IDLE_POLL_INTERVAL_MS = 8000;

// data-max-files rejects a larger selection before it is uploaded.
// data-auto-submit, on a field or its form, submits the form when the field changes.
document.addEventListener("change", ({ target }) => {
  const { maxFiles } = target.dataset;
  if (maxFiles) {
    const fileCount = target.files.length;
    target.setCustomValidity(fileCount > maxFiles ? `${fileCount} files are selected, and the limit is ${maxFiles}. Parse takes a zip of any number.` : "");
    target.reportValidity();
  }
  if (target.name && target.closest("[data-auto-submit]")) target.form.requestSubmit();
});

// Submitting a filter loads a new page, so keyboard focus is saved and restored.
document.addEventListener("submit", ({ target }) => {
  if (target.matches("[data-auto-submit]")) sessionStorage.focusedId = document.activeElement.id;
});
document.getElementById(sessionStorage.focusedId)?.focus({ preventScroll: true });
sessionStorage.removeItem("focusedId");

for (const slider of document.querySelectorAll("[data-overlay-opacity]")) {
  const applyOpacity = () => {
    localStorage.overlay = slider.value;
    document.body.style.setProperty("--overlay-opacity", slider.value);
  };
  slider.value = localStorage.overlay ?? slider.value;
  slider.addEventListener("input", applyOpacity);
  applyOpacity();
}

// data-defaults holds a field's default value for each data-defaults-selector radio button.
function applyDefaults() {
  const name = document.querySelector("[data-defaults-selector]:checked")?.value;
  if (!name) return;
  for (const field of document.querySelectorAll("[data-defaults]")) {
    const value = JSON.parse(field.dataset.defaults)[name];
    field.closest(".field").hidden = value === undefined;
    if (field.options) field.options[0].text = `default (${value})`;
    else field.placeholder = value;
  }
}
addEventListener("pageshow", applyDefaults);
for (const radio of document.querySelectorAll("[data-defaults-selector]")) radio.addEventListener("change", applyDefaults);

for (const dropzone of document.querySelectorAll(".dropzone")) {
  dropzone.addEventListener("dragenter", () => dropzone.classList.add("drag-over"));
  dropzone.addEventListener("dragleave", () => dropzone.classList.remove("drag-over"));
}

document.addEventListener("click", (event) => {
  const message = event.target.closest("[data-confirm]")?.dataset.confirm;
  if (message && !confirm(message)) event.preventDefault();
  for (const dropdown of document.querySelectorAll(".dropdown[open]")) {
    if (!dropdown.contains(event.target)) dropdown.open = false;
  }
});

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") document.querySelector(".dropdown[open]")?.removeAttribute("open");
});

// data-auto-refresh regions are polled, at the shorter interval while any element has data-busy.
// A region missing from the response means that its job has ended, so the page is reloaded.
async function refreshRegions() {
  const response = await fetch(location.href);
  const updatedDocument = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const region of regions) {
    const updatedRegion = updatedDocument.getElementById(region.id);
    if (!updatedRegion) return response.status < 500 && location.reload();
    if (updatedRegion.innerHTML === lastHtmlById.get(region.id) || region.querySelector(".dropdown[open]")) continue;
    lastHtmlById.set(region.id, updatedRegion.innerHTML);
    replaceRegionContent(region, updatedRegion);
  }
}

// Preserves keyboard focus and checked boxes. A control is identified by its markup.
function replaceRegionContent(region, updatedRegion) {
  const focusedHtml = region.contains(document.activeElement) && document.activeElement.outerHTML;
  const checkedHtml = new Set([...region.querySelectorAll("input:checked")].map((input) => input.outerHTML));
  region.replaceChildren(...updatedRegion.childNodes);
  for (const control of region.querySelectorAll("a, button, input")) {
    if (checkedHtml.has(control.outerHTML)) control.checked = true;
    if (control.outerHTML === focusedHtml) control.focus({ preventScroll: true });
  }
}

function schedulePoll() {
  const interval = document.querySelector("[data-busy]") ? BUSY_POLL_INTERVAL_MS : IDLE_POLL_INTERVAL_MS;
  setTimeout(async () => {
    // A request that fails, as during a server restart, is retried at the next poll.
    if (!document.hidden) await refreshRegions().catch(() => {});
    schedulePoll();
  }, interval);
}

const regions = [...document.querySelectorAll("[data-auto-refresh]")];
const lastHtmlById = new Map(regions.map((region) => [region.id, region.innerHTML]));
if (regions.length) schedulePoll();
