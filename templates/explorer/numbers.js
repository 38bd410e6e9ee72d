// Amounts as text. Counts, sizes and shares are digit for digit as Python writes them.

/** `toFixed` rounds an exact half up, and Python to the even digit. */
function rounded(value, digits) {
  const isHalf = (value * 2 ** (digits + 1)) % 2 === 1;
  if (!isHalf) return Number(value.toFixed(digits));
  return (2 * Math.round((value * 10 ** digits) / 2)) / 10 ** digits;
}

/** 850, 1.5k, 2.36M, 70.6B. */
function countText(count) {
  if (count < 1000) return String(count);
  if (count < 999_500) return `${rounded(count / 1e3, count < 99_950 ? 1 : 0)}k`;
  const [scale, unit] =
    count < 999_950_000 ? [1e6, "M"] : count < 999_950_000_000 ? [1e9, "B"] : [1e12, "T"];
  return `${rounded(count / scale, count < 10 * scale ? 2 : 1)}${unit}`;
}

/** 850 B, 1.02 kFLOPs. */
function siText(amount, unit) {
  const prefixes = ["", ..."kMGTPE"];
  for (; amount >= 999.5 && prefixes[1]; prefixes.shift()) amount /= 1000;
  return `${rounded(amount, amount < 10 ? 2 : amount < 100 ? 1 : 0)} ${prefixes[0]}${unit}`;
}

function flopsText({ flops = 0, isOpenEnded }, unit = "FLOPs") {
  if (!isOpenEnded) return siText(flops, unit);
  return flops ? `≥ ${siText(flops, unit)}` : `? ${unit}`;
}

function percentText(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  const digits = share > 0 && share < 0.095 ? 1 : 0;
  return `${rounded(100 * share, digits).toFixed(digits)}%`;
}

const exactText = (count) => count.toLocaleString("en-US");

const numberText = (value) => {
  const isPlain = !value || (Math.abs(value) >= 0.001 && Math.abs(value) < 1e5);
  return isPlain ? String(Number(value.toPrecision(3))) : value.toExponential(2).replace("+", "");
};

function secondsText(seconds) {
  const [scale, unit] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${numberText(seconds * scale)} ${unit}`;
}
