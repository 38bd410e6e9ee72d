// Places the parts of one frame: in rows, and in straight columns across the rows.
//
// Data flows towards larger y. A `cell` is a box, a frame, or the place where a line passes a row.
// It reaches `left` and `right` of its `x`. A `pair` is a piece of line between two rows:
// { upper, lower }, each a { cell, dx }.

const GAP = 7; // Beside a box.
const LANE = 6; // The width that a passing line takes.
const TIE_BREAK = 1e-5; // Less than any weight: of equally long ways, the central one wins.

/** Gives each cell its `row`: as early as can be, but a side branch ends just before its reader. */
function assignRows(cells, flows) {
  const order = new Set();
  const entered = new Set();
  const sources = new Map(cells.map((cell) => [cell, new Set()]));
  const readers = new Map(cells.map((cell) => [cell, []]));
  for (const [source, target] of flows) sources.get(target).add(source);
  function visit(cell) {
    if (entered.has(cell)) return;
    entered.add(cell);
    sources.get(cell).forEach(visit);
    const before = [...sources.get(cell)].filter((source) => order.has(source)); // Not a cycle.
    for (const source of before) readers.get(source).push(cell);
    cell.row = 1 + Math.max(0, ...before.map(({ row }) => row));
    order.add(cell);
  }
  cells.forEach(visit);
  const branches = new Set();
  for (const cell of order) {
    const isOwn = (source) => branches.has(source) && readers.get(source).length === 1;
    if ([...sources.get(cell)].every(isOwn)) branches.add(cell);
  }
  for (const cell of [...branches].reverse()) {
    const rows = readers.get(cell).map(({ row }) => row);
    if (rows.length) cell.row = Math.min(...rows) - 1;
  }
}

/** Gives each cell its `x`. The longest way is straight, and the rest packs against it. */
function assignColumns(cells, pairs) {
  const columns = straightColumns(cells, pairs);
  const order = leftToRight(columns, pairs);
  const main = order.indexOf(columns[0]);
  const edges = { left: [], right: [] };
  function pack(column, sign, near, far) {
    const room = (cell) => (edges[far][cell.row] ?? 0) + cell[near] - sign * cell.offset;
    const x = column === columns[0] ? 0 : sign * Math.max(...column.cells.map(room));
    for (const cell of column.cells) {
      cell.x = x + cell.offset;
      edges[far][cell.row] = sign * cell.x + cell[far] + (cell.part ? GAP : 0);
    }
  }
  for (const column of order.slice(main)) pack(column, 1, "left", "right");
  for (const column of order.slice(0, main + 1).reverse()) pack(column, -1, "right", "left");
}

/** Chains of cells that one straight line runs through. The first is the main one. */
function straightColumns(cells, pairs) {
  for (const cell of cells) Object.assign(cell, { above: 0, below: 0, fan: [], feeds: [] });
  pairs.sort((a, b) => a.upper.cell.row - b.upper.cell.row);
  for (const pair of pairs) {
    const [upper, lower] = [pair.upper.cell, pair.lower.cell];
    const length = upper.above + upper.weight;
    lower.above = lower.feeds.length ? Math.max(lower.above, length) : length;
    upper.fan.push(pair);
    lower.feeds.push(pair);
  }
  for (const { upper, lower } of pairs.toReversed()) {
    upper.cell.below = Math.max(upper.cell.below, lower.cell.below + lower.cell.weight);
  }
  // The centre is taken a little to the left, so that of two middle lines the first is nearer.
  const offCentre = (list, pair) => Math.abs(list.indexOf(pair) - (list.length - 1.1) / 2);
  for (const pair of pairs) {
    const [upper, lower] = [pair.upper.cell, pair.lower.cell];
    pair.length = upper.above + upper.weight + lower.weight + lower.below;
    pair.length -= TIE_BREAK * (offCentre(upper.fan, pair) + offCentre(lower.feeds, pair));
  }
  const isLane = ({ upper, lower }) => !upper.cell.part && !lower.cell.part;
  const byMerit = (list) => list.toSorted((a, b) => b.length - a.length);
  const isFree = ({ upper, lower }) =>
    !upper.cell.next && !lower.cell.previous && upper.cell.isBack === lower.cell.isBack;
  const straighten = (pair) => (pair.upper.cell.next = pair.lower.cell.previous = pair);
  const best = (list) => byMerit(list).find(isFree);
  for (const pair of pairs.filter(isLane)) if (isFree(pair)) straighten(pair);
  for (const pair of byMerit(pairs)) {
    if (!isFree(pair)) continue;
    straighten(pair); // Of several equally long ways, one is followed to both its ends.
    for (let at = pair; (at = best(at.lower.cell.fan));) straighten(at);
    for (let at = pair; (at = best(at.upper.cell.feeds));) straighten(at);
  }
  const columns = cells
    .filter((cell) => !cell.previous)
    .map((cell) => {
      const column = { cells: [], left: [], right: [] };
      for (let offset = 0; cell; cell = cell.next?.lower.cell) {
        column.cells.push(Object.assign(cell, { column, offset }));
        if (cell.next) offset += cell.next.upper.dx - cell.next.lower.dx;
      }
      return Object.assign(column, { weight: sum(column.cells, (one) => Math.abs(one.weight)) });
    });
  return columns.sort((a, b) => b.weight - a.weight);
}

/** Each column stands beside the one that it leaves or joins. Of two, the shorter is nearer. */
function leftToRight(columns, pairs) {
  const links = new Map(columns.map((column) => [column, []]));
  for (const pair of pairs) {
    for (const { cell } of [pair.upper, pair.lower]) links.get(cell.column).push(pair);
  }
  const seen = new Set();
  const flat = (column) => {
    const shortestFirst = (side) => side.sort((a, b) => a.cells.length - b.cells.length);
    return [
      ...shortestFirst(column.left).reverse().flatMap(flat),
      column,
      ...shortestFirst(column.right).flatMap(flat),
    ];
  };
  return columns.flatMap((root) => {
    if (seen.has(root)) return [];
    const reached = [root];
    seen.add(root);
    for (const column of reached) {
      for (const pair of links.get(column)) {
        const isFork = pair.upper.cell.column === column;
        const other = (isFork ? pair.lower : pair.upper).cell.column;
        if (seen.has(other)) continue;
        seen.add(other);
        other.side = sideOf(pair, isFork, column);
        column[other.side].push(other);
        reached.push(other);
      }
    }
    return flat(root);
  });
}

/** Residuals run on the left, side inputs and loops on the right, and branches in the code's order. */
function sideOf({ upper, lower }, isFork, column) {
  const [own, other] = isFork ? [upper, lower] : [lower, upper];
  const straight = isFork ? own.cell.next : own.cell.previous;
  const shift = straight ? own.dx - (isFork ? straight.upper : straight.lower).dx : 0;
  if (other.cell.isBack) return "right";
  if (shift) return shift < 0 ? "left" : "right";
  if (!isFork || !other.cell.part) return column.side ?? (isFork ? "left" : "right");
  return other.cell.order < straight?.lower.cell.order ? "left" : "right";
}
