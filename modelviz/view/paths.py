"""Finds the subgraphs that a user names by path, glob or class."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from modelviz.errors import ModelvizError, suggestion
from modelviz.ir.traverse import parent_map
from modelviz.passes.records import Block, Group
from modelviz.passes.regroup import wrapped


def matching(graph: Block, pattern: str, option: str) -> list[Block]:
    """Those with exactly this path if any has; else all that it `matches`."""
    parts = [part for part in graph.walk() if part is not graph]
    found = [part for part in parts if matches(part, pattern)]
    if not found:
        names = [name for part in parts for name in (part.path, part.title, part.type) if name]
        raise ModelvizError(f"{option} {pattern!r} matches no module. {suggestion(pattern, names)}")
    return [part for part in found if _plain(part.path) == _plain(pattern)] or found


def selected(graph: Block, pattern: str, option: str) -> list[Block]:
    """As `matching`; but a list or dict of modules, which is never called, means its entries."""
    return _entries(graph, pattern) or matching(graph, pattern, option)


def focused(graph: Block, pattern: str) -> Block:
    """The first that matches, or a range from the first entry of a container to its last."""
    entries = _entries(graph, pattern)
    if not entries:
        return matching(graph, pattern, "--focus")[0]
    home = parent_map(graph)[entries[0].id]
    last = max(entry.order for entry in entries if any(entry is sub for sub in home.subgraphs))
    items = [item for item in home.items() if entries[0].order <= item.order <= last]
    return wrapped(items, pattern.strip(), Group.RANGE)


def _entries(graph: Block, pattern: str) -> list[Block]:
    if not _plain(pattern) or any(matches(part, pattern) for part in graph.walk()):
        return []
    within = {
        p.id for p in graph.walk() if fnmatchcase(f"/{_plain(p.path)}", f"*/{_plain(pattern)}/*")
    }
    return [
        sub for p in graph.walk() if p.id not in within for sub in p.subgraphs if sub.id in within
    ]


def matches(part: Block, pattern: str) -> bool:
    """Whether a glob matches the end of its path, its title or its class."""
    if not (wanted := _plain(pattern)):
        return False
    names = (part.type, part.title)
    is_named = any(name == pattern or fnmatchcase(name, pattern.strip()) for name in names)
    return is_named or fnmatchcase(f"/{_plain(part.path)}", f"*/{wanted}")


@lru_cache(maxsize=64)
def _plain(path: str) -> str:
    """`a.b`, `a/b`, Haiku's `a/~/b` and Python's `a[0]` are all spelt with slashes alone."""
    parts = re.split("[/.]", re.sub(r"\[(\d+)\]$|\[(\d+)\](?=\.)", _index, path.strip()))
    return "/".join(part for part in parts if part and not part.startswith("~"))


def _index(match: re.Match[str]) -> str:
    is_glob = match.string[: match.start()].endswith(("_", ".", "/"))  # As in block_[012].
    return match[0] if is_glob else f"/{match[1] or match[2]}"
