"""What a figure says of an attention: heads, causal, cross, window."""

from collections.abc import Iterator
from itertools import pairwise

from modelviz.passes.idioms.attention_masks import mask_of
from modelviz.passes.idioms.attention_operands import Operands
from modelviz.passes.idioms.linear import depth, is_projection
from modelviz.passes.idioms.rotary import ROTARY
from modelviz.passes.idioms.windows import find_windows
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import COUNTING, CUTS, JOINS, WRITES, names
from modelviz.passes.matching.search import (
    following,
    history,
    numbers,
    reads_weight,
    setting,
    upstream,
    word,
)
from modelviz.passes.matching.units import Unit, Value
from modelviz.passes.records import Fact, Role

TALKING = "talking heads"
"""A layer mixes the heads' scores, or their weights."""
_FUSED = names("scaled_dot_product_attention")
_MOVING = JOINS | CUTS | WRITES


def describe(net: Net, units: list[Unit], found: Operands) -> tuple[Fact, ...]:
    last = max(units, key=lambda unit: unit.rank)
    heads = _heads(net, last, found)
    if found.heads and heads == found.lengths[0] != found.heads:  # The heads follow the queries.
        if last.has(_FUSED):  # It takes the tokens for its heads, whatever was meant.
            heads = found.heads
        else:
            found = found._replace(lengths=(found.heads, found.lengths[1]))
    shared = _key_heads(found, heads, last.spec.size) if found.width else heads
    queries, keys = _path(found.query), _path(found.key)
    is_cross = _is_cross(queries, keys, found)
    is_causal, window, is_custom = mask_of(net, units, found, is_cross)
    side, is_spread, is_shifted = find_windows(net, queries, last, found.lengths[1])
    is_square = isinstance(side, int) and side > 0
    is_pooled = any(u.role in (Role.CONV, Role.POOL) and u not in queries for u in keys)
    fewer = round(found.lengths[0] / max(found.lengths[1], 1)) if is_pooled and not is_cross else 1
    is_told = side or window or is_pooled or is_cross
    group = 0 if is_told else _group_size(keys, found)
    after = (unit.reader for unit in units if unit.op == "tanh" and unit.reader)
    caps = [unit.number("right", "left") for unit in after if unit.op == "mul"]
    cap = f"{caps[0]:g}" if caps and caps[0] else ""
    return (
        word("causal", is_causal),
        word("custom mask", is_custom),
        word("cross", is_cross, "cross-attention"),
        heads_fact(heads),
        Fact("key/value heads", shared, "{} key/value", is_quiet=shared == heads),
        word("latent", _is_latent(keys, queries) and not is_cross, "low-rank latents"),
        Fact("window", side or window, "window {0}" + "×{0}" * is_square, not (side or window)),
        group_fact(group),
        Fact("fewer keys", fewer, "{}× fewer keys", is_quiet=fewer < 2),
        word("shifted", is_shifted, "shifted window"),
        word("grid", is_spread, "spread as a grid"),
        word("ALiBi", any(_is_alibi(net, mask.unit, heads) for mask in found.masks)),
        word("sinks", any(u.op in JOINS and reads_weight(u) for u in units), "learned sinks"),
        word(TALKING, any(unit.name == "Linear" for unit in units)),
        Fact("soft cap", cap, "soft cap {}", is_quiet=not cap),
    )


def _group_size(keys: list[Unit], found: Operands) -> int:
    """The number of keys, if the sequence that they were projected from has only been cut into
    groups of so many, and each group attends to itself."""
    layer = next((unit for unit in keys if unit.name == "Linear"), None)
    if not (layer and len(shape := layer.spec.shape) == 3 and layer.spec.size):
        return 0
    (queries, count), tokens = found.lengths, shape[1]
    is_moved = any(unit.op in _MOVING or unit.op == "roll" for unit in keys[: keys.index(layer)])
    is_cut = count > 1 and not tokens % count and tokens not in found.key.spec.shape
    is_whole = layer.spec.size in (found.key.spec.size * parts for parts in (1, 2, 3))  # As qkv.
    is_plain = is_whole and count not in (shape[0], found.heads) and queries <= count
    return count if is_cut and is_plain and not is_moved else 0


def group_fact(tokens: int | str) -> Fact:
    return Fact("group", tokens, "in groups of {} tokens", is_quiet=not tokens)


def heads_fact(heads: int) -> Fact:
    return Fact("heads", heads, "{} head" if heads == 1 else "{} heads", is_quiet=heads < 2)


def _heads(net: Net, last: Unit, found: Operands) -> int:
    """A batch axis looks like one of heads. The layer that reads all heads at once tells."""
    gates = following(last, lambda unit: unit.op == "mul")
    after = (gates or [last])[-1].reader
    if after and is_projection(after) and found.width:
        heads, rest = divmod(depth(after), found.width)
        if heads and not rest and last.spec.size % depth(after) == 0:
            return heads
    return found.heads or next(iter(numbers(setting(net, last, "heads"))), 0)


def _key_heads(found: Operands, heads: int, results: int) -> int:
    """Compares the sizes of one query and one key, before any head of the key was repeated."""
    key, (queries, keys) = found.key, found.lengths
    size, made = key.spec.size, key.unit.spec
    for after, before in _sizes_on_the_way(key):
        size = size * before // after if after > before else size
    if keys > 1 and (made.shape[:2] == (1, keys) or made.shape[:-1] == (keys,)):
        size *= results // (heads * queries * found.width or 1)  # It serves the whole batch.
    shared, rest = divmod(heads * size * queries, found.query.spec.size * keys or 1)
    return shared if shared and not rest and heads % shared == 0 else heads


def _sizes_on_the_way(key: Value) -> Iterator[tuple[int, int]]:
    """After and before each passive step, back through any rotary embedding to a cut or a layer."""
    for step, pair in zip(key.via, pairwise(key.sizes), strict=True):
        if step.title in CUTS:
            return
        yield pair
    if key.unit.name == ROTARY.name and key.unit.data:
        yield from _sizes_on_the_way(max(key.unit.data, key=lambda value: value.spec.size))


def _path(value: Value) -> list[Unit]:
    """The projections, norms and the like that made a query or key."""

    layers = (Role.LINEAR, Role.CONV, Role.NORM, Role.POOL, Role.EMBEDDING)

    def prepares(unit: Unit) -> bool:
        is_layer = unit.role in layers
        is_unary = unit.op and unit.source and unit.op != "add"
        return bool(is_layer or is_unary or unit.op in _MOVING) or _adds_own_conv(unit)

    return upstream([value.unit], prepares, 12)


def _adds_own_conv(unit: Unit) -> bool:
    """Whether it is `k + conv(k)`, which mixes a projection with its neighbours."""
    terms = [value.unit for value in unit.data] if unit.op == "add" else []
    return any(term.role == Role.CONV and term.source in terms for term in terms)


def _is_latent(keys: list[Unit], queries: list[Unit]) -> bool:
    """Whether the keys are widened from a narrow projection, with at most a norm in between.

    A projection that makes the queries too is wide for that reason alone.
    """
    for wide in (unit for unit in keys if unit not in queries):
        narrow = wide.source
        narrow = narrow.source if narrow and narrow.role == Role.NORM else narrow
        is_pair = narrow and wide.name == narrow.name == "Linear"
        if narrow and is_pair and 2 * narrow.width < min(wide.width, depth(narrow)):
            return True
    return False


def _is_cross(queries: list[Unit], keys: list[Unit], found: Operands) -> bool:
    def origins(path: list[Unit], value: Value) -> set[Unit]:
        near = {
            value.unit,
            *(
                v.unit
                for unit in path
                for v in unit.data
                if unit.role != Role.EMBEDDING or v is unit.data[0]
            ),
        }
        placed = {u.source for u in near if u.op == "add" and u.source}  # Positions were added.
        return {
            unit
            for unit in near | placed
            if unit.is_learned or (unit.op and not unit.spec.is_discrete)
        }

    if found.query is found.key and found.lengths[0] != found.lengths[1]:
        return True
    given = found.query, found.key
    if found.width:  # Else the op has its own projections.
        given = _given(queries, found.query), _given(keys, found.key)
    if _are_other_tokens(*given):
        return True
    if found.lengths[0] == found.lengths[1] and _differ_by_positions(*given):
        return False
    own = origins(queries, found.query)
    if own & origins(keys, found.key) or _reads_alike(queries, keys):
        return found.lengths[1] > found.lengths[0] and _adds_context(queries, keys, own)
    is_projected = all(any(unit.has_weights for unit in path) for path in (queries, keys))
    return is_projected or found.lengths[0] != found.lengths[1] or not found.width


def _given(path: list[Unit], value: Value) -> Value:
    """What the projection of a query or a key reads, or else that operand itself."""
    layer = next((unit for unit in path if unit.name == "Linear" and unit.data), None)
    return layer.data[0] if layer else value


def _are_other_tokens(query: Value, key: Value) -> bool:
    """Whether they are unlike parts of one array, each with all its features. A convolution may
    have those on any axis."""
    is_whole = query.spec.shape[-1:] == key.spec.shape[-1:] == key.unit.spec.shape[-1:]
    are_parts = bool(query.part and key.part) and query.part != key.part
    is_cut = are_parts and is_whole and key.unit.spec.size > key.spec.size
    return is_cut and query.unit is key.unit and key.unit.role != Role.CONV


def _differ_by_positions(query: Value, key: Value) -> bool:
    """Whether the queries are read from `x + positions`, and the keys from the same; or from x,
    if no layer has made the positions."""
    own, other = ({v.unit for v in u.data if u.op == "add"} for u in (query.unit, key.unit))
    is_fixed = key.unit in own and not any(term.is_learned for term in own - {key.unit})
    return len(own) == 2 and (own == other or is_fixed)


def _adds_context(queries: list[Unit], keys: list[Unit], own: set[Unit]) -> bool:
    """Whether the keys' layer reads another sequence joined to the queries', as in a Perceiver."""
    joins = (unit.source for unit in keys if unit.name == "Linear" and unit not in queries)
    joined = [join.data for join in joins if join and join.op in JOINS and join not in queries]
    others = (value.unit for parts in joined for value in parts if value.unit.is_learned)
    return any(own.isdisjoint(upstream([other], lambda u: u.is_live, 6)) for other in others)


def _reads_alike(queries: list[Unit], keys: list[Unit]) -> bool:
    """Whether both are projected from the same learned tokens, which are not data."""
    tokens = [
        {v.unit for u in path if u.name == "Linear" for v in u.operands} for path in (queries, keys)
    ]
    return bool(tokens[0] & tokens[1])


def _is_alibi(net: Net, bias: Unit, heads: int) -> bool:
    """Whether it is made of positions and a geometric series of slopes, one for each head."""
    if bias.is_learned or heads < 2 or not any(n > 1 and n % heads == 0 for n in bias.spec.shape):
        return False
    ops = list(history(net, bias))
    is_series = any(op.title == "pow" and "right" not in op.settings for op in ops)
    return is_series and any(op.title in COUNTING for op in ops)
