// The links of a scene: two boxes are linked exactly where data flows between their items.
//
// What comes from outside, or goes there, gets an end: a box with the `edges` that it stands for.

const MOST_NEIGHBOURS = 8; // Of more ends on one side, the last takes all the rest.

/** Gives a scene its `links` and its ends, once. Only a scene that is shown needs them. */
function wire(scene) {
  if (scene.links) return;
  const owners = new Map();
  for (const box of walk(scene.parts).filter((one) => !one.parts)) {
    box.uses.forEach((use, copy) => allIn(use).forEach((one) => owners.set(one, { box, copy })));
  }
  const links = new Map();
  function link(source, target, edge, isLoop, shape) {
    const style = `${Boolean(isLoop)} ${edge.tone}`;
    const make = () => ({ source, target, isLoop, tone: edge.tone, style, shapes: new Set() });
    cached(links, `${source.name} ${target.name} ${style}`, make).shapes.add(shape);
  }

  const [entering, leaving] = [new Map(), new Map()];
  for (const [item, { box, copy }] of owners) {
    for (const edge of item.inputs) {
      const from = owners.get(edge.source);
      if (!from) {
        cached(entering, `${edge.source.number} ${edge.port}`, () => []).push(edge);
        continue;
      }
      const goesRound = edge.loop && owners.get(edge.loop)?.box !== box;
      const isLoop = goesRound || (box.fold && box.fold === from.box.fold && copy !== from.copy);
      if (from.box === box && !isLoop) continue;
      link(from.box, box, edge, isLoop, shapeOn(edge, from.box.uses[from.copy][0]));
    }
    for (const edge of item.readers.filter(({ target }) => !owners.has(target))) {
      cached(leaving, box, () => []).push(edge);
    }
  }

  const [inlets, outlets] = [endsFor(entering, "source", scene), endsFor(leaving, "target", scene)];
  for (const end of inlets) {
    for (const edge of end.edges) {
      const shape = shapeOn(edge, seenFrom(edge.target, edge.source), scene.members[0].parent);
      link(end, owners.get(edge.target).box, edge, false, shape);
    }
  }
  for (const end of outlets) {
    for (const edge of end.edges) {
      const { box, copy } = owners.get(edge.source);
      link(box, end, edge, false, shapeOn(edge, box.uses[copy][0]));
    }
  }
  scene.parts = [...inlets, ...scene.parts, ...outlets];
  scene.links = [...links.values()];
}

/** Returns the `from …` or `to …` boxes. Their `neighbours` lie on that `side` of the edges. */
function endsFor(edgesByEnd, side, scene) {
  const groups = [...edgesByEnd.values()];
  if (groups.length > MOST_NEIGHBOURS) groups.push(groups.splice(MOST_NEIGHBOURS - 1).flat());
  return groups.map((edges) => {
    const near = side === "source" ? "target" : "source";
    const neighbours = distinct(edges.map((edge) => seenFrom(edge[near], edge[side])));
    const end = { name: `n${scene.boxes.size}`, uses: [], edges, side, neighbours };
    scene.boxes.set(end.name, end);
    return end;
  });
}

/**
 * The shape of an edge's tensor as module `into` is given it, or else as module `outOf` returns it.
 * The plain tree leaves out ops such as `unsqueeze`, so its own shape may be an earlier one.
 */
function shapeOn(edge, outOf, into) {
  const crosses = (module, inner, outer) => {
    const raw = module?.children && module.twin;
    return raw && holds(raw, inner) && !holds(raw, outer);
  };
  const hops = edge.target.isRaw ? [] : rawWay(edge);
  const { source, port } =
    hops.find((hop) => crosses(into, hop.target, hop.source)) ??
    hops.find((hop) => crosses(outOf, hop.source, hop.target)) ??
    edge;
  return source.facts.outputs?.[port] ?? "";
}

/** The raw edges through the ops that a plain edge passes over. Empty if it passes over none. */
function rawWay({ source, target }) {
  const ops = rawOpsOf(target);
  const ways = ops.flatMap((op) => op.inputs).map((hop) => [hop]);
  const seen = new Set();
  for (const way of ways) {
    const op = way[0].source;
    if (op.plain === source) return way[1] ? way : [];
    if (op.plain || seen.has(op)) continue;
    seen.add(op);
    ways.push(...op.inputs.map((hop) => [hop, ...way]));
  }
  return [];
}
