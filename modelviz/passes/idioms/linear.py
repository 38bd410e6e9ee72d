"""A product with a weight matrix, and its bias."""

from itertools import accumulate
from operator import mul

from modelviz.analysis.distribution import flops_on_one_device
from modelviz.ir.graph import NodeKind, Transform
from modelviz.ir.specs import Spec
from modelviz.passes.matching.grouping import group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import LOOKUPS, PRODUCTS
from modelviz.passes.matching.search import following, with_weights
from modelviz.passes.matching.units import Unit, Value
from modelviz.passes.records import Fact, Idiom, Role
from modelviz.passes.vocabulary import is_transform


def find_linear(net: Net, unit: Unit) -> None:
    if unit.op not in PRODUCTS or len(unit.data) > 1 or not (unit.data or unit.spec.shape[1:]):
        return
    given = (v for v in unit.operands if v.unit.is_learned and not v.unit.is_live)
    prepared = [value.spec for value in given if not _is_for_positions(net, unit, value)]
    weight = net.weight(unit) if unit.has_weights or not unit.data else next(iter(prepared), None)
    if weight is None or len(weight.shape) < 2:
        return
    width = _width(net, unit)
    if unit.op == "linear":  # Under a vmap, its FLOPs are those of a batch that its shapes lack.
        width = (unit.spec.shape or (1,))[-1]
    elif width * depth(unit) > weight.size:  # The data has more rows than it had in its scan.
        width = weight.size // depth(unit)
    count = _matrices(net, unit, width)
    facts = Fact("width", width), Fact("groups", count, "{} groups", is_quiet=count == 1)
    with_bias(net, [unit], width, Idiom("Linear", Role.LINEAR, facts))


def _matrices(net: Net, unit: Unit, width: int) -> int:
    """How many it has, each for a part of the data, as in `einsum("tef,efd->ted")`."""
    op, size = next((op for op in unit.ops if op.flops), None), width * depth(unit)
    if not (op and size and unit.data) or op.sharding:
        return 1
    weights = net.weight(unit).size // stacked(net, unit)
    alike = [spec for spec in net.given(op) if spec.size == weights]
    is_stack = len(alike) > (unit.data[0].spec.size == weights) and all(s.shape[2:] for s in alike)
    return max(weights // size, 1) if is_stack else 1


def _is_for_positions(net: Net, product: Unit, value: Value) -> bool:
    """Whether it was looked up or projected for each position, and so is no weight matrix."""
    factors = (spec for op in product.ops if op.flops for spec in net.given(op))
    has_heads = value.spec.shape[2:] or all(spec.shape[2:] for spec in factors)
    return bool(has_heads) and (value.unit.op in LOOKUPS or value.unit.name == "Linear")


def is_projection(unit: Unit) -> bool:
    """Whether it is a linear layer, or a convolution that reads one pixel at a time."""
    return unit.name == "Linear" or (unit.name.startswith("Conv") and unit.fact("kernel") == 1)


def find_split(net: Net, unit: Unit) -> None:
    """Says of a layer, or of the activation after it, that its features go separate ways."""
    layer = unit.source if unit.role == Role.ACTIVATION else unit
    if not (unit.idiom and layer and layer.role in (Role.LINEAR, Role.CONV)) or unit.reader:
        return
    found = {value.part[-1] if value.part else ("", 0) for value in unit.as_read}
    if len(found) < 2 or ("", 0) in found or any(fact.name == "split" for fact in unit.idiom.facts):
        return
    parts = sorted(found, key=lambda part: (net.steps[part[0]].order, part[1]))
    whole = net.given(net.ops_of(net.steps[parts[0][0]])[0])[0].shape
    shapes = (net.steps[name].output(port).shape for name, port in parts)
    sizes = [
        new for s in shapes for old, new in zip(whole, s, strict=False) if new < old == layer.width
    ]
    if not sizes and _has_axis_for_parts(net, unit, [net.steps[k].output(p) for k, p in parts]):
        sizes = [unit.width // len(parts)] * len(parts)
    is_by_width = len(sizes) == len(parts) and sum(sizes) == layer.width
    how = " + ".join(map(str, sizes)) if len(set(sizes)) > 1 else f"in {len(sizes)}"
    if is_by_width and not unit.idiom.then and layer is unit:
        say_split(unit, how)
    elif unit.block:  # The quiet fact gives its line the shape of a part.
        then = *unit.idiom.then, *[f"split {how}"] * is_by_width
        facts = *unit.idiom.facts, Fact("split", len(parts), is_quiet=True)
        unit.block.idiom = unit.idiom._replace(facts=facts, then=then)


def _has_axis_for_parts(net: Net, unit: Unit, parts: list[Spec]) -> bool:
    """Whether each part is one entry along an axis that its weight has, and its data has not."""
    count, whole = len(parts), unit.spec.shape
    rows = unit.data[0].spec.shape if unit.data else ()
    if count in rows or not whole.count(count) == net.weight(unit).shape.count(count) == 1:
        return False
    rest = [size for size in whole if size not in (1, count)]
    return all([size for size in part.shape if size != 1] == rest for part in parts)


def say_split(unit: Unit, how: str) -> None:
    if unit.block and (idiom := unit.idiom) and not idiom.then:
        unit.block.idiom = idiom._replace(facts=(*idiom.facts, Fact("split", how, "split {}")))


def with_bias(net: Net, units: list[Unit], width: int, idiom: Idiom) -> None:
    """Groups the units of a layer, with the sum after them if that adds a number a channel."""
    last = units[-1]
    bias = following(last, lambda unit: unit.op == "add" and unit.source is last)[:1]
    added = [net.weight(unit) for unit in with_weights(bias) if unit.has_weights]
    added += [v.spec for unit in bias for v in unit.operands if v.unit.step.kind == NodeKind.STATE]
    added += [v.spec for unit in bias for v in unit.operands if v.unit.step.id in net.late]
    is_bias = any(spec.size in (width, width * stacked(net, last)) for spec in added)
    options = [with_weights(units + bias)] if is_bias and len(last.step.weights) < 2 else []
    group_first(
        net, [*options, with_weights(units), units, [u for u in units if u.has_weights]], idiom
    )


def stacked(net: Net, unit: Unit) -> int:
    """The rounds of the scan around a unit, each of which may have its own slice of a weight."""
    scans = (b for b in net.tree.around(unit.step.id) if is_transform(b, Transform.SCAN))
    return next((scan.repeat for scan in scans), 1)


def depth(unit: Unit) -> int:
    """How many terms each element of a product sums, or 0 if its FLOPs do not tell."""
    work = [op for op in unit.ops if op.flops and op.output().size]
    return flops_on_one_device(work[0]) // (2 * work[0].output().size) if work else 0


def _width(net: Net, unit: Unit) -> int:
    """How many results each row of the data gives. The last axis may be something else."""
    rows = unit.data[0].spec.size // depth(unit) if unit.data and depth(unit) else 0
    result = next((op.output() for op in unit.ops if op.flops), unit.spec)
    shape, rounds = unit.data[0].spec.shape if rows else (), stacked(net, unit)
    if shape[:-1] == (rounds, *result.shape[:-1]):  # Each round of a scan gets one entry of it.
        rows //= rounds
    if rows and any(op.sharding for op in unit.ops):  # The data may enter a shard_map whole.
        rows = max(n for n in accumulate(result.shape[:-1], mul, initial=1) if n and rows % n == 0)
    return result.size // rows if rows and result.size % rows == 0 else (result.shape or (1,))[-1]
