// What a probe has measured. `data.probe` is null for a trace, and otherwise has:
//
// runs       by item, a row for each round. `runFrom` names the columns
// seconds    by op, over all its rounds
// gradients  by parameter: its norm, or null if that is not finite. Null if there is no loss
// cause      null, or where a NaN or inf began: its item's `number`, the `round` of each loop around
//            it, whether it `isBackward`, and its `value`, which is "nan", "inf" or "-inf"
// results    by item: the one whose runs have the values that it gives
//
// A box of the figure then has `allUses` too: its `uses` in every block that its panel stands for.

const { probe } = data;
const causeItem = items[probe?.cause?.number];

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
const holdsCause = (members) => members.flatMap(opsOf).includes(causeItem);

/** As in the figure, nothing counts without a cause, and -inf is a mask unless it is the cause. */
const isNonFinite = ({ nans, highs, lows }) =>
  probe.cause && (nans || highs || (lows && probe.cause.value === "-inf"));

/** The runs of what one use of a box gives: { item, run, isCause }. */
function seriesOf(use) {
  const item = items[probe.results[use.at(-1).number]];
  const hasCause = holdsCause(use) && !probe.cause.isBackward;
  return (probe.runs[item?.number] ?? []).map(runFrom).map((run) => {
    const isCause = hasCause && run.round.every((count, loop) => count === probe.cause.round[loop]);
    return { item, run, isCause };
  });
}

/** Outlines the box that holds the cause. The figure has that drawn in. */
function markCause({ scene }) {
  for (const box of causeItem && !scene.isFigure ? scene.boxes.values() : []) {
    groupNamed(box.name).classList.toggle("cause", holdsCause(box.uses.flat()));
  }
}

/** The sections of the side panel. A box tells of the values in all its copies. */
function probeSections({ uses, facts }, view, go) {
  if (!probe) return [];
  const members = uses.flat();
  const isWhole = facts.kind === "root";
  const measured =
    view.place.scene.boxes.get(view.selected)?.allUses?.map((use) => use.map((n) => items[n])) ??
    (facts.kind === "range" ? [] : uses);
  const hasCause = holdsCause([...members, ...measured.flat()]);
  const series = measured.flatMap(seriesOf);
  const seconds = secondsIn(members);
  const showOp = () => go(viewOf(causeItem, view.place.ops));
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
  const healths = series.map(({ run, isCause }) =>
    isCause ? "cause" : isNonFinite(run) ? "non-finite" : "",
  );
  const nameOfRun = ({ item, run: { round } }) =>
    [pathOf(item), round.length && `round ${round.join(", ")}`].filter(Boolean).join(", ");
  const bars = series.map((one, index) =>
    html("button", {
      class: healths[index],
      style: `--height: ${healths[index] ? 100 : (100 * one.run.std) / highest}%`,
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
  const worst = healths.includes("cause") ? "cause" : "non-finite";
  choose(Math.max(0, healths.indexOf(worst)));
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
