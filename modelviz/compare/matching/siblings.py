"""Pairs the items of one subgraph with those of its other version.

No one clue is safe: frameworks renumber layers, equal layers abound, and independent lines can
change places. So several pairings are made, each trusting another clue, and the one that leaves
least to report wins.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from itertools import pairwise
from typing import NamedTuple

from modelviz.compare.matching.lost_edges import unexplained
from modelviz.compare.matching.sequences import aligned, in_order
from modelviz.compare.matching.traits import CALL, OP, Codes, Traits, code, is_automatic, likeness

_Keys = tuple[Sequence[Hashable], Sequence[Hashable]]
"""A key for each old item and for each new one. None is no key."""

_REWIRING = 1.5
"""What a changed edge costs a pairing: less than two items of one class gain by being paired."""
_DETOUR = 0.01
"""What an edge through an added or removed item costs. It only breaks ties."""


class Siblings(NamedTuple):
    """The items of a subgraph, in the order they ran."""

    traits: tuple[Traits, ...]
    sources: tuple[tuple[int, ...], ...]
    """For each item, the positions of those that it reads."""

    def users(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.traits]
        for target, sources in enumerate(self.sources):
            for source in sources:
                found[source].append(target)
        return found


def paired(old: Siblings, new: Siblings) -> tuple[dict[int, int], dict[int, int]]:
    """The new positions of the old items that stayed in their places, and of those that moved."""
    if old == new:
        return {i: i for i in range(len(old.traits))}, {}
    pairing = max(_pairings(old, new), key=lambda pairing: _score(old, new, pairing))
    rewired = _rewired(old, new, pairing)
    touched = {end for edge in rewired for end in edge} - {
        i for i, _ in in_order(sorted(pairing.items()))
    }
    moved = {i: pairing[i] for i in sorted(touched) if old.traits[i].kind in (CALL, OP)}
    stayed = {i: j for i, j in pairing.items() if i not in moved}
    # A rewiring is two edges, one lost and one gained. A move has to explain more than that.
    if moved and len(rewired) - len(_rewired(old, new, stayed)) > 2 * len(moved):
        return stayed, moved
    return pairing, {}


def _pairings(old: Siblings, new: Siblings) -> Iterator[dict[int, int]]:
    """Yields candidate pairings, each from old positions to new ones.

    All begin with the names that the user chose. Each then follows one plan, which is a list of
    clues in order of trust: numbered names, nothing, or what lies upstream and downstream of an
    item. What a plan leaves free is paired by its neighbours and by its order.
    """

    def keys(key: Callable[[Traits], Hashable]) -> _Keys:
        return [key(t) for t in old.traits], [key(t) for t in new.traits]

    before, after = ({(t.stem, t.name) for t in side.traits} for side in (old, new))
    shifted = {stem for stem, _ in before ^ after}
    chosen = keys(lambda t: (t.kind, t.name) if _has_chosen_name(t, shifted) else None)
    numbered = keys(lambda t: (t.kind, t.name, t.role or t.type) if t.name else None)
    plans: list[list[_Keys]] = [[numbered], []]
    for labels in (keys(lambda t: t.signature), keys(lambda t: t.structure)):
        codes: Codes = {}
        sides = list(zip((old, new), labels, strict=True))
        up = [_lineages(own, side.sources, codes, range(len(own))) for side, own in sides]
        down = [_lineages(own, side.users(), codes, range(len(own))[::-1]) for side, own in sides]
        both = [list(zip(*pair, strict=True)) for pair in zip(up, down, strict=True)]
        for first, second in ((up, down), (down, up)):
            plans.append([(clue[0], clue[1]) for clue in (both, first, second)])
    seen = []
    for plan in plans:
        pairing: dict[int, int] = {}
        for clue in (chosen, *plan):
            _pair_by(clue, pairing, repeats=clue is numbered)
        if pairing not in seen:
            seen.append(dict(pairing))
            _pair_by(_neighbour_keys(old, new, pairing, alike=True), pairing)
            _pair_between(old, new, pairing)
            _pair_by(keys(lambda t: t.signature if t.kind == CALL else None), pairing)
            _pair_by(_neighbour_keys(old, new, pairing, alike=False), pairing)
            yield pairing


def _has_chosen_name(traits: Traits, shifted: Set[str]) -> bool:
    """Whether its name can be trusted. A numbered one can, unless its stem is in `shifted`:
    those of which a number came or went."""
    if traits.kind in ("input", "output"):
        return True
    is_steady = traits.name == traits.stem or traits.stem not in shifted
    return is_steady and not is_automatic(traits.name, traits.type)


def _lineages(
    labels: Sequence[Hashable], neighbours: Sequence[Sequence[int]], codes: Codes, order: range
) -> list[int]:
    """Returns a number for each item, equal where items and all that leads to them are alike."""
    found = [code(codes, label) for label in labels]
    for i in order:
        found[i] = code(codes, found[i], *sorted(found[other] for other in neighbours[i]))
    return found


def _neighbour_keys(old: Siblings, new: Siblings, pairing: dict[int, int], alike: bool) -> _Keys:
    """Returns keys that are equal for items whose neighbours are all paired with each other.

    One has then taken the other's place. With `alike`, their types must be equal too.
    """

    def keys_of(side: Siblings, known: dict[int, int]) -> Iterator[Hashable]:
        for traits, *ends in zip(side.traits, side.sources, side.users(), strict=True):
            around = [frozenset(known.get(other) for other in end) for end in ends]
            is_known = all(None not in end for end in around)
            yield (traits.kind, alike and traits.type, *around) if is_known else None

    return list(keys_of(old, pairing)), list(keys_of(new, {j: j for j in pairing.values()}))


def _pair_by(keys: _Keys, pairing: dict[int, int], repeats: bool = False) -> None:
    """Adds to `pairing` each unpaired old and new item that alone have a key.

    With `repeats`, several items with one key are paired in order.
    """
    groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, taken in enumerate((pairing.keys(), set(pairing.values()))):
        for index, key in enumerate(keys[side]):
            if key is not None and index not in taken:
                groups[key][side].append(index)
    for olds, news in groups.values():
        if repeats or len(olds) == len(news) == 1:
            pairing.update(zip(olds, news, strict=False))


def _pair_between(old: Siblings, new: Siblings, pairing: dict[int, int]) -> None:
    """Aligns the free items that lie between the same two pairs."""
    taken = set(pairing.values())
    anchors = [(-1, -1), *in_order(sorted(pairing.items())), (len(old.traits), len(new.traits))]
    for (i, j), (next_i, next_j) in pairwise(anchors):
        olds = [a for a in range(i + 1, next_i) if a not in pairing]
        news = [b for b in range(j + 1, next_j) if b not in taken]
        for a, b in aligned([old.traits[a] for a in olds], [new.traits[b] for b in news]):
            pairing[olds[a]] = news[b]


def _rewired(old: Siblings, new: Siblings, pairing: dict[int, int]) -> list[tuple[int, int]]:
    """The edges that were lost or gained, by the old positions of their ends."""
    before, after = dict(enumerate(old.sources)), dict(enumerate(new.sources))
    inverse = {j: i for i, j in pairing.items()}
    gained = [(inverse[a], inverse[b]) for a, b in unexplained(after, before, inverse)]
    return [*unexplained(before, after, pairing), *gained]


def _score(old: Siblings, new: Siblings, pairing: dict[int, int]) -> float:
    """Rates a pairing: the likeness of its pairs, less the cost of the edges that it changes."""
    score = -_REWIRING * len(_rewired(old, new, pairing))
    for i, j in pairing.items():
        detours = {pairing.get(source, -1) for source in old.sources[i]} ^ set(new.sources[j])
        score += likeness(old.traits[i], new.traits[j]) - _DETOUR * len(detours)
    return round(score, 6)
