// Colours: by role or by a measure, in light or dark. They are set as attributes, so a download has them.

const PAINTS = ["fill", "stroke"];
const drawnColors = new WeakMap();

function paint(place, measure, scheme) {
  const palette = data.palettes[scheme];
  const heat = measure ? heatOf(place.scene, measure) : undefined;
  const picture = $("sheet").firstElementChild;
  document.documentElement.dataset.scheme = scheme;
  document.documentElement.style.setProperty("--paper", palette.background);
  picture.setAttribute("font-family", palette.font);
  picture.querySelector(".shares")?.remove();

  const shares = Object.entries(heat?.shares ?? {});
  const ofBoxes = shares.filter(([name]) => !name.startsWith("cluster"));
  const hottest = Math.max(0, ...ofBoxes.map(([, [share]]) => share));
  for (const element of picture.querySelectorAll("[fill], [stroke]")) {
    const drawn = cached(drawnColors, element, () =>
      PAINTS.map((name) => element.getAttribute(name)),
    );
    const group = element.parentNode;
    const [share] = heat?.shares[group.dataset.name] ?? [];
    const isHot = share !== undefined && cardsOf(group).includes(element);
    const hot = isHot && heatColors(share, hottest, group.matches(".cluster"));
    PAINTS.forEach((name, index) => {
      const color = (hot && hot[index]) || drawn[index];
      if (drawn[index]) element.setAttribute(name, palette[color] ?? color);
    });
  }
  if (heat) groupNamed(shares[0]?.[0])?.parentNode.append(shareTags(shares, palette));
  $("legend").hidden = !heat;
  $("legend").replaceChildren(heat ? legend(heat.caption, hottest, palette) : "");
}

/** Returns the fill and line for a share, by its square root. A frame is paler than its boxes. */
function heatColors(share, hottest, isFrame) {
  const warmth = isFrame ? 0.3 * Math.sqrt(share) : Math.sqrt(share / (hottest || 1));
  return [
    data.colors[`heat.${Math.round(HEAT_STEPS * warmth)}`],
    !isFrame && data.colors["op.line"],
  ];
}

/** A tag on the corner of each box and frame that has a share. */
function shareTags(shares, palette) {
  const marks = shares.flatMap(([name, [, text]]) => {
    if (!text) return [];
    const box = groupNamed(name).querySelector(".outline").getBBox();
    const width = 5 + text.length * 3.8;
    const [x, y] = [box.x + box.width - width - 5, box.y - 5.5];
    const look = { fill: palette.background, stroke: palette[data.colors["op.line"]] };
    return [
      svg("rect", { x, y, width, height: 8, rx: 4, ...look, "stroke-width": 0.5 }),
      svg("text", { x: x + width / 2, y: y + 6.1, fill: palette.text }, text),
    ];
  });
  const look = { "font-size": 6, "font-weight": "bold", "text-anchor": "middle" };
  return svg("g", { class: "shares", ...look, "pointer-events": "none" }, marks);
}

function legend(caption, hottest, palette) {
  const steps = Array.from({ length: HEAT_STEPS / 2 + 1 }, (_, index) => {
    const fill = palette[data.colors[`heat.${2 * index}`]];
    const share = percentText(hottest * ((2 * index) / HEAT_STEPS) ** 2);
    return [
      svg("rect", { x: index * 34, y: 16, width: 34, height: 8, fill }),
      svg("text", { x: index * 34 + 17, y: 36, "font-size": 9, "text-anchor": "middle" }, share),
    ];
  });
  const size = { width: Math.max(steps.length * 34, caption.length * 6.2), height: 38 };
  const title = svg("text", { y: 10, "font-size": 11 }, caption);
  return svg("svg", { ...size, fill: palette.text }, title, steps.flat());
}
