// What the boxes of a scene say: { title, lines, form, role, tone, isNamed, shape }.

const SIGNS = { added: "+ ", removed: "− ", changed: "Δ " };
const LONGEST_LINE = 64;
const MOST_INTO_CIRCLE = 3; // Lines enter a circle from above and from its two sides.
const FARTHEST_MODULE = 4; // How many ops back a source's module is looked for.

const hasTrainable = weights.some(({ isFrozen }) => !isFrozen);
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const axesOf = (shape) => shape.match(/\[(.*?)\]/)?.[1];
const sizeText = (count) => count > 1 && countText(count) + (count < 1000 ? " params" : "");

const isRound = ({ form }) => form === "sum" || form === "product";
const spelledOut = (item) => ({ title: item.name, form: "pill" });

function shortened(text) {
  const [letters, half] = [[...text], LONGEST_LINE / 2];
  if (letters.length <= LONGEST_LINE) return text;
  return [...letters.slice(0, half - 1), "…", ...letters.slice(-half)].join("");
}

function labelOf(box, scene) {
  const label = box.edges ? endLabel(box) : marked(plainLabel(box), box);
  const entering = scene.links.filter(({ target }) => target === box);
  const leaving = scene.links.filter(({ source, tone }) => source === box && tone !== "removed");
  const shapesOf = (links) => distinct(links.flatMap(({ shapes }) => [...shapes].map(axesOf)));
  const [axes, other] = shapesOf(leaving);
  const isNewShape =
    axes !== undefined && other === undefined && !shapesOf(entering).includes(axes);
  const isCrowded = isRound(label) && entering.length > MOST_INTO_CIRCLE;
  return {
    ...label,
    ...(isCrowded ? spelledOut(box.uses[0][0]) : { title: shortened(label.title) }),
    lines: label.lines.filter(Boolean).map(shortened),
    shape: isNewShape ? (axes ? `[${axes.replaceAll(",", ", ")}]` : "scalar") : "",
  };
}

function plainLabel({ uses, fold, isParallel, parts }) {
  const [first] = uses[0];
  const params = hasOwnSize(first) && factsOf([uses[0]]).params;
  if (fold || !uses[1]) {
    if (!uses[0][1]) return itemLabel(first, fold ? commonName(uses.flat()) : first.name, parts);
    const lines = [joined(`${uses[0].length} parts`, sizeText(params))];
    return { title: rangeName(uses[0]), lines, form: "closed", role: "module", isNamed: true };
  }
  const total = factsOf(uses).params;
  const size =
    total === params * uses.length ? `${countText(params)} each` : `${countText(total)} in all`;
  const notes = joined(params && size, isParallel && "in parallel");
  if (uses[0][1]) {
    const lines = [notes, !parts && rangeName(uses[0])];
    return { title: `steps ×${uses.length}`, lines, form: "closed", role: "module", isNamed: true };
  }
  const label = itemLabel(first, commonName(uses.flat()), parts, notes);
  const names = first.name !== uses.at(-1)[0].name && rangeName(uses.flat());
  const { title, form } = isRound(label) ? spelledOut(first) : label;
  return { ...label, title: `${title} ×${uses.length}`, form, lines: [names, ...label.lines] };
}

function itemLabel(item, name, isFrame, size = hasOwnSize(item) && sizeText(item.facts.params)) {
  const { form, role, says, type, holds, rounds, sharing, isTied, op } = item.facts;
  const notes = isTied ? sharing : joined(size, sharing);
  if (!item.children) {
    const names = op && item.weights.map((weight) => weight.name).join(", ");
    return { title: says ?? name, lines: [joined(names, notes)], form, role };
  }
  const kind = type?.toLowerCase() !== name.toLowerCase() && type;
  const lines = [joined(kind, says, notes), !isFrame && holds];
  return { title: rounds ? `${name} ×${rounds}` : name, lines, form, role, isNamed: true };
}

/** Adds to a label the signs of a gradient, a change and a failure, and its weights' state. */
function marked(label, { uses, parts }) {
  const members = uses.flat();
  const tones = distinct(members.map((item) => item.tone));
  const tone = tones.length > 1 ? "changed" : tones[0];
  const failure = !parts && members.find((item) => item.failure)?.failure;
  const signs = [failure && "✗ ", SIGNS[tone], gradientSign(members[0])].filter(Boolean);
  const parameters = parametersIn(members);
  const state = stateOf(parameters);
  const isAllFrozen = parameters.length > 0 && parameters.every(({ isFrozen }) => isFrozen);
  const isGreyed = isAllFrozen && hasTrainable; // So that those which learn stand out.
  const isPlain = (data.isDiff || isGreyed) && label.role !== "data";
  if (signs.length && isRound(label)) label = { ...label, ...spelledOut(members[0]) };
  return {
    ...label,
    title: signs.join("") + label.title,
    lines: [
      ...label.lines,
      joined(state.weights, state.sharding),
      ...(uses[0][1] ? [] : (members[0].facts.change?.slice(1) ?? [])),
      failure && failure.facts.error.split("\n")[0],
    ],
    role: failure ? "error" : isPlain ? "op" : label.role,
    tone,
  };
}

function endLabel({ neighbours, side }) {
  const names = distinct(neighbours.map(neighbourName));
  const listed = names[3]
    ? `${names[0]}, ${names[1]} and ${names.length - 2} more`
    : names.join(", ");
  const module = side === "source" && !neighbours[1] && moduleBefore(neighbours[0]);
  const title = `${side === "source" ? "from" : "to"} ${listed}`;
  return { title, lines: [module && `after ${nameOf(module)}`], form: "end", role: "data" };
}

/** A primitive is called after its expression: `relu`, and not the `max` that it is made of. */
const neighbourName = (item) => nameOf(item.plain ?? item);

/** The module whose result an op outside any module works on, if it reads nothing else. */
function moduleBefore(item) {
  let op = item.plain ?? item;
  for (let hops = 0; hops < FARTHEST_MODULE && op.inputs.length === 1; hops++) {
    op = seenFrom(op, op.inputs[0].source);
    if (op.children) return op.path ? op : undefined;
  }
  return undefined;
}

/** The one name of copies, or what all are without their numbers. */
function commonName(members) {
  const { name } = members[0];
  if (members.every((item) => item.name === name)) return name;
  return name.replace(/[\W_]*\d+$/, "") || members[0].facts.type || name;
}

/** Names neighbours after their first and last module, or else their first and last item. */
function rangeName(members) {
  const modules = members.filter((item) => item.children);
  const named = modules[1] ? modules : members;
  return `${named[0].name} … ${named.at(-1).name}`;
}

/** The name of what a box stands for. `said` is its title, which may be a mere sign. */
function titleOf(uses, said) {
  return isSingle({ uses }) || said.length === 1 ? nameOf(uses[0][0]) : said;
}
