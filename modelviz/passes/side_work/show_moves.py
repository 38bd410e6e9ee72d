"""Shows the reshapes that papers draw: channel splits, shuffles, merged tokens and unpatchify."""

from itertools import pairwise, product
from math import prod

from modelviz.ir.graph import NodeKind
from modelviz.ir.traverse import of_kind
from modelviz.passes.idioms.pool import resizing
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, TRANSPOSES
from modelviz.passes.matching.search import upstream
from modelviz.passes.matching.units import IMAGE_RANK, Value
from modelviz.passes.records import Fact, Idiom, Role, Step
from modelviz.passes.vocabulary import TILED_RANK, is_call


def show_moves(net: Net) -> None:
    _show_unpatchify(net)
    _show_pixel_shuffles(net)
    _show_merged_tokens(net)
    hidden = net.passive & net.side & net.live & net.needed
    for name, step in net.steps.items():
        is_image = name in hidden and len(step.output().shape) == IMAGE_RANK
        idiom = is_image and (_shuffle(net, step) or _split(net, step))
        if idiom and not any(block.idiom for block in net.tree.around(name)):
            net.side.discard(name)
            net.tree.wrap([step]).idiom = idiom


def _show_unpatchify(net: Net) -> None:
    """A last layer gives the pixels of each token's patch, and those are put in their places."""
    outputs = (net.units[step.id] for step in of_kind(net.steps.values(), NodeKind.OUTPUT))
    for value in (value for output in outputs for value in output.operands):
        is_image = IMAGE_RANK <= len(value.spec.shape) < TILED_RANK
        if not (
            is_image and value.unit.name == "Linear" and value.spec.size == value.unit.spec.size
        ):
            continue
        hidden = (step for step in value.via if step.id in net.side)
        moves = [step for step in hidden if _moves_patches(net, step, value.unit.width)]
        if len(moves) == 1:
            net.side.discard(moves[0].id)
            block = net.tree.wrap([moves[0]])
            block.idiom, block.handed_on = Idiom("unpatchify", Role.OP), value.spec


def _moves_patches(net: Net, step: Step, width: int) -> bool:
    """Whether it transposes tokens whose features are seen as a square of pixels, with channels."""
    moves = (op for op in net.ops_of(step) if op.title in ("transpose", "permute", "einsum"))
    shapes = (shape for op in moves if len(shape := net.given(op)[0].shape) >= TILED_RANK)
    patches = (shape[-n:] for shape in shapes for n in (3, 4) if prod(shape[-n:]) == width)
    return any(rows == columns > 1 for patch in patches for rows, columns in pairwise(patch))


def _show_pixel_shuffles(net: Net) -> None:
    """The channels of each pixel of a convolution are seen as a square, and take its place."""
    images = (u for u in net.current() if u.role == Role.CONV and len(u.spec.shape) == IMAGE_RANK)
    for value in (value for unit in images for value in unit.as_read[:1]):
        hidden = (step for step in value.via if step.id in net.side)
        found = ((step, _pixel_shuffle(net, step, value)) for step in hidden)
        for step, idiom in (pair for pair in found if pair[1]):
            net.side.discard(step.id)
            block = net.tree.wrap([step])
            block.idiom, block.handed_on = idiom, value.spec


def _pixel_shuffle(net: Net, step: Step, value: Value) -> Idiom | None:
    """The upsampling that this step does, if it does one. In a smaller image, sizes could not tell
    the rows from the squares."""
    given, result = value.unit.spec.shape, value.spec.shape
    made = (op.output().shape for op in net.ops_of(step) if op.title in ("transpose", "permute"))
    for shape, axis in product(made, (1, 2)):  # The channels come last, or first.
        if len(shape) == TILED_RANK and len(result) == IMAGE_RANK:
            rows, down, columns, across = shape[axis : axis + 4]
            sizes = [image[axis : axis + 2] for image in (given, result)]
            if (
                rows * columns > down * across
                and down == across > 1
                and sizes == [(rows, columns), (rows * down, columns * down)]
            ):
                return resizing("upsample", down, "pixel shuffle", sizes[1])
    return None


def _show_merged_tokens(net: Net) -> None:
    """A layer gets the features of several tokens as those of one, as an image's projector may, or
    the next recurrence of a pyramid."""
    layers = (u for u in net.current() if u.role in (Role.LINEAR, Role.NORM, Role.RECURRENT))
    for value in (value for unit in layers for value in unit.data if value.via):
        step = next((s for s in value.via if s.title not in TRANSPOSES), value.via[0])
        if step.id not in net.side or not (count := _merged_count(net, value, step)):
            continue
        holder = next((block for block in net.tree.around(step.id) if block.idiom), None)
        if not (holder and holder.idiom):
            net.side.discard(step.id)
            block = net.tree.wrap([step])
            block.idiom = Idiom("merge tokens", Role.POOL, (Fact("count", count, "{} to 1"),))
            block.handed_on = step.output()
        elif holder.idiom.role == Role.LINEAR:
            facts = *holder.idiom.facts, Fact("merged", count, "merges {} tokens")
            holder.idiom = holder.idiom._replace(facts=facts)


def _merged_count(net: Net, value: Value, step: Step) -> int:
    """`k`, if a step on the way makes [T / k, k·C] of a sequence of [T, C]. Heads that are joined
    again are no such thing, nor is a transposed sequence."""
    given, read = value.origin.step.output(value.port).shape, step.output().shape
    if len(given) != len(read) or len(read) not in (2, 3) or given[:-2] != read[:-2] or 0 in given:
        return 0
    count, rest = divmod(read[-1], given[-1])
    if rest or not count > 1 < read[-2] or given[-2] != count * read[-2]:
        return 0
    moves = (op for step in value.via for op in net.ops_of(step) if op.title in TRANSPOSES)
    is_turned = any(net.given(op)[0].shape[-1:] != op.output().shape[-1:] for op in moves)
    before = upstream([value.unit], lambda unit: unit.is_live)
    widths = {unit.width for unit in before if unit.name == "Linear"}
    attends = any(unit.role == Role.ATTENTION for unit in before[1:])
    is_sequence = attends and given[-1] in widths
    is_sequence |= any(unit.role == Role.RECURRENT for unit in before[:3])
    return count if is_sequence and not is_turned else 0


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
    is_of_channels = step.facts.get("axis") in ("1", "3", "-1") and len(whole) == IMAGE_RANK
    readers = (net.units[name].outermost for name in net.after[step.id] if name in net.units)
    is_for_layer = any(reader.role == Role.CONV for reader in readers)
    if is_given and is_of_channels and is_for_layer:
        return Idiom("channel split", Role.OP, (Fact("parts", len(step.outputs), "in {}"),))
    return None
