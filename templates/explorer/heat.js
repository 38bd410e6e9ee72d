// Each box's share of a measure: { caption, shares }, with a share and its text by the box's name.

const HEAT_STEPS = 10;

function heatOf(scene, measure) {
  if (scene.isFigure) return data.figure.heat[measure];
  const seen = new Set(); // A weight counts where it is first read.
  const isFirst = (weight) => !seen.has(weight) && seen.add(weight);
  const amountOf = {
    params: (members) => sum(parametersIn(members).filter(isFirst), ({ size }) => size),
    flops: (members, rounds) => rounds * sum(members, ({ facts }) => facts.flops),
    memory: (members, rounds) => rounds * sum(members, ({ facts }) => facts.memory),
    time: (members) => secondsIn(members),
  }[measure];
  const amounts = new Map();
  function count(box, rounds) {
    const members = box.uses.flat();
    const within = rounds * ((isSingle(box) && members[0].facts.rounds) || 1);
    const amount = box.parts
      ? sum(box.parts, (part) => count(part, within))
      : amountOf(members, rounds);
    if (members.some((item) => !isEnd(item))) amounts.set(box, amount);
    return amount;
  }
  const total = sum(scene.parts, (box) => count(box, 1));
  const isOpenEnded = (members) =>
    measure === "flops" && members.some((one) => one.facts.isOpenEnded);
  const caption = {
    params: () => `${countText(total)} parameters`,
    flops: () => flopsText({ flops: total, isOpenEnded: isOpenEnded(scene.members) }),
    memory: () => `${siText(total, "B")} of activations`,
    time: () => secondsText(total),
  }[measure]();
  const shares = [...amounts].map(([box, amount]) => {
    const text = amount ? percentText(amount / total) : "";
    const bound = text ? `≥ ${text}` : "?";
    return [box.name, [amount && amount / total, isOpenEnded(box.uses.flat()) ? bound : text]];
  });
  return { caption: `share of ${caption}`, shares: Object.fromEntries(shares) };
}
