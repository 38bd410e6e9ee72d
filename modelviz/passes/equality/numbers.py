"""The scales and thresholds in a step, which tell blocks of different sizes apart.

A digest takes in sizes, so it says nothing about two blocks of different widths. Their numbers do:

    scores / 8, with heads of 64      and   scores / 16, with heads of 256      alike
    scores / 8, with heads of 64      and   scores * 3, with heads of 256       not alike
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set

from modelviz.ir.specs import Spec
from modelviz.passes.equality.spellings import Facts
from modelviz.passes.matching.op_names import names
from modelviz.passes.records import Number, Role, Step, idiom_of

_WITH_NUMBERS = names("add sub mul div pow gt ge lt le eq ne max min clamp")
_OPERANDS = ("left", "right", "other", "min", "max")
NUMBER_FACTS = (*_OPERANDS, "scale")
_STATES_ITS_NUMBERS = (Role.RANDOM, Role.POOL)
"""A drop rate and a window, which these divide by, are on their labels."""
_HIDING = 1e4
"""The least that is subtracted from a score to hide it."""
_LEAST_SIZE = 4
"""A smaller size would explain numbers that are common for other reasons, such as 2."""
_MANY_VALUES = 3
"""A number with fewer values marks kinds of block, which are clearest in a panel each."""
_ROUNDING = 4e-3
"""That of bfloat16, in which a scale may have been computed."""


def numbers_in(op: str, facts: Facts) -> Iterator[Number]:
    """Those of one op, given in its one form."""
    for name in _OPERANDS if op in _WITH_NUMBERS else ("scale",):
        if name in facts:
            with contextlib.suppress(ValueError):  # It is a list, or a name.
                if not math.isnan(value := float(facts[name])):
                    yield Number(op, value)


def own_numbers(
    steps: Sequence[Step], given: Callable[[int], list[Spec]]
) -> dict[str, tuple[Number, ...]]:
    """By step: its numbers, but for the scales that are the square root of one of its sizes, or
    of the width of all an attention's heads.

    A scale is kept if a step of the same kind has it without such a size, since it is then a
    fixed one that meets a size by chance. `given` has the operands of the step at an index.
    """
    found: dict[str, tuple[str, list[Number]]] = {}
    fixed: set[tuple[str, Number]] = set()
    for index, step in enumerate(steps):
        inner, idiom = list(step.layer.all_nodes()) if step.layer else [step], idiom_of(step)
        numbers = [number for part in inner for number in part.numbers]
        if idiom and idiom.role == Role.ATTENTION:
            numbers = [number for number in numbers if not _is_of_mask(number)]
        if not numbers or (idiom and idiom.role in _STATES_ITS_NUMBERS):
            continue
        if idiom and any(fact.name == "standardized" and fact.value for fact in idiom.facts):
            continue  # Its numbers are its fan-in, in one power or another.
        specs = (*given(index), *(spec for part in inner for spec in part.outputs))
        sizes = {size for spec in specs for size in spec.shape}
        heads = [int(f.value) for f in (idiom.facts if idiom else ()) if f.name == "heads"]
        sizes |= {count * spec.shape[-1] for count in heads for spec in specs if spec.shape}
        weighed = (spec.shape for part in inner if part.weights for spec in part.outputs)
        sizes |= {math.prod(shape[i:]) for shape in weighed for i in range(len(shape))}  # A fan-in.
        sizes = {size for size in sizes if size >= _LEAST_SIZE}
        kind = idiom.name if idiom else ""
        found[step.id] = kind, sorted(numbers)
        fixed.update((kind, number) for number in numbers if not _is_root(number, sizes))
    return {
        name: tuple(number for number in numbers if (kind, number) in fixed)
        for name, (kind, numbers) in found.items()
    }


def moving_numbers(steps: Sequence[Step], numbers: Mapping[str, tuple[Number, ...]]) -> set[str]:
    """The ids of the steps whose code has other `numbers` in block after block, as a scale by the
    inverse of a block's depth does."""
    by_code = defaultdict(list)
    for step in (step for step in steps if numbers.get(step.id)):
        inner = step.layer.all_nodes() if step.layer else [step]
        sources = frozenset(part.source for part in inner if part.numbers)
        by_code[sources, *(number.op for number in numbers[step.id])].append(step.id)
    rows = (row for row in by_code.values() if len({numbers[name] for name in row}) >= _MANY_VALUES)
    return {name for row in rows for name in row}


def _is_of_mask(number: Number) -> bool:
    """Whether it only turns zeros and ones into scores that hide a key."""
    is_flag = (number.op, number.value) in (("ne", 0), ("gt", 0), ("sub", 1))
    return is_flag or number.value <= -_HIDING


def _is_root(number: Number, sizes: Set[int]) -> bool:
    roots = (size**power for size in sizes for power in (0.5, -0.5))
    is_scale = number.op == "mul" or number.op not in _WITH_NUMBERS
    return is_scale and any(math.isclose(number.value, root, rel_tol=_ROUNDING) for root in roots)
