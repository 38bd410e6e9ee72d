"""Tells a rotation from the slips that have its wiring: a lost sign, or halves left in place."""

import re

from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import JOINS, LAYOUT
from modelviz.passes.matching.search import history
from modelviz.passes.matching.units import Unit, Value


def has_wrong_signs(halves: list[Unit]) -> bool:
    """Of `a·cos − b·sin` and `a·sin + b·cos`. If the four products read two tables, so that no
    third holds a sign, an odd number of them must be taken away."""
    products = [value.unit for half in halves for value in half.operands]
    read = [value for product in products for value in product.operands]
    minus = sum(unit.op == "sub" for unit in halves)
    minus += sum(value.unit.op == "neg" and value.unit.is_learned for value in read)
    tables = {value.key for value in read if not value.unit.is_learned}
    return len(products) == 4 and len(tables) == 2 and not minus % 2


def has_wrong_swap(net: Net, join: Unit) -> bool:
    """Of the join in `x·cos + concat(−b, a)·sin`. With no sign there, the table must have it."""
    if join.op not in JOINS or len(join.operands) != 2 or not (product := join.reader):
        return False
    parts = [(*v.unit.operands, v)[0] if v.unit.op == "neg" else v for v in join.operands]
    minus = sum(value.unit.op == "neg" for value in join.operands)
    tables = (value.unit for value in product.operands if value.unit is not join)
    is_unsigned = not minus and product.op == "mul" and all(_is_wave(net, t) for t in tables)
    first, second = (_start(net, part) for part in parts)
    return minus == 2 or is_unsigned or first < second


def _is_wave(net: Net, table: Unit) -> bool:
    """Whether it is a sine as it was computed."""
    return next((op.title for op in history(net, table) if op.title not in LAYOUT), "") == "sin"


def _start(net: Net, value: Value) -> int:
    """Which output of a split it is, or where its slice starts on the last axis that is cut."""
    name, port = next(iter(value.part), ("", 0))
    start = re.search(r"(\d*)(:\d*)*\]$", net.steps[name].part) if name else None
    return int(start[1]) if start and start[1] else port
