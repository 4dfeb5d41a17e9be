// The viewer's state as a URL fragment, such as #view=parse&object=parse-3&peel=2&zoom=2.5,0.1,-0.3&round=1&scores=7.

const formatObject = (object) => object && `${object.source}-${object.id}`;

/** Returns the fields in `fragment`, with a default for each that is missing or invalid. Objects are {source, id}. */
export function parseFragment(fragment) {
  const params = new URLSearchParams(fragment.slice(1));
  const parseInteger = (name) => (/^\d+$/.test(params.get(name)) ? Number(params.get(name)) : null);
  const parseObject = (name) => {
    const [source, id] = params.get(name)?.split("-") ?? [];
    return { source, id: Number(id) };
  };
  const [zoom, x, y] = (params.get("zoom") ?? "").split(",").map(Number);
  return {
    view: params.get("view"),
    panel: params.get("panel"),
    isExploded: params.has("exploded"),
    showNames: !params.has("nameless"),
    selectedObject: parseObject("object"),
    pairedObject: parseObject("pair"),
    highlightedClassId: parseInteger("class"),
    peelCount: parseInteger("peel") ?? 0,
    roundIndex: parseInteger("round"),
    scoreClassId: parseInteger("scores"),
    viewport: [zoom, x, y].every(Number.isFinite) ? { zoom, x, y } : null,
  };
}

function joinParams(params) {
  const entries = Object.entries(params).filter(([, value]) => value !== null && value !== undefined && value !== false);
  return entries.map(([name, value]) => (value === true ? name : `${name}=${value}`)).join("&");
}

/** Returns the part of the state that also applies to the previous and next image. */
export function formatSharedFragment({ view, panel, isExploded, showNames, highlightedClassId }) {
  return `#${joinParams({ view, panel: panel !== "layers" && panel, exploded: isExploded, nameless: !showNames, class: highlightedClassId })}`;
}

export function formatFragment(state) {
  const { zoom, x, y } = state.camera;
  const params = joinParams({
    object: formatObject(state.selectedObject),
    pair: formatObject(state.pairedObject),
    peel: state.peelCount || null,
    zoom: zoom > 1 && [zoom, x, y].map((value) => Number(value.toFixed(4))).join(","),
    round: state.roundIndex,
    scores: state.scoreClassId,
  });
  return formatSharedFragment(state) + (params && `&${params}`);
}
