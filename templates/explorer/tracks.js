// The right-angled lines between two rows.
//
// A `wire` is all that carries one value there. It joins its `tops` and its `bottoms`, each of which
// has an `x`, by a level track of its own. So lines run together only if they have one source.

const TRACK = 4; // Between lines that run across, in points.
const CLEARANCE = 2.4; // Upright lines that are nearer than this would look like one.
const PORT = 4.5; // Between arrows into one box.
const SIDE = 8; // How far from a circle a line comes down to enter it from the side.

/** Decides where lines enter a box: straight if they can, and in the order in which they come. */
function assignPorts(cell, row) {
  const ports = cell.ports.toSorted((a, b) => a.from.x - b.from.x);
  const straight = ports.indexOf(cell.previous?.lower);
  const middle = straight < 0 ? Math.floor((ports.length - 1) / 2) : straight;
  if (ports.length) ports[middle].x = cell.x;
  for (const [sign, side] of [
    [-1, ports.slice(0, Math.max(middle, 0)).reverse()],
    [1, ports.slice(middle + 1)],
  ]) {
    let last = 0;
    side.forEach((port, index) => {
      const wanted = sign * (port.from.x - cell.x);
      const most = cell.part.width / 2 - PORT * (side.length - index);
      if (cell.part.isRound) last = besideCircle(cell, port, sign, row);
      else last = Math.max(last + PORT, Math.min(wanted, most));
      port.x = cell.x + sign * last;
      port.side = cell.part.isRound ? sign : 0;
    });
  }
}

/** Returns how far from a circle's middle a line comes down. It is straight if nothing blocks. */
function besideCircle(cell, port, sign, row) {
  const [wanted, near] = [sign * (port.from.x - cell.x), cell.part.width / 2 + SIDE];
  const [low, high] = [cell.x, port.from.x + sign * CLEARANCE].sort((a, b) => a - b);
  const isInTheWay = (other) =>
    other !== cell &&
    other.x - other.left < high &&
    low < other.x + other.right &&
    !(other.net === port.net && other.x === port.from.x);
  if (wanted < near || row.some(isInTheWay)) return near;
  const reach = sign < 0 ? "left" : "right";
  cell[reach] = Math.max(cell[reach], wanted);
  return wanted;
}

/**
 * Gives each wire its `track`, counted from the top. Returns how many there are.
 *
 * A wire that comes down where another goes on must turn first. If two each have to turn before the
 * other, one takes a `jog`: an early step aside.
 */
function assignTracks(wires) {
  const xsOf = (ends) => ends.map(({ x }) => x);
  const isNear = (xs, others) => xs.some((x) => others.some((y) => Math.abs(x - y) < CLEARANCE));
  const taken = [];
  function take(xs) {
    const [low, high] = [Math.min(...xs), Math.max(...xs)];
    const met = taken.filter((one) => one.low < high + CLEARANCE && low < one.high + CLEARANCE);
    taken.push({ low, high, track: Math.max(-1, ...met.map(({ track }) => track)) + 1 });
    return taken.at(-1).track;
  }
  for (const wire of wires) [wire.from, wire.to] = [xsOf(wire.tops), xsOf(wire.bottoms)];
  const turning = wires.filter(({ from, to }) => distinct([...from, ...to].map(snap)).length > 1);
  const urgency = ({ from, to }) => (sum(to, (x) => x - from[0]) > 0 ? -from[0] : from[0]);
  turning.sort((a, b) => urgency(a) - urgency(b));
  const mayTurn = (wire) =>
    !turning.some((other) => other.source !== wire.source && isNear(other.from, wire.to));
  while (turning.length) {
    const wire = turning.find(mayTurn);
    if (wire) {
      wire.track = take([...wire.from, ...wire.to]);
      turning.splice(turning.indexOf(wire), 1);
      continue;
    }
    const first = turning.find((one) => !one.jog);
    const used = wires.flatMap((one) => [...xsOf(one.tops), ...one.from, ...one.to]);
    let x = first.from[0];
    while (isNear([x], used)) x += 0.5;
    first.jog = { x, track: take([...first.from, x]) };
    first.from = [x];
  }
  return Math.max(-1, ...taken.map(({ track }) => track)) + 1;
}

/** The corners on the way from one end of a wire to another, and the dots where it forks. */
function cornersOf(wire, start, stop, top) {
  if (wire.track === undefined) return { corners: [], dots: [] };
  const level = (end) => {
    const { track } = wire.jog && wire.tops.includes(end) ? wire.jog : wire;
    return top + track * TRACK;
  };
  const [first, last] = [start, stop].map((end) => [end.x, level(end)]);
  const jog = first[1] === last[1] ? [] : [first, last].map(([, y]) => [wire.jog.x, y]);
  const corners = [first, ...jog, last];
  const xs = [...wire.from, ...wire.to].map(snap);
  const isFork = (x) =>
    xs.filter((other) => other === x).length > 1 || (Math.min(...xs) < x && x < Math.max(...xs));
  const dots = corners.filter(([x, y]) => y === top + wire.track * TRACK && isFork(snap(x)));
  return { corners, dots };
}
