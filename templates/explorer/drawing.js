// A scene as SVG, in the light theme. It looks like the figure, and has the same classes and names.

const [SMALL, NORMAL, LARGE] = [7, 8, 11]; // The sizes of text, in points.
const LEADING = 1.2;
const PIXELS = 12 / SMALL; // For each point, so that the smallest text is 12 pixels high.
const [MARGIN, CIRCLE, ARROW] = [5, 11, 4.5];
const DASHES = "2.5 1.8";
const ruler = document.createElement("canvas").getContext("2d");

/** Returns a scene's SVG, under a `heading` of two lines, with text measured in `font`. */
function drawScene(scene, heading, font) {
  const line = (text, size = SMALL, isBold = false, color = "detail") => {
    ruler.font = `${isBold ? "bold " : ""}100px ${font}`; // Small sizes are rounded to pixels.
    return { text, size, isBold, color, width: (ruler.measureText(text).width * size) / 100 };
  };
  const top = { parts: scene.parts.map((box) => measured(box, scene, line)) };
  const parts = new Map(walk(top.parts).map((part) => [part.name, part]));
  const links = scene.links.map((link) => ({
    ...link,
    source: parts.get(link.source.name),
    target: parts.get(link.target.name),
  }));
  layOut(top, links);

  const title = [line(shortened(heading[0]), LARGE, true, "text"), line(heading[1], NORMAL)];
  const content = turned(top);
  const [width, above] = [Math.max(content.width, widthOf(title)), heightOf(title)];
  const size = [width + 2 * MARGIN, above + content.height + 2 * MARGIN].map(snap);
  const all = [...parts.values()];
  const shift = `translate(${MARGIN + (width - content.width) / 2} ${MARGIN + above})`;
  return svg(
    "svg",
    { viewBox: `0 0 ${size.join(" ")}`, width: size[0] * PIXELS, height: size[1] * PIXELS },
    svg(
      "g",
      { class: "graph" },
      svg("rect", { width: size[0], height: size[1], fill: data.colors.background }),
      texts(title, MARGIN, MARGIN),
      svg(
        "g",
        { transform: shift },
        all.filter((part) => part.parts).map(frameGroup),
        links.map(linkGroup),
        all.filter((part) => !part.parts).map(boxGroup),
        svg("g", { class: "shapes" }, all.filter((part) => part.note).map(shapeText)),
      ),
    ),
  );
}

const widthOf = (lines) => Math.max(0, ...lines.map(({ width }) => width));
const heightOf = (lines) => sum(lines, ({ size }) => size * LEADING);

/** Swaps x and y if the picture runs to the right, since the layout always runs downwards. */
function turned({ x, y, width, height }) {
  return data.isSideways ? { x: y, y: x, width: height, height: width } : { x, y, width, height };
}

function measured(box, scene, line) {
  const label = labelOf(box, scene);
  const isStub = label.form === "stub";
  const details = data.isSideways && label.shape ? [...label.lines, label.shape] : label.lines;
  const title = isStub ? line(label.title) : line(label.title, NORMAL, label.isNamed, "text");
  const lines = isRound(label) ? [] : [title, ...details.map((text) => line(text))];
  const part = { name: box.name, box, label, lines };
  if (box.parts) {
    const title = { width: widthOf(lines) + 10, height: heightOf(lines), isAside: data.isSideways };
    return { ...part, title, parts: box.parts.map((inner) => measured(inner, scene, line)) };
  }
  const [across, down] = isStub ? [7, 2.6] : [label.form === "end" ? 16 : 11, 4.4];
  const size = { width: widthOf(lines) + across, height: heightOf(lines) + down };
  return {
    ...part,
    ...turned(isRound(label) ? { width: CIRCLE, height: CIRCLE } : size),
    isRound: isRound(label),
    isMinor: isStub || box.uses[0]?.[0].facts.kind === "param",
    note: label.shape && !data.isSideways ? line(label.shape).width + 3 : 0,
  };
}

function texts(lines, x, y, anchor) {
  return lines.map(({ text, size, isBold, color }) => {
    y += size * LEADING;
    const look = { "font-size": size, "font-weight": isBold ? "bold" : undefined };
    const place = { x: snap(x), y: snap(y - 0.25 * size), "text-anchor": anchor };
    return svg("text", { ...place, ...look, fill: data.colors[color] }, text);
  });
}

function outline(part, key, radius, isDashed) {
  const { tone, role } = part.label;
  return svg("rect", {
    ...Object.fromEntries(Object.entries(turned(part)).map(([k, value]) => [k, snap(value)])),
    rx: radius,
    fill: data.colors[`${key}.fill`],
    stroke: data.colors[`${(part.parts && tone) || key}.line`],
    "stroke-width": tone || role === "error" ? 1.3 : 0.7,
    "stroke-dasharray": isDashed || tone === "removed" ? DASHES : undefined,
  });
}

function frameGroup(part) {
  const { x, y } = turned(part);
  const isLoop = ["scan", "while"].some((type) => isTransform(part.box.uses[0][0], type));
  return svg(
    "g",
    { class: "cluster", "data-name": part.name },
    outline(part, isLoop && isSingle(part.box) ? "loop" : "frame", 6),
    texts(part.lines, x + 6, y + 3),
  );
}

function boxGroup(part) {
  const { form, role, tone } = part.label;
  const rect = turned(part);
  const [x, y] = [rect.x + rect.width / 2, rect.y + rect.height / 2];
  const key = role === "error" ? role : (tone ?? (part.isRound ? "data" : role));
  const radius = { end: 7, stub: 5 }[form] ?? (part.isRound ? CIRCLE / 2 : 3.5);
  const arms = form === "sum" ? "m-3.2,0h6.4m-3.2,-3.2v6.4" : "m-2.3,-2.3l4.6,4.6m0,-4.6l-4.6,4.6";
  const look = { fill: "none", stroke: data.colors[`${key}.line`], "stroke-width": 0.7 };
  return svg(
    "g",
    { class: `node ${form} ${role}`, "data-name": part.name },
    outline(part, key, radius, form === "stub"),
    part.isRound && svg("path", { d: `M${snap(x)},${snap(y)}${arms}`, ...look }),
    texts(part.lines, x, y - heightOf(part.lines) / 2, "middle"),
  );
}

function shapeText({ x, y, width, height, label }) {
  const line = { text: label.shape, size: SMALL, color: "detail" };
  return texts([line], x + width / 2 + 3, y + height + 1)[0];
}

function linkGroup({ source, target, points, dots, isLoop, tone }) {
  const color = data.colors[tone ? `${tone}.line` : "edge"];
  const oriented = (list) => list.map((point) => (data.isSideways ? point.toReversed() : point));
  const way = oriented(points);
  const [[x0, y0], [x, y]] = way.slice(-2);
  const length = Math.hypot(x - x0, y - y0) || 1;
  const [dx, dy] = [((x - x0) / length) * ARROW, ((y - y0) / length) * ARROW];
  const base = [x - dx, y - dy];
  const wing = (sign) => [base[0] - sign * dy * 0.45, base[1] + sign * dx * 0.45];
  const text = (list) => list.map((point) => point.map(snap)).join(" ");
  return svg(
    "g",
    { class: "edge", "data-name": `${source.name}->${target.name}` },
    svg("path", {
      d: `M${text([...way.slice(0, -1), base])}`,
      fill: "none",
      stroke: color,
      "stroke-width": tone ? 1.1 : 0.75,
      "stroke-dasharray": isLoop || tone === "removed" ? DASHES : undefined,
    }),
    svg("polygon", { points: text([[x, y], wing(1), wing(-1)]), fill: color }),
    oriented(dots).map(([x, y]) =>
      svg("rect", {
        x: snap(x - 1.5),
        y: snap(y - 1.5),
        width: 3,
        height: 3,
        rx: 1.5,
        fill: color,
      }),
    ),
  );
}
