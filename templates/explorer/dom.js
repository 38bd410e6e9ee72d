// Building elements, and small helpers. Strings always become text, never markup.
// page.html joins these files into one script, in which they share a scope.

const $ = (id) => document.getElementById(id);

function populate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** An attribute whose value is a function listens to the event of that name. */
function html(tag, attributes = {}, ...children) {
  return populate(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return populate(element, attributes, children);
}

const sum = (list, amount) => list.reduce((total, one) => total + (amount(one) ?? 0), 0);
const distinct = (list) => [...new Set(list)];

/** Rounds a coordinate to two decimals. */
const snap = (x) => Math.round(x * 100) / 100;

/** The value of a key in a map, which `make` gives the first time. */
function cached(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}
