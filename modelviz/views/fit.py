"""Chooses what to open: the most informative picture that fits a page."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Set
from itertools import groupby
from typing import NamedTuple

from modelviz.ir.graph import Graph, Node
from modelviz.ir.traverse import around, homes
from modelviz.passes.vocabulary import is_backward, is_call, is_end, is_layer, is_transform, role_of
from modelviz.views.collapse import collapse
from modelviz.views.geometry import estimate, tangle
from modelviz.views.ranges import longest_stretch, with_range
from modelviz.views.tidy import tidy


class Page(NamedTuple):
    boxes: int
    width: float
    height: float

    def shrunk(self, picture: Graph, width: float, height: float) -> "Page":
        """The page to fit next, if `picture` came out this much wider or taller than it may be."""
        guess = estimate(picture)
        return self._replace(
            width=0.98 * guess[0] / width if width > 1 else self.width,
            height=0.99 * guess[1] / height if height > 1 else self.height,
        )


_MOST_TANGLE, _MOST_FRAMES, _MOST_RANGES = 9, 20, 8
_ROOMY = 24
"""Details of little interest are opened only while the picture has fewer boxes than this."""


def fit(graph: Graph, page: Page, expand: Set[str], shut: Set[str], outermost: Set[str]) -> Graph:
    """The picture. Subgraphs in `expand` are open even if it then overflows; none in `shut` is.

    Those in `outermost` are open too, but shortened if they do not fit.
    """
    fitter = _Fitter(graph, page, expand, shut)
    fitter.open_outermost()
    fitter.opened |= outermost
    fitter.shorten()
    fitter.opened |= fitter.with_outer(expand) - shut
    fitter.open_the_rest()
    return tidy(collapse(fitter.graph, fitter.opened))


def is_container(graph: Graph) -> bool:
    """Whether a reader would like to see inside it, given the room."""
    if graph.kind == "range":
        return not is_end(graph)
    if is_transform(graph, "loss", "update"):
        return any(map(is_call, graph.walk()))
    is_plain_block = bool(graph.copies) and not role_of(graph.type) and len(graph.nodes) > 2
    return is_plain_block or not is_layer(graph)


class _Fitter:
    def __init__(self, graph: Graph, page: Page, expand: Set[str], shut: Set[str]) -> None:
        self.graph, self.page, self.shut = graph, page, shut
        self.opened = {graph.id}
        self.home = homes(graph)
        items: list[Node | Graph] = [*graph.all_nodes(), *graph.walk()]
        failed = {node.id for node in graph.all_nodes() if node.error}
        self.marked = self.with_outer({item.id for item in items if item.change} | failed)
        self.keep = self.marked | self.with_outer(expand)

    def with_outer(self, names: Set[str]) -> set[str]:
        return {g.id for name in names for g in around(name, self.home)} | set(names)

    def fits(self, graph: Graph, opened: Set[str], boxes: int | None = None) -> bool:
        most = min(boxes or self.page.boxes, self.page.boxes)
        if sum(len(part.nodes) for part in _frames(graph, opened)) > 2 * most:
            return False
        picture = collapse(graph, opened)
        if sum(1 for _ in picture.all_nodes()) > most:
            return False
        picture = tidy(picture)
        if sum(1 for _ in picture.walk()) > _MOST_FRAMES:
            return False
        width, height = estimate(picture)
        count = sum(1 for _ in picture.all_nodes())
        is_small = count <= most and width <= self.page.width and height <= self.page.height
        return is_small and tangle(picture) <= _MOST_TANGLE

    def open_outermost(self) -> None:
        """Opens what holds the whole model, since one box would say nothing."""
        part = self.graph
        while True:
            inner = [g for g in part.subgraphs if not is_end(g)]
            if len(inner) != 1 or inner[0].id in self.shut:
                return
            is_one_layer = role_of(inner[0].type) and not inner[0].subgraphs
            is_alone = all(map(is_end, part.nodes))
            if is_one_layer or not is_alone or (part is not self.graph and is_layer(inner[0])):
                return
            part = inner[0]
            self.opened.add(part.id)
            if part.kind != "module" or part.copies or part.notes:  # From here on, frames show.
                return

    def shorten(self) -> None:
        """Makes ranges until the picture fits, sparing what is marked for as long as possible."""
        for keep in (self.keep, set[str]()):
            while not self.fits(self.graph, self.opened):
                frames = _frames(self.graph, self.opened)
                part = max(frames, key=lambda frame: len(longest_stretch(frame, keep)))
                if len(longest_stretch(part, keep)) < 2:
                    break
                self.graph = self.shortened(part, self.opened, keep)[0]

    def shortened(self, part: Graph, opened: Set[str], keep: Set[str]) -> tuple[Graph, int]:
        """With the shortest range in the middle of `part` that fits; and how many stay outside."""
        stretch = longest_stretch(part, keep)

        def ranged(count: int) -> Graph:
            start = (len(stretch) - count + 1) // 2
            return with_range(self.graph, part.id, stretch[start : start + count])

        counts = range(max(2, len(stretch) - self.page.boxes), len(stretch))
        index = bisect_left(counts, True, key=lambda count: self.fits(ranged(count), opened))
        count = counts[index] if index < len(counts) else len(stretch)
        return ranged(count), len(stretch) - count

    def open_the_rest(self) -> None:
        """First what is marked, then each pattern once, the commonest first; then its likes."""
        patterns = _patterns(self.graph)
        sizes = {g.id: sum(len(n.covers) for n in g.all_nodes()) for g in self.graph.walk()}
        weights: Counter[int] = Counter()
        for name, pattern in patterns.items():
            weights[pattern] += sizes[name]
        backward = filter(is_backward, self.graph.walk())
        gradients = {g.id for part in backward for sub in part.subgraphs for g in sub.walk()}
        tried: set[str] = set()
        while True:
            frames = _frames(self.graph, self.opened)
            shown = {patterns.get(frame.id) for frame in frames}
            alike = defaultdict(list)
            for part in (sub for frame in frames for sub in frame.subgraphs):
                if part.id not in self.opened | tried and self.may_open(part, patterns):
                    alike[patterns[part.id], part.id in self.marked].append(part)
            if not alike:
                return

            def urgency(parts: list[Graph], shown: Set[int | None] = shown) -> tuple[int, ...]:
                first = parts[0]
                is_new = patterns[first.id] not in shown or _holds_only_blocks(first)
                is_main = first.kind != "range" and first.id not in gradients
                return first.id in self.marked, is_main, is_new, weights[patterns[first.id]]

            parts = max(alike.values(), key=urgency)
            is_marked, is_main, is_new, _ = urgency(parts)
            parts = (
                [min(parts, key=lambda g: (-g.repeat, g.order))] if is_marked or is_new else parts
            )
            tried.update(part.id for part in parts)
            opened = self.opened | {part.id for part in parts}
            if self.fits(self.graph, opened, None if is_marked or (is_main and is_new) else _ROOMY):
                self.opened = opened
            elif is_marked or (is_new and 2 * sizes[parts[0].id] > sizes[self.graph.id]):
                self.open_shortened(parts[0].id)

    def may_open(self, part: Graph, patterns: dict[str, int]) -> bool:
        if part.id in self.shut or part.id not in patterns:  # The latter is a range made here.
            return False
        if self.graph.change:  # A diff opens only what holds a change.
            holds_change = any(item.id in self.marked for item in part.items())
            is_whole = part.change in ("added", "removed")
            return holds_change and not is_whole and not is_end(part)
        return is_container(part)

    def open_shortened(self, name: str) -> None:
        """Most of the model is in here, so its ends with a range between them beat a closed box."""
        graph, opened, ranges = self.graph, self.opened | {name}, 0
        while ranges < _MOST_RANGES:
            part = next(part for part in self.graph.walk() if part.id == name)
            if len(longest_stretch(part, self.keep)) < 3:
                break
            self.graph, outside = self.shortened(part, opened, self.keep)
            if self.fits(self.graph, opened) and (outside > 5 or name in self.marked):
                self.opened = opened
                return
            ranges += 1
        self.graph = graph


def _frames(graph: Graph, opened: Set[str]) -> list[Graph]:
    frames = [graph]
    for frame in frames:
        frames += [part for part in frame.subgraphs if part.id in opened]
    return frames


def _holds_only_blocks(graph: Graph) -> bool:
    """Such as a stage of a ResNet: opening it costs little, and shows its ×N."""
    return not graph.nodes and len(graph.subgraphs) <= 3 and all(map(is_container, graph.subgraphs))


def _patterns(graph: Graph) -> dict[str, int]:
    """Equal for subgraphs that are built alike, at whatever width and however often repeated."""
    codes: dict[Hashable, int] = {}
    found: dict[str, int] = {}
    for part in reversed(list(graph.walk())):
        children = () if is_layer(part) and not is_container(part) else part.items()
        content = [
            found[c.id] if isinstance(c, Graph) else c.kind == "op" and c.title for c in children
        ]
        found[part.id] = codes.setdefault(
            (part.kind, part.type, *(k for k, _ in groupby(content))), len(codes)
        )
    return found
