// Colours: by role or by a measure, in light or dark. They are set as attributes, so a download has them.

const drawnColors = new WeakMap();

function paint(place, measure, scheme) {
  const palette = data.palettes[scheme];
  const heat = measure === "time" ? timeHeat(place) : scenes[place.scene].heat[measure];
  const picture = $("sheet").firstElementChild;
  document.documentElement.dataset.scheme = scheme;
  document.documentElement.style.setProperty("--paper", palette.background);
  picture.setAttribute("font-family", palette.font);
  picture.querySelector(".shares")?.remove();

  for (const element of picture.querySelectorAll("[fill], [stroke]")) {
    if (!drawnColors.has(element)) {
      drawnColors.set(
        element,
        ["fill", "stroke"].map((name) => element.getAttribute(name)),
      );
    }
    const hot = !element.previousSibling && heat?.boxes[element.parentNode.dataset.name];
    ["fill", "stroke"].forEach((name, index) => {
      const drawn = drawnColors.get(element)[index];
      const color = hot && drawn !== "none" ? hot[index] : drawn;
      if (drawn) element.setAttribute(name, palette[color] ?? color);
    });
  }
  if (heat) picture.querySelector(".graph").append(shares(heat, palette));
  $("legend").hidden = !heat;
  $("legend").replaceChildren(heat ? legend(heat, palette) : "");
}

/** A tag on the corner of each box that has a share. */
function shares(heat, palette) {
  const tags = Object.entries(heat.boxes).flatMap(([name, [, line, share]]) => {
    if (!share) return [];
    const box = groupNamed(name).firstElementChild.getBBox();
    const width = 5 + share.length * 3.8;
    const [x, y] = [box.x + box.width - width - 5, box.y - 5.5];
    return [
      svg("rect", {
        x,
        y,
        width,
        height: 8,
        rx: 4,
        fill: palette.background,
        stroke: palette[line],
        "stroke-width": 0.5,
      }),
      svg("text", { x: x + width / 2, y: y + 6.1, fill: palette.text }, share),
    ];
  });
  const look = {
    "font-size": 6,
    "font-weight": "bold",
    "text-anchor": "middle",
    "pointer-events": "none",
  };
  return svg("g", { class: "shares", ...look }, tags);
}

function legend(heat, palette) {
  const steps = heat.legend.flatMap(([color, share], index) => [
    svg("rect", { x: index * 34, y: 16, width: 34, height: 8, fill: palette[color] }),
    svg("text", { x: index * 34 + 17, y: 36, "font-size": 9, "text-anchor": "middle" }, share),
  ]);
  const caption = svg("text", { y: 10, "font-size": 11 }, heat.caption);
  return svg(
    "svg",
    { width: heat.legend.length * 34, height: 38, fill: palette.text },
    caption,
    steps,
  );
}

/** The picture as it is shown, as a file of its own. */
function download(title, scheme) {
  const picture = $("sheet").firstElementChild.cloneNode(true);
  const key = $("legend").firstElementChild?.cloneNode(true);
  for (const group of picture.querySelectorAll("[tabindex]")) {
    for (const name of ["tabindex", "role", "aria-label"]) group.removeAttribute(name);
  }
  picture.setAttribute("role", "img");
  if (key) {
    const scale = picture.getAttribute("width") / picture.viewBox.baseVal.width;
    const width = Math.max(picture.getAttribute("width"), 240);
    const height = Number(picture.getAttribute("height")) + 52;
    picture.querySelector(".graph").setAttribute("transform", `scale(${scale})`);
    picture.prepend(svg("rect", { width, height, fill: data.palettes[scheme].background }));
    picture.append(filled(key, { x: 18, y: height - 46 }, []));
    filled(picture, { width, height, viewBox: `0 0 ${width} ${height}` }, []);
  }
  const file = new Blob([new XMLSerializer().serializeToString(picture)], {
    type: "image/svg+xml",
  });
  const name = `${title.replace(/[^\p{L}\p{N}._-]+/gu, "_")}.svg`;
  const link = html("a", { href: URL.createObjectURL(file), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
