"""Notes what a layer's readers get, where a reshape or a cut that has no box makes that the news.

patch embedding       [1, 196, 768]       and not the grid of its convolution
global average pool   [1, 768]            and not [1, 768, 1, 1]
Conv, split in 2      the shape of a half
Conv1d, transposed    [1, 1500, 768]      if all its readers get the sequence so
Linear, into heads    [1, 128, 8, 64]     on its way to an attention
"""

from operator import attrgetter

from modelviz.ir.specs import NO_SPEC, Spec
from modelviz.passes.idioms.modulated_conv import MODULATED
from modelviz.passes.idioms.patches import PATCHES
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import following
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Role

_SEQUENCE_RANK = 3


def note_handed_on(net: Net) -> None:
    """Sets `handed_on` of the layers' blocks."""
    for unit in net.current():
        if not (unit.block and unit.idiom):
            continue
        own = unit.spec
        if any(fact.name == "split" for fact in unit.idiom.facts):
            cuts = (value.part[-1] for value in unit.as_read if value.part)
            unit.block.handed_on = _only({net.steps[cut].output(port) for cut, port in cuts})
        elif unit.name == PATCHES or unit.name.startswith("global "):
            spec = _only({value.spec for value in unit.as_read})
            if spec.size == own.size and 0 < len(spec.shape) < len(own.shape):
                unit.block.handed_on = spec
        elif unit.name.startswith(MODULATED):  # It has the batch among its channels.
            spec = _only({value.spec for value in unit.as_read})
            unit.block.handed_on = spec if spec.size == own.size else None
        elif unit.role == Role.LINEAR and (spec := _in_heads(net, unit)):
            unit.block.handed_on = spec
        elif len(own.shape) == _SEQUENCE_RANK and (unit.role == Role.CONV or _feeds_linears(unit)):
            spec = _only({value.spec for value in unit.as_read})
            if spec.shape != own.shape and sorted(spec.shape) == sorted(own.shape):
                unit.block.handed_on = spec


def _in_heads(net: Net, unit: Unit) -> Spec:
    """Its result with the last axis cut in two, if that is how an attention gets its heads."""
    way = [unit, *following(unit, lambda u: u.role in (Role.NORM, Role.EMBEDDING) or u.is_scaling)]
    attention, own = way[-1].reader, unit.spec
    if not (attention and attention.role == Role.ATTENTION):
        return NO_SPEC
    step, spec = unit.step, own
    while spec.shape == own.shape and len(readers := {*net.after[step.id]}) == 1:
        step = net.steps[readers.pop()]
        specs = (op.output() for op in sorted(net.ops_of(step), key=attrgetter("order")))
        spec = next((s for s in specs if s.shape != own.shape and s.size >= own.size), own)
        if step.flops or step.weights or step.order > attention.step.order:
            return NO_SPEC
    if spec.size != own.size or spec.shape[:-2] != own.shape[:-1] or not spec.shape[1:]:
        return NO_SPEC
    is_cut = all(spec.shape[-1] in v.spec.shape[-3:] for v in way[-1].as_read if v.via)
    counts = {attention.fact("heads"), attention.fact("key/value heads")} - {1}
    return spec if is_cut and spec.shape[-2] in counts else NO_SPEC


def _feeds_linears(unit: Unit) -> bool:
    return all(reader.name == "Linear" for reader in unit.readers)


def _only(specs: set[Spec]) -> Spec:
    return specs.pop() if len(specs) == 1 else NO_SPEC
