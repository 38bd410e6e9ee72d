// The section of the side panel that offers an `[[edit]]` for an edits file.

/** Returns the TOML `match` for a box and all its copies. Python gives those of the figure. */
function matchOf({ kind, op }, path, title) {
  const inEveryCopy = op ? /(?<=[._/])\d+(?=[./]|$)/g : /(?<=[._/])\d+(?=[./])/g;
  const literal = (path ?? "").replace(/[*?]/g, "[$&]").replace(inEveryCopy, "*");
  if (["module", "function"].includes(kind) && path) return JSON.stringify(literal);
  if (["input", "output"].includes(kind)) return JSON.stringify(`${kind}/${title}`);
  return op && JSON.stringify([literal, op].filter(Boolean).join("/"));
}

function editEntry(match) {
  if (!match || data.isDiff) return null;
  const entry = html("code", { class: "entry" }, `[[edit]]\nmatch = ${match}\n`);
  const copy = ({ target }) => {
    getSelection().selectAllChildren(entry); // Where the clipboard is barred, Ctrl-C takes this.
    navigator.clipboard?.writeText(entry.textContent).then(
      () => (target.textContent = "Copied"),
      () => {},
    );
  };
  const button = html("button", { class: "action", click: copy }, "Copy");
  return html("section", {}, html("h2", {}, "For an edits file"), entry, button);
}
