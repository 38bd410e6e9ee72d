"""Attribute paths for modules that do not know their own, as NNX's and Equinox's do not.

A module is known by its identity. A transform hands the model a copy, and a jitted function is
traced once for all the modules it is called on, so a copy goes by a placeholder at first. In the
finished graph, the parameters that flow into each of its calls tell which module that was.
"""

import bisect
import re
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from modelviz.capture.names import joined, title_at
from modelviz.ir.graph import Graph, NodeKind

_PLACEHOLDER = re.compile("\0([0-9]+)\0")


class Member(NamedTuple):
    module: Any
    path: str
    size: int
    """How many modules it holds, to tell a Sequential from the one around it."""


class _Copy(NamedTuple):
    type: str
    size: int
    is_caller: bool


class Paths:
    def __init__(self) -> None:
        self._known: dict[int, Member] = {}
        self._originals: dict[str, Member] = {}
        self._by_type: dict[str, list[str]] = defaultdict(list)
        self._copies: list[_Copy] = []
        self._owned: Counter[str] = Counter()

    def of(self, module: Any) -> str | None:
        member = self._known.get(id(module))
        return member.path if member else None

    def has_type(self, module: Any) -> bool:
        return type(module).__name__ in self._by_type

    def unused(self, *wishes: str) -> str:
        """The first of these paths that no model has, or else the last with a number."""
        numbered = (f"{wishes[-1]}_{i}" for i in range(1, len(self._originals) + 1))
        return next(p for ps in (wishes, numbered) for p in ps if p not in self._originals)

    def add_model(self, members: list[Member], path: str) -> None:
        for member in self.add_alias(members, path):
            if member.path not in self._originals:  # A model that fails is traced twice.
                self._by_type[type(member.module).__name__].append(member.path)
            self._originals[member.path] = member

    def add_copy(self, members: list[Member], is_caller: bool) -> None:
        self.add_alias(members, f"\0{len(self._copies)}\0")
        self._copies.append(_Copy(type(members[0].module).__name__, members[0].size, is_caller))

    def add_alias(self, members: list[Member], path: str) -> list[Member]:
        """Gives paths to the members that have none yet, and returns those."""
        new = [m._replace(path=joined(path, m.path)) for m in members if self.of(m.module) is None]
        self._known.update((id(member.module), member) for member in new)
        return new

    def settle(self, root: Graph) -> Graph:
        """Replaces the placeholders in a finished graph."""
        if not self._copies:
            return root
        self._owned = _owners(root)
        for paths in self._by_type.values():
            paths.sort()
        latest: dict[str, str] = {}
        todo: list[tuple[Graph, dict[str, str], str]] = [(root, {}, "")]
        while todo:
            graph, found, caller = todo.pop()
            if match := _PLACEHOLDER.match(graph.path):
                if (key := match[1]) not in found:
                    latest[key] = self._original(
                        self._copies[int(key)], graph, caller, latest.get(key)
                    )
                    found = found | {key: latest[key]}
                before, graph.path = graph.path, _filled(graph.path, found)
                if graph.title.startswith(old := title_at(before, graph.type)):
                    graph.title = title_at(graph.path, graph.type) + graph.title[len(old) :]
            for node in graph.nodes:
                node.title = (
                    _filled(node.title, latest | found) if "\0" in node.title else node.title
                )
            caller = graph.path if graph.path in self._originals and graph.type else caller
            todo += ((subgraph, found, caller) for subgraph in reversed(graph.subgraphs))
        return root

    def _original(self, copy: _Copy, graph: Graph, caller: str, latest: str | None) -> str:
        if copy.is_caller:
            return caller
        votes = {path: n for path, n in _owners(graph).items() if self._is(path, copy)}
        if votes:  # With tied weights, the one that has fewer of its own is the borrower.
            size = {path: abs(self._originals[path].size - copy.size) for path in votes}
            return min(votes, key=lambda path: (-votes[path], size[path], self._owned[path], path))
        alike = self._by_type[copy.type]
        start = bisect.bisect_left(alike, caller and f"{caller}.")
        within = [p for p in alike[start : start + 2] if not caller or p.startswith(f"{caller}.")]
        if len(within) == 1:
            return within[0]
        if latest is not None:
            return latest
        if self._is(caller, copy):
            return caller
        return alike[0] if len(alike) == 1 else joined(caller, copy.type)

    def _is(self, path: str, copy: _Copy) -> bool:
        return path in self._originals and type(self._originals[path].module).__name__ == copy.type


def _owners(graph: Graph) -> Counter[str]:
    """For each path, how many of the variables in the graph lie under it."""
    counts: Counter[str] = Counter()
    for name in {
        node.title for node in graph.all_nodes() if node.kind in (NodeKind.PARAM, NodeKind.STATE)
    }:
        while name:
            name = name.rpartition(".")[0]
            counts[name] += 1
    return counts


def _filled(text: str, found: dict[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: found.get(match[1], ""), text).lstrip("./")
