"""The list of changes: one entry for what happened alike in many places."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import groupby

from modelviz.compare.comparison import Comparison
from modelviz.compare.detail import ChangeKind, Detail, What
from modelviz.compare.listing.stretches import is_op, is_residual, period_of
from modelviz.compare.version import Version
from modelviz.ir.measure import flops_of, weights_of
from modelviz.passes.records import Block, Item, Sharing, Step
from modelviz.wording import listed

RESIDUAL = "residual connection"
"""The `Change.type` of the sum in which such a connection ends."""
_FEW = 3
"""So many names, ops or places are listed one by one. More would be no quicker to read."""
_NODE_TYPES = {"op": "", "random": "", "const": "constant", "param": "parameter"}


@dataclass(frozen=True)
class Change:
    """One line of the list. docs/diff.md describes the fields."""

    kind: ChangeKind
    name: str
    type: str
    paths: tuple[str, ...]
    source: str = ""
    details: tuple[Detail, ...] = ()
    count: int = 1
    params: int = 0
    flops: int = 0


def changes_in(comparison: Comparison) -> tuple[Change, ...]:
    """The lines of the list, in the order of the model."""
    lister, root = _Lister(comparison), comparison.new.graph
    changes = [lister.changed(root)] if root.id in comparison.details else []
    changes += lister.within(root)
    places = [(_key_without_place(change), _without_numbers(change.name)) for change in changes]
    spread = Counter(what for what, _ in set(places))
    groups = defaultdict(list)
    for change, (what, place) in zip(changes, places, strict=True):
        groups[what, place if spread[what] <= _FEW else None].append(change)
    return tuple(map(_as_one, groups.values()))


class _Lister:
    """Turns a comparison's marks and details into changes, counting each weight once."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.old, self.new = comparison, comparison.old, comparison.new
        self.left = set(comparison.alignment.moved.values())
        self.counted = {self.old: set[str](), self.new: set[str]()}
        self.kept = {
            version: {
                w for name in known if name in version.nodes for w in version.nodes[name].weights
            }
            for version, known in (
                (self.old, comparison.alignment.new_ids),
                (self.new, comparison.alignment.old_ids),
            )
        }

    def within(self, part: Block) -> Iterator[Change]:
        entries = [
            (
                ChangeKind.MOVED
                if mark == ChangeKind.ADDED and item.id in self.comparison.alignment.moved
                else mark,
                item,
            )
            for mark, item in self.comparison.items(part)
            if not (mark == ChangeKind.REMOVED and item.id in self.left)
            and not self.comparison.follows_from_training(mark, item)
        ]
        tally = Counter((mark, _type(item)) for mark, item in entries)
        for mark, group in groupby(entries, key=lambda entry: entry[0]):
            items = [item for _, item in group]
            if mark in (ChangeKind.ADDED, ChangeKind.REMOVED):
                yield from self.stretch(mark, items, tally)
            elif mark == ChangeKind.MOVED:
                yield from map(self.moved, items)
            else:
                for item in items:
                    inner = list(self.within(item)) if isinstance(item, Block) else []
                    yield from [self.changed(item), *inner] if mark else inner

    def moved(self, item: Item) -> Change:
        path, details = self.new.path(item), (self.comparison.rewiring.move(item.id),)
        return Change(ChangeKind.MOVED, path, _type(item), (path,), item.source, details)

    def changed(self, item: Item) -> Change:
        details = tuple(self.comparison.details[item.id])
        whats = {detail.what: detail for detail in details}
        kind = (
            ChangeKind.RENAMED
            if whats.keys() <= {What.NAME, What.PARAMETER_NAME}
            else ChangeKind.CHANGED
        )
        path, origin = self.new.path(item), self.comparison.alignment.old_ids.get(item.id)
        params = flops = 0
        is_whole = isinstance(item, Step) or item.id in self.comparison.alignment.whole_layers
        if origin is not None and (is_whole or What.ROUNDS in whats):
            before = self.old.items[origin]
            params = self.params(self.new, [item]) - self.params(self.old, [before])
            flops = _flops(self.new, item) - _flops(self.old, before)
        if (sharing := whats.get(What.SHARING)) and origin is not None:
            came = _only_in(item, self.old) - _only_in(self.old.items[origin], self.new)
            params = came if Sharing.TIED in sharing else 0
        return Change(kind, path, _type(item), (path,), item.source, details, 1, params, flops)

    def stretch(
        self, kind: ChangeKind, items: list[Item], tally: Counter[tuple[ChangeKind, str]]
    ) -> Iterator[Change]:
        """Lists neighbours that were all added or all removed. Copies or a formula get one line."""
        sorts = [_type(item) or item.title for item in items]
        period = period_of(sorts)
        if period < len(items):
            end = len(items) - len(items) % period
            change = self.entry(kind, items[:end], _several(sorts[:period]), end // period)
            kept = tally[ChangeKind.KEPT, sorts[0]] + tally[ChangeKind.CHANGED, sorts[0]]
            if period == 1 and kept:
                counts = (
                    str(kept + tally[mark, sorts[0]])
                    for mark in (ChangeKind.REMOVED, ChangeKind.ADDED)
                )
                change = replace(change, details=(Detail("count", *counts),))
            yield change
            items = items[end:]
        for is_formula, group in groupby(items, is_op):
            run = list(group)
            if is_formula and len(run) > _FEW:
                yield self.entry(kind, run, _several([item.title for item in run]))
            else:
                yield from (self.entry(kind, [item], _type(item)) for item in run)

    def entry(self, kind: ChangeKind, items: list[Item], type: str, count: int = 1) -> Change:
        version, sign = (self.new, 1) if kind == ChangeKind.ADDED else (self.old, -1)
        paths = [version.path(item) for item in items]
        named = [p for p, i in zip(paths, items, strict=True) if i.weights or not is_op(i)]
        return Change(
            kind,
            _span(named or paths),
            type or RESIDUAL * is_residual(version, items[0]),
            tuple(paths),
            items[0].source,
            count=count,
            params=sign * self.params(version, items, but=self.kept[version]),
            flops=sign * sum(_flops(version, item) for item in items),
        )

    def params(self, version: Version, items: list[Item], but: Set[str] = frozenset()) -> int:
        """Counts the items' parameters, leaving out `but` and those of an earlier change."""
        counted = self.counted[version]
        weights = {name: size for item in items for name, size in weights_of(item).items()}
        total = sum(size for name, size in weights.items() if not (name in counted or name in but))
        counted.update(weights)
        return total


def _only_in(item: Item, other: Version) -> int:
    """Counts those of its parameters that the other version does not have."""
    return sum(size for name, size in weights_of(item).items() if name not in other.weight_specs)


def _flops(version: Version, item: Item) -> int:
    return flops_of(item).known * math.prod(version.rounds(item))


def _type(item: Item) -> str:
    return item.type if isinstance(item, Block) else _NODE_TYPES.get(item.kind, item.kind)


def _several(names: Sequence[str]) -> str:
    """Lists a few names and counts the rest, unless only one is left, which it names too."""
    return listed(names, _FEW if len(names) > _FEW + 1 else len(names))


def _key_without_place(change: Change) -> Hashable:
    """A key that is equal for changes that are the same but for their place."""
    details = [
        tuple(map(_without_numbers, d)) if d.what in (What.NAME, What.READS) else d
        for d in change.details
    ]
    op = "" if change.type else change.name.partition("(")[0].rpartition("/")[2]
    return change.kind, change.type, op, *details


def _without_numbers(name: str) -> str:
    """A name without the numbers of blocks and layers: `block_3/add` is `block/add`."""
    return re.sub(r"_\d+|(?<![^\W_])(?<!\[)\d+(?!\d*\])|\d+(?=[./])", "", name)


def _as_one(group: list[Change]) -> Change:
    return replace(
        group[0],
        name=_span([change.name for change in group]),
        paths=tuple(path for change in group for path in change.paths),
        source=group[0].source if len({change.source for change in group}) == 1 else "",
        count=sum(change.count for change in group),
        params=sum(change.params for change in group),
        flops=sum(change.flops for change in group),
    )


def _span(names: list[str]) -> str:
    """Returns one or two names as they are, and more as "first … last"."""
    names = list(dict.fromkeys(names))
    if len(names) <= 2:
        return ", ".join(names)
    return f"{names[0].split(' … ')[0]} … {names[-1].split(' … ')[-1]}"
