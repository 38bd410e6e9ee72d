// What Python hands over: the figure, and a table from which all other pictures are made.
//
// items    Two trees, each depth first: the raw one with every op, and the plain one with a step for
//          each expression. An item and its `twin` are the same thing in both. A diff is only plain.
// facts    What a box and the panel say, shared by items that are alike.
// weights  [path, name, size, shape, whether frozen, placement on devices] of each parameter.
// runs     Neighbours that repeat: [first item, items in a copy, copies, whether side by side].
// figure   Its `svg`, and `boxes` by their `data-name`. Their `uses` are the items in each copy.
// changes  A diff's list: [tone, text, items].

const data = JSON.parse($("data").textContent);
const weights = data.weights.map(([path, name, size, shape, isFrozen, placement]) => {
  return { path, name, size, shape, isFrozen, placement };
});
const plainStart = data.items.findLastIndex(([up]) => !up);
const items = [];

for (const [number, row] of data.items.entries()) {
  const [up, facts, inputs, used = [], names = [], covers = []] = row;
  const twin = typeof names === "number" ? items[names] : undefined;
  const [name, path] = twin ? [twin.name, twin.path] : names;
  const item = {
    number,
    end: number + 1, // The number after all that is within it.
    isRaw: number < plainStart,
    parent: up ? items[number - up] : undefined,
    children: inputs ? undefined : [], // Only a subgraph has them.
    facts: data.facts[facts],
    name: up ? (data.facts[facts].op ?? name) : data.title,
    path,
    twin,
    weights: used.map((index) => weights[index]),
    covers: covers.map((offset) => items[(twin?.number ?? 0) + offset]), // If it is several ops.
    inputs: [],
    readers: [],
  };
  items.push(item);
  item.index = item.parent?.children.push(item) - 1;
  item.isGradient = item.parent?.isGradient || isTransform(item.parent, "backward");
  if (twin) twin.twin = item;
  for (const op of rawOpsOf(item)) op.plain = item;
}

for (const item of items) {
  for (const input of data.items[item.number][2] || []) {
    const [back, port = 0, loop, tone] = [input].flat();
    const source = items[item.number - back];
    const edge = { source, target: item, port, loop: items[loop], tone: tone ?? undefined };
    item.inputs.push(edge);
    source.readers.push(edge);
  }
}

for (const item of items.toReversed()) {
  const { parent, facts } = item;
  item.tone = facts.change?.[0] ?? item.tone;
  item.failure ??= facts.error && item;
  if (!parent) continue;
  parent.end = Math.max(parent.end, item.end);
  parent.tone ??= item.tone && "changed";
  parent.failure ??= item.failure;
}

for (const [number, period, count, isParallel] of data.runs) {
  const { parent, index } = items[number];
  const copies = Array.from({ length: count }, (_, copy) =>
    parent.children.slice(index + copy * period, index + (copy + 1) * period),
  );
  items[number].run = { copies, isParallel };
}

function isTransform(item, type = item?.facts.type) {
  return item?.facts.kind === "transform" && item.facts.type === type;
}

const isEnd = (item) => ["input", "output"].includes(item.facts.kind);
const rootOf = (ops) => items[ops ? 0 : plainStart];
const holds = (outer, item) => outer.number <= item.number && item.number < outer.end;
const allIn = (members) => members.flatMap((item) => items.slice(item.number, item.end));

/** The item in the raw tree or in the plain one, if it is in both. */
const inTree = (item, ops) => (item.isRaw === ops ? item : (item.twin ?? item));

/** Whether to show an item's count of parameters. A gradient reads only some of its layer's. */
const hasOwnSize = (item) => !item.isGradient && !isTransform(item, "backward");

/** Whether it is a weight that the backward pass reads. That is no gradient, and gets no ∇. */
const isWeightInBackward = (item) => item.isGradient && item.facts.kind === "param";

const gradientSign = (item) => (item.isGradient && !isWeightInBackward(item) ? "∇ " : "");
const nameOf = (item) => gradientSign(item) + item.name;

/** The raw ops that a step of the plain tree stands for. */
function rawOpsOf(step) {
  return step.covers.length ? step.covers : [step.twin].filter(Boolean);
}

/** The largest item that holds `there` but not `here`. A gradient sees the layer that it reads. */
function seenFrom(here, there) {
  const { parent } = there;
  if (here.isGradient && !there.isGradient && here.number > there.number) {
    const isLayer = parent.facts.kind === "module" && !parent.children.some((one) => one.children);
    return isLayer && !holds(parent, here) ? parent : there;
  }
  while (!holds(there.parent, here)) there = there.parent;
  return there;
}

/** The path of the nearest item that has one. */
function pathOf(item) {
  while (!item.path && item.parent) item = item.parent;
  return item.path ?? "";
}

/** The distinct parameters that these items use. What a diff has removed has no size. */
function parametersIn(members) {
  const shown = members.map((item) => (item.children ? inTree(item, false) : item));
  return distinct(allIn(shown).flatMap((item) => item.weights)).filter(({ size }) => size);
}

/** What holds for all these parameters: whether they are frozen, and how they lie on devices. */
function stateOf(parameters) {
  const frozen = parameters.filter(({ isFrozen }) => isFrozen).length;
  const [placement, other] = distinct(parameters.map((one) => one.placement));
  return {
    weights: frozen && (frozen < parameters.length ? "partly frozen" : "frozen"),
    sharding: !other && placement,
  };
}

/** The facts of a box: its item's own, or the totals of several and what they have in common. */
function factsOf(uses) {
  const members = uses.flat();
  if (members.length === 1) return members[0].facts;
  const present = members.filter((item) => item.tone !== "removed");
  const all = (present.length ? present : members).map((item) => item.facts);
  const common = (key) =>
    members.length === uses.length && distinct(all.map((one) => `${one[key]}`)).length === 1
      ? all[0][key]
      : undefined;
  return {
    ...Object.fromEntries(["type", "settings", "inputs", "outputs"].map((k) => [k, common(k)])),
    kind: uses[1] ? "repeat" : "range",
    source: all[0].source,
    training: Object.entries(stateOf(parametersIn(members))).filter(([, text]) => text),
    params: sum(parametersIn(members), ({ size }) => size),
    flops: sum(all, ({ flops }) => flops),
    isOpenEnded: all.some((one) => one.isOpenEnded),
    memory: sum(all, ({ memory }) => memory),
  };
}
