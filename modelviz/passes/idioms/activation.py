"""Activations, by their op or by the values of a formula that is written out."""

import math
import operator
from collections.abc import Callable
from functools import lru_cache

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import names
from modelviz.passes.matching.search import back_to_one, history, is_closed, upstream
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

_USUAL = """ReLU ReLU6 LeakyReLU PReLU RReLU ELU SELU CELU GELU SiLU Mish GLU Sigmoid Tanh Softmax
LogSoftmax LogSigmoid Softplus Softsign Hardswish Hardsigmoid Hardtanh"""
_NAMES = {name.lower(): name for name in _USUAL.split()} | {"hardsilu": "Hardswish"}


def _sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


def _gelu(x: float) -> float:
    return x * (1 + math.erf(x / math.sqrt(2))) / 2


def _relu6(x: float) -> float:
    return min(max(x, 0), 6)


_UNARY: dict[str, Callable[[float], float]] = {
    **{name: getattr(math, name) for name in ("tanh", "erf", "erfc", "exp", "log", "log1p")},
    **{"sigmoid": _sigmoid, "relu6": _relu6, "neg": operator.neg, "square": lambda x: x * x},
    "relu": lambda x: max(x, 0),
    "softplus": lambda x: math.log1p(math.exp(x)),
}
_BINARY: dict[str, Callable[[float, float], float]] = {
    **{"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv},
    **{"pow": math.pow, "max": max, "maximum": max, "min": min, "minimum": min},
}
_FORMULAS: dict[str, Callable[[float], float]] = {
    "GELU": _gelu,
    "QuickGELU": lambda x: x * _sigmoid(1.702 * x),
    "SiLU": lambda x: x * _sigmoid(x),
    "Mish": lambda x: x * math.tanh(math.log1p(math.exp(x))),
    "Hardswish": lambda x: x * _relu6(x + 3) / 6,
    "Hardsigmoid": lambda x: _relu6(x + 3) / 6,
    "ReLU": lambda x: max(x, 0),
    "ReLU6": _relu6,
    "ReLU²": lambda x: max(x, 0) ** 2,
    "Sigmoid": _sigmoid,
}
_POINTS = (-4.0, -2.0, -0.5, 0.7, 2.0, 7.0)
_FAR = 100.0
"""Beyond any cap that is put on an activation."""
_TOLERANCE = 2e-3
"""GELU's tanh form is within this of the exact one, and QuickGELU is not."""
_Line = tuple[str, tuple[int, ...], float | None, float | None]
"""An op, the earlier lines that it reads (0 for x), and the numbers on its left and right."""
_LAST = names("mul div max maximum min minimum pow square")
_CLIPS = names("hardtanh clip clamp")
_MOST_GAIN = 2
"""The usual rectifiers need between 1.2 and 1.8. A greater factor has another purpose."""


def find_activation(net: Net, unit: Unit) -> None:
    name = _NAMES.get(unit.op.replace("_", ""))
    is_clip = unit.op in _CLIPS and len(unit.operands) == 1 and not unit.spec.is_discrete
    if is_clip and _bounds(unit) == (0, 6):
        name = "ReLU6"
    if name:
        group(net, [unit], Idiom(name, Role.ACTIVATION))


def _bounds(clip: Unit) -> tuple[float | None, ...]:
    """JAX takes the maximum with the lower one, and then the minimum with the upper one."""
    ops = [op.title for op in clip.ops if op.title in ("max", "min")]
    is_by_ops = ops == ["max", "min"] and clip.step.facts.get("operand 0") == "0; 6"
    return (0, 6) if is_by_ops else (clip.number("min"), clip.number("max"))


def find_scaled_activation(net: Net, unit: Unit) -> None:
    """A rectifier with the gain that makes up for the variance which it takes."""
    gain = unit.reader if unit.name.endswith(("ReLU", "ELU", "SiLU")) else None
    if gain and gain.is_scaling and 1 < gain.factor < _MOST_GAIN:
        group(net, [unit, gain], Idiom(f"{unit.name} × {gain.factor:.4g}", Role.ACTIVATION))


def find_formula(net: Net, unit: Unit) -> None:
    """Runs the scalar arithmetic that ends here on a few numbers, and compares the results.

    So `x * sigmoid(x)` and `x / (1 + exp(-x))` are both SiLU, and `x * sigmoid(y)` is not.
    """
    if unit.op not in _LAST or not _is_scalar_op(unit):
        return
    steps = sorted(upstream([unit], _is_scalar_op, 12), key=lambda step: step.rank)
    for start in range(len(steps)):
        units = steps[start:]
        given = {v.key for step in units for v in step.operands if v.unit not in units}
        if len(given) == 1 and is_closed(units, unit) and (name := _name_of(net, units)):
            cap = (Fact("cap", f"{units[0].number('right'):g}"),) if name == "soft cap" else ()
            group(net, units, Idiom(name, Role.ACTIVATION, cap))
            return


def find_softmax(net: Net, unit: Unit) -> None:
    """`exp(x) / sum(exp(x))`, with or without first taking the largest from x."""
    if unit.op != "div" or [value.unit.op for value in unit.operands] != ["exp", "sum"]:
        return
    power, total = (value.unit for value in unit.operands)
    units, shift = [unit, total, power], power.source
    if shift and shift.op == "sub":
        units += back_to_one(shift, lambda other: other.op in ("max", "amax"))[0]
    if total.source is power and is_closed(units, unit):
        group(net, units, Idiom("Softmax", Role.ACTIVATION))


def _is_scalar_op(unit: Unit) -> bool:
    return (unit.op in _UNARY or unit.op in _BINARY) and not unit.has_weights


def _program(net: Net, units: list[Unit]) -> tuple[_Line, ...]:
    lines, places = [], {unit: place for place, unit in enumerate(units, 1)}
    for unit in units:
        left, right = unit.number("left"), unit.number("right")
        if unit.op == "mul" and left is right is None:
            right = _root(net, unit)
        given = (places.get(value.unit, 0) for value in unit.operands)
        lines.append((unit.op, tuple(n * (n < places[unit]) for n in given), left, right))
    return tuple(lines)


def _name_of(net: Net, units: list[Unit]) -> str:
    try:
        return _name_of_program(_program(net, units))
    except (ArithmeticError, ValueError):
        return ""


@lru_cache(maxsize=256)
def _name_of_program(lines: tuple[_Line, ...]) -> str:
    results = [_run(lines, x) for x in _POINTS]
    for name, formula in _FORMULAS.items():
        if all(abs(formula(x) - y) < _TOLERANCE for x, y in zip(_POINTS, results, strict=True)):
            return name * math.isclose(_run(lines, _FAR), formula(_FAR), rel_tol=_TOLERANCE)
    first = lines[0][-1] or 0
    is_cap = [line[0] for line in lines] == ["div", "tanh", "mul"] and first > 1
    return "soft cap" if is_cap and abs(first * math.tanh(7 / first) - results[-1]) < 0.01 else ""


def _run(lines: tuple[_Line, ...], x: float) -> float:
    values = [x]
    for op, operands, left, right in lines:
        given = [values[place] for place in operands]
        if op in _BINARY and len(given) == 1:
            given = [given[0] if left is None else left, given[0] if right is None else right]
        if len(given) != 1 + (op in _BINARY):
            raise ValueError(op)
        values.append(_BINARY[op](*given) if given[1:] else _UNARY[op](*given))
    return values[-1]


def _root(net: Net, unit: Unit) -> float | None:
    """The value of a factor such as `jnp.sqrt(2 / jnp.pi)`, which is an op in a trace."""
    roots = (op for op in history(net, unit, 6) if op.title == "sqrt" and "operand 0" in op.facts)
    return next((math.sqrt(float(op.facts["operand 0"])) for op in roots), None)
