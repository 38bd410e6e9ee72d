"""Shows the splits and shuffles of an image's channels, which are otherwise mere reshapes."""

from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS
from modelviz.passes.records import Fact, Idiom, Role, Step
from modelviz.passes.vocabulary import is_call

_IMAGE_RANK = 4


def show_channel_moves(net: Net) -> None:
    hidden = net.passive & net.side & net.live & net.needed
    for name, step in net.steps.items():
        is_image = name in hidden and len(step.output().shape) == _IMAGE_RANK
        idiom = is_image and (_shuffle(net, step) or _split(net, step))
        if idiom and not any(block.idiom for block in net.tree.around(name)):
            net.side.discard(name)
            net.tree.wrap([step]).idiom = idiom


def _shuffle(net: Net, step: Step) -> Idiom | None:
    """The channels are seen as groups, the two axes swapped, and the whole put back as it was."""
    ops, whole = net.ops_of(step), step.output().shape
    for op in (op for op in ops if op.title in ("transpose", "permute")):
        given, made = net.given(op)[0].shape, op.output().shape
        for axis in (1, 3) if net.given(ops[0])[0].shape == whole and given[4:] else ():
            before, (groups, size), after = given[:axis], given[axis : axis + 2], given[axis + 2 :]
            is_grouped = (*before, groups * size, *after) == whole and 1 < groups != size > 1
            if is_grouped and made == (*before, size, groups, *after):
                return Idiom("channel shuffle", Role.OP)
    return None


def _split(net: Net, step: Step) -> Idiom | None:
    """A block cuts its own input. Where a layer's result is cut, that layer's label says so."""
    if step.title not in CUTS or not step.outputs[1:]:
        return None
    parent, whole = net.tree.parents[step.id], net.given(net.ops_of(step)[0])[0].shape
    sources = net.before[step.id]
    is_given = is_call(parent) and not any(net.tree.holds(parent.id, name) for name in sources)
    is_of_channels = step.facts.get("axis") in ("1", "3", "-1") and len(whole) == _IMAGE_RANK
    readers = (net.units[name].outermost for name in net.after[step.id] if name in net.units)
    is_for_layer = any(reader.role == Role.CONV for reader in readers)
    if is_given and is_of_channels and is_for_layer:
        return Idiom("channel split", Role.OP, (Fact("parts", len(step.outputs), "in {}"),))
    return None
