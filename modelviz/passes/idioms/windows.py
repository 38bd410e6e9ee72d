"""The square windows that an image is cut into for its attention."""

import math
from typing import NamedTuple

from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS
from modelviz.passes.matching.search import following
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Role


class Windows(NamedTuple):
    side: int = 0
    is_spread: bool = False
    """Whether the pixels of each lie evenly apart over the whole image."""
    is_shifted: bool = False


def find_windows(net: Net, queries: list[Unit], last: Unit, keys: int) -> Windows:
    """`queries` made the query, and `last` ends the attention. Rolls, and a padding that is
    cropped off again, are part of cutting windows, and become side work."""
    side = math.isqrt(keys)
    moves = (op for unit in queries for v in unit.data for step in v.via for op in net.ops_of(step))
    cuts = (
        (net.given(op)[0].shape, made[3:5] != (side, side))
        for op in moves
        if op.title in ("permute", "transpose") and len(made := op.output().shape) == 6
        if (side, side) in (made[1:3], made[3:5])
    )
    if side * side != keys or not (cut := next(cuts, None)):
        return Windows()
    given, is_across_tiles = cut  # Then the keys are one pixel of each tile.
    after = following(last, _may_follow)
    rolls = [unit for unit in queries + after if unit.op == "roll"]
    pads = [unit for unit in queries if unit.op == "pad" and unit.data]
    crops = [u for u in after if u.op in CUTS and pads and u.spec == pads[0].data[0].spec]
    for pair in (rolls, pads[:1] + crops):
        net.side.update(unit.step.id for unit in pair if len(pair) == 2)
    is_spread = is_across_tiles or given[1:2] == given[3:4] == (side,) != given[2:3]
    return Windows(side, is_spread, len(rolls) == 2)


def _may_follow(unit: Unit) -> bool:
    return unit.role in (Role.LINEAR, Role.RANDOM) or unit.op == "roll" or unit.op in CUTS
