"""A mixture of experts: the router, the experts that it picks from, and any that are shared."""

from collections import Counter

from modelviz.ir.graph import NodeKind
from modelviz.passes.idioms.balancing_loss import BALANCING_LOSS
from modelviz.passes.idioms.linear import depth
from modelviz.passes.idioms.mlp import GATED_MLP
from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CHOICES, LOOKUPS, PRODUCTS, SCATTERS, SUMS, WRITES
from modelviz.passes.matching.search import (
    LONGEST,
    applies_weight,
    block_around,
    following,
    upstream,
    whole_call,
    with_weights,
    word,
)
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

ROUTER = "router"
_SHARED_BY_ALL = (Role.LINEAR, Role.NORM)
_ADDING = PRODUCTS | SCATTERS | SUMS | {"add"}
_MOST_STEPS = 20_000
"""Among the experts of one layer: a thousand of twenty steps each."""


def find_experts(net: Net, choice: Unit) -> None:
    """The top k of one layer's scores decide what several others make of that layer's input."""
    if not (_is_choice(choice) and choice.data):
        return
    scoring = upstream([choice], lambda u: u.is_live and u.is_learned and _adjusts_scores(u))
    layers = {v.unit for u in scoring for v in u.data if v.unit.is_learned} - {*scoring}
    noise = _noise(scoring, layers)
    layers -= {*noise}
    scores = layers.pop() if len(layers) == 1 else None
    if not scores or scores.name != "Linear" or not (source := scores.source):
        return
    scored = with_weights([scores, *scoring, *noise])
    if not (choices := _choices(scored, choice, scores.width)):
        return
    routing = _routing(scored, choices)
    uses = [r for unit in routing for r in unit.readers if r not in routing and r not in scoring]
    loss = [*{use for use in uses if use.name == BALANCING_LOSS}]
    uses = [use for use in uses if use.step.kind != NodeKind.OUTPUT and use not in loss]
    if not uses:
        return
    first, last = min(unit.rank for unit in uses), max(uses, key=lambda unit: unit.rank)
    for _ in range(LONGEST):  # On to where the results of a token's experts have been summed.
        if last.spec.size > scores.data[0].spec.size and last.readers:
            last = max(last.readers, key=lambda unit: unit.rank)
    while (total := last.reader) and total.op == "add" and _sums_experts(total, last, uses):
        last = total
    parent = block_around(net, scored)
    early = (u for u in routing if u.rank < first and net.tree.holds(parent.id, u.step.id))
    router = whole_call(
        net,
        [*scored, *early],
        lambda unit: _adjusts_scores(unit) or unit in routing or unit in loss,
    )
    narrowing = _before_dispatch(source, uses)
    experts = _since(source, last, router + narrowing)
    matrices = [u for u in experts if net.weight(u).shape[1:] and u.role != Role.EMBEDDING]
    stacked = _stacked(net, matrices, scores.width)
    ends = _ends(experts, matrices)
    count = stacked or len(ends)
    tokens = [*narrowing, source][0]
    takers = [unit for unit in experts if any(value.unit is tokens for value in unit.data)]
    is_dispatched = any(unit in uses and unit.op in LOOKUPS for unit in takers)
    if not (matrices and takers and (count > 1 or is_dispatched)):
        return
    top = sum(int(one.number("top") or 1) for one in choices)
    widening = following(last, lambda unit: bool(narrowing) and unit.name == "Linear")[:1]
    latent = narrowing + widening
    shared = _shared(source, [*widening, last][0], router + experts + latent)
    are_one = not stacked and _are_one(ends)
    used = count if are_one else min(top, count)
    active = _params(router + shared + latent) + _params(experts) * used // count
    picks = Fact("top", f"{top} of {scores.width}", "top {}")
    facts = (
        picks,
        word("shared", shared, "shared expert"),
        Fact("active", active, is_quiet=True),
    )
    group(
        net, router, Idiom(ROUTER, Role.POOL, (picks, word("noisy", noise, "with learned noise")))
    )
    given = (value for unit in experts for value in unit.data if not value.spec.is_discrete)
    is_weighted = any(value.unit in routing or value.unit.name == ROUTER for value in given)
    each = _each_expert(experts, stacked or scores.width)
    each = each._replace(facts=(*each.facts, word("one", are_one, "all with the same weights")))
    then = ("each overwrites the last",) if _overwrite(experts) else ("weighted sum",) * is_weighted
    group(net, experts, each._replace(then=then * (top > 1)))
    mixture = Idiom("mixture of experts", Role.LINEAR, facts, is_layer=False)
    own = router + experts + latent
    group_first(net, [own + shared + loss, own + shared, own + loss, own], mixture)


def _noise(scoring: list[Unit], layers: set[Unit]) -> list[Unit]:
    """The random draw in `x·W + ε·softplus(x·V)`, and the layer that scales it."""
    if len(layers) != 2 or len({(u.name, u.source, u.spec) for u in layers}) != 1:
        return []
    for product in (unit for unit in scoring if unit.op == "mul" and len(unit.operands) == 2):
        draw, scale = sorted((v.unit for v in product.operands), key=lambda unit: unit.is_learned)
        ways = upstream([scale], scoring.__contains__)
        read = {v.unit for unit in ways for v in unit.data} - {*ways}
        if draw.step.kind == NodeKind.RANDOM and len(read) == 1 and read < layers:
            return [draw, *read]
    return []


def _before_dispatch(source: Unit, uses: list[Unit]) -> list[Unit]:
    """The layers that all tokens pass between `source` and the experts, the last first, as where
    those work in a narrower space."""
    for dispatch in (use for use in uses if use.op in LOOKUPS):
        given = (value.unit for value in dispatch.data if not value.spec.is_discrete)
        layers = upstream(given, lambda u: u.rank > source.rank and u.role in _SHARED_BY_ALL, 2)
        if layers and layers[-1].source is source and all(layer.reader for layer in layers):
            return layers
    return []


def _stacked(net: Net, matrices: list[Unit], choices: int) -> int:
    """How many experts each of the weights holds, or 0. Some `choices` may be of no expert."""
    products = (
        unit for unit in matrices if unit.step.kind != NodeKind.PARAM or unit.spec.shape[2:]
    )
    counts = {net.weight(unit).shape[-3:-2] for unit in products}  # Stacked biases have two axes.
    count = max(counts.pop(), default=0) if len(counts) == 1 else 0
    return count if choices // 2 < count <= choices else 0


def _sums_experts(total: Unit, last: Unit, uses: list[Unit]) -> bool:
    """Whether it adds the weighted result of the last expert to those of earlier ones."""
    others = [value.unit for value in total.data if value.unit is not last]
    terms = [value.unit for other in others if other.op == "add" for value in other.data]
    return any(unit in uses for unit in others + terms)


def _adjusts_scores(unit: Unit) -> bool:
    """A bias that balances the load may be a parameter."""
    return unit.is_scalar_work or applies_weight(unit, "add")


def _is_choice(unit: Unit) -> bool:
    """PyTorch's `max` along an axis gives the place of the best too."""
    if unit.step.facts.get("largest") == "False":
        return False
    is_of_scores = unit.op == "max" and not any(value.spec.is_discrete for value in unit.data)
    return unit.op in CHOICES or (is_of_scores and _picks(unit, []))


def _picks(choice: Unit, scoring: list[Unit]) -> bool:
    """Whether its indices, or what is made of them alone, serve more than `scoring` or outputs."""

    def reads_indices(reader: Unit) -> bool:
        return any(value.unit is choice and value.spec.is_discrete for value in reader.data)

    own = [choice]
    for unit in own:
        readers = filter(reads_indices, unit.readers) if unit is choice else unit.readers
        for reader in (r for r in readers if r.step.kind != NodeKind.OUTPUT and r not in own):
            if reader.is_arithmetic and all(value.unit in own for value in reader.data):
                own.append(reader)
            elif reader not in scoring:
                return True
    return False


def _choices(scoring: list[Unit], last: Unit, count: int) -> list[Unit]:
    """Those that pick experts; none unless `last` is the last among all `count` of them.

    An earlier one counts if experts get its picks, as where the best is masked to find the second
    best. One that only narrows the field for the last, as the score of a group does, picks none.
    """

    def is_among_all(unit: Unit) -> bool:
        shape = unit.data[0].spec.shape if unit.data else ()
        is_by_token = unit.step.settings.get("axis", "-1") in ("-1", str(len(shape) - 1))
        return _is_choice(unit) and shape[-1:] == (count,) and is_by_token

    if [*filter(is_among_all, _routing(scoring, [last]))] != [last]:
        return []
    return [
        unit for unit in scoring if is_among_all(unit) and (unit is last or _picks(unit, scoring))
    ]


def _routing(scoring: list[Unit], choices: list[Unit]) -> dict[Unit, None]:
    """The choices and the best scores, and all that is computed from them and the scores alone."""
    best = (r for unit in scoring for r in unit.readers if r.op == "max" and not _is_choice(r))
    todo = [*choices, *(unit for unit in best if unit not in scoring)]
    found = dict.fromkeys(todo)
    for unit in todo:
        for reader in unit.readers:
            is_own = all(value.unit in found or value.unit in scoring for value in reader.data)
            if is_own and reader not in found and (reader.is_arithmetic or reader.is_scalar_work):
                found[reader] = None
                todo.append(reader)
    return found


def _since(source: Unit, last: Unit, others: list[Unit]) -> list[Unit]:
    """What has led to `last` since `source` ran, apart from the others."""
    barred = set(others)
    return upstream([last], lambda u: u.rank > source.rank and u not in barred, _MOST_STEPS)


def _ends(experts: list[Unit], matrices: list[Unit]) -> set[Unit]:
    """The weighted layers that feed no other: one for each expert that ran."""
    given = (value.unit for unit in matrices for value in unit.data)
    fed = upstream(given, set(experts).__contains__, _MOST_STEPS)
    return set(matrices) - set(fed)


def _are_one(ends: set[Unit]) -> bool:
    """Whether several experts end in the same weights, as those of `[Expert()] * 4` do."""
    weights = {frozenset(name for step in unit.steps for name in step.weights) for unit in ends}
    return len(weights) == 1 < len(ends) and all(unit.name == "Linear" for unit in ends)


def _overwrite(experts: list[Unit]) -> bool:
    """Whether their results are written to the tokens' rows, and nothing adds them up."""
    writes = [unit for unit in experts if unit.op in WRITES]
    adding = (u for u in experts if u.op in _ADDING or "accumulate" in u.step.facts)
    return bool(writes) and not any(unit.is_learned for unit in adding)


def _shared(source: Unit, last: Unit, routed: list[Unit]) -> list[Unit]:
    """Layers that read the same input and are added to the result, with that sum."""
    total = last.reader
    units = _since(source, total, routed) if total and total.op == "add" else []
    outside = {value.unit for unit in units for value in unit.data} - {*units, last}
    return units if outside == {source} and any(unit.has_weights for unit in units) else []


def _params(units: list[Unit]) -> int:
    steps = (step for unit in units for step in unit.steps)
    return sum(dict(weight for step in steps for weight in step.weights.items()).values())


def _each_expert(experts: list[Unit], count: int) -> Idiom:
    """What one expert is, with its hidden width and its activation, and how many there are."""
    many = Fact("experts", count, "×{}")
    layers = [unit for unit in experts if unit.has_weights and unit.role != Role.EMBEDDING]
    down = max(layers, key=lambda unit: (bool(depth(unit)), unit.rank))
    if down.op in LOOKUPS and down.reader:  # Each token gathers the matrices of its experts.
        down = down.reader
    gathered = [unit for unit in layers if unit.op in LOOKUPS]
    given = [v for v in down.data if v.unit not in gathered and not v.spec.is_discrete]
    hidden = (depth(down),) if depth(down) else given and given[0].spec.shape[-1:]
    activations = Counter(unit.name for unit in experts if unit.role == Role.ACTIVATION)
    widths = Counter(unit.width for unit in layers if unit.name == "Linear")
    # In a loop, what all the experts that ran have comes a multiple of their number of times.
    ran = len(_ends(experts, [unit for unit in layers if unit.name == "Linear"])) or 1
    are_alike = not any(times % ran for times in (*activations.values(), *widths.values()))
    activation = next(iter(activations), "")
    if not (hidden and activation and are_alike):
        return Idiom("experts", Role.LINEAR, (many,))
    is_gated = any(value.unit.op == "mul" for value in given[:1])
    facts = many, Fact("width", hidden[0], "width {}"), Fact("activation", activation)
    return Idiom(GATED_MLP if is_gated else "MLP", Role.LINEAR, facts)
