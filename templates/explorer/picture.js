// Shows the picture of a place, and lights up a box's neighbours in it.

const MOST_IN_TOOLTIP = 12; // The names of an end's neighbours.

const groupNamed = (name) => $("sheet").querySelector(`[data-name="${name}"]`);

function showPicture(place, font) {
  const { scene } = place;
  const picture = scene.isFigure
    ? theFigure()
    : (wire(scene), drawScene(scene, headingOf(place), font));
  $("sheet").replaceChildren(
    populate(picture, { role: "group", "aria-label": `Architecture of ${place.title}` }, []),
  );
  for (const group of picture.querySelectorAll(".node:not(.port), .cluster")) {
    const box = scene.boxes.get(group.dataset.name);
    const lines = [...group.querySelectorAll("text")].map((line) => line.textContent);
    const label = lines.join(", ") || (box.uses[0] ? nameOf(box.uses[0][0]) : "");
    const named = box.neighbours ?? (isSingle(box) ? box.uses[0] : []);
    const tip = named.slice(0, MOST_IN_TOOLTIP).map((item) => item.path || nameOf(item));
    cardsOf(group).at(-1).classList.add("outline");
    group.classList.toggle("leads", Boolean(box.neighbours) || hasInside(box));
    populate(group, { tabindex: 0, role: "button", "aria-label": label }, []);
    group.append(
      svg("title", {}, (lines.length && !named[0]?.path ? label : tip.join("\n")) || label),
    );
  }
}

/** A box or a frame starts with its outline, or with a stack of cards from back to front. */
function cardsOf(group) {
  const marks = [...group.children];
  return marks.slice(0, [...marks, null].findIndex((mark) => !mark?.matches("rect")));
}

function theFigure() {
  const picture = new DOMParser().parseFromString(data.figure.svg, "image/svg+xml").documentElement;
  picture.querySelector(":scope > title").remove();
  return picture;
}

function headingOf({ item, members = [item], title }) {
  const { type, params, rounds } = factsOf([members]);
  const name = item?.children && item.path ? gradientSign(item) + item.path : title;
  const size = hasOwnSize(members[0]) && params && `${countText(params)} parameters`;
  return [name, joined(type !== item?.name && type, rounds && `${rounds} rounds`, size)];
}

function markSelected(name) {
  $("sheet").querySelector(".selected")?.classList.remove("selected");
  if (name) groupNamed(name).classList.add("selected");
}

/** Marks what feeds a box and what it feeds. */
function highlightNeighbours(name) {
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
