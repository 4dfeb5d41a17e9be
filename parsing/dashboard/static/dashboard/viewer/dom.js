// DOM builders. User-supplied names are inserted only as text nodes.

export function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export function createClassLabel(sceneClass) {
  if (!sceneClass) return createElement("span", { className: "muted" }, "unlabelled");
  const swatch = createElement("i", { className: `swatch ${sceneClass.kind}` });
  swatch.style.setProperty("--class-color", sceneClass.color);
  const name = createElement("span", { className: "truncate" }, sceneClass.title ?? sceneClass.name);
  return createElement("span", { className: "class-label" }, swatch, name);
}
