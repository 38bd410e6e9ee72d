"""Which shape leaves a box, and whether it is worth writing down."""

from collections.abc import Mapping

from modelviz.analysis.running_statistics import is_haikus_statistic
from modelviz.ir.facts import STATISTIC
from modelviz.ir.graph import NodeKind
from modelviz.ir.measure import flops_of, weights_of
from modelviz.ir.specs import NO_SPEC, Spec
from modelviz.passes.idioms.total import total_name
from modelviz.passes.matching.op_names import JOINS
from modelviz.passes.matching.units import IMAGE_RANK
from modelviz.passes.records import Block, Group, Role, Step, block_of, idiom_of
from modelviz.passes.vocabulary import is_call, is_end
from modelviz.view.containers import held_blocks, taken_copies
from modelviz.view.labels.learning import reuses_weights
from modelviz.view.labels.phrases import shape_text
from modelviz.view.slots import Slot

_FEW_PARTS = 3
"""The sizes of more would make a concat the widest box of the figure."""


def result_of(slot: Slot, leaving: list[Spec]) -> Spec:
    """Of the tensors that leave it, the first that the module returns, as it returns it."""
    last, outline = slot.members[slot.count - 1], slot.outline
    if leaving and not outline.hidden.isdisjoint(span := outline.span(last)):
        sources, readers = outline.repeats.sources, outline.repeats.readers
        read = (pair for n in span for r in readers[n] if r not in span for pair in sources[r])
        leaving = [outline.steps[number].output(port) for number, port in read if number in span]
    if last.kind in (Group.NAMED, Group.RANGE) and len({spec.shape for spec in leaving}) > 1:
        return NO_SPEC
    if isinstance(last, Block) and last.kind == Group.RANGE and is_end(outline.items(last)[0]):
        return NO_SPEC
    if is_end(last) and (not leaving or isinstance(last, Block) or last.layer):
        return NO_SPEC
    if outline.is_phase(last.layer if isinstance(last, Step) and last.layer else last):
        return leaving[0] if len(set(leaving)) == 1 else NO_SPEC
    if isinstance(last, Step) and slot.count == 1 == len(set(leaving)):
        outer = slot.wrappers[0][0] if slot.wrappers else last.layer
        if spec := _as_returned(leaving[0], outer.outputs if outer else ()):
            return spec
    returned = [spec for spec in last.outputs if spec.shape in [k.shape for k in leaving]]
    if isinstance(last, Block):  # It may have reshaped that, or stacked it in a scan.
        returned += (s for s in last.outputs if any(_is_form_of(s, k) for k in leaving))
        leaving = [] if any(block.repeat > 1 for block in last.walk()) else leaving
    return next(iter([*returned, *leaving[-1:]]), NO_SPEC)


def _as_returned(spec: Spec, outputs: tuple[Spec, ...]) -> Spec | None:
    """A module may reshape what its layer gives. Under `vmap` it sees one example, and the op
    may have the batch last."""
    if len(outputs) != 1:
        return None
    if outputs[0].size == spec.size:
        return outputs[0]
    is_batch_last = len(spec.shape) == 2 and outputs[0].shape == spec.shape[:1] != spec.shape[1:]
    return Spec(spec.shape[::-1], spec.dtype) if is_batch_last else None


def handed_on(slot: Slot) -> Spec | None:
    """What a layer's readers get, if a reshape or a cut with no box makes that the news."""
    last, outline = slot.members[slot.count - 1], slot.outline
    if last.kind == Group.RANGE:
        span = outline.span(last)
        read = [n for n in span if any(r not in span for r in outline.repeats.readers[n])]
        last = outline.steps[read[0]] if len(read) == 1 else last
    return block.handed_on if (block := block_of(last)) else None


def concat_title(slot: Slot, result: Spec, is_bundle: bool) -> str:
    """With what it joins, if those are sequences, or come by one line and so are a bundle."""
    outline = slot.outline
    read = outline.repeats.sources[outline.span(slot.first).start]
    steps = ((outline.steps[number], port) for number, port in read)
    given = [(step.layer and step.layer.handed_on) or step.output(port) for step, port in steps]
    if isinstance(slot.first, Step) and slot.first.cuts:  # It joins parts of what it is given.
        return "concat"
    if is_bundle:
        return f"concat {_joined_sizes(given, result) or f'{len(given)} tensors'}"
    is_told = given[1:] and _joins_tokens(slot, given)
    return f"concat {_joined_sizes(given, result) if is_told else ''}".strip()


def _joined_sizes(given: list[Spec], result: Spec) -> str:
    """As in "256 + 4096", if a few arrays make up the result along one axis."""
    if given[_FEW_PARTS:] or any(len(spec.shape) != len(result.shape) for spec in given):
        return ""
    for axis, size in enumerate(result.shape):
        if sum(spec.shape[axis] for spec in given) == size:
            return " + ".join(spec.axes[axis] for spec in given)
    return ""


def _joins_tokens(slot: Slot, given: list[Spec]) -> bool:
    """Whether it puts sequences of one width end to end, once."""
    shapes = [spec.shape for spec in (*given, *slot.first.outputs)]
    return (
        not slot.is_repeated
        and {shape[::2] for shape in shapes} == {shapes[0][::2]}
        and {*map(len, shapes)} == {3}
    )


def remarks(slot: Slot, given: list[Spec]) -> tuple[str, ...]:
    """An output's own shape, if a reshape that is not drawn has made it; or that a box is idle."""
    first, outline = slot.first, slot.outline
    if any(held := _statistics_among(slot)):
        return ("with " * (not all(held)) + "running statistics", "of each norm")
    if first.kind == NodeKind.OUTPUT and isinstance(first, Step) and not first.layer:
        is_news = given and first.output().shape not in [spec.shape for spec in given]
        return (shape_text(first.output()),) * bool(is_news and outline.wishes.prints.shapes)
    spans, readers = map(outline.span, slot.uses), outline.repeats.readers
    is_read = any(reader not in span for span in spans for n in span for reader in readers[n])
    is_whole = not (outline.marked or outline.wishes.focus or outline.wishes.is_literal)
    if first.kind == NodeKind.INPUT:
        return ("not read",) * (is_whole and not is_read and not outline.root.remark)
    if _starts_from_constant(slot):
        return ("the first reads a constant",)
    is_work = weights_of(first) or flops_of(first).known
    has_own = bool(is_work) and not reuses_weights(slot)  # An update writes in place.
    is_idle = is_whole and not is_read and has_own and not _serves_gradient(slot)
    return ("leads to no output",) * is_idle


def _serves_gradient(slot: Slot) -> bool:
    """Whether a backward pass reads its weights, as where only a derivative is used."""
    own, outline = weights_of(slot.first).keys(), slot.outline
    return any(not own.isdisjoint(outline.steps[n].weights) for n in outline.repeats.late)


def _starts_from_constant(slot: Slot) -> bool:
    """Whether it is a layer of a loop's steps that gets data in all but the first."""
    is_looped = isinstance(slot.first, Step) and slot.parent and slot.parent.copies > 1
    starts = (slot.outline.span(use).start for use in slot.uses[:2] if is_looped)
    return [bool(slot.outline.repeats.sources[start]) for start in starts] == [False, True]


def _statistics_among(slot: Slot) -> list[bool]:
    """For each array of an end, whether a JAX function gets or returns it with no line."""
    first, outline = slot.first, slot.outline
    if not (isinstance(first, Step) and is_end(first)):
        return []
    ends = first.layer.nodes if first.layer else [first]
    if first.kind == NodeKind.OUTPUT:
        return [STATISTIC in end.facts for end in ends]
    is_read = outline.leaving[outline.span(first).start]
    return [not is_read and bool(is_haikus_statistic(end.title)) for end in ends]


def changing_layouts(slot: Slot) -> str:
    """What a row says if its blocks get one array in two layouts, as over space and over time."""
    blocks = (member for member in slot.members[: slot.count] if isinstance(member, Block))
    given = [next(iter(block.inputs.values()), NO_SPEC) for block in blocks]
    if len({*given}) != 2 or given[2:] != given[:-2] or given[0].size != given[1].size:
        return ""
    return f"by turns on {shape_text(given[0])} and {shape_text(given[1])}" * bool(given[2:])


def joined_copies(slot: Slot) -> str:
    """What a row says if the one line from it to a join or a sum carries the result of each."""
    outline, is_stage = slot.outline, slot.copies == 1 < slot.count
    rows = [row for row in ([slot.members[: slot.count]] if is_stage else slot.rows) if row[1:]]
    if slot.is_parallel or not rows:
        return ""
    span, stop = outline.span(rows[0][0]), outline.span(rows[0][-1]).stop
    later = [r for n in span for r in outline.repeats.readers[n] if r >= stop]
    name, *others = {_collector(outline.steps[reader]) for reader in later} or {""}
    if others or not name:  # The first copy settles it for nearly every stack.
        return ""
    last = outline.span(rows[0][-1])
    is_one = any(r in later for n in last for r in outline.repeats.readers[n])
    text = f"each feeds {'the' if is_one else 'a'} {name}"
    return text * all(all(taken_copies(row, outline)) for row in rows)


def _collector(step: Step) -> str:
    return total_name(step) or step.title * (step.title in JOINS)


def _is_form_of(spec: Spec, inner: Spec) -> bool:
    return spec.size == inner.size or spec.shape[1:] == inner.shape


def shape_after(
    slot: Slot, result: Spec, given: list[Spec], said: Mapping[str, object], top: Slot
) -> str:
    """What stands beside the line that leaves it. Heads are given alone, as in "32 × 128"."""
    shown, idiom = result if (spec := handed_on(slot)) is None else spec, idiom_of(slot.first)
    is_linear = idiom and idiom.role == Role.LINEAR and "split" not in said
    if spec and is_linear and len(spec.shape) > len(slot.steps[-1].output().shape):
        each = (block and block.handed_on for block in map(block_of, slot.uses))
        is_alike = all(other and other.shape[-2:] == spec.shape[-2:] for other in each)
        return " × ".join(spec.axes[-2:]) * is_alike
    return shape_text(shown) * _is_news(slot, shown, given, said, top)


def _is_news(
    slot: Slot, result: Spec, given: list[Spec], said: Mapping[str, object], top: Slot
) -> bool:
    """Whether the shape says more than the box and its inputs do. `top` is the panel's slot."""
    lasts = slot.members[slot.count - 1 :: slot.count]
    if len({last.outputs[:1] for last in (slot.members if slot.is_parallel else lasts)}) > 1:
        return False
    if top.parent:
        idiom = idiom_of(top.first)
        is_by_head = idiom is not None and idiom.role == Role.ATTENTION and len(result.shape) > 3
        if is_by_head or not said.keys().isdisjoint(("width", "widths", "heads")):
            return False
    images = {spec.shape for spec in given if len(spec.shape) == len(result.shape) >= IMAGE_RANK}
    is_module = isinstance(slot.first, Block) and is_call(slot.first) and not top.parent
    if is_module and len(images) > 1 and not held_blocks(slot):
        return True  # It may have the shape of a skip, and not of the line above.
    if isinstance(slot.first, Block) and slot.is_repeated:  # Its own transposes are not drawn.
        return sorted(result.shape) not in [sorted(spec.shape) for spec in given]
    return result.shape not in [spec.shape for spec in given]
