"""The small phrases that labels are made of."""

import re
from collections import Counter
from collections.abc import Sequence

from modelviz.ir.graph import NodeKind
from modelviz.ir.specs import Spec
from modelviz.passes.records import Block, Fact, Item, Step
from modelviz.passes.vocabulary import is_call
from modelviz.view.choice import runs_of

LONGEST_TITLE, LONGEST_LINE = 40, 72
"""In characters. Longer text is cut in the middle, and the tooltip has it whole."""
_SETTINGS = {"kernel": "{}", "stride": "stride {}", "dilation": "dilation {}"}
_SETTINGS |= {"groups": "{} groups", "heads": "{} heads", "rate": "{}", "equation": "{}"}
_SETTINGS |= {"causal": "causal", "layers": "{} layers", "bidirectional": "bidirectional"}
_ORDINALS = {2: "second", 3: "third", 4: "fourth", 5: "fifth", 6: "sixth"}
_MOST_VALUES = 5
"""More different values than this are given as their least and their greatest."""


def joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def shape_text(spec: Spec) -> str:
    return f"[{', '.join(spec.axes)}]" if spec.axes else "scalar" * bool(spec)


def value_text(value: int | str) -> str:
    return f"{value:,}" if isinstance(value, int) and value >= 10_000 else str(value)


def fact_text(fact: Fact) -> str:
    return fact.form.format(value_text(fact.value))


def series_text(facts: Sequence[Fact], noun: str) -> str:
    """What one fact is over blocks in a row, as in "every second layer: window 4096"."""
    loud = [fact for fact in facts if not fact.is_quiet]
    if not loud:
        return ""
    values = [value for value, _ in runs_of([fact.value for fact in loud])]
    distinct = list(dict.fromkeys(values))
    if len(distinct) == 1:
        text = fact_text(loud[0])
    elif len(values) <= _MOST_VALUES or len(distinct) == 2:
        listed = values if len(values) <= _MOST_VALUES else distinct
        text = ("/" if "{0}" in loud[0].form else ", ").join(
            fact_text(loud[0]._replace(value=v)) if "{0}" in loud[0].form else value_text(v)
            for v in listed
        )
        text = text if "{0}" in loud[0].form else loud[0].form.format(text)
        text += " by turns" * (listed is distinct)
    else:
        order = sorted(distinct) if all(isinstance(v, int) for v in distinct) else distinct
        text = loud[0].form.format(f"{value_text(order[0])} … {value_text(order[-1])}")
    places = [place for place, fact in enumerate(facts) if not fact.is_quiet]
    return text if len(loud) == len(facts) else f"{_which(places, len(facts), noun)}: {text}"


def _which(places: list[int], count: int, noun: str) -> str:
    for period, ordinal in _ORDINALS.items():
        for start in range(period if count >= 2 * period or count == 2 else 0):
            if places == list(range(start, count, period)) and (start or count > 2):
                return f"every {ordinal} {noun}"
            if (
                places == [place for place in range(count) if place % period != start]
                and period > 2
            ):
                return f"all but every {ordinal} {noun}"
    if len(runs_of([place in places for place in range(count)])) == 2:
        which = "first" if places[0] == 0 else "last"
        return f"{which} {len(places)}" if places[1:] else which
    return f"{len(places)} of {count}"


def settings_text(item: Item) -> str:
    shown = [form.format(item.settings[k]) for k, form in _SETTINGS.items() if k in item.settings]
    if item.settings.get("kernel", "").isdigit():
        shown[0] = f"kernel {shown[0]}"
    return ", ".join(shown)


def last_name(name: str) -> str:
    """The last part of a path, with the one before if it is a mere number."""
    parts = name.replace("/", ".").split(".")
    return ".".join(parts[-2:] if parts[-1].isdigit() else parts[-1:]) or name


def contents_text(block: Block, most: int = 44) -> str:
    """What a closed box holds: its modules by class or, if it has none, its ops."""
    modules: Counter[str] = Counter()
    ops: dict[str, int] = {}
    todo = block.items()[::-1]
    while todo:
        item = todo.pop()
        inner = item.layer if isinstance(item, Step) else item
        if not inner:
            ops |= {item.title: 1} if item.kind in (NodeKind.OP, NodeKind.RANDOM) else {}
        elif inner is not item and inner.idiom:
            modules[inner.idiom.name] += 1
        elif is_call(inner) and inner.path != block.path and not re.match("Sequential", inner.type):
            modules[inner.type] += 1
        else:
            todo += reversed(inner.items())
    names = [name if n == 1 else f"{n} {name}" for name, n in (modules or ops).items()]
    while len(", ".join(names)) > most and len(names) > 3:
        names[-2:] = ["…"]
    return ", ".join(names)
