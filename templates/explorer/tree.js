// The module tree. A branch is built when it is first opened.

function moduleTree(holder, choose) {
  const MOST_ROWS = 100;
  const branches = new Map(); // By element: the items that it spans, and how to open it.

  const subgraphsIn = (item) => item.children.filter((child) => child.children);

  /** A long list is split into stretches of a hundred, or of ten thousand. */
  function list(children) {
    let size = 1;
    while (children.length > size * MOST_ROWS * 1.5) size *= MOST_ROWS;
    const rows = [];
    for (let start = 0; start < children.length; start += size) {
      rows.push(branch(children.slice(start, start + size)));
    }
    return html("ul", {}, rows);
  }

  function branch(members) {
    const [first, last] = [members[0], members.at(-1)];
    const item = first === last ? first : null;
    const children = item ? subgraphsIn(item) : members;
    const size = item?.facts.params;
    const type = item?.facts.type ?? "";
    const title = item ? nameOf(item) : rangeName(members);
    const tone = item ? item.tone : members.some((one) => one.tone) && "changed";
    const toggle = () => setOpen(twist.ariaExpanded !== "true");
    const twist = children.length
      ? html("button", {
          class: "twist",
          "aria-label": `Contents of ${title}`,
          "aria-expanded": false,
          click: toggle,
        })
      : html("span", { class: "twist" });
    const name = html(
      "button",
      {
        class: "name",
        title: [item?.path || title, type].filter(Boolean).join(" · "),
        click: item ? () => choose(item) : toggle,
      },
      html("span", { class: `cut ${tone || ""}` }, SIGNS[tone], title),
      html("small", { class: "soft cut" }, type !== title && type),
      html("small", { class: "soft" }, size && countText(size)),
    );
    const element = html("li", {}, html("div", { class: "row" }, twist, name));
    let below;

    function setOpen(isOpen) {
      if (!children.length) return null;
      below ??= element.appendChild(list(children));
      below.hidden = !isOpen;
      twist.ariaExpanded = isOpen;
      return below;
    }

    branches.set(element, { span: [first.number, last.end], item, name, setOpen });
    return element;
  }

  holder.append(list([items[0]]));

  /** Opens the way to a subgraph, and marks it. */
  return function show(item) {
    holder.querySelector("[aria-current]")?.removeAttribute("aria-current");
    let [level, found] = [holder.firstElementChild, null];
    while (level && found?.item !== item) {
      found = [...level.children]
        .map((row) => branches.get(row))
        .find(({ span }) => span[0] <= item.number && item.number < span[1]);
      level = found.setOpen(true);
    }
    for (let only = item; level && subgraphsIn(only).length === 1; [only] = subgraphsIn(only)) {
      level = branches.get(level.firstElementChild).setOpen(true);
    }
    found.name.setAttribute("aria-current", "location");
    const [row, frame] = [found.name.getBoundingClientRect(), holder.getBoundingClientRect()];
    if (row.top < frame.top || row.bottom > frame.bottom)
      holder.scrollTop += row.top - frame.top - frame.height / 3;
  };
}
