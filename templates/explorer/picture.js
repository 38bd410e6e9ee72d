// A scene's SVG, given the names of one place; and lighting up a box's neighbours.

const groupNamed = (name) => $("sheet").querySelector(`[data-name="${name}"]`);

function showPicture(place) {
  const scene = scenes[place.scene];
  const picture = new DOMParser().parseFromString(scene.svg, "image/svg+xml").documentElement;
  picture.setAttribute("role", "group");
  picture.querySelector(":scope > title").remove();
  $("sheet").replaceChildren(picture);
  if (place.parent)
    retitle(picture, place.item?.children ? place.item.path || place.title : place.title);

  for (const [name, box] of boxesOf(place)) {
    const group = groupNamed(name);
    if (group.matches(".port")) continue;
    const lines = group.querySelectorAll("text");
    const texts = Object.entries(box.texts ?? {}).map(([line, pieces]) => [
      line,
      textOf(pieces, place),
    ]);
    const neighbours = "beside" in box ? neighboursOf(place, box) : [];
    const names = [...new Set(neighbours.map((item) => nameOf(item, scene.ops)))];
    const way = box.source === null ? "to" : "from";
    if (names.length)
      texts.push([0, `${way} ${names.slice(0, 3).join(", ")}${names[3] ? ", …" : ""}`]);
    for (const [line, text] of texts)
      rewrite(lines[line], text, group.firstElementChild.getBBox().width - 7);

    const item = items[place.base + box.item];
    const opens = item?.insides.length && item !== place.item && (item.children || !scene.ops);
    group.classList.toggle("leads", Boolean(box.links || opens || names.length));
    const label = [...lines].map((line) => line.textContent).join(", ") || titleOf(place, box);
    const tip = neighbours
      .map((other) => other.path || nameOf(other, scene.ops))
      .slice(0, 12)
      .join("\n");
    filled(group, { tabindex: 0, role: "button", "aria-label": label }, []);
    group.append(svg("title", {}, tip || item?.path || label));
  }
}

/** The text was laid out with another name, so a longer one is squeezed and then cut. */
function rewrite(line, text, room) {
  line.textContent = text;
  const excess = line.getComputedTextLength() / room;
  if (excess > 1.2)
    line.textContent = `${[...text].slice(0, (text.length * 1.2) / excess - 1).join("")}…`;
  if (excess > 1) filled(line, { textLength: room, lengthAdjust: "spacingAndGlyphs" }, []);
}

/** The name of what a box stands for, for a circle that has no text. */
function titleOf(place, box) {
  const item = items[place.base + box.item];
  return item ? nameOf(item, scenes[place.scene].ops) : "";
}

function retitle(picture, title) {
  const heading = picture.querySelector(".graph > text");
  rewrite(heading, title, picture.viewBox.baseVal.width - 2 * heading.getAttribute("x"));
  picture.setAttribute("aria-label", `Architecture of ${title}`);
}

function markSelected(name) {
  $("sheet").querySelector(".selected")?.classList.remove("selected");
  if (name) groupNamed(name).classList.add("selected");
}

/** Marks what feeds a box and what it feeds. */
function lightUp(name) {
  for (const group of $("sheet").querySelectorAll(".hovered, .before, .after")) {
    group.classList.remove("hovered", "before", "after");
  }
  if (!name) return;
  groupNamed(name).classList.add("hovered");
  for (const edge of $("sheet").querySelectorAll(".edge")) {
    const [source, target] = edge.dataset.name.split("->");
    if (target === name) for (const it of [edge, groupNamed(source)]) it.classList.add("before");
    if (source === name) for (const it of [edge, groupNamed(target)]) it.classList.add("after");
  }
}
