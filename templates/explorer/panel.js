// The side panel: all that is known of the selected box, or else of the place.

const KINDS = {
  root: "whole model",
  range: "neighbours",
  repeat: "repeated steps",
  param: "parameter",
  const: "constant",
  random: "random op",
};
const TRANSFORMS = { backward: "backward pass", scan: "loop", while: "loop", cond: "branches" };
const [FIRST_ROWS, FIRST_CHIPS] = [12, 100]; // How much of a long list shows at first.
const FEWEST_HIDDEN = 5; // Fewer rows are not worth a button that shows them.
const ROWS_PER_CLICK = 1000;

/** Returns an item's class, or else what kind of thing it is, from its facts. */
function kindOf({ kind, type }) {
  if (kind === "transform") return TRANSFORMS[type] ?? type;
  return (kind !== "range" && type) || KINDS[kind] || kind;
}

/** What the panel tells of: { title, path, facts, uses }. */
function subjectOf({ place, selected }) {
  const box = place.scene.boxes.get(selected);
  const own = box?.neighbours ? [[box.neighbours[0]]] : box?.uses[0] && box.uses;
  const uses = own ?? [place.members ?? [place.item]];
  const said = own ? (groupNamed(selected).querySelector("text")?.textContent ?? "+") : place.title;
  const [first] = uses[0];
  const path = pathOf(isSingle({ uses }) ? first : first.parent);
  return { title: titleOf(uses, said), path, facts: factsOf(uses), uses };
}

function showPanel(view, go) {
  const subject = subjectOf(view);
  const { title, path, facts, uses } = subject;
  const { place, selected } = view;
  const box = place.scene.boxes.get(selected);
  const members = uses.flat();
  const isWhole = facts.kind === "root";
  const failed = members.find((item) => item.failure)?.failure;
  const kind = [kindOf(facts), facts.method].filter(Boolean).join(".");
  const about = joined(
    failed && isWhole ? "the model up to its failure" : kind,
    gradientSign(members[0]) && "gradient",
    facts.rounds && `${exactText(facts.rounds)} rounds`,
    facts.sharing,
  );
  const outputs = (facts.outputs ?? []).map((spec, index, all) => [
    all[1] ? `${index}` : "result",
    spec,
  ]);
  const ends = (kind) =>
    allIn(members)
      .filter((item) => item.facts.kind === kind)
      .map((end) => [end.name, `${end.facts.outputs ?? ""}`]);
  const goInside = (index) => {
    const inside = follow(place, box, index);
    if (inside) go({ place: inside });
  };

  const heading = html(
    "div",
    {},
    html("button", { class: "handle", click: () => document.body.classList.toggle("with-panel") }),
    html("h1", {}, title),
    html("p", { class: "soft" }, about),
    path && path !== title && html("p", {}, html("code", {}, breakable(path))),
    (facts.change ?? []).map((note) => html("p", {}, note)),
    isWhole && data.remark && html("p", {}, data.remark),
    box &&
      hasInside(box) &&
      html("button", { class: "action", click: () => goInside(0) }, "Go inside"),
  );
  const copies = uses[1] && hasInside(box) ? uses.map((_, index) => index) : [];
  const chip = (index) => html("button", { click: () => goInside(index) }, copyTitle(box, index));
  const parameter = (one) => {
    const isBelow = path && one.path.startsWith(path) && /[./]/.test(one.path[path.length]);
    const name = isBelow ? one.path.slice(path.length + 1).replace(/^~\//, "") : one.path;
    return pair([name, joined(one.shape, countText(one.size), ...Object.values(stateOf([one])))]);
  };
  const hint =
    "Click a box to go inside it, or Shift-click to read about it. Hover to follow its lines.";
  const parts = [
    heading,
    failed && failureSection(failed, view, go),
    totalsSection(hasOwnSize(members[0]) ? facts : { ...facts, params: 0 }, failed),
    changeList(members, go),
    ...probeSections(subject, view, go),
    section("Copies", copies, chip, html("div", { class: "chips" }), FIRST_CHIPS),
    section("Settings", facts.settings, pair),
    section("Weights and memory", facts.training, pair),
    section("Inputs", isWhole ? ends("input") : (facts.inputs ?? operandRows(members)), pair),
    section("Outputs", isWhole ? ends("output") : outputs, pair),
    facts.source && html("section", {}, html("h2", {}, "Source"), html("code", {}, facts.source)),
    section(
      `Parameters${hasOwnSize(members[0]) ? "" : " read"} · ${exactText(facts.params ?? 0)}`,
      facts.params && parametersIn(members),
      parameter,
    ),
    editEntry(box?.match ?? matchOf(facts, path, members[0].name)),
    isWhole && html("p", { class: "soft" }, hint),
  ];
  $("panel").replaceChildren(...parts.filter(Boolean));
  $("panel").scrollTop = 0;
}

/** What flows into an op, with the shapes that its picture gives. */
function operandRows([item, other]) {
  if (other) return [];
  return item.inputs.map((edge) => {
    const source = seenFrom(item, edge.source);
    const module = !source.children && moduleBefore(source);
    const isFromOutside = !holds(item.parent, edge.source);
    const name =
      neighbourName(source) + (module && isFromOutside ? ` after ${nameOf(module)}` : "");
    return [name, shapeOn(edge, source, item.parent)];
  });
}

/** A diff's changes within these items. Each leads to the first place where it happened. */
function changeList(members, go) {
  const isWhole = !members[0].parent;
  const entries = data.changes
    .map(([tone, text, numbers]) => {
      const found = numbers.map((number) => items[number]);
      return { tone, text, found: found.filter((item) => members.some((one) => holds(one, item))) };
    })
    .filter(({ found }) => isWhole || found.length);
  const row = ({ tone, text, found: [first = members[0]] }) => {
    function click() {
      const { place, name } = first.parent ? locate(first, false) : {};
      go(name ? { place, selected: name } : viewOf(first, false));
    }
    return html("button", { class: tone, click }, SIGNS[tone], text);
  };
  return section(
    `Changes · ${exactText(entries.length)}`,
    entries,
    row,
    html("div", { class: "changes" }),
  );
}

function failureSection(item, view, go) {
  return html(
    "section",
    {},
    html("h2", {}, "Failed here"),
    html("code", { class: "error" }, item.facts.error),
    html(
      "p",
      {},
      html(
        "button",
        { class: "action", click: () => go(viewOf(item, view.place.ops)) },
        "Show the op",
      ),
    ),
  );
}

function totalsSection(facts, isPartial) {
  const hasFlops = facts.flops || facts.isOpenEnded;
  const known = [
    [facts.params && countText(facts.params), "parameters"],
    [hasFlops && flopsText(facts, "").replaceAll(" ", ""), "FLOPs"],
    [facts.memory && siText(facts.memory, "B"), "activations"],
  ];
  const cells = known
    .filter(([amount]) => amount)
    .map(([amount, name]) => {
      return html("div", {}, html("b", {}, amount), html("span", { class: "soft" }, name));
    });
  const caveat =
    isPartial && html("p", { class: "soft" }, "These count only what ran before the failure.");
  return cells.length && html("div", { class: "totals" }, cells, caveat);
}

/** A long name breaks after its dots and slashes. */
const breakable = (name) => name.split(/(?<=[./])/).flatMap((part) => [part, html("wbr")]);

const pair = ([name, value]) =>
  html("div", {}, html("dt", {}, breakable(name)), html("dd", {}, value));

/** A long list shows its start, and more on request. */
function section(title, entries, row, list = html("dl"), first = FIRST_ROWS) {
  if (!entries?.length) return null;
  const more = html("button", { class: "more", click: () => extend(ROWS_PER_CLICK) });
  function extend(count) {
    list.append(...entries.slice(list.children.length, list.children.length + count).map(row));
    more.textContent = `${exactText(entries.length - list.children.length)} more`;
    more.hidden = list.children.length === entries.length;
  }
  extend(entries.length >= first + FEWEST_HIDDEN ? first : entries.length);
  return html("section", {}, html("h2", {}, title), list, more);
}
