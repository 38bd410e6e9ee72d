// What a probe has measured. `data.probe` is null for a trace, and otherwise has:
//
// runs       by item, a row for each round. `runFrom` names the columns
// seconds    by op, over all its rounds
// gradients  by parameter: its norm, or null if that is not finite. Null if there is no loss
// cause      the item at which a NaN or inf began, and then those that it flows to
// causeKind  "nan", "inf" or "-inf". Unless -inf is the cause, it is taken for a mask
// results    by item: the one whose runs tell of it. A box of the figure has one for each use

const { probe } = data;

function runFrom([round, size, mean, std, min, max, zeros, nans, highs, lows, histogram]) {
  return { round, size, mean, std, min, max, zeros, nans, highs, lows, histogram };
}

/** The raw ops that an item is made of. */
function opsOf(item) {
  if (item.isRaw || (item.children && item.twin)) return allIn([inTree(item, true)]);
  if (item.children) return item.children.flatMap(opsOf);
  return rawOpsOf(item);
}

const secondsIn = (members) => sum(members.flatMap(opsOf), ({ number }) => probe.seconds[number]);
const holdsCause = (members) => members.flatMap(opsOf).includes(items[probe.cause[0]]);

/** Outlines the box that holds the cause. The figure has that drawn in. */
function markCause({ scene }) {
  for (const box of probe?.cause.length && !scene.isFigure ? scene.boxes.values() : []) {
    groupNamed(box.name).classList.toggle("cause", holdsCause(box.uses.flat()));
  }
}

/** The sections of the side panel. A box tells of the values in all its copies. */
function probeSections({ uses, facts }, view, go) {
  if (!probe) return [];
  const members = uses.flat();
  const isWhole = facts.kind === "root";
  const results =
    view.place.scene.boxes.get(view.selected)?.results ??
    (facts.kind === "range" ? [] : uses.map((use) => probe.results[use.at(-1).number]));
  const hasCause = holdsCause([...members, ...results.map((n) => items[n]).filter(Boolean)]);
  const series = results.flatMap((number) =>
    (probe.runs[number] ?? []).map((row) => ({ item: items[number], run: runFrom(row) })),
  );
  const seconds = secondsIn(members);
  const showOp = () => go(viewOf(items[probe.cause[0]], view.place.ops));
  const notes = isWhole ? probe.notes : hasCause ? probe.notes.slice(-1) : [];
  const classOf = (note) => (hasCause && note === probe.notes.at(-1) ? "error" : "");
  return [
    notes.length &&
      html(
        "section",
        {},
        html("h2", {}, "Probe"),
        notes.map((note) => html("p", { class: classOf(note) }, note)),
        hasCause && html("button", { class: "action", click: showOp }, "Show the cause"),
      ),
    series.length && valuesSection(series),
    seconds &&
      html(
        "section",
        {},
        html("h2", {}, "Time"),
        html("p", {}, html("b", {}, secondsText(seconds)), `, measured ${probe.timing}`),
      ),
    probe.gradients && section("Gradient norm", parametersIn(members), gradientRow),
  ];
}

function gradientRow({ path }) {
  const norm = probe.gradients[path];
  return pair([path, norm === null ? "not finite" : norm ? numberText(norm) : "none"]);
}

/** With several copies or rounds, a bar for the std of each chooses whose values are told. */
function valuesSection(series) {
  const details = html("div");
  const highest = Math.max(...series.map(({ run }) => run.std)) || 1;
  const isNonFinite = ({ run }) =>
    run.nans || run.highs || (run.lows && probe.causeKind === "-inf");
  const nameOfRun = ({ item, run: { round } }) =>
    [pathOf(item), round.length && `round ${round.join(", ")}`].filter(Boolean).join(", ");
  const bars = series.map((one, index) =>
    html("button", {
      class: isNonFinite(one) ? "bad" : "",
      style: `--height: ${isNonFinite(one) ? 100 : (100 * one.run.std) / highest}%`,
      title: nameOfRun(one),
      "aria-label": nameOfRun(one),
      click: () => choose(index),
    }),
  );
  function choose(index) {
    bars.forEach((bar, other) => bar.setAttribute("aria-pressed", other === index));
    const name = series[1] && html("p", {}, html("code", {}, nameOfRun(series[index])));
    details.replaceChildren(...[name, ...describeRun(series[index].run)].filter(Boolean));
  }
  choose(Math.max(0, series.findIndex(isNonFinite)));
  const chart = series[1] && html("div", { class: "bars" }, bars);
  return html("section", { class: "values" }, html("h2", {}, "Values"), chart, details);
}

function describeRun({ size, mean, std, min, max, zeros, nans, highs, lows, histogram }) {
  const numbers = nans + highs + lows < size ? Object.entries({ mean, std, min, max }) : [];
  const shares = Object.entries({ zeros, NaN: nans, inf: highs, "-inf": lows });
  const rows = [
    ...numbers.map(([name, value]) => [name, numberText(value)]),
    ...shares.filter(([, count]) => count).map(([name, n]) => [name, percentText(n / size)]),
  ];
  const most = Math.max(0, ...histogram);
  const column = (count, bin) => {
    const height = count && Math.max((30 * count) / most, 0.6);
    return svg("rect", { x: bin, y: 30 - height, width: 0.88, height });
  };
  const picture = {
    class: "histogram",
    viewBox: `0 0 ${histogram.length} 30`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `Histogram from ${numberText(min)} to ${numberText(max)}`,
  };
  const scale = [min, max].map((end) => html("span", {}, numberText(end)));
  return [
    most && svg("svg", picture, histogram.map(column)),
    most && html("p", { class: "scale soft" }, scale),
    html("dl", {}, rows.map(pair)),
  ];
}
