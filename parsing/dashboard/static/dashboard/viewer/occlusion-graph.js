// The occlusion graph: one row of nodes per depth plane, nearest first, and an edge from each object
// to each object that it occludes. Transitive edges are shown only for the highlighted object.

import { createClassLabel, createElement } from "./dom.js";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export class OcclusionGraph {
  constructor(root, { onHover, onSelect }) {
    Object.assign(this, { root, onHover, onSelect, nodes: new Map(), edges: [] });
    new ResizeObserver(() => this.drawEdges()).observe(root);
  }

  renderScene(layeredScene) {
    if (layeredScene === this.layeredScene) return;
    this.layeredScene = layeredScene;
    this.nodes = new Map(layeredScene.objects.map((object) => [object, this.createNode(object)]));
    this.svg = document.createElementNS(SVG_NAMESPACE, "svg");
    const rows = [...Map.groupBy(layeredScene.frontToBack, (object) => object.depth)].map(([depth, objects]) => {
      const nodes = objects.sort((a, b) => a.center_x - b.center_x).map((object) => this.nodes.get(object));
      const row = createElement("div", { className: "plane", role: "group", ariaLabel: `Plane ${depth + 1}` }, ...nodes);
      row.dataset.number = depth + 1;
      return row;
    });
    this.root.replaceChildren(this.svg, ...rows);
    this.drawEdges();
  }

  createNode(object) {
    const isError = ["missed", "false"].includes(object.match_status);
    const errorLabel = isError && createElement("small", { className: "text-danger" }, object.match_status);
    const [onEnter, onLeave] = [() => this.onHover(object), () => this.onHover(null)];
    const handlers = { onpointerenter: onEnter, onfocus: onEnter, onpointerleave: onLeave, onblur: onLeave };
    const properties = { className: "chip", onclick: () => this.onSelect(object), ...handlers };
    return createElement("button", properties, createClassLabel(object.sceneClass), errorLabel);
  }

  drawEdges() {
    if (!this.layeredScene) return;
    const descendants = new Map();
    for (const object of this.layeredScene.frontToBack.toReversed()) {
      descendants.set(object, new Set(object.occludees.flatMap((back) => [back, ...(descendants.get(back) ?? [])])));
    }
    const getCenterX = (node) => node.offsetLeft + node.offsetWidth / 2;
    this.edges = this.layeredScene.objects.flatMap((front) =>
      front.occludees.map((back) => {
        const [source, target] = [this.nodes.get(front), this.nodes.get(back)];
        const [startX, startY] = [getCenterX(source), source.offsetTop + source.offsetHeight];
        const [endX, endY] = [getCenterX(target), target.offsetTop];
        const middleY = (startY + endY) / 2;
        const path = document.createElementNS(SVG_NAMESPACE, "path");
        path.setAttribute("d", `M${startX} ${startY}C${startX} ${middleY} ${endX} ${middleY} ${endX} ${endY}`);
        path.classList.toggle("transitive", front.occludees.some((occludee) => descendants.get(occludee).has(back)));
        return { front, back, path };
      }),
    );
    this.svg.replaceChildren(...this.edges.map(({ path }) => path));
    if (this.state) this.updateHighlight(this.state);
  }

  updateHighlight(state) {
    this.state = state;
    const activeObject = state.hoveredObject ?? state.selectedObject;
    const highlighted = this.nodes.has(activeObject) ? activeObject : activeObject?.matchedObject;
    const neighborhood = highlighted && [highlighted, ...highlighted.occludees, ...highlighted.occluders];
    const remainingObjects = new Set(this.layeredScene.getRemainingObjects(state.peelCount));
    for (const [object, node] of this.nodes) {
      node.ariaPressed = object === state.selectedObject;
      node.classList.toggle("highlighted", object === highlighted);
      node.classList.toggle("dimmed", neighborhood ? !neighborhood.includes(object) : !remainingObjects.has(object));
    }
    // Scroll only if the panel has its own scrollbar. In the stacked layout the viewport would move.
    const panel = this.root.parentElement;
    if (panel.scrollHeight > panel.clientHeight && !panel.matches(":hover")) {
      this.nodes.get(highlighted)?.scrollIntoView({ block: "nearest" });
    }
    for (const { front, back, path } of this.edges) path.classList.toggle("highlighted", front === highlighted || back === highlighted);
  }
}
