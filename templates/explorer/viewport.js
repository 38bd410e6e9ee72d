// Panning and zooming, by mouse, wheel and touch. `tap` is called for a press that did not move.

function viewport(stage, sheet, tap) {
  const [SMALLEST, LEGIBLE, COMFORTABLE, LARGEST] = [0.04, 0.75, 1.1, 5]; // Scales.
  const MARGIN = 20; // In pixels, as are the next three.
  const LEAST_DRAG = 5; // A press that moves less is a tap.
  const WHEEL_LINE = 16; // Some wheels count in lines.
  const MOST_WHEEL = 25; // A mouse's notch is far larger than a touchpad's step, and would jump.
  const pointers = new Map();
  let [x, y, scale] = [0, 0, 1];
  let travelled = 0;
  let refit = null; // Until the reader moves the picture, it follows the window's size.

  function moveTo(...view) {
    [x, y, scale] = view;
    sheet.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    refit = null;
  }

  const pan = (dx, dy) => moveTo(x + dx, y + dy, scale);

  function zoom(factor, atX = stage.clientWidth / 2, atY = stage.clientHeight / 2) {
    const change = Math.min(LARGEST, Math.max(SMALLEST, scale * factor)) / scale;
    moveTo(atX - (atX - x) * change, atY - (atY - y) * change, scale * change);
  }

  /** Unless `whole`, a picture that would be too small to read shows its start instead. */
  function fit(whole = true) {
    const top = 52; // Clear of the floating controls.
    const [width, height] = [stage.clientWidth - MARGIN, stage.clientHeight - top - MARGIN];
    const [across, down] = [width / sheet.offsetWidth, height / sheet.offsetHeight];
    const best = Math.min(across, down, COMFORTABLE);
    const to = whole || best > 0.9 * LEGIBLE ? Math.max(SMALLEST, best) : LEGIBLE;
    const spare = Math.max(0, height - sheet.offsetHeight * to);
    const left = (stage.clientWidth - sheet.offsetWidth * to) / 2;
    moveTo(Math.max(left, MARGIN / 2), top + spare * 0.4, to);
    if (left < 0) reveal(sheet.querySelector(".node"));
    refit = () => fit(whole);
  }

  /** Brings an element into sight. */
  function reveal(element) {
    if (!element) return;
    const [box, frame] = [element.getBoundingClientRect(), stage.getBoundingClientRect()];
    const way = (low, high) => {
      const isSeen = box[low] >= frame[low] && box[high] <= frame[high];
      const isLarge = box[high] - box[low] > frame[high] - frame[low];
      return isSeen || isLarge ? 0 : (frame[low] + frame[high] - box[low] - box[high]) / 2;
    };
    const [dx, dy] = [way("left", "right"), way("top", "bottom")];
    if (dx || dy) pan(dx, dy);
  }

  function spot(event) {
    const frame = stage.getBoundingClientRect();
    return [event.clientX - frame.left, event.clientY - frame.top];
  }

  stage.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    travelled = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, spot(event));
  });

  addEventListener("pointermove", (event) => {
    const [from, to] = [pointers.get(event.pointerId), spot(event)];
    if (!from) return;
    const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    if (travelled + distance(from, to) < LEAST_DRAG) return;
    travelled += distance(from, to);
    stage.setPointerCapture(event.pointerId);
    stage.classList.add("dragged");
    pointers.set(event.pointerId, to);
    const other = [...pointers.values()].find((point) => point !== to);
    if (other) zoom(distance(to, other) / distance(from, other) || 1, ...other);
    else pan(to[0] - from[0], to[1] - from[1]);
  });

  for (const type of ["pointerup", "pointercancel"]) {
    addEventListener(type, (event) => {
      pointers.delete(event.pointerId);
      stage.classList.remove("dragged");
    });
  }

  // The second click of a double click would land in the picture that the first one opened.
  stage.addEventListener("click", (event) => travelled || event.detail > 1 || tap(event));

  stage.addEventListener(
    "wheel",
    (event) => {
      const isPinch = event.ctrlKey || event.metaKey;
      if (isFramed && !isPinch) return; // The notebook scrolls.
      event.preventDefault();
      const unit = event.deltaMode ? WHEEL_LINE : 1;
      const amount = Math.max(-MOST_WHEEL, Math.min(MOST_WHEEL, event.deltaY * unit));
      if (isPinch) zoom(Math.exp(-amount / 100), ...spot(event));
      else pan(-event.deltaX * unit, -event.deltaY * unit);
    },
    { passive: false },
  );

  new ResizeObserver(() => refit?.()).observe(stage);
  const position = () => [x, y, scale];
  return { pan, zoom, fit, reveal, position, restore: (view) => moveTo(...view) };
}
