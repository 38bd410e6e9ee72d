"""The windows that an image or a video is cut into for its attention."""

import math
import operator
from typing import NamedTuple

from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS
from modelviz.passes.matching.search import following, numbers
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Role

_Shape = tuple[int, ...]


class Windows(NamedTuple):
    side: int | str = 0
    """Of a square; or all their sides, as in "8×7×7"."""
    is_spread: bool = False
    """Whether the pixels of each lie evenly apart over the whole image."""
    is_shifted: bool = False


def find_windows(net: Net, queries: list[Unit], last: Unit, keys: int) -> Windows:
    """`queries` made the query, and `last` ends the attention. Rolls, and a padding that is
    cropped off again, are part of cutting windows, and become side work."""
    values = [value for unit in queries for value in unit.data]
    moves = [op for value in values for step in value.via for op in net.ops_of(step)]
    images = {spec.shape for op in moves for spec in net.given(op)}
    turns = (op for op in moves if op.title in ("permute", "transpose"))
    cuts = (_windows(net.given(op)[0].shape, op.output().shape, keys, images) for op in turns)
    if not (found := next((cut for cut in cuts if cut.side), None)):
        return Windows()
    after = following(last, _may_follow)
    rolls = [unit for unit in queries + after if unit.op == "roll"]
    rolls = rolls if _are_inverse(rolls) else []
    pads = [unit for unit in queries if unit.op == "pad" and unit.data]
    crops = [u for u in after if u.op in CUTS and pads and u.spec == pads[0].data[0].spec]
    for pair in (rolls, pads[:1] + crops):
        net.side.update(unit.step.id for unit in pair if len(pair) == 2)
    return found._replace(is_shifted=len(rolls) == 2)


def _are_inverse(rolls: list[Unit]) -> bool:
    """Whether they are two, of which the second undoes the first. JAX does not give the shifts."""
    shifts = [numbers(roll.step.settings.get("shift", "")) for roll in rolls]
    if len(shifts) != 2 or not all(shifts):
        return len(shifts) == 2
    return any(shifts[0]) and shifts[0] == [-shift for shift in shifts[1]]


def _windows(given: _Shape, made: _Shape, keys: int, images: set[_Shape]) -> Windows:
    """Those that a transposition makes of one of the `images` whose axes are each cut in two."""
    side = math.isqrt(keys)
    if len(made) == 6 and side * side == keys and (side, side) in (made[1:3], made[3:5]):
        is_across_tiles = made[3:5] != (side, side)  # Then the keys are one pixel of each tile.
        return Windows(side, is_across_tiles or given[1:2] == given[3:4] == (side,) != given[2:3])
    for cut in (given[-count:-1] for count in (5, 7) if len(given) >= count):
        tiles, sides = cut[::2], cut[1::2]
        whole = *map(operator.mul, tiles, sides), given[-1]
        is_cut = tiles != sides and any(shape[-len(whole) :] == whole for shape in images)
        if (
            is_cut
            and math.prod(sides) == keys
            and made[-len(cut) - 1 :] == (*tiles, *sides, given[-1])
        ):
            return Windows(side if sides == (side, side) else "×".join(map(str, sides)))
    return Windows()


def _may_follow(unit: Unit) -> bool:
    return unit.role in (Role.LINEAR, Role.RANDOM) or unit.op == "roll" or unit.op in CUTS
