"""Matches a pattern by the model's names or, failing that, by the titles in the unedited figure."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from modelviz.errors import ModelvizError, suggestion
from modelviz.ir.graph import GraphKind
from modelviz.passes.records import Block, Group, Item, Step
from modelviz.passes.regroup import rebuilt
from modelviz.view.edits.finder import Finder, name_key
from modelviz.view.edits.grouping import wrap
from modelviz.view.edits.ports import PREFIX, port_key, titled_ports
from modelviz.view.paths import Modules
from modelviz.view.records import Box, Form, Frame, View

_SIGNS: dict[str, str] = {Form.SUM: "⊕", Form.PRODUCT: "⊗"}


class Matcher:
    def __init__(
        self,
        root: Block,
        modules: Modules,
        other_trees: Callable[[], Iterable[Block]],
        figures: Callable[[], Iterable[View]],
    ) -> None:
        """`other_trees` are those that other options draw, and `figures` have no edits. Both
        are costly, and asked for only when a pattern matches no name."""
        self.finder = Finder(rebuilt(root, lambda block: block), modules)
        """For a copy of the tree, which may be changed."""
        self._others = cache(lambda: [Finder(tree, modules) for tree in other_trees()])
        self._views = cache(lambda: list(figures()))
        self._figures = cache(lambda: [list(drawn_in(view)) for view in self._views()])

    def items(self, pattern: str) -> list[Item]:
        """None, if it names a port or what only another view has. If no view has it, it raises."""
        if found := self.finder.find(pattern):
            return found
        for drawn in self._figures():
            if named := [i for i in drawn if name_key(pattern) in map(name_key, titles_of(i))]:
                self._wrap_folds(named)
                return traced((use for item in named for use in item.uses), self.finder)
        if self.is_port(pattern) or any(other.find(pattern) for other in self._others()):
            return []
        titles = (title for drawn in self._figures() for item in drawn for title in titles_of(item))
        ports = (PREFIX + port.title for view in self._views() for port in titled_ports(view))
        names = [*titles, *ports, *self.finder.names()]
        in_other_case = (name for name in names if name_key(name) == name_key(pattern))
        hint = suggestion(next(in_other_case, pattern), names)
        raise ModelvizError(f"{pattern!r} matches nothing. {hint}")

    def is_port(self, pattern: str) -> bool:
        """With its prefix it may name any module's argument, since an edit can ask for a panel."""
        titles = [port.title for view in self._views() for port in titled_ports(view)]
        if pattern.strip().startswith(PREFIX):
            blocks = self.finder.root.walk()
            titles += (name.partition(".")[0] for block in blocks for name in block.inputs)
        return port_key(pattern) in map(port_key, titles)

    def _wrap_folds(self, named: list[Box | Frame]) -> None:
        """A copy of several neighbours, such as a layer of a plain function, becomes a block."""
        items = self.finder.items
        for use in (use for item in named for use in item.uses if use.id not in items):
            parts = [items.get(part.id) for part in use.items()] if isinstance(use, Block) else []
            if use.kind == Group.REPEAT and all(parts):
                wrap(self.finder, [*filter(None, parts)])
        self.finder.reindex()


def drawn_in(view: View) -> Iterator[Box | Frame]:
    """The boxes and frames that stand for something."""
    return (item for panel in view.panels for item in panel.content.walk() if item.uses)


def titles_of(item: Box | Frame) -> list[str]:
    """As it is printed; and without its count, as `layers` for `layers ×32`."""
    titles = _SIGNS.get(item.form), item.title, re.sub(r" ?×\d+( steps)?$", "", item.title)
    return [*filter(None, titles)]


def traced(uses: Iterable[Item], finder: Finder) -> list[Item]:
    """What the uses of a box are in the finder's tree. A stage stands for the calls in it, and a
    loop for its one layer."""
    found = []
    for use in uses:
        inner = use.items() if isinstance(use, Block) else []
        is_one_layer = len(inner) == 1 and isinstance(inner[0], Step) and inner[0].layer
        if use.kind == Group.STAGE or (use.kind == GraphKind.TRANSFORM and is_one_layer):
            found += traced(inner, finder)
        elif use.id in finder.items:
            found.append(finder.box_of(finder.items[use.id]))
    return found
