"""What the lines into a box carry, where their sources do not tell."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from modelviz.ir.specs import Spec
from modelviz.passes.idioms.experts import ROUTER
from modelviz.passes.records import Role, Step, idiom_of
from modelviz.view.outline import Outline
from modelviz.view.records import Box, Form, FrameForm, Panel

_USUAL_NAMES = (("q", "k", "v"), ("wq", "wk", "wv"), ("query", "key", "value"))


def name_operands(panel: Panel) -> None:
    """Writes q, k or v beside each such line, unless all follow from layers of those names."""
    boxes = {box.id: box for box in panel.content.boxes()}
    readers = Counter(link.source for link in panel.links)
    for name, box in boxes.items():
        use = box.uses[0] if box.uses else None
        operands = use.layer.operands if isinstance(use, Step) and use.layer else {}
        if not operands or _are_named(boxes.values()):
            continue
        given: set[str] = set()
        for place, link in [pair for pair in enumerate(panel.links) if pair[1].target == name]:
            source = boxes[link.source]
            letters = [k for k, ids in operands.items() if not ids.isdisjoint(source.covers)]
            if len(letters) in (0, len(operands)):
                continue
            text = ", ".join("rest of " * (letter in given) + letter for letter in letters)
            given.update(letters)
            if readers[source.id] == 1:
                source.shape = text
            else:
                panel.links[place] = link._replace(name=text)


def name_subtractions(
    panel: Panel, outline: Outline, origins: Mapping[tuple[str, str], set[int]]
) -> None:
    """Says which of two lines is taken away: "subtract mean", or else "subtract from x", or else
    "minus" beside the line. `origins` has the steps whose values go from one box to another."""
    boxes = {box.id: box for box in panel.content.boxes()}
    for box in (box for box in boxes.values() if box.title in ("sub", "subtract") and box.uses):
        read = [number for number, _ in outline.repeats.sources[outline.span(box.uses[0]).start]]
        links = [link for link in panel.links if link.target == box.id]
        given = [[k for k in links if number in origins[k.source, box.id]] for number in read]
        if [*map(len, given)] != [1, 1] or given[0] == given[1] or len(links) != 2:
            continue
        kept, taken = (_plain_title(boxes[link.source]) for [link] in given)
        if taken and taken != kept:
            box.title = f"subtract {taken}"
        elif kept and taken != kept:
            box.title = f"subtract from {kept}"
        else:
            panel.links[panel.links.index(given[1][0])] = given[1][0]._replace(name="minus")


def _plain_title(box: Box) -> str:
    """Its title, if that is one short word."""
    return box.title * bool(re.fullmatch(r"[A-Za-z][\w.]{0,11}", box.title))


def name_routings(panel: Panel) -> None:
    """A router's line says what it carries. Its shape would be the count of tokens by top-k."""
    for box in (box for box in panel.content.boxes() if box.uses and box.shape):
        if (idiom := idiom_of(box.uses[0])) and idiom.name == ROUTER:
            specs = (spec for link in panel.links if link.source == box.id for spec in link.specs)
            box.shape = "choices" if all(spec.is_discrete for spec in specs) else "routing weights"


def name_indices(panel: Panel) -> None:
    """A pool's line of integers carries the places of its maxima, and is no skip of features."""
    layers = ((box.id, idiom_of(box.uses[0])) for box in panel.content.boxes() if box.uses)
    pools = {name for name, idiom in layers if idiom and idiom.name == "MaxPool"}
    for place, link in enumerate(panel.links):
        if link.source in pools and all(spec.is_discrete for spec in link.specs):
            panel.links[place] = link._replace(name="indices")


def name_initial_states(panel: Panel) -> None:
    """Says so beside the line of a layer whose result only starts a loop's state off."""
    boxes = {box.id: box for box in panel.content.boxes()}
    for frame in (frame for frame in panel.content.frames() if frame.form == FrameForm.LOOP):
        carried = {(k.target, spec) for k in panel.links if k.loop == frame.id for spec in k.specs}
        given: dict[str, set[tuple[str, Spec]]] = defaultdict(set)
        for link in panel.links:
            given[link.source].update((link.target, spec) for spec in link.specs)
        for name in given.keys() - {box.id for box in frame.boxes()}:
            is_layer = boxes[name].form in (Form.BOX, Form.PILL, Form.CLOSED)
            if is_layer and given[name] and given[name] <= carried:
                boxes[name].shape = f"initial state {boxes[name].shape}".strip()


def part_last_states(panel: Panel) -> None:
    """A recurrence may give the next one its last state, and others all its states. Their lines
    must not fork from one point."""
    cells = {box.id for box in panel.content.boxes() if box.role == Role.RECURRENT}
    looped = cells.intersection(link.target for link in panel.links if link.source == link.target)
    closed = cells.difference(link.source for link in panel.links if link.loop)
    for place, link in enumerate(panel.links):
        if link.source in closed and link.target in looped:
            panel.links[place] = link._replace(values=frozenset([link.target]))


def name_handed_states(panel: Panel) -> None:
    """A recurrent layer that reads embedded tokens can only get its state from another one."""
    boxes = {box.id: box for box in panel.content.boxes()}
    links = [k for k in panel.links if boxes[k.target].role == Role.RECURRENT and not k.loop]
    tables = (k for k in links if boxes[k.source].role == Role.EMBEDDING)
    looped = {link.target for link in panel.links if link.loop}
    tokens = {
        link.target: axes
        for link in tables
        if len(axes := link.specs[0].shape[:-1]) == 2
        if link.target in looped or boxes[link.target].result.shape[:-1] == axes
    }
    named = {
        link: link._replace(name="initial state")
        for link in links
        if link.target in tokens and boxes[link.source].role == Role.RECURRENT
        if all(spec.shape[:-1] != tokens[link.target] for spec in link.specs)
    }
    panel.links = [named.get(link, link) for link in panel.links]


def _are_named(boxes: Iterable[Box]) -> bool:
    """Whether three boxes have one of the usual names each."""
    words = [{*re.split(r"[\W_\d]+", box.title.lower())} for box in boxes]
    return any(
        all({name} in (w & {*names} for w in words) for name in names) for names in _USUAL_NAMES
    )
