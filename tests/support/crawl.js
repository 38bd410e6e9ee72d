// Visits `only` these addresses, or else all that clicks reach. Returns JSON: the pictures by address.
(only) => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const click = (target) => target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  const go = (address) => {
    history.replaceState(null, "", address);
    dispatchEvent(new PopStateEvent("popstate"));
  };
  const corners = ({ x, y, width, height }) => [x, y, x + width, y + height];
  const numbers = (text) => text.match(/-?[\d.]+/g).map(Number);
  const box = (group) => ({
    isFrame: group.matches(".cluster"),
    texts: all("text", group).map((text) => text.textContent),
    label: group.getAttribute("aria-label"),
    rect: corners(group.firstElementChild.getBBox()),
    textRects: all("text", group).map((text) => corners(text.getBBox())),
  });
  const line = (group) => ({
    ends: group.dataset.name.split("->"),
    points: numbers(group.firstElementChild.getAttribute("d")),
    tip: numbers(group.querySelector("polygon").getAttribute("points")).slice(0, 2),
    isDashed: group.firstElementChild.hasAttribute("stroke-dasharray"),
  });
  const seen = {};
  const todo = new Set(only ?? ["#/", "#/?ops"]);
  const note = () => todo.add(location.hash.replace(/[?&]at=\w+/, ""));
  for (const address of todo) {
    if (todo.size > 2000) throw new Error(`There is no end to it: ${address}`);
    go(address);
    if (document.querySelector("#notice.error")) throw new Error(`${address} leads nowhere`);
    const isFigure = document.querySelector("#sheet > svg").hasAttribute("id");
    if (!isFigure) {
      const groups = all("#sheet .node, #sheet .cluster");
      seen[address] = {
        boxes: Object.fromEntries(groups.map((group) => [group.dataset.name, box(group)])),
        lines: all("#sheet .edge").map(line),
        shapes: all("#sheet .shapes text").map((text) => corners(text.getBBox())),
      };
    }
    if (only) continue;
    const inwards = all("#sheet .leads:not(.end)").map((group) => group.dataset.name);
    if (all("#copies:not([hidden]) #next:enabled").map(click).length) note();
    go(address);
    if (all("#crumbs button").slice(-2, -1).map(click).length) note();
    for (const name of inwards) {
      go(address);
      click(document.querySelector(`[data-name="${name}"] > :is(text, path)`));
      note();
    }
  }
  return JSON.stringify(seen);
}
