// Search by name, path, class, op, shape, or anything else that a box says.

/** Returns text in one spelling, so that `3x3` finds `3×3`, and `a.b` finds `a/~/b`. */
function searchable(text) {
  const tidy = text
    .toLowerCase()
    .replace(/(?<=\d)[x×](?=\d)/g, "×")
    .replace(/,\s+(?=\w)/g, ",");
  return tidy
    .replace(/\/~[^/\s]*(?=\/)/g, "")
    .replaceAll(".", "/")
    .replaceAll("∇", "∇ ");
}

/** Among equally good hits, a lower rank comes first. */
const RANK = { module: 0, figure: 1, step: 2, rawOp: 3 };

/** What can be found: { name, kind, path, rank } with an `item` or a `box` of the figure. */
function searchEntries() {
  const saidBy = new Map();
  const said = ({ says, sharing, outputs = [], settings = [] }) =>
    searchable([says, sharing, ...outputs, ...settings.flat()].join(" "));
  const hasGradients = items.some((item) => item.isGradient);
  // Once each: a module and a parameter from the raw tree, and an op from both if its names differ.
  const isOwn = (item) =>
    item.facts.op ? !item.isRaw || item.plain?.name !== item.name : item.isRaw || !item.twin;
  const isListed = (item) => isOwn(item) && !isWeightInBackward(item);
  const ofItems = items.filter(isListed).map((item) => {
    const { facts, isGradient } = item;
    return {
      item,
      name: nameOf(item),
      kind: kindOf(facts),
      path: pathOf(item),
      names: [item.name, facts.type ?? ""].map(searchable),
      own: searchable(
        item.path ?? (data.isDiff ? item.weights.map(({ path }) => path).join(" ") : ""),
      ),
      says: cached(saidBy, facts, () => said(facts)),
      passWords: isGradient ? ["∇", "gradient", "backward"] : hasGradients ? ["forward"] : [],
      rank: item.children ? RANK.module : item.isRaw && facts.op ? RANK.rawOp : RANK.step,
    };
  });
  const ofFigure = [...figure.boxes.values()]
    .filter((box) => box.uses[0] && !box.isStub && box.title.length > 1)
    .map((box) => {
      const [names, says] = [[searchable(box.title)], searchable(box.words)];
      const path = pathOf(box.uses[0][0]);
      return {
        box,
        name: box.title,
        kind: "in the figure",
        path,
        names,
        own: "",
        says,
        passWords: [],
        rank: RANK.figure,
      };
    });
  return [...ofItems, ...ofFigure].map((entry) => ({ ...entry, around: searchable(entry.path) }));
}

/**
 * Every word must match, and one of them the thing itself. Modules come before the figure's boxes,
 * and those before ops. Among each, a whole name is best, then part of one, then what its box says.
 */
function matching(entries, query) {
  const words = searchable(query).split(/\s+/).filter(Boolean);
  const last = words.findLast((word) => word !== "∇") ?? "";
  const graded = entries.flatMap((entry) => {
    const { item, names, own, says, passWords, around, rank } = entry;
    const isNamed = (word) => names.some((name) => name.includes(word));
    const has = (word) =>
      isNamed(word) || own.includes(word) || says.includes(word) || passWords.includes(word);
    if (!words.some(has) || !words.every((word) => has(word) || around.includes(word))) return [];
    const isWhole = names.includes(last) || own === last || own.endsWith(`/${last}`);
    const isSaid = says.includes(last) || passWords.includes(last);
    const fit = isWhole ? 0 : isNamed(last) ? 1 : isSaid ? 2 : 3;
    // "block_7 exp" means the op and not the module `expand`, but "3x3 conv" means `conv_1`.
    const hasWord = (name) => name.split(/[^\p{L}]+/u).includes(last);
    const isModule = rank === RANK.module;
    const isMeant = isModule ? isWhole || names.some(hasWord) : isWhole && words[1];
    const tier = fit === 3 ? 3 : isMeant ? 0 : isModule ? 1 : 2;
    return [[[tier, rank, fit, item?.isGradient ? 1 : 0], entry]];
  });
  const compare = (a, b) => a.map((value, index) => value - b[index]).find(Boolean) ?? 0;
  return graded.sort(([a], [b]) => compare(a, b)).map(([, entry]) => entry);
}

function viewOfHit({ item, box }, ops) {
  if (box) return { place: placeOf(figure.root, figure.root.isRaw), selected: box.name };
  if (item.children) return viewOf(item, ops);
  return item.facts.op ? viewOf(item, item.isRaw) : viewOf(inTree(item, ops), ops);
}

function searchBox(input, list, choose) {
  const ROWS_AT_ONCE = 50; // More are added as the reader gets to the end.
  let entries;
  let [hits, active] = [[], 0];

  function update() {
    const query = input.value.trim();
    hits = query ? matching((entries ??= searchEntries()), query) : [];
    list.replaceChildren(hits.length ? "" : html("p", { class: "soft" }, "Nothing matches."));
    extendTo(ROWS_AT_ONCE);
    setOpen(Boolean(query));
    activate(0);
  }

  function extendTo(count) {
    for (let index = list.children.length; index < Math.min(count, hits.length); index++) {
      const { name, kind, path } = hits[index];
      const place = { "aria-posinset": index + 1, "aria-setsize": hits.length };
      list.append(
        html(
          "div",
          { id: `hit-${index}`, role: "option", ...place, click: () => pick(hits[index]) },
          html("div", { class: "cut" }, html("b", {}, name), html("span", { class: "soft" }, kind)),
          html("small", { class: "soft cut" }, path),
        ),
      );
    }
  }

  function setOpen(isOpen) {
    list.hidden = !isOpen;
    input.ariaExpanded = isOpen;
  }

  function activate(index) {
    if (!hits.length) return;
    list.children[active]?.removeAttribute("aria-selected");
    active = Math.max(0, Math.min(index, hits.length - 1));
    extendTo(active + 2);
    const row = list.children[active];
    row.ariaSelected = true;
    input.setAttribute("aria-activedescendant", row.id);
    list.scrollTop = Math.min(
      row.offsetTop - 4,
      Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight),
    );
  }

  function pick(hit) {
    input.blur();
    choose(hit);
  }

  input.addEventListener("input", update);
  input.addEventListener("focus", () => (input.select(), update()));
  input.addEventListener("blur", () => setOpen(false));
  list.addEventListener("mousedown", (event) => event.preventDefault()); // The box keeps the focus.
  list.addEventListener("scroll", () => {
    const isNearEnd = list.scrollTop + 2 * list.clientHeight > list.scrollHeight;
    if (isNearEnd) extendTo(list.children.length + ROWS_AT_ONCE);
  });
  input.addEventListener("keydown", (event) => {
    const action = {
      ArrowDown: () => activate(active + 1),
      ArrowUp: () => activate(active - 1),
      Enter: () => hits.length && pick(hits[active]),
      Escape: () => input.blur(),
    }[event.key];
    if (action) event.preventDefault();
    action?.();
  });
}
