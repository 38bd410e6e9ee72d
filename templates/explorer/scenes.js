// What the picture of some items shows: its boxes and frames, and what each stands for.
//
// A box has `uses`, the items in each of its copies. It has `parts` too if it is an open frame.
// In an open fold, each part stands for its like in all the copies, and has the `fold`.

const MOST_OPS = 300; // "All ops" opens every module of a part that has no more.
const MOST_BOXES = 48; // More neighbours than this become ranges.
const MOST_ENDS = 12; // The same for the model's inputs, and for its outputs.
const MOST_WHEN_OPENED = 30; // Loops and folds are opened while a picture has no more boxes.

const isSingle = ({ uses }) => uses.length === 1 && uses[0].length === 1;
const walk = (parts) => parts.flatMap((box) => [box, ...walk(box.parts ?? [])]);

const figure = {
  isFigure: true,
  root: items[data.figure.root],
  boxes: new Map(
    Object.entries(data.figure.boxes).map(([name, box]) => [
      name,
      { ...box, name, uses: box.uses.map((part) => part.map((number) => items[number])) },
    ]),
  ),
};

function sceneOf(members, ops) {
  const count = ops && allIn(members).filter((item) => !item.children).length;
  const showsAll = ops && count <= MOST_OPS;
  const parts = showsAll ? members.map(fullyOpen) : oneLevel(members);
  const boxes = new Map();
  for (const box of walk(parts)) {
    box.name = `${box.parts ? "cluster_" : "n"}${boxes.size}`;
    boxes.set(box.name, box);
  }
  return { members, parts, boxes, tooMany: !showsAll && count };
}

function fullyOpen(item) {
  const parts = item.children?.length ? item.children.map(fullyOpen) : undefined;
  return { uses: [[item]], parts };
}

/** Returns the boxes for some items, with modules closed unless one is all there is to see. */
function oneLevel(members) {
  const levels = [boxesFor(members)];
  let count = levels[0].length;
  for (const boxes of levels) {
    const isAlone = boxes.filter(({ uses }) => !isEnd(uses[0][0])).length === 1;
    for (const box of boxes.filter((one) => !one.fold)) {
      const parts = partsOf(box, isAlone);
      if (!parts?.length || count + parts.length > MOST_WHEN_OPENED) continue;
      levels.push((box.parts = parts));
      count += parts.length;
    }
  }
  return levels[0];
}

/** What a box would hold as a frame, if it is better seen open. */
function partsOf(box, isAlone) {
  const [first] = box.uses;
  if (isSingle(box)) {
    const { children } = first[0];
    const isWanted = isTransform(first[0]) || (isAlone && children?.some((one) => one.children));
    return isWanted ? boxesFor(children) : undefined;
  }
  if (!box.uses[1] || !first[1]) return undefined;
  return first.map((_, index) => ({ uses: box.uses.map((copy) => [copy[index]]), fold: box }));
}

function boxesFor(members) {
  const of = (kind) => members.filter((item) => item.facts.kind === kind);
  const inner = members.filter((item) => !isEnd(item));
  return [
    ...inRanges(folded(of("input")), MOST_ENDS),
    ...inRanges(folded(inner), MOST_BOXES),
    ...inRanges(folded(of("output")), MOST_ENDS),
  ];
}

function folded(members) {
  const boxes = [];
  for (let start = 0; start < members.length; start += boxes.at(-1).uses.flat().length) {
    boxes.push(foldAt(members, start) ?? { uses: [[members[start]]] });
  }
  return boxes;
}

/** Returns the fold that starts here, if any. With all ops, only adjacent modules fold. */
function foldAt(members, start) {
  const { isRaw, twin } = members[start];
  const run = (isRaw ? twin : members[start])?.run;
  const uses = run?.copies.map((copy) =>
    copy.map((one) => (isRaw ? one.children && one.twin : one)),
  );
  const isHere = uses?.flat().every((item, offset) => item && item === members[start + offset]);
  return isHere ? { uses, isParallel: run.isParallel } : undefined;
}

/** Gathers more than `most` boxes into even ranges, so that any is a few clicks away. */
function inRanges(boxes, most) {
  if (boxes.length <= most) return boxes;
  const size = Math.max(most / 2, Math.ceil(boxes.length / (most / 3)));
  return Array.from({ length: Math.ceil(boxes.length / size) }, (_, index) => {
    const some = boxes.slice(index * size, (index + 1) * size);
    return some[1] ? { uses: [some.flatMap(({ uses }) => uses.flat())] } : some[0];
  });
}
