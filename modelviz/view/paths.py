"""Finds the subgraphs that a user names by path, glob or class."""

import re
from collections import defaultdict
from collections.abc import Callable
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from itertools import compress, count
from operator import methodcaller

from modelviz.errors import ModelvizError, suggestion
from modelviz.ir.traverse import parent_map
from modelviz.passes.records import Block, Group
from modelviz.passes.regroup import wrapped


class Modules:
    """The subgraphs of a graph, ready for many patterns."""

    def __init__(self, graph: Block) -> None:
        self._graph, self._parts = graph, list(graph.walk())[1:]
        self._paths = [f"/{_plain(part.path)}" for part in self._parts]
        self._named: dict[str, list[int]] = defaultdict(list)
        for number, part in enumerate(self._parts):
            for name in {part.type, part.title}:
                self._named[name].append(number)

    def names(self) -> list[str]:
        return [name for part in self._parts for name in (part.path, part.title, part.type) if name]

    def find(self, pattern: str) -> list[Block]:
        """Those that match; but a list or dict of modules, which is never called, means its
        entries."""
        return self.matching(pattern) or self.entries(pattern)

    def matching(self, pattern: str) -> list[Block]:
        """Those with exactly this path if any has; else all that it `matches`."""
        if not (wanted := _plain(pattern)):
            return []
        names = {pattern, *filter(_glob(pattern.strip()), self._named)}
        numbers = set(self._with_path(f"*/{wanted}"))
        numbers.update(number for name in names for number in self._named.get(name, ()))
        exact = [number for number in numbers if self._paths[number] == f"/{wanted}"]
        return [self._parts[number] for number in sorted(exact or numbers)]

    def entries(self, pattern: str) -> list[Block]:
        numbers = self._with_path(f"*/{_plain(pattern)}/*") if _plain(pattern) else []
        within = {self._parts[number].id for number in numbers}
        parents = (part for part in (self._graph, *self._parts) if within and part.id not in within)
        return [sub for parent in parents for sub in parent.subgraphs if sub.id in within]

    def _with_path(self, glob: str) -> list[int]:
        return list(compress(count(), map(_glob(glob), self._paths)))


def selected(graph: Block, pattern: str, option: str) -> list[Block]:
    """As `Modules.find`, but it raises if there is none."""
    modules = Modules(graph)
    if found := modules.find(pattern):
        return found
    hint = suggestion(pattern, modules.names())
    raise ModelvizError(f"{option} {pattern!r} matches no module. {hint}")


def focused(graph: Block, pattern: str) -> Block:
    """The first that matches, or a range from the first entry of a container to its last."""
    found = selected(graph, pattern, "--focus")
    if matches(found[0], pattern):
        return found[0]
    parent = parent_map(graph)[found[0].id]
    last = max(entry.order for entry in found if any(entry is sub for sub in parent.subgraphs))
    items = [item for item in parent.items() if found[0].order <= item.order <= last]
    return wrapped(items, pattern.strip(), Group.RANGE)


def matches(part: Block, pattern: str) -> bool:
    """Whether a glob matches the end of its path, its title or its class."""
    if not _plain(pattern):
        return False
    names = (part.type, part.title)
    is_named = any(name == pattern or fnmatchcase(name, pattern.strip()) for name in names)
    return is_named or path_ends_with(part.path, pattern)


def path_ends_with(path: str, pattern: str) -> bool:
    return fnmatchcase(f"/{_plain(path)}", f"*/{_plain(pattern)}")


def _glob(pattern: str) -> Callable[[str], object]:
    """A plain name, or a plain ending, spares compiling a regular expression."""
    if {*"*?["}.isdisjoint(end := pattern.removeprefix("*")):
        return pattern.__eq__ if end == pattern else methodcaller("endswith", end)
    return re.compile(translate(pattern)).match


@lru_cache(maxsize=4096)
def _plain(path: str) -> str:
    """`a.b`, `a/b`, Haiku's `a/~/b` and Python's `a[0]` are all spelt with slashes alone."""
    parts = re.split("[/.]", re.sub(r"\[(\d+)\]$|\[(\d+)\](?=\.)", _index, path.strip()))
    return "/".join(part for part in parts if part and not part.startswith("~"))


def _index(match: re.Match[str]) -> str:
    is_glob = match.string[: match.start()].endswith(("_", ".", "/"))  # As in block_[012].
    return match[0] if is_glob else f"/{match[1] or match[2]}"
