// The side panel: all that is known of the selected box, or else of the place.

const KINDS = {
  root: "whole model",
  range: "neighbours",
  repeat: "repeated steps",
  param: "parameter",
  const: "constant",
  random: "random op",
};

function aboutItem(item, ops) {
  return {
    title: nameOf(item, ops),
    path: pathOf(item),
    facts: faceOf(item, ops).facts,
    spans: [[item.number, item.end]],
  };
}

function subjectOf({ place, selected }) {
  const scene = scenes[place.scene];
  const box = scene.boxes[selected] ?? {};
  if ("item" in box) return aboutItem(items[place.base + box.item], scene.ops);
  if ("beside" in box) return aboutItem(neighboursOf(place, box)[0], scene.ops);
  if (!box.links && place.item) return aboutItem(place.item, false);
  const path = pathOf(trailOf(place).findLast((outer) => outer.item).item);
  if (!box.links) {
    return {
      title: place.title,
      path,
      facts: data.facts[scene.facts],
      spans: spansOf([0, place.scene], place.base),
    };
  }
  return {
    title: groupNamed(selected).querySelector("text")?.textContent,
    path,
    facts: {
      ...data.facts[box.facts],
      source: items[place.base + box.links[0][0]].raw.facts.source,
    },
    spans: box.links.flatMap((link) => spansOf(link, place.base)),
    copies: box.links.length > 1 ? box.links.map((_, index) => index) : [],
  };
}

function showPanel(view, go) {
  const subject = subjectOf(view);
  const { title, path, facts, spans, copies = [] } = subject;
  const parameters = parametersIn(spans);
  const inside = insideOf(view.place, view.selected);
  const type = facts.kind === "range" || facts.kind === "transform" ? "" : facts.type;
  const kind = [type, facts.method].filter(Boolean).join(".") || KINDS[facts.kind] || facts.kind;
  const rounds = facts.rounds && !copies.length ? ` · ${exactText(facts.rounds + 1)} rounds` : "";
  const isWhole = facts.kind === "root";
  const failed = spans.flatMap((span) => items.slice(...span)).find((item) => item.raw.facts.error);
  const outputs = facts.outputs ?? [];
  const ends = (kind) =>
    items
      .filter((item) => item.raw.facts.kind === kind)
      .map((end) => [end.name, `${end.raw.facts.outputs ?? ""}`]);

  const heading = html(
    "div",
    {},
    html("button", { class: "handle", click: () => document.body.classList.toggle("with-panel") }),
    html("h1", {}, title),
    html("p", { class: "soft" }, kind + rounds),
    path && path !== title && html("p", {}, html("code", {}, breakable(path))),
    (facts.change ?? []).map((note) => html("p", {}, note)),
    isWhole && data.remark && html("p", {}, data.remark),
    view.missing && html("p", { class: "error" }, `This model has no ${view.missing}.`),
    inside && html("button", { class: "action", click: () => go({ place: inside }) }, "Go inside"),
  );
  const chip = (index) => {
    const copy = follow(view.place, view.selected, index);
    return html("button", { click: () => go({ place: copy }) }, copy.title);
  };
  const parameter = (one) => {
    const isBelow = path && one.path.startsWith(path) && /[./]/.test(one.path[path.length]);
    const name = isBelow ? one.path.slice(path.length + 1) : one.path;
    return pair([name, `${one.raw.facts.outputs ?? ""} · ${countText(one.raw.facts.params ?? 0)}`]);
  };
  const parts = [
    heading,
    failed && failure(failed, view, go),
    totals(facts),
    ...probeSections(subject, view, go),
    section("Copies", copies, chip, html("div", { class: "chips" }), 100),
    section("Settings", facts.settings, pair),
    section("Weights and memory", facts.training, pair),
    section("Inputs", isWhole ? ends("input") : (facts.inputs ?? given(view)), pair),
    section(
      "Outputs",
      isWhole
        ? ends("output")
        : outputs.map((spec, index) => [outputs[1] ? `${index}` : "result", spec]),
      pair,
    ),
    facts.source && html("section", {}, html("h2", {}, "Source"), html("code", {}, facts.source)),
    section(`Parameters · ${exactText(facts.params ?? 0)}`, parameters, parameter),
    editEntry(scenes[view.place.scene].boxes[view.selected]?.match ?? matchOf(facts, path, title)),
    isWhole &&
      html(
        "p",
        { class: "soft" },
        "Click a box to go inside it, or Shift-click to read about it. Hover to follow its lines.",
      ),
  ];
  $("panel").replaceChildren(...parts.filter(Boolean));
  $("panel").scrollTop = 0;
}

/** What flows into a selected op. Only a source with one result has a shape that is certain. */
function given({ place, selected }) {
  const { boxes, ops } = scenes[place.scene];
  const item = items[place.base + boxes[selected]?.item];
  return ((item && faceOf(item, ops).sources) ?? []).map((number) => {
    const outputs = new Set(faceOf(items[number], ops).facts.outputs);
    return [nameOf(seenFrom(item.number, number), ops), [...outputs].slice(0, 4).join(" or ")];
  });
}

/** In TOML. Python gives those of the figure's own boxes, and this the same for all copies. */
function matchOf({ kind, op }, path, title) {
  const inEveryCopy = op ? /(?<=[._/])\d+(?=[./]|$)/g : /(?<=[._/])\d+(?=[./])/g;
  const literal = (path ?? "").replace(/[*?]/g, "[$&]").replace(inEveryCopy, "*");
  if (["module", "function"].includes(kind) && path) return JSON.stringify(literal);
  if (["input", "output"].includes(kind)) return JSON.stringify(`${kind}/${title}`);
  return op && JSON.stringify([literal, op].filter(Boolean).join("/"));
}

function editEntry(match) {
  if (!match || data.isDiff) return null;
  const entry = html("code", { class: "entry" }, `[[edit]]\nmatch = ${match}\n`);
  const copy = ({ target }) => {
    getSelection().selectAllChildren(entry); // Where the clipboard is barred, Ctrl-C takes this.
    navigator.clipboard?.writeText(entry.textContent).then(
      () => (target.textContent = "Copied"),
      () => {},
    );
  };
  const button = html("button", { class: "action", click: copy }, "Copy");
  return html("section", {}, html("h2", {}, "For an edits file"), entry, button);
}

function failure(item, view, go) {
  return html(
    "section",
    {},
    html("h2", {}, "Failed here"),
    html("code", { class: "error" }, item.raw.facts.error),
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

function totals(facts) {
  const flops = facts.flops?.replace(/ ?FLOPs$/, "").replace(/ (?=\D$)/, "");
  const known = [
    [facts.params && countText(facts.params), "parameters"],
    [flops, "FLOPs"],
    [facts.memory, "activations"],
  ];
  const cells = known
    .filter(([amount]) => amount)
    .map(([amount, name]) => {
      return html("div", {}, html("b", {}, amount), html("span", { class: "soft" }, name));
    });
  return cells.length && html("div", { class: "totals" }, cells);
}

/** A long name breaks after its dots and slashes. */
const breakable = (name) => name.split(/(?<=[./])/).flatMap((part) => [part, html("wbr")]);

const pair = ([name, value]) =>
  html("div", {}, html("dt", {}, breakable(name)), html("dd", {}, value));

/** A long list shows its start, and more on request. */
function section(title, entries, row, list = html("dl"), first = 12) {
  if (!entries?.length) return null;
  const more = html("button", { class: "more", click: () => extend(1000) });
  function extend(count) {
    list.append(...entries.slice(list.children.length, list.children.length + count).map(row));
    more.textContent = `${exactText(entries.length - list.children.length)} more`;
    more.hidden = list.children.length === entries.length;
  }
  extend(entries.length > first + 4 ? first : entries.length);
  return html("section", {}, html("h2", {}, title), list, more);
}
