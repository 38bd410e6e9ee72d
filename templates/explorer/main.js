// The state of the page, and the controls that change it.

const PAN_STEP = 60; // In pixels.
const ZOOM_STEP = 1.25;
const COPIES_EACH_WAY = 500; // The menu of copies lists only those near the current one.

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let looks = looksAt(location.hash); // { by, scheme }: the colouring, and the theme if one is chosen.
let view; // { place, selected }: where we are, and the name of the selected box.

const scheme = () => looks.scheme ?? (prefersDark.matches ? "dark" : "light");
const repaint = () => paint(view.place, looks.by, scheme());
const boxAt = (event) => event.target.closest("#sheet .node, #sheet .cluster")?.dataset.name;
const position = () => ({ picture: camera.position(), panel: $("panel").scrollTop });

const camera = viewport($("stage"), $("sheet"), tap);
const visited = navigationHistory(arrive, position);
const showInTree = moduleTree($("tree"), (item) => go(viewOf(item, view.place.ops)));

function arrive(address, left) {
  looks = looksAt(address);
  show(viewAt(address));
  if (!left) return;
  camera.restore(left.picture);
  $("panel").scrollTop = left.panel;
}

function go(next) {
  visited.record(addressOf(next, looks), next.place !== view.place);
  document.body.classList.remove("with-tree");
  show(next);
}

/** Goes to a search result and gives it the focus, so that Tab goes on from there. */
function goAndFocus(next) {
  go(next);
  (next.selected ? groupNamed(next.selected) : $("stage")).focus({ preventScroll: true });
}

function show(next) {
  const { place, selected, missing } = (view = next);
  const hadFocus = $("stage").contains(document.activeElement);
  showPicture(place, data.palettes[scheme()].font);
  markCause(place);
  repaint();
  showNotice(place.scene, missing);
  showCopies(place);
  camera.fit(false);
  if (hadFocus) $("stage").focus({ preventScroll: true });
  if (selected) camera.reveal(groupNamed(selected));
  markSelected(selected);
  showPanel(view, go);
  showCrumbs(place);
  showInTree(subgraphAround(place));
  $("ops").checked = place.ops;
  $("colors").value = looks.by ?? "";
  $("back").disabled = !visited.canGoBack();
  document.title = place.parent ? `${place.item?.path || place.title} · ${data.title}` : data.title;
}

function showNotice({ tooMany }, missing) {
  const notes = [
    missing && `This model has no ${shortened(missing)}.`,
    tooMany &&
      `${exactText(tooMany)} ops are too many for one picture. Go inside a box for its own.`,
  ];
  $("notice").textContent = notes.filter(Boolean).join(" ");
  $("notice").classList.toggle("error", Boolean(missing));
}

function restyle(change) {
  looks = { ...looks, ...change };
  visited.record(addressOf(view, looks), false);
  repaint();
}

function select(name) {
  view = { place: view.place, selected: view.place.scene.boxes.has(name) ? name : undefined };
  visited.record(addressOf(view, looks), false);
  markSelected(view.selected);
  showPanel(view, go);
}

/** Goes inside a box or, from an end of the picture, to the neighbour that it stands for. */
function enter(name) {
  const { place } = view;
  const box = place.scene.boxes.get(name);
  const inside = follow(place, box);
  if (inside) go({ place: inside });
  else if (box?.neighbours) go(viewOf(box.neighbours[0], place.ops));
  else select(name);
}

function tap(event) {
  document.body.classList.remove("with-tree");
  const isBareFrame = event.target.matches(".cluster > :not(text)");
  (event.shiftKey || isBareFrame ? select : enter)(boxAt(event));
}

function showCrumbs(place) {
  const crumbs = trailOf(place).flatMap((outer) => [
    html("span", { class: "soft", "aria-hidden": true }, "›"),
    html(
      "button",
      {
        class: "cut",
        "aria-current": outer === place ? "page" : undefined,
        click: () => go({ place: outer }),
      },
      outer.title,
    ),
  ]);
  $("crumbs").replaceChildren(...crumbs.slice(1));
  $("crumbs").scrollLeft = $("crumbs").scrollWidth;
}

function showCopies(place) {
  const copies = copiesAround(place);
  $("copies").hidden = !copies;
  if (!copies) return;
  const { index, count, title } = copies;
  const start = Math.max(0, index - COPIES_EACH_WAY);
  const stop = Math.min(count, index + COPIES_EACH_WAY);
  const option = (_, offset) => new Option(title(start + offset), start + offset);
  $("copy").replaceChildren(...Array.from({ length: stop - start }, option));
  $("copy").value = index;
  $("count").textContent = `${exactText(index + 1)} of ${exactText(count)}`;
  $("previous").disabled = index === 0;
  $("next").disabled = index === count - 1;
}

const goToCopy = (step) =>
  go({ place: copiesAround(view.place).open(Number($("copy").value) + step) });

const actions = {
  menu: () => (document.body.classList.toggle("with-tree"), showInTree(subgraphAround(view.place))),
  back: () => visited.back(),
  scheme: () => restyle({ scheme: scheme() === "dark" ? "light" : "dark" }),
  download: () => download(view.place.item?.path || view.place.title, scheme()),
  previous: () => goToCopy(-1),
  next: () => goToCopy(1),
  in: () => camera.zoom(ZOOM_STEP),
  out: () => camera.zoom(1 / ZOOM_STEP),
  fit: () => camera.fit(),
};

const keys = {
  ArrowLeft: () => camera.pan(PAN_STEP, 0),
  ArrowRight: () => camera.pan(-PAN_STEP, 0),
  ArrowUp: () => camera.pan(0, PAN_STEP),
  ArrowDown: () => camera.pan(0, -PAN_STEP),
  "+": actions.in,
  "=": actions.in,
  "-": actions.out,
  0: actions.fit,
  "[": () => $("copies").hidden || $("previous").click(),
  "]": () => $("copies").hidden || $("next").click(),
  o: () => $("detail").hidden || $("ops").click(),
  "/": () => $("search").focus(),
  Escape: () => (view.selected ? select() : view.place.parent && go({ place: view.place.parent })),
};

for (const [id, action] of Object.entries(actions)) $(id).addEventListener("click", action);
$("colors").addEventListener("change", () => restyle({ by: $("colors").value || null }));
prefersDark.addEventListener("change", repaint);
$("copy").addEventListener("change", () => goToCopy(0));
$("ops").addEventListener("change", () => go(viewOf(subgraphAround(view.place), $("ops").checked)));
searchBox($("search"), $("hits"), (hit) => goAndFocus(viewOfHit(hit, view.place.ops)));

// On a move, so that nothing dims in a picture that has just opened under the pointer.
$("stage").addEventListener("pointermove", (event) => {
  const group = event.target.closest(".node");
  if (event.pointerType === "touch" || group?.matches(".hovered")) return;
  highlightNeighbours(group?.dataset.name);
});
$("stage").addEventListener("pointerleave", () => highlightNeighbours());
$("stage").addEventListener("keyup", (event) => {
  if (event.key !== "Tab" || !boxAt(event)) return;
  select(boxAt(event));
  camera.reveal(event.target);
});

addEventListener("keydown", (event) => {
  // Many keyboards type a bracket with AltGr, which Windows reports as Ctrl and Alt, or with Option.
  const isTyped = event.getModifierState("AltGraph") || (event.altKey && "[]".includes(event.key));
  const isShortcut = event.metaKey || ((event.ctrlKey || event.altKey) && !isTyped);
  if (isShortcut || event.target.matches("#search, select")) return;
  const action =
    event.key === "Enter" && boxAt(event) ? () => enter(boxAt(event)) : keys[event.key];
  if (action) event.preventDefault();
  action?.();
});

assignKeys();
const opening = location.hash
  ? viewAt(location.hash)
  : viewOf(items[data.start.item], data.start.ops);
visited.record(location.hash || addressOf(opening), false);
show(opening);
