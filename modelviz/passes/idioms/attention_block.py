"""An attention together with its projections, and heads that are computed one by one."""

from modelviz.passes.idioms.attention import ATTENTION, LINEAR_ATTENTION, first_product
from modelviz.passes.idioms.attention_facts import TALKING, group_fact, heads_fact
from modelviz.passes.idioms.cache import CACHE
from modelviz.passes.idioms.linear import depth, is_projection, say_split
from modelviz.passes.idioms.rotary import ROTARY
from modelviz.passes.matching.grouping import group, group_first, open_calls
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, JOINS
from modelviz.passes.matching.search import following, private, upstream, whole_call, word
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role

SELF_ATTENTION, CROSS_ATTENTION = "self-attention", "cross-attention"
_NORMS = ("RMSNorm", "LayerNorm")
_NORMED = ("Linear", ROTARY.name)
_FEW_STEPS = 3
"""More norms and rotations than this are worth a box with their attention, even without a
projection that it shares with an MLP."""


def find_heads(net: Net, join: Unit) -> None:
    """Equal attentions, each with its own queries, keys and values, whose results are joined."""
    cores = [value.unit for value in join.operands] if join.op in JOINS else []
    if not cores or cores[0].name != ATTENTION or not (one := cores[0].idiom):
        return
    if not cores[1:]:  # A loop over the parts of a batch may have one.
        if cores[0].reader is join and join.spec.size == cores[0].spec.size:
            group(net, [*cores, join], one)
        return
    given = {value.key for core in cores for value in core.data}
    if any(c.idiom != one or c.reader is not join for c in cores) or len(given) < 3 * len(cores):
        return
    heads = int(cores[0].fact("heads"))
    if _keeps_heads(join, heads):
        whole = group_fact(_group_size(join, cores))
    else:
        whole = heads_fact(max(heads, 1) * len(cores))
    facts = tuple(whole if fact.name == whole.name else fact for fact in one.facts)
    if not group(net, [*cores, join], one._replace(facts=facts)):  # Each head is a module.
        layers = (v.unit for core in cores for v in core.data if v.unit.name == "Linear")
        units = [*cores, join, *private(layers, cores)]
        after = following(join, lambda u: u.name == "Linear" or u.role == Role.RANDOM)[:2]
        group_first(net, [units + after, units], _as_block(one._replace(facts=facts)))


def _keeps_heads(join: Unit, heads: int) -> bool:
    """Whether each part has all these heads, and some of the tokens or of the batch."""
    part, whole = join.operands[0].spec.shape[:-1], join.spec.shape[:-1]
    grown = [old for old, new in zip(part, whole, strict=False) if old != new]
    return heads > 1 and len(part) == len(whole) and heads in whole and grown not in ([], [heads])


def _group_size(join: Unit, cores: list[Unit]) -> int | str:
    """How many tokens each part has, if it attends to as many keys as it has queries. Else 0."""
    whole, parts = join.spec.shape[:-1], [value.spec.shape[:-1] for value in join.operands]
    sizes = {old for part in parts for old, new in zip(part, whole, strict=False) if old != new}
    given = ({v.spec.shape[:-1] for v in core.data if not v.spec.is_discrete} for core in cores)
    if parts[0][0] != whole[0] or any(len(shapes) > 1 for shapes in given):
        return 0
    return max(sizes) if len(sizes) == 1 else f"up to {max(sizes)}"


def find_attention_block(net: Net, core: Unit) -> None:
    """Names the module that holds them, or puts a group around them if it holds more."""
    if core.name not in (ATTENTION, LINEAR_ATTENTION) or not core.block or not core.idiom:
        return
    has_layers = any(step.weights and step.flops for step in core.steps)
    if has_layers and not core.fact(TALKING):  # One op holds the projections too.
        group(net, [core], _as_block(core.idiom)._replace(is_layer=True))
        return
    given = [
        value.unit
        for value in core.data
        if not any((value.origin.step.id, step.id) in net.masks for step in core.steps)
    ]
    operands = list(given)
    around = upstream(given, lambda u: _prepares(u) and u.is_live and u.is_learned)
    given += [value.unit for unit in around for value in unit.data]
    if not (projections := [unit for unit in given if is_projection(unit)]):
        return
    idiom, near = _as_block(core.idiom), [core, *around, *projections]
    if sum(unit.op in JOINS for unit in around) == 3 and len({p.source for p in projections}) == 2:
        idiom = idiom._replace(name="joint attention")  # Of two sequences, joined as q, k and v.
    outputs = core.readers if all(map(is_projection, core.readers)) else []
    widths = {depth(projection) for projection in projections}
    biases = [value.unit for value in core.operands if value.unit.name.endswith("bias")]
    parts = [near]
    if outputs and all(output.width in widths for output in outputs):
        open_calls(net, near + outputs + biases)
        parts.insert(0, near + outputs)
    calls = (whole_call(net, part, lambda unit: _belongs(unit, core)) for part in parts)
    options = [call for call, part in zip(calls, parts, strict=True) if call is not part]
    units = [core, *private(around + projections + biases, [core])]
    units += near * any(unit.idiom == CACHE for unit in around)  # The model may return it.
    options += [units + outputs, units] if all(unit in units for unit in projections) else []
    options += [units] * (len(units) > _FEW_STEPS and not set(projections) & set(units))
    rotary = word("rotary", any(unit.name == ROTARY.name for unit in around))
    normed = word("QK norm", _norms_queries_and_keys(net, around, core))
    if group_first(net, options, idiom._replace(facts=(*idiom.facts, normed, rotary))):
        core.block.idiom = core.idiom._replace(facts=idiom.facts)
        read = (v for unit in near for v in unit.data if v.unit is projections[0])
        is_own = len(set(projections)) == 1 and {*projections[0].readers} <= {*near, *biases}
        is_own &= all(projections[0] in upstream([one], near.__contains__) for one in operands)
        if is_own and len({value.part for value in read}) > 2:
            say_split(projections[0], "into q, k, v")


def _norms_queries_and_keys(net: Net, around: list[Unit], core: Unit) -> bool:
    """Whether both factors of its scores pass a norm after their projections."""
    if sum(unit.name in _NORMS for unit in around) < 2:
        return False
    factors = first_product(net, core) or core.data[:2]
    ways = (upstream([value.unit], around.__contains__) for value in factors)
    return all(any(unit.name in _NORMS for unit in way) for way in ways)


def _as_block(core: Idiom) -> Idiom:
    """Its name says what a fact of the attention itself does."""
    is_cross = any(fact.name == "cross" and fact.value for fact in core.facts)
    facts = tuple(fact for fact in core.facts if fact.name != "cross")
    name = CROSS_ATTENTION if is_cross else SELF_ATTENTION
    return Idiom(
        name if core.name == ATTENTION else core.name, Role.ATTENTION, facts, is_layer=False
    )


def _prepares(unit: Unit) -> bool:
    """Whether it may stand between a projection and the attention."""
    is_position = unit.role == Role.EMBEDDING and not unit.has_weights
    return (
        is_position
        or unit.is_scaling
        or unit.idiom == CACHE
        or unit.op in JOINS | CUTS
        or (unit.role == Role.NORM and bool(unit.source and unit.source.name in _NORMED))
    )


def _belongs(unit: Unit, core: Unit) -> bool:
    """Whether a module that holds this besides the attention is still no more than that."""
    if unit.role == Role.ACTIVATION:
        is_gate = unit.reader is not None and core in unit.reader.factors
        return unit.name == "Sigmoid" or is_gate  # The gate of the result.
    if unit.op == "add" and unit.rank > core.rank:  # A residual connection is to be seen.
        return len(unit.operands) < 2
    if unit.role == Role.CONV and unit.rank > core.rank and not is_projection(unit):
        return False
    if is_projection(unit) and unit.rank > core.rank and unit.source:  # Or is it a later layer?
        return unit.source.rank <= core.rank or core in unit.source.factors
    is_lookup = unit.role == Role.EMBEDDING and unit.has_weights and unit.is_live
    is_lookup &= not unit.name.endswith("bias")
    return not is_lookup and unit.role not in (Role.ATTENTION, Role.RECURRENT)
