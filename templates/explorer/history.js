// Going back and forth between the addresses that were visited.

/** In a notebook the page is in a frame, and the browser's history is the notebook's. */
const isFramed = location.protocol === "about:";

/** Writes the address bar, if allowed: Safari refuses over 100 in 10 s, as a held key makes. */
function writeHistory(address, isNew, depth) {
  try {
    history[isNew ? "pushState" : "replaceState"]({ depth }, "", address);
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
  }
}

/**
 * The addresses that were visited. `arrive` is called with one to show, and with what `position`
 * gave when the reader left it.
 */
function navigationHistory(arrive, position) {
  const earlier = [];
  const positions = [];
  const depthNow = () => (isFramed ? earlier.length : (history.state?.depth ?? 0));
  let [current, depth] = [undefined, depthNow()];
  function leave() {
    positions[depth] = position();
    depth = depthNow();
  }
  addEventListener("popstate", () => {
    if (!history.state) {
      // The reader typed this address, so it is a new entry and takes the place of any later ones.
      positions.length = depth + 1;
      history.replaceState({ depth: depth + 1 }, "");
    }
    leave();
    arrive(location.hash, positions[depth]);
  });
  return {
    canGoBack: () => depth > 0,
    back() {
      if (!isFramed) return history.back();
      current = earlier.pop();
      leave();
      arrive(current, positions[depth]);
    },
    record(address, isNew) {
      if (isFramed && isNew) earlier.push(current);
      else if (!isFramed) writeHistory(address, isNew, depth + Number(isNew));
      if (isNew) leave();
      current = address;
    },
  };
}
