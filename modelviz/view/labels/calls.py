"""How a closed box refers to the panels that show its blocks."""

import re
from collections import Counter
from typing import NamedTuple

from modelviz.passes.records import Item
from modelviz.view.labels.names import member_name
from modelviz.view.labels.phrases import runs_of
from modelviz.view.records import Call, Calling

_MOST_CALLS = 4
"""A box with more changes from panel to panel than this counts the blocks of each instead."""


class Calls(NamedTuple):
    calls: tuple[Call, ...] = ()
    calling: Calling = Calling.IN_ORDER

    @property
    def say_all(self) -> bool:
        """Whether the box need not list what it holds as well."""
        is_drawn = bool(self.calls) and all(call.letter for call in self.calls)
        return is_drawn or self.calling == Calling.HELD


def calls_of(letters: list[str]) -> Calls:
    """For a box whose members have these letters. One with no panel has an empty one."""
    runs = runs_of(letters) if any(letters) else []
    if _take_turns(letters):
        return Calls(tuple(Call(*pair) for pair in Counter(letters).items()), Calling.BY_TURNS)
    if len(runs) <= _MOST_CALLS:
        return Calls(tuple(Call(*run) for run in runs))
    for rounds in (n for n in range(len(runs) // 2, 1, -1) if not len(letters) % n):
        row = letters[: len(letters) // rounds]
        if row * rounds == letters and len(runs_of(row)) < _MOST_CALLS:
            return Calls(tuple(Call(*run, rounds=rounds) for run in runs_of(row)))
    return Calls(tuple(Call(*pair) for pair in Counter(letters).items()), Calling.COUNTED)


def either_of(letters: list[tuple[str, str]]) -> Calls:
    """For a box that holds one block, with these letters in the uses of its panel. Each has the
    name of its kind of block, which is told if it tells them apart."""
    names = dict(letters)
    are_told = len({*letters}) == len(names) == len({*names.values()})
    return Calls(tuple(Call(k, 1, name * are_told) for k, name in names.items()), Calling.EITHER)


def held_calls(letters: list[str], blocks: list[Item], holder: str) -> Calls:
    """For a container that holds these blocks, name by name."""
    names = [member_name(block, holder) for block in blocks]
    names = [re.sub(r"(?<=\w{5})_blocks$", "", name) for name in names]  # "2 transformers"
    counts = Counter(zip(names, letters, strict=False))
    pairs = sorted(counts, key=lambda pair: names.index(pair[0]))
    are_pairs = len(set(names)) == 1 or len(set(counts.values())) == 1 or len(blocks) == 3
    by_turns = len(counts) == 2 and are_pairs and all(letters) and _take_turns(letters)
    calls = (Call(letter, counts[name, letter], name, by_turns) for name, letter in pairs)
    return Calls(tuple(calls), Calling.HELD)


def _take_turns(letters: list[str]) -> bool:
    return bool(letters[2:]) and letters[0] != letters[1] and letters[2:] == letters[:-2]
