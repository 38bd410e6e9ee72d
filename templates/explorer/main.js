// The state of the page, and the controls that change it.

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let chosenScheme = data.start.scheme;
let view; // { place, selected }: where we are, and the name of the selected box.

const scheme = () => chosenScheme ?? (prefersDark.matches ? "dark" : "light");
const repaint = () => paint(view.place, $("colors").value, scheme());
const boxAt = (event) => event.target.closest("#sheet .node, #sheet .cluster")?.dataset.name;

const camera = viewport($("stage"), $("sheet"), tap);
const visited = visits((address) => show(viewAt(address)));
const showInTree = moduleTree($("tree"), (item) => go(viewOf(item, view.place.ops)));

/** Inside a subgraph, or else with the item selected. */
function viewOf(item, ops) {
  const inside = item.children && placeOf(item, ops);
  if (inside) return { place: inside };
  const { place, name } = locate(item, ops);
  return name || ops ? { place, selected: name } : viewOf(item, true);
}

function go(next) {
  const isNew = addressOf({ place: next.place }) !== addressOf({ place: view.place });
  visited.record(addressOf(next), isNew);
  document.body.classList.remove("with-tree");
  show(next);
}

function show(next) {
  const { place, selected } = (view = next);
  const hadFocus = $("stage").contains(document.activeElement);
  showPicture(place);
  markCause(place);
  repaint();
  camera.fit(false);
  if (hadFocus) $("stage").focus({ preventScroll: true });
  if (selected) camera.reveal(groupNamed(selected));
  markSelected(selected);
  showPanel(view, go);
  showCrumbs(place);
  showCopies(place);
  showInTree(subgraphAround(place));
  $("ops").checked = place.ops;
  $("back").disabled = !visited.canGoBack();
  document.title = place.parent ? `${place.item?.path || place.title} · ${data.title}` : data.title;
}

const subgraphAround = (place) => trailOf(place).findLast((outer) => outer.item?.children).item;

function select(name) {
  view = { place: view.place, selected: name in scenes[view.place.scene].boxes ? name : undefined };
  visited.record(addressOf(view), false);
  markSelected(view.selected);
  showPanel(view, go);
}

/** Goes inside a box or, from an end of the picture, to the neighbour that it stands for. */
function enter(name) {
  const { place } = view;
  const box = scenes[place.scene].boxes[name] ?? {};
  const inside = insideOf(place, name);
  if (inside) go({ place: inside });
  else if ("beside" in box) go(viewOf(neighboursOf(place, box)[0], place.ops));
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
  const copy = copyAround(place);
  $("copies").hidden = !copy;
  if (!copy) return;
  const { name, index, count } = copy.step;
  const box = scenes[copy.parent.scene].boxes[name];
  const [start, stop] = [Math.max(0, index - 500), Math.min(count, index + 500)];
  const option = (_, i) => new Option(linkTitle(copy.parent, box, start + i), start + i);
  $("copy").replaceChildren(...box.links.slice(start, stop).map(option));
  $("copy").value = index;
  $("count").textContent = `${exactText(index + 1)} of ${exactText(count)}`;
  $("previous").disabled = index === 0;
  $("next").disabled = index === count - 1;
}

const actions = {
  menu: () => (document.body.classList.toggle("with-tree"), showInTree(subgraphAround(view.place))),
  back: () => visited.back(),
  scheme: () => ((chosenScheme = scheme() === "dark" ? "light" : "dark"), repaint()),
  download: () => download(view.place.item?.path || view.place.title, scheme()),
  previous: () => go({ place: twinOf(view.place, Number($("copy").value) - 1) }),
  next: () => go({ place: twinOf(view.place, Number($("copy").value) + 1) }),
  in: () => camera.zoom(1.25),
  out: () => camera.zoom(0.8),
  fit: () => camera.fit(),
};

const keys = {
  ArrowLeft: () => camera.pan(60, 0),
  ArrowRight: () => camera.pan(-60, 0),
  ArrowUp: () => camera.pan(0, 60),
  ArrowDown: () => camera.pan(0, -60),
  "+": actions.in,
  "=": actions.in,
  "-": actions.out,
  0: actions.fit,
  "[": () => $("copies").hidden || $("previous").click(),
  "]": () => $("copies").hidden || $("next").click(),
  o: () => $("ops").click(),
  "/": () => $("search").focus(),
  Escape: () => (view.selected ? select() : view.place.parent && go({ place: view.place.parent })),
};

for (const [id, action] of Object.entries(actions)) $(id).addEventListener("click", action);
$("colors").addEventListener("change", repaint);
prefersDark.addEventListener("change", repaint);
$("copy").addEventListener("change", () =>
  go({ place: twinOf(view.place, Number($("copy").value)) }),
);
$("ops").addEventListener("change", () => go(viewOf(subgraphAround(view.place), $("ops").checked)));
searchBox($("search"), $("hits"), (item, ops) =>
  go(viewOf(item, item.children ? view.place.ops : ops)),
);

// On a move, so that nothing dims in a picture that has just opened under the pointer.
$("stage").addEventListener("pointermove", (event) => {
  const group = event.target.closest(".node");
  if (event.pointerType !== "touch" && !group?.matches(".hovered")) lightUp(group?.dataset.name);
});
$("stage").addEventListener("pointerleave", () => lightUp());
$("stage").addEventListener("keyup", (event) => {
  if (event.key !== "Tab" || !boxAt(event)) return;
  select(boxAt(event));
  camera.reveal(event.target);
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("#search, select"))
    return;
  const action =
    event.key === "Enter" && boxAt(event) ? () => enter(boxAt(event)) : keys[event.key];
  if (action) event.preventDefault();
  action?.();
});

nameAll();
$("colors").value = data.start.by ?? "";
const opening = location.hash
  ? viewAt(location.hash)
  : viewOf(items[data.start.item], data.start.ops);
if (!location.hash) visited.record(addressOf(opening), false);
show(opening);
