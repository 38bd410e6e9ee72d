"""Shows a reshape that puts an axis in another place, as if it were a transpose.

    x.view(B, C, T) of [B, T, C]        x.view(B, heads, T, D) of [B, T, heads·D]

It deals the values of several tokens out to one. Without a box, the figure would be that of the
model with the transpose.
"""

from collections.abc import Iterator

from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import TRANSPOSES, names
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role, Step

_RESHAPES = names("reshape view reshape_as view_as")
_IDIOM = Idiom("reshape", Role.OP, (Fact("unturned", 1, "without a transpose"),))


def show_false_turns(net: Net) -> None:
    """A norm that reshapes its input only says over what it averages, as `view(B, groups, -1)`."""
    readers = (unit for unit in net.current() if unit.role != Role.NORM)
    values = (value for unit in readers for value in unit.data if not value.spec.is_discrete)
    for step, source in ((step, value.unit) for value in values for step in value.via):
        layers = (block.idiom and block.idiom.is_layer for block in net.tree.around(step.id))
        if step.id in net.side and _moves_an_axis(net, step, source) and not any(layers):
            net.side.discard(step.id)
            block = net.tree.wrap([step])
            block.idiom, block.handed_on = _IDIOM, step.output()


def _moves_an_axis(net: Net, step: Step, source: Unit) -> bool:
    """Sizes are often equal by chance, so only two forms count, and only with the last axis."""
    ops = net.ops_of(step)
    reshapes = (op for op in ops if op.title in _RESHAPES)
    for op in (op for op in reshapes if net.given(op)[0].size == op.output().size > 1):
        *_, (old, new) = _regrouped(net.given(op)[0].shape, op.output().shape)
        whole, heads = sorted((old, new), key=len)
        if (len(whole), len(heads)) == (2, 3) and whole[0] == heads[1]:
            return True
        merges_tokens = not new[-1] % old[-1] and source.role != Role.CONV
        is_turned = any(other.title in TRANSPOSES for other in ops)
        if old != new and sorted(old) == sorted(new) and not (merges_tokens or is_turned):
            return True
    return False


def _regrouped(
    before: tuple[int, ...], after: tuple[int, ...]
) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of axes that hold the same values: for [2,6,8] and [12,2,4], those are
    [2,6] with [12], and [8] with [2,4]."""
    shapes = [[size for size in shape if size > 1] for shape in (before, after)]
    runs: tuple[list[int], list[int]] = [], []
    sizes = [1, 1]
    while shapes[side := sizes[1] < sizes[0]]:
        runs[side].append(shapes[side].pop(0))
        sizes[side] *= runs[side][-1]
        if sizes[0] == sizes[1]:
            yield runs
            runs = [], []
