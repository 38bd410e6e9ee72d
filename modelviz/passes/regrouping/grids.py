"""Tells a grid of skips, such as a nested U-Net's, from a U.

In a U, one block at each resolution merges a skip with a coarser image. In a grid, such a block
starts a skip to another.
"""

from collections.abc import Collection, Hashable, Mapping
from typing import TypeVar

KeyT = TypeVar("KeyT", bound=Hashable)

_RELAYS = 3
"""A grid of four levels has so many."""


def makes_grid(pairs: Collection[tuple[KeyT, KeyT]], sizes: Mapping[KeyT, int]) -> bool:
    """`pairs` are the blocks between which data flows, and `sizes` their results' resolutions."""
    known = [(a, b) for a, b in pairs if a != b and a in sizes and b in sizes]
    level = [(a, b) for a, b in known if sizes[a] == sizes[b]]
    merging = {b for a, b in known if sizes[a] < sizes[b]} & {b for _, b in level}
    relays = {a for a, b in level if a in merging and b in merging}
    return len(relays) >= _RELAYS and len({sizes[relay] for relay in relays}) > 1
