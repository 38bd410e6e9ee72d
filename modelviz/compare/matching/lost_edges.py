"""Tells an edge that was rewired from one that only had something put into it, or taken out."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def unexplained(
    here: Mapping[T, Collection[T]], there: Mapping[T, Collection[T]], pairing: Mapping[T, T]
) -> Iterator[tuple[T, T]]:
    """Yields the edges of one version that the other lacks, even by way of unpaired items.

    `here` and `there` give each item's sources, and `pairing` leads from here to there. So `a -> b`
    is not lost if the other version has `a -> new -> b`.
    """
    paired = set(pairing.values())
    behind: dict[T, set[T]] = {}

    def feeding(start: T) -> set[T]:
        if start not in behind:
            seen, todo = {start}, [start]
            while todo:
                fresh = [source for source in there.get(todo.pop(), ()) if source not in seen]
                seen.update(fresh)
                todo += [source for source in fresh if source not in paired]
            behind[start] = seen & paired
        return behind[start]

    for target, twin in pairing.items():
        direct = set(there.get(twin, ()))
        detours = direct - paired
        for source in here.get(target, ()):
            is_missing = source in pairing and pairing[source] not in direct
            if is_missing and not any(pairing[source] in feeding(start) for start in detours):
                yield source, target
