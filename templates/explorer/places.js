// A place is one part of the model, its scene, and the way there.
//
// { scene, title, ops, parent } and either `item`, if it was traced as one thing, or `members` and
// `step`: the box in the parent that leads to it, and which of its copies it is.

const FEW_STEPS = 2; // Such as a linear layer has: a plain picture would only repeat its box.

const places = [new Map(), new Map()]; // By item, without and with all ops.

// Each module among copies knows them all. A fold holds equal ones, and the figure's ×N like ones.
for (const uses of [
  ...items.filter((item) => item.run).map((item) => item.run.copies),
  ...[...figure.boxes.values()].map((box) => box.uses),
]) {
  const copies = uses.flat().map((item) => inTree(item, false));
  const areModules = copies.length === uses.length && copies.every((item) => item.children);
  for (const item of areModules && copies[1] ? copies : []) item.copies = copies;
}

/** Returns the items that an item's own picture shows, or [] if there is nothing inside it. */
function contentOf(item) {
  if (!item.children) {
    const isOwn = ({ source }) => source.facts.kind === "param";
    const parameters = item.covers.flatMap((op) =>
      op.inputs.filter(isOwn).map((edge) => edge.source),
    );
    return distinct([...parameters, ...item.covers]);
  }
  const { children, parent, isRaw, twin } = item;
  const isSmall = children.length <= FEW_STEPS && !children.some((child) => child.children);
  return isSmall && parent && !isRaw && twin ? twin.children : children;
}

/** Returns the place inside an item, or undefined if there is nothing inside it. */
function placeOf(given, ops) {
  const item = given.children ? inTree(given, ops) : given;
  if (item.parent && !contentOf(item).length) return undefined;
  return cached(places[Number(ops)], item, () => ({
    item,
    ops,
    title: nameOf(item),
    scene: item === figure.root ? figure : sceneOf(contentOf(item), ops),
    parent: item.parent && locate(item, ops).place,
  }));
}

/** Where copy number `index` of a box leads, if anywhere. */
function follow(place, box, index = 0) {
  const members = box?.uses[index];
  if (!members) return undefined;
  if (!members[1]) return members[0] === place.item ? undefined : placeOf(members[0], place.ops);
  return cached((box.places ??= new Map()), index, () => ({
    members,
    ops: place.ops,
    title: copyTitle(box, index),
    scene: sceneOf(members, place.ops),
    parent: place,
    step: { box, index },
  }));
}

const hasInside = ({ uses: [members] }) =>
  Boolean(members?.[1] || (members && contentOf(members[0]).length));

function copyTitle({ uses, title }, index) {
  const members = uses[index];
  const sign = gradientSign(members[0]);
  if (!members[1]) return members[0].children ? nameOf(members[0]) : `copy ${index + 1}`;
  if (!uses[1]) return title || sign + rangeName(members);
  const named = members.find(
    (item, at) => item.children && uses[0][at]?.name !== uses[1][at]?.name,
  );
  return named ? `${nameOf(named)} …` : `${sign}copy ${index + 1}`;
}

/** The place that shows an item under its own name, and its box there if it has one. */
function locate(item, ops) {
  let place = placeOf(item.parent, ops);
  const shown = place.scene.members?.[0] ?? figure.root;
  if (shown.isRaw !== item.isRaw)
    item = item.covers.find((op) => op.facts.flops) ?? item.twin ?? item;
  for (;;) {
    const ways = [...place.scene.boxes.values()]
      .map((box) => ({ box, index: box.uses.findIndex((members) => members.includes(item)) }))
      .filter(({ box, index }) => index >= 0 && !box.fold)
      .sort((a, b) => Boolean(a.box.isStub) - Boolean(b.box.isStub));
    // A box in an open fold of the figure stands for all its copies, so a fold comes first.
    const { box, index } =
      ways.find((way) => way.box.uses[1]) ?? ways.find((way) => isSingle(way.box)) ?? ways[0] ?? {};
    if (!box?.uses[index][1]) return { place, name: box?.name };
    place = follow(place, box, index);
  }
}

/** Returns the view that shows an item: inside it if it is a subgraph, or else with it selected. */
function viewOf(item, ops) {
  const inside = item.children && placeOf(item, ops);
  if (inside) return { place: inside };
  const { place, name } = locate(item, ops && item.isRaw);
  if (name) return { place, selected: name };
  return !ops && plainStart && (item.isRaw || item.twin)
    ? viewOf(inTree(item, true), true)
    : { place };
}

/** Returns the places from the whole model down to this one. */
function trailOf(place) {
  const trail = [];
  for (; place; place = place.parent) trail.unshift(place);
  return trail;
}

/** The nearest subgraph around a place that has all ops too. */
function subgraphAround(place) {
  const isTraced = ({ item }) => item?.children && (item.isRaw || item.twin || !plainStart);
  return inTree(trailOf(place).findLast(isTraced).item, true);
}

/** The copies that a place is one of or lies in: { index, count, title(index), open(index) }. */
function copiesAround(place) {
  const copiesOf = ({ item }) => item?.children && inTree(item, false).copies;
  const outer = trailOf(place).findLast((one) => one.step?.box.uses[1] || copiesOf(one));
  if (!outer) return undefined;
  const copies = copiesOf(outer)?.map((item) => [item]) ?? outer.step.box.uses;
  const index = outer.step?.index ?? copiesOf(outer).indexOf(inTree(outer.item, false));
  function open(other) {
    const copy = outer.step
      ? follow(outer.parent, outer.step.box, other)
      : placeOf(copies[other][0], place.ops);
    const firstOf = (one) => inTree(one.item ?? one.members[0], place.item.isRaw).number;
    const like = place.item && items[place.item.number - firstOf(outer) + firstOf(copy)];
    const isAlike = like && ["kind", "type"].every((k) => like.facts[k] === place.item.facts[k]);
    return (place !== outer && isAlike && placeOf(like, place.ops)) || copy;
  }
  return {
    index,
    count: copies.length,
    title: (other) => copyTitle({ uses: copies }, other),
    open,
  };
}
