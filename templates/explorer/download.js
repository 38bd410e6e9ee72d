// Saves the picture as it is shown, with its legend, as an SVG file.

function download(title, scheme) {
  const picture = $("sheet").firstElementChild.cloneNode(true);
  const key = $("legend").firstElementChild?.cloneNode(true);
  for (const group of picture.querySelectorAll("[tabindex]")) {
    for (const name of ["tabindex", "role", "aria-label"]) group.removeAttribute(name);
  }
  picture.setAttribute("role", "img");
  if (key) {
    const scale = picture.getAttribute("width") / picture.viewBox.baseVal.width;
    const width = Math.max(picture.getAttribute("width"), Number(key.getAttribute("width")) + 36);
    const height = Number(picture.getAttribute("height")) + 52;
    picture.querySelector(".graph").setAttribute("transform", `scale(${scale})`);
    picture.prepend(svg("rect", { width, height, fill: data.palettes[scheme].background }));
    picture.append(populate(key, { x: 18, y: height - 46 }, []));
    populate(picture, { width, height, viewBox: `0 0 ${width} ${height}` }, []);
  }
  const file = new Blob([new XMLSerializer().serializeToString(picture)], {
    type: "image/svg+xml",
  });
  const name = `${title.replace(/[^\p{L}\p{N}._-]+/gu, "_")}.svg`;
  const link = html("a", { href: URL.createObjectURL(file), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
