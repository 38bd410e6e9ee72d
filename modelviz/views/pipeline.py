"""The view options, and the order of the steps that carry them out."""

from collections.abc import Set
from dataclasses import dataclass, replace

from modelviz.errors import ModelvizError, suggestion
from modelviz.gc_pause import paused_collector
from modelviz.ir.graph import Graph
from modelviz.ir.traverse import around, homes
from modelviz.passes.merge_expressions import unsimplified
from modelviz.passes.pipeline import simplified
from modelviz.passes.vocabulary import is_end, is_level
from modelviz.views import paths
from modelviz.views.collapse import collapse
from modelviz.views.fit import Page, fit
from modelviz.views.focus import focus
from modelviz.views.fold import fold
from modelviz.views.ranges import group_ends, group_ops
from modelviz.views.tidy import tidy

PAGE = Page(boxes=48, width=1100, height=1600)
DIRECTIONS = ("TB", "LR")
MEASURES = ("params", "flops", "memory")
NO_PATHS = {"focus": None, "expand": (), "collapse": ()}
"""Undoes the options that name modules, which a model that failed may not have reached."""


@dataclass(frozen=True)
class Options:
    """docs/views.md says what each does."""

    depth: int | None = None
    ops: bool = False
    focus: str | None = None
    expand: tuple[str, ...] = ()
    collapse: tuple[str, ...] = ()
    fold: bool = True
    direction: str = "TB"
    title: str | None = None
    theme: str = "light"
    color_by: str | None = None

    def __post_init__(self) -> None:
        if self.depth is not None and (type(self.depth) is not int or self.depth < 0):
            raise ModelvizError(f"The depth is {self.depth!r}. Give a whole number, 0 or more.")
        for name, choices in (("direction", DIRECTIONS), ("color_by", MEASURES)):
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise ModelvizError(
                    f"There is no {name} {value!r}. {suggestion(str(value), choices)}"
                )

    @property
    def fits_page(self) -> bool:
        return self.depth is None and not self.ops


def prepared(graph: Graph, ops: bool) -> Graph:
    return unsimplified(graph) if ops else simplified(graph)


@paused_collector()
def picture_of(graph: Graph, options: Options, page: Page = PAGE) -> Graph:
    """The picture of a `prepared` graph. It fits the page by an estimate of its size."""
    if options.focus is not None:
        graph = focus(graph, paths.focused(graph, options.focus))
    graph = graph if options.ops else group_ends(graph)
    expand = {g.id for text in options.expand for g in paths.selected(graph, text, "--expand")}
    shut = {g.id for text in options.collapse for g in paths.selected(graph, text, "--collapse")}
    if options.title is not None:
        graph = replace(graph, title=options.title)
    focused = {g.id for g in graph.subgraphs if options.focus and not is_end(g)}
    if options.fold:
        graph = fold(graph, apart=dict.fromkeys(expand, "open") | dict.fromkeys(shut, "shut"))
    if not options.fits_page:
        home = homes(graph)
        forced = expand.union(g.id for name in expand for g in around(name, home))
        opened = (_down_to(graph, options.depth, focused) | forced) - shut
        picture = collapse(graph, opened)
        return picture if options.ops else tidy(picture)
    return fit(group_ops(graph, spare=expand | focused), page, expand, shut, focused)


def _down_to(graph: Graph, depth: int | None, free: Set[str]) -> set[str]:
    """The subgraphs to open for `depth` levels of modules."""
    opened, todo = set(), [(graph, 0)]
    while todo:
        part, level = todo.pop()
        opened.add(part.id)
        for subgraph in part.subgraphs:
            below = level + (is_level(subgraph) and subgraph.id not in free)
            if depth is None or (below < depth and not is_end(subgraph)):
                todo.append((subgraph, below))
    return opened
