"""The names of losses: a library's function, or the one term of a train step's loss."""

import math
import re
from functools import lru_cache
from itertools import zip_longest

from modelviz.ir.traverse import reach
from modelviz.passes.matching.axes import axes_of
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import LOOKUPS, MASKING, PRODUCTS, SUMS, names
from modelviz.passes.matching.search import history
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role, Step
from modelviz.wording import listed

_ENTROPY, _LIKELIHOOD, _SQUARES = "cross-entropy", "negative log-likelihood", "squared error"
_LOSSES = {
    r"binary_cross_entropy|sigmoid_.*cross_entropy": "binary cross-entropy",
    r"gaussian_nll": f"Gaussian {_LIKELIHOOD}",
    r"poisson_nll": f"Poisson {_LIKELIHOOD}",
    r"cross_entropy": _ENTROPY,
    r"nll_loss": _LIKELIHOOD,
    r"mse_loss|l2_loss|squared_error": _SQUARES,
    r"huber|smooth_l1": "Huber",
    r"l1_loss": "absolute error",
    r"kl_div": "KL divergence",
    r"ctc_loss": "CTC",
}
"""By a pattern for the name of the library's function. The first that matches holds."""
_OF_DIFFERENCES = (_SQUARES, "Huber", "absolute error")
_AVERAGING = SUMS | LOOKUPS | MASKING | names("mul div neg one_hot")


def find_loss(net: Net, unit: Unit) -> None:
    if unit.op and _named_op(unit.op):
        name = _library_loss(net, unit)
        group(net, [unit], Idiom(f"{name} loss{_broadcast(net, name, unit)}", Role.POOL))


def loss_idiom(net: Net, steps: list[Step]) -> Idiom:
    """For the steps of a train step's loss. One of several terms lists those that have a name."""
    steps = _without_metrics(net, steps)
    if name := _single_term(net, steps):
        return Idiom(name, Role.POOL)
    units = (net.units[step.id] for step in steps if step.id in net.units)
    terms = listed([*dict.fromkeys(filter(None, (_library_loss(net, unit) for unit in units)))], 3)
    return Idiom("loss", Role.POOL, (Fact("terms", terms, "including {}", is_quiet=not terms),))


def _without_metrics(net: Net, steps: list[Step]) -> list[Step]:
    """A step of the loss gives the backward pass a value, or lies before or after one that does."""
    own = {step.id for step in steps}
    before, after = ({name: near[name] for name in own} for near in (net.before, net.after))
    read = (name for name in own & net.learned if not net.late.isdisjoint(after[name]))
    counted = reach(reach(read, after) & own, before)
    return [step for step in steps if step.id in counted]


def _single_term(net: Net, steps: list[Step]) -> str:
    """The name of a loss if it has a single term, or ""."""
    units = [net.units[step.id] for step in steps if step.id in net.units]
    units = sorted((unit for unit in units if unit.is_learned), key=lambda unit: unit.rank)
    terms = [unit for unit in units if unit.op not in _AVERAGING]
    if not terms:
        return ""
    *earlier, last = terms
    after = [unit for unit in units if unit.rank > last.rank]
    # Where only the gradient is used, nothing reads the last steps, and they are no units.
    tail = [step for step in steps if step.order > last.step.order and step.id in net.learned]
    factors = {
        name for step in tail if step.title in ("mul", "div") for name in net.before[step.id]
    }
    signed = [step for step in steps if step.id in factors and step.id not in net.learned]
    if sum(map(_negates, tail + signed)) % 2 != (last.op == "log_softmax"):
        return ""
    name = _ENTROPY if last.op == "log_softmax" else _library_loss(net, last)
    if name == _ENTROPY and any(map(_compares_examples, terms)):
        return f"{_ENTROPY} of similarities"
    products = (unit for unit in after if unit.op in ("mul", "div"))
    if any(_learned_operands(unit) > 1 for unit in products):
        return ""
    if last.is_square and [unit.op for unit in earlier] == ["sub"]:
        return _squared_error(net, earlier[0], last)
    if last.op == "log_softmax" and not earlier:
        return _written_entropy(last, after) if after or not tail else _ENTROPY
    is_alone = not earlier or (name == _ENTROPY and [u.op for u in earlier] == ["log_softmax"])
    return name + _broadcast(net, name, last) if is_alone else ""


def _negates(step: Step) -> bool:
    numbers = [number.value for number in step.numbers if number.op == "mul"]
    is_negative = math.prod(numbers) < 0 or step.settings.get("right", "").startswith("-")
    return step.title in ("neg", "negative") or (step.title in ("mul", "div") and is_negative)


@lru_cache(maxsize=1024)
def _named_op(op: str) -> str:
    return next((name for pattern, name in _LOSSES.items() if re.search(pattern, op)), "")


def _library_loss(net: Net, unit: Unit) -> str:
    """`nll_loss` takes no logarithm itself."""
    name = _named_op(unit.op)
    before = (op.title for op in history(net, unit, 8)) if name == _LIKELIHOOD else ()
    return name if {"log_softmax", "log"}.isdisjoint(before) else _ENTROPY


def _broadcast(net: Net, name: str, difference: Unit) -> str:
    """The words for results of [8, 1] that are held against targets of [8]."""
    op = next((op for op in difference.ops if op.title == "sub"), difference.ops[-1])
    shapes = (reversed(spec.shape) for spec in net.given(op))
    size = math.prod(map(max, zip_longest(*shapes, fillvalue=1)))
    is_spread = difference.data[1:] and all(value.spec.size < size for value in difference.data)
    return ", broadcast to all pairs" if is_spread and name in _OF_DIFFERENCES else ""


def _learned_operands(unit: Unit) -> int:
    """A count of tokens has nothing learned in it."""
    learned = [value for value in unit.operands if value.origin.is_learned]
    return sum(not value.spec.is_discrete for value in learned)


def _squared_error(net: Net, difference: Unit, square: Unit) -> str:
    """Neither the square of a mean error is one, nor a variance, as `(y - y.mean()) ** 2`."""
    sides = [value.origin for value in difference.data]
    is_variance = any(v.origin in sides for side in sides if side.op == "mean" for v in side.data)
    if [value.origin for value in square.data] != [difference] or is_variance:
        return ""
    return _SQUARES + _broadcast(net, _SQUARES, difference)


def _written_entropy(logs: Unit, after: list[Unit]) -> str:
    """Targets pick among the logarithms. Floats that scale the picked ones are weights, as the
    advantages of a policy gradient are. Those that are counted too are a mask."""
    rank = len(logs.spec.shape)
    given = [(unit, value) for unit in after for value in unit.operands]
    outside = [(unit, value) for unit, value in given if not value.origin.is_learned]
    if not outside or (rank > 1 and any(axes_of(op, rank) == {0} for op in logs.ops)):
        return ""
    picked = (v for unit, v in outside if unit.op == "mul" and unit.spec.size < logs.spec.size)
    floats = (v.origin for v in picked if v.origin.is_live and not v.origin.spec.is_discrete)
    is_weighted = any(all(user.op not in SUMS for user in unit.users) for unit in floats)
    return "weighted " * is_weighted + _ENTROPY


def _compares_examples(unit: Unit) -> bool:
    """Whether it multiplies each of a batch's results with each, as a contrastive loss does."""
    is_square = len(unit.spec.shape) == 2 and len(set(unit.spec.shape)) == 1
    are_results = bool(unit.data) and all(value.unit.is_learned for value in unit.operands)
    return unit.op in PRODUCTS and is_square and are_results and not unit.has_weights
