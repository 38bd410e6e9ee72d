"""Says in the user's terms why two steps are not the same computation.

`passes/equality/sameness.py` only tells that they differ. The cause is in the facts of the traced
ops that they stand for, or of the constants that were computed for them.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from modelviz.compare.detail import NONE, Detail, What
from modelviz.compare.version import Version
from modelviz.ir.facts import MASK, PART, STORED, VALUE
from modelviz.ir.graph import Node, NodeKind
from modelviz.passes.records import Step
from modelviz.passes.vocabulary import PLUMBING, op_name

_NUMBERS = re.compile(r"left|right|operand \d+|value|fill_value|other")
_IS_DIGEST = re.compile("[0-9a-f]{16}").fullmatch
_NEVER_DEFAULT = ("ops", "constant", PART, MASK, "rate")
"""Any other fact is an argument, which a trace leaves out where it has its default."""
_MOST_CAUSES = 3
"""More would not keep a change on one line."""


def named_causes(
    old: Version, before: Sequence[Step], new: Version, after: Sequence[Step]
) -> list[Detail]:
    """Returns the masks and dropout rates that differ. Every release records those alike."""
    found = []
    for name in (MASK, "rate"):
        first, second = (", ".join(sorted(_values(steps, name))) for steps in (before, after))
        if first != second and name == MASK:
            what = What.ATTENTION_MASK if any(map(new.is_attention, after)) else name
            found.append(
                Detail(what, first or _unnamed(old, before), second or _unnamed(new, after))
            )
        elif first != second:
            found.append(Detail(name, first or NONE, second or NONE))
    return found


def _unnamed(version: Version, steps: Sequence[Step]) -> str:
    """A triangle that hides its diagonal has no name, and is a mask all the same."""
    made = {op.call or op.title for op in version.ops_behind(steps)}
    return NONE if made.isdisjoint(("tril", "triu")) else "another triangle"


def other_causes(*ops: list[Node]) -> list[Detail]:
    """Returns at least one way in which old and new ops differ: name, argument or contents."""
    names = [Counter(op_name(op) for op in side if _is_significant(op)) for side in ops]
    found = _differences("ops", *names) if names[0].keys() != names[1].keys() else []
    found = found or fact_differences(*ops) or _differences("ops", *names)
    return found[:_MOST_CAUSES] or [Detail(What.OPERANDS, "as they were", "otherwise")]


def fact_differences(
    *ops: list[Node], keeps: Callable[[str, str], bool] = lambda name, text: name != STORED
) -> list[Detail]:
    """Compares those facts of old and new ops of which `keeps` accepts every value."""
    old, new = map(_facts, ops)
    names = [n for n in old | new if all(keeps(n, text) for text in old[n] | new[n])]
    return [detail for name in names for detail in _differences(name, old[name], new[name])]


def _values(steps: Iterable[Step], name: str) -> set[str]:
    return {step.facts[name] for step in steps if name in step.facts}


def _is_significant(op: Node) -> bool:
    return op.kind == NodeKind.OP and (op.title not in PLUMBING or op.title.endswith("ones"))


def _facts(ops: Iterable[Node]) -> dict[str, Counter[str]]:
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for op in ops:
        for name, text in (op.facts | ({PART: op.part} if op.part else {})).items():
            if name == VALUE and _IS_DIGEST(text):
                name = f"{What.CONTENTS} {op.title}"
            found["constant" if _NUMBERS.fullmatch(name) else name][text] += 1
    return found


def _differences(what: str, before: Counter[str], after: Counter[str]) -> list[Detail]:
    sides = [[*before - after], [*after - before]]
    if not any(sides):
        return []
    short = [[_rounded(text) for text in side] for side in sides]
    first, second = (
        ", ".join(side[:_MOST_CAUSES]) for side in (sides if short[0] == short[1] else short)
    )
    missing = NONE if what in _NEVER_DEFAULT or what.startswith(What.CONTENTS) else "default"
    return [Detail(what, first or missing, second or missing)]


def _rounded(text: str) -> str:
    try:
        number = float(text)
    except ValueError:
        return text
    return f"{number:.4g}" if "." in text and math.isfinite(number) else text
