"""Brings the ways of writing one op to one form, so that they count as the same computation.

x.mT, x.transpose(-1, -2), x.permute(0, 2, 1)       transpose, to the axes 0,2,1
x / 2, x * 0.5, 0.5 * x                             mul, by 0.5
x * x, x.square(), x ** 2                           pow, to the power 2
"""

import math
import operator
from collections.abc import Callable

from modelviz.ir.graph import Node
from modelviz.passes.vocabulary import TILED_RANK

Facts = dict[str, str]

_SYNONYMS = {
    "matmul": "mm bmm",
    "add": "add_any",
    "pow": "integer_pow",
    "cat": "concat concatenate",
    "clamp": "clip clamp_min clamp_max",
    "max": "maximum",
    "min": "minimum",
    "abs": "absolute",
    "sigmoid": "special_expit",
    "neg": "negative",
    "gt": "greater",
    "lt": "less",
    "ge": "greater_equal",
    "le": "less_equal",
    "ne": "not_equal",
    "split": "chunk tensor_split split_with_sizes",
    "repeat": "tile",
    "transpose": "permute swapaxes swapdims T t mT movedim moveaxis",
}
_NAMES = {other: name for name, others in _SYNONYMS.items() for other in others.split()}
_PLACES = ("axis", "permutation", "source", "destination")
"""The facts in which a transpose names its axes."""
_POWERS = {"square": "2", "sqrt": "0.5", "rsqrt": "-0.5", "reciprocal": "-1"}
_POSITIONS = {"left": 0, "right": 1, "operand 0": 0, "data": 0, "arg0": 0}
_ON_NUMBERS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": math.pow,
    "sqrt": math.sqrt,
    "rsqrt": lambda number: 1 / math.sqrt(number),
    "log": math.log,
    "neg": operator.neg,
    "tensor": float,
    "asarray": float,
    "convert_element_type": float,
}
_DIGITS = 7
"""Those of float32. `x / sqrt(d)` and `x * d ** -0.5` agree in so many, but not in all."""


def one_form(op: Node, facts: Facts, is_of_one_value: bool) -> tuple[str, Facts]:
    """Returns an op's name and facts. `is_of_one_value` says that it reads one value twice."""
    name = _NAMES.get(op.title, op.title)
    if op.part and name in ("select", "narrow"):
        return "getitem", facts
    if name == "transpose":
        return name, _permutation(op, facts)
    if name in _POWERS or (name == "mul" and is_of_one_value):
        return "pow", facts | {"right": _POWERS.get(name, "2")}
    if op.title == "clamp_max" and not facts:
        return name, {"operands": "self,max"}
    if name in ("max", "min") and facts.keys() == {"left"}:
        return name, {"right": facts["left"]}
    if name == "neg":
        return "mul", facts | {"right": "-1"}
    if len(facts) != 1 or name not in ("add", "sub", "mul", "div"):
        return name, facts
    [(side, text)] = facts.items()
    try:
        number = float(text)
    except ValueError:
        return name, facts
    if (name, side) == ("sub", "right"):
        name, number = "add", -number
    elif (name, side) == ("div", "right") and number and not op.output().is_discrete:
        name, number = "mul", 1 / number
    elif side not in ("left", "right") or name in ("sub", "div"):
        return name, facts
    if name == "add" and number == 0:
        return name, {}
    return name, {"right": str(number) if op.output().is_discrete else f"{number:.{_DIGITS}g}"}


def turn_of(op: Node) -> str:
    """The order of axes that it gives, if it is a transpose of floats and its trace tells."""
    if _NAMES.get(op.title, op.title) != "transpose" or op.output().is_discrete:
        return ""
    if len(op.output().shape) >= TILED_RANK:  # It cuts windows or patches, which a label states.
        return ""
    given = {name: text for name, text in op.facts.items() if name in _PLACES}
    return _permutation(op, given).get("axes", "")


def number_from(op: Node, facts: Facts, operands: dict[int, str]) -> str | None:
    """The result of arithmetic on single floats, such as `sqrt(64)`. None for any other op.

    `operands` has, by position, the texts of those that are not among the facts.
    """
    function, spec = _ON_NUMBERS.get(_NAMES.get(op.title, op.title)), op.output()
    if not function or spec.shape or spec.dtype not in ("float32", "float64"):
        return None
    texts = operands | {_POSITIONS.get(name, -1): text for name, text in facts.items()}
    try:
        number = function(*(float(texts[position]) for position in range(len(texts))))
    except (ArithmeticError, KeyError, TypeError, ValueError):
        return None
    return str(number).removesuffix(".0")


def _permutation(op: Node, facts: Facts) -> Facts:
    """Says for each axis of the result which axis of the operand it is."""
    order = list(range(len(op.output().shape)))
    try:
        given = {name: [order[int(n)] for n in text.split(",")] for name, text in facts.items()}
        if op.title == "permute" or "permutation" in given:
            [order] = given.values()
        elif op.title in ("T", "t"):
            order.reverse()
        elif op.title in ("movedim", "moveaxis"):
            moves = sorted(zip(given["destination"], given["source"], strict=True))
            order = [axis for axis in order if axis not in given["source"]]
            for place, axis in moves:
                order.insert(place, axis)
        else:
            first, second = (-1, -2) if op.title == "mT" else given["axis"]
            order[first], order[second] = order[second], order[first]
    except (KeyError, IndexError, ValueError):  # A trace without facts may not tell the axes.
        return facts
    return {"axes": ",".join(map(str, order))}
