// A view as the end of a URL: #model.layers.3.mlp, or #PATH?in=BOX.COPY&ops&at=BOX&by=flops&theme=dark.

const itemsByKey = new Map();

/** Returns a path in one spelling: `a.b`, `a/b` and Haiku's `a/~/b` all give `a/b`. */
function plainPath(path) {
  const parts = path.split(/[./]/).filter((part) => !part.startsWith("~"));
  return parts.join("/");
}

/**
 * Gives each item the `key` that names it in an address. A second call of the same module is
 * PATH~2. What has no path is named within its parent.
 */
function assignKeys() {
  const uses = new Map();
  const hasKey = (item) => item.children || item.covers.length || item.path;
  for (const item of items.filter(hasKey).sort((a, b) => !a.children - !b.children)) {
    const { parent, twin } = item;
    const hasPath = item.path && (item.path !== parent?.path || !item.children);
    const parts = hasPath ? [item.path] : parent ? [parent.key, item.name] : [];
    const key = parts.filter(Boolean).join("/").toWellFormed();
    item.key = twin?.key;
    if (item.key !== undefined) continue;
    for (item.key = key; itemsByKey.has(item.key); item.key = `${key}~${uses.get(key)}`) {
      uses.set(key, (uses.get(key) ?? 1) + 1);
    }
    itemsByKey.set(item.key, item);
  }
}

/** Returns a view's address. The whole model is `#/`, since a bare `#` is taken for no address. */
function addressOf({ place, selected }, { by, scheme } = data.start) {
  const trail = trailOf(place);
  const traced = trail.findLastIndex((outer) => outer.item);
  const steps = trail.slice(traced + 1).map(({ step }) => `${step.box.name}.${step.index}`);
  const query = [
    steps.length && `in=${steps}`,
    place.ops && "ops",
    selected && `at=${selected}`,
    by !== data.start.by && `by=${by ?? "role"}`,
    scheme !== data.start.scheme && `theme=${scheme}`,
  ].filter(Boolean);
  const path = encodeURIComponent(trail[traced].item.key || "/").replaceAll("%2F", "/");
  return `#${path}${query.length ? "?" : ""}${query.join("&")}`;
}

/** Returns the view as far as an address leads. Its `missing` is a path that the model lacks. */
function viewAt(address) {
  const [path, rest] = address.slice(1).split("?");
  const query = new URLSearchParams(rest);
  const key = new URLSearchParams(`key=${path.replace(/[+&]/g, encodeURIComponent)}`).get("key");
  const item = itemNamed(key === "/" ? "" : key);
  const ops = query.has("ops") && plainStart > 0;
  const inside = placeOf(item ? inTree(item, ops && !item.covers.length) : rootOf(ops), ops);
  if (!inside) return viewOf(item, ops);
  let place = inside;
  for (const step of query.get("in")?.split(",") ?? []) {
    const [name, index] = step.split(".");
    const next = /^\d+$/.test(index) && follow(place, place.scene.boxes.get(name), Number(index));
    if (!next) break;
    place = next;
  }
  if (!place.scene.isFigure) wire(place.scene);
  const selected = place.scene.boxes.has(query.get("at")) ? query.get("at") : undefined;
  return { place, selected, missing: item ? undefined : key };
}

/** Finds an item by its key, its path or a parameter's. A tied weight has a path in each module. */
function itemNamed(key) {
  const isNamed = ({ path }) => path && plainPath(path) === plainPath(key);
  const readsNamed = (item) => item.weights.some(isNamed);
  const readsTied = (item) =>
    item.weights.some(({ name }) => isNamed({ path: `${pathOf(item.parent ?? item)}/${name}` }));
  return (
    itemsByKey.get(key) ?? items.find(isNamed) ?? items.find(readsNamed) ?? items.find(readsTied)
  );
}

/** The colouring and the theme in an address, or else those that the page was made with. */
function looksAt(address) {
  const query = new URLSearchParams(address.split("?")[1]);
  const [by, scheme] = [query.get("by"), query.get("theme")];
  return {
    by: by === "role" ? null : Object.hasOwn(data.figure.heat, by) ? by : data.start.by,
    scheme: Object.hasOwn(data.palettes, scheme) ? scheme : data.start.scheme,
  };
}
