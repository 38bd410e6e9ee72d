// Lays out a picture: gives each part its `x` and `y`, and each link its `points` and `dots`.
//
// A box is { width, height, isRound, isMinor, note }, where `note` is the width of a text below it.
// A frame is { parts, title }, and is laid out first. To the frame around it, it is then one more
// box, with `inlets` at its top and `outlets` at its bottom.

const PADDING = 7;
const NOTE = 8; // The height of a note.
const [ABOVE_TRACKS, BELOW_TRACKS] = [5, 8];
const ROW_GAP = 13; // Between rows that only straight lines join.
const SAME_LINE = 0.05; // Coordinates that are nearer than this differ only by rounding.
// The heaviest way through a frame is drawn straight. It avoids minor boxes; lanes break ties.
const [MINOR_WEIGHT, LANE_WEIGHT] = [-0.5, 0.001];

/** A frame's `title` has a `width` and a `height`, and `isAside` if it lies along the flow. */
function layOut(top, links) {
  for (const link of links) Object.assign(link, { before: [], after: [] });
  layOutFrame(top, links);
  (function settle(part, x, y) {
    [part.x, part.y] = [part.x + x, part.y + y];
    for (const inner of part.parts ?? []) settle(inner, part.x, part.y);
  })(Object.assign(top, { x: 0, y: 0 }), 0, 0);

  for (const link of links) {
    const { source, target, port } = link;
    const pieces = [...link.before, ...link.after];
    const placed = (key) =>
      pieces.flatMap((piece) => piece[key].map(([x, y]) => [x + piece.frame.x, y + piece.frame.y]));
    const [x, y] = [target.x + target.width / 2, target.y + target.height / 2];
    const way = port.side ? [port.x - port.cell.x, (port.side * target.width) / 2] : [];
    const last = port.side ? way.map((dx) => [x + dx, y]) : [[x + port.x - port.cell.x, target.y]];
    const first = [source.x + source.width / 2, source.y + source.height];
    link.points = cornersOnly([first, ...placed("corners"), ...last]);
    link.dots = placed("dots");
  }
}

/** Leaves only the points at which the line turns. */
function cornersOnly(points) {
  const found = [];
  for (const point of points.map((one) => one.map(snap))) {
    const isOnward = (axis) =>
      found.slice(-2).every((one) => Math.abs(one[axis] - point[axis]) < SAME_LINE);
    if (found.length > 1 && [0, 1].some(isOnward)) found.pop();
    found.push(point);
  }
  return found;
}

function layOutFrame(frame, links) {
  const cellOf = new Map();
  const cells = frame.parts.map((part, order) => {
    const inner = new Set(walk([part]));
    const own =
      part.parts && links.filter((link) => inner.has(link.source) || inner.has(link.target));
    if (own) layOutFrame(part, own);
    const weight = part.isMinor ? MINOR_WEIGHT : Math.sqrt(inner.size);
    const cell = { part, order, ports: [], weight };
    for (const one of inner) cellOf.set(one, cell);
    return cell;
  });
  const ends = (link) => [cellOf.get(link.source), cellOf.get(link.target)];
  links = links.filter((link) => ends(link)[0] !== ends(link)[1] || !ends(link)[0].part.parts);
  const flows = links.filter((link) => !link.isLoop).map(ends);
  assignRows(
    cells,
    flows.filter(([source, target]) => source && target),
  );

  const grid = wireRows(cells, links, ends);
  for (const cell of cells) measureCell(cell);
  assignColumns(grid.cells, grid.pairs);
  const levels = stackRows(grid, frame.title);
  enclose(frame, grid);

  for (const [link, hops] of grid.ways) {
    const pieces = hops.map(([wire, start, stop]) => {
      const { corners, dots } = cornersOf(wire, start, stop, levels[wire.row]);
      const moved = (points) => points.map(([x, y]) => [x - frame.left, y]);
      return { frame, corners: moved(corners), dots: moved(dots) };
    });
    if (cellOf.has(link.source)) link.before.push(...pieces);
    else link.after.unshift(...pieces);
    if (cellOf.get(link.target)?.part === link.target) link.port = hops.at(-1)[2];
  }
}

/** Leads each link row by row. Links with one source and one style share their cells and wires. */
function wireRows(parts, links, endsOf) {
  const last = Math.max(0, ...parts.map(({ row }) => row)) + 1;
  const grid = { cells: [...parts], pairs: [], wires: [], ways: new Map(), last };
  Object.assign(grid, { inlets: new Map(), outlets: new Map() });
  const nets = new Map();
  const point = (row, more) => {
    grid.cells.push({ row, left: LANE / 2, right: LANE / 2, weight: LANE_WEIGHT, ...more });
    return grid.cells.at(-1);
  };
  for (const link of links) {
    const key = `${link.source.name} ${link.style}`;
    const source = endsOf(link)[0] ?? cached(grid.inlets, key, () => point(0));
    const target = endsOf(link)[1] ?? cached(grid.outlets, key, () => point(last));
    const isBack = target.row <= source.row || undefined;
    const net = cached(nets, `${key} ${isBack}`, () => ({ lanes: new Map(), wires: new Map() }));
    const lane = (row) => cached(net.lanes, row, () => point(row, { net, isBack }));
    function hop(row, ...cells) {
      const wire = cached(net.wires, row, () => {
        grid.wires.push({ row, source: link.source, tops: [], bottoms: [] });
        return grid.wires.at(-1);
      });
      const [start, stop] = cells.map((cell) => endOf(wire, cell, key, net, grid.pairs));
      stop.from ??= start;
      return [wire, start, stop];
    }
    const hops = [];
    let [at, row] = [source, source.row];
    for (; isBack ? row >= target.row : row + 1 < target.row; row += isBack ? -1 : 1) {
      hops.push(hop(row, at, (at = lane(isBack ? row : row + 1))));
    }
    grid.ways.set(link, [...hops, hop(row, at, target)]);
  }
  return grid;
}

/** Where a wire meets a cell. A new end makes a pair with the first on the other side. */
function endOf(wire, cell, key, net, pairs) {
  const isTop = cell.row === wire.row;
  const [own, others] = isTop ? [wire.tops, wire.bottoms] : [wire.bottoms, wire.tops];
  const known = own.find((end) => end.cell === cell);
  if (known) return known;
  const end = { cell, net, dx: cell.part?.[isTop ? "outlets" : "inlets"]?.get(key) ?? 0 };
  for (const other of own.length ? others.slice(0, 1) : others) {
    pairs.push(isTop ? { upper: end, lower: other } : { upper: other, lower: end });
  }
  if (!isTop && cell.part && !cell.part.parts) cell.ports.push(end);
  own.push(end);
  return end;
}

/** A box is wide enough for all its arrows, even if they come from one side. */
function measureCell(cell) {
  const { part, ports } = cell;
  if (!part.isRound) part.width = Math.max(part.width, ports[1] ? 2 * PORT * ports.length : 0);
  cell.left = part.width / 2 + (part.isRound && ports[1] ? SIDE : 0);
  cell.right = Math.max(cell.left, part.note ?? 0);
  cell.left += LANE / 2;
}

/** Gives each part its `y`. Returns the y of the first track below each row. */
function stackRows(grid, title) {
  const rows = Array.from({ length: grid.last + 1 }, () => []);
  const channels = rows.map(() => []);
  for (const cell of grid.cells) rows[cell.row].push(cell);
  for (const wire of grid.wires) {
    channels[wire.row].push(wire);
    for (const end of [...wire.tops, ...wire.bottoms]) end.x = end.cell.x + end.dx;
  }
  let y = title && !title.isAside ? title.height : 0;
  const levels = rows.slice(0, -1).map((row, index) => {
    const parts = row.map((cell) => cell.part).filter(Boolean);
    const height = Math.max(0, ...parts.map((part) => part.height));
    for (const part of parts) part.y = y + (height - part.height) / 2;
    const notes = parts.filter((part) => part.note).map((part) => part.y + part.height + NOTE);
    y = Math.max(y + height, ...notes);
    for (const cell of rows[index + 1]) if (cell.ports) assignPorts(cell, rows[index + 1]);
    const tracks = assignTracks(channels[index]);
    const level = y + ABOVE_TRACKS;
    const isRim = index === 0 || index === grid.last - 1;
    const gap = ROW_GAP - (notes.length ? NOTE : 0);
    const straight = isRim ? PADDING : Math.max(gap, ABOVE_TRACKS + 2);
    y += tracks ? ABOVE_TRACKS + (tracks - 1) * TRACK + BELOW_TRACKS : straight;
    return level;
  });
  grid.height = y;
  return levels;
}

/** Sizes the frame, with room for its title beside the lines that enter it. */
function enclose(frame, { cells, wires, inlets, outlets, height }) {
  const { title = { width: 0, height: 0 } } = frame;
  const jogs = wires.filter((wire) => wire.jog).map((wire) => wire.jog.x);
  const least = (xs) => xs.reduce((a, b) => Math.min(a, b), Infinity);
  let left = least([0, ...cells.map((cell) => cell.x - cell.left)]) - PADDING + LANE / 2;
  const right = -least([0, ...cells.map((cell) => -cell.x - cell.right), ...jogs.map((x) => -x)]);
  if (title.isAside) left -= title.height;
  else left = least([left, ...[...inlets.values()].map(({ x }) => x - title.width - 2)]);
  frame.left = left;
  frame.width = Math.max(right + PADDING - left, title.isAside ? 0 : title.width);
  frame.height = Math.max(height, title.isAside ? title.width : 0);
  for (const { part, x } of cells) if (part) part.x = x - part.width / 2 - left;
  const offsets = (ends) => new Map([...ends].map(([k, { x }]) => [k, x - left - frame.width / 2]));
  Object.assign(frame, { inlets: offsets(inlets), outlets: offsets(outlets) });
}
