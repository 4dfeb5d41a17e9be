// Submits the import form with a progress bar. A directory is sent as the concatenation of its
// files, with a listing of their paths and sizes.

const form = document.querySelector("#import");
const zipInput = form.elements.upload;
const directoryInput = form.querySelector("#directory");
const progressBar = form.querySelector("progress");
const submitButton = form.querySelector("[type=submit]");

zipInput.addEventListener("change", () => (directoryInput.value = ""));
directoryInput.addEventListener("change", () => (zipInput.value = ""));

function setUploading(isUploading) {
  submitButton.disabled = isUploading;
  progressBar.hidden = !isUploading;
}

function showErrors(messages) {
  const items = messages.map((text) => Object.assign(document.createElement("li"), { textContent: text }));
  form.querySelector("#errors").replaceChildren(...items);
  setUploading(false);
}

function buildFormData() {
  const formData = new FormData(form);
  const files = [...directoryInput.files];
  if (files.length) {
    const listing = files.map((file) => [file.webkitRelativePath, file.size]);
    const directoryName = files[0].webkitRelativePath.split("/")[0];
    formData.set("upload", new Blob(files), directoryName);
    formData.set("listing", new Blob([JSON.stringify(listing)]), "listing.json");
  }
  return formData;
}

function handleResponse(request) {
  if (new URL(request.responseURL).pathname !== location.pathname) {
    location.assign(request.responseURL);
    return;
  }
  const errorItems = [...(request.response?.querySelectorAll("#errors li") ?? [])];
  const messages = errorItems.map((item) => item.textContent);
  showErrors(messages.length ? messages : [`The server returned ${request.status} ${request.statusText}.`]);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const formData = buildFormData();
  if (formData.get("upload").size > Number(form.dataset.maxUploadBytes)) {
    showErrors(["The files exceed the upload size limit. Upload them in parts, or use import_dataset on the server."]);
    return;
  }
  const request = new XMLHttpRequest();
  request.upload.addEventListener("progress", ({ loaded, total }) => (progressBar.value = loaded / total));
  request.addEventListener("load", () => handleResponse(request));
  request.addEventListener("error", () => showErrors(["The upload was interrupted. Try again."]));
  request.open("POST", location.href);
  request.responseType = "document";
  showErrors([]);
  setUploading(true);
  request.send(formData);
});
