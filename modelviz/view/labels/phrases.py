"""The small phrases that labels are made of."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from functools import lru_cache
from itertools import groupby, pairwise
from operator import le
from typing import NamedTuple, TypeVar

from modelviz.ir.graph import NodeKind
from modelviz.ir.specs import Spec
from modelviz.passes.idioms.mlp import GATE
from modelviz.passes.idioms.patches import PATCHES
from modelviz.passes.records import Block, Fact, Idiom, Item, Role, block_of, idiom_of
from modelviz.passes.vocabulary import is_call

T = TypeVar("T")

LONGEST_TITLE, LONGEST_LINE = 40, 72
"""In characters. Longer text is cut in the middle, and the tooltip has it whole."""
_SETTINGS = {"kernel": "{}", "stride": "stride {}", "dilation": "dilation {}"}
_SETTINGS |= {"groups": "{} groups", "heads": "{} heads", "rate": "{}", "equation": "{}"}
_SETTINGS |= {"causal": "causal", "layers": "{} layers", "bidirectional": "bidirectional"}
_ORDINALS = {2: "second", 3: "third", 4: "fourth", 5: "fifth", 6: "sixth"}
_MINOR_ROLES = (Role.NORM, Role.ACTIVATION, Role.RANDOM)
"""The first to be left out of a long list of what a box holds."""
_WRAPPER = r"Sequential|Func$"
"""Classes that say nothing of what they hold."""
_SERIES = 3
"""So many values show the rule of a series."""
_MOST_VALUES = 5
"""More different values than this are given as their least and their greatest."""


def joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def shape_text(spec: Spec) -> str:
    return f"[{', '.join(spec.axes)}]" if spec.axes else "scalar" * bool(spec)


def ordinal(number: int) -> str:
    suffixes = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def value_text(value: int | str) -> str:
    return f"{value:,}" if isinstance(value, int) and value >= 10_000 else str(value)


class Phrase(NamedTuple):
    text: str = ""
    where: str = ""
    """Which blocks of a row it holds for, as in "every second layer", unless it holds for all."""
    start: int = 0
    """The place of the first of those."""


def series_phrase(facts: Sequence[Fact], noun: str = "layer") -> Phrase:
    """What one fact is over blocks in a row, of which each is called `noun`."""
    places = [place for place, fact in enumerate(facts) if not fact.is_quiet]
    if not places:
        return Phrase()
    loud = [facts[place] for place in places]
    usual = {fact.value for fact in facts if fact.is_quiet and fact.name == "dilation"}
    if usual == {1} and len({*loud}) >= _SERIES and len(runs_of(facts)) == len(facts):
        loud, places = [*facts], [*range(len(facts))]  # 1 belongs in the series 1, 2, 4, 8.
    changes = [fact for fact, _ in runs_of(loud)]
    distinct = list(dict.fromkeys(changes))
    if len(changes) > 2 and len(loud) <= _MOST_VALUES:  # One for each block.
        changes = loud
    is_back_and_forth = len(distinct) == 2 and changes[3:] and loud[_MOST_VALUES:]
    if len(changes) <= _MOST_VALUES and not is_back_and_forth:
        text = _listed(changes, " then " if len(changes) == 2 else ", ")
    elif len(distinct) == 2:
        is_regular = any(loud[period:] == loud[:-period] for period in range(2, len(loud) // 2 + 1))
        text = f"{_listed(distinct, ' and ')} by turns" if is_regular else _listed(distinct, " or ")
        text = _with_exception(loud, noun) * (len(loud) == len(facts)) or text
    else:
        text = _long_series(loud, distinct)
    if len(places) == len(facts):
        return Phrase(text)
    return Phrase(text, which_of(places, len(facts), noun), places[0])


def _with_exception(facts: list[Fact], noun: str) -> str:
    """As in "C = 256 (512 in every sixth layer)", if the rarer of two values is that regular."""
    (usual, count), (rare, fewer) = Counter(facts).most_common()
    where = periodic_text([n for n, fact in enumerate(facts) if fact == rare], len(facts), noun)
    other = value_text(rare.value) if "=" in rare.form else _listed([rare], "")
    return f"{_listed([usual], '')} ({other} in {where})" * bool(where and count > fewer + 1)


def fan_phrase(facts: Sequence[Fact], noun: str) -> Phrase:
    """What one fact is over branches side by side, which come in no order."""
    distinct = sorted(dict.fromkeys(facts), key=_sizes)
    if not distinct[1:] or any(fact.is_quiet for fact in facts):
        return series_phrase(facts, noun)
    return Phrase(_range(distinct) if distinct[_MOST_VALUES:] else _listed(distinct, " or "))


def _long_series(facts: list[Fact], distinct: list[Fact]) -> str:
    """As in "1, 2, 4 … 512", "1, 3, 9, repeated" or, if they have no order, "8 to 97"."""
    is_cycle = distinct != facts == distinct * (len(facts) // len(distinct))
    again = ", repeated" * is_cycle
    if is_cycle and len(distinct) <= _MOST_VALUES:
        return _listed(distinct, ", ") + again
    sizes = [_sizes(fact) for fact in (distinct if is_cycle else facts)]
    if sizes not in (sorted(sizes), sorted(sizes, reverse=True)) or any(s[1:] for s in sizes):
        return _range(distinct)
    doubles = all(later == [2 * size for size in one] for one, later in pairwise(sizes))
    if not doubles or distinct[0].form.count("{") > 1:
        return _listed([distinct[0], distinct[-1]], " … ") + again
    start = distinct[0]._replace(value=", ".join(value_text(f.value) for f in distinct[:_SERIES]))
    return _listed([start, distinct[-1]], " … ") + again


def _range(facts: list[Fact]) -> str:
    """As in "50×8 to 900×8", if one of them is the least in each of its sizes and one the most."""
    ordered = sorted(facts, key=_sizes)
    least, most = _sizes(ordered[0]), _sizes(ordered[-1])
    is_ranged = least and all(
        len(own) == len(least) == len(most) and all(map(le, least, own)) and all(map(le, own, most))
        for own in map(_sizes, facts)
    )
    return _listed([ordered[0], ordered[-1]], " to ") if is_ranged else "of various sizes"


def _sizes(fact: Fact) -> list[float]:
    """The numbers in its value: one for a rate, and two for a table."""
    found = re.findall(r"\d+(?:\.\d+)?(?:e-?\d+)?", str(fact.value).replace(",", ""))
    return [*map(float, found)]


def _listed(facts: list[Fact], joiner: str) -> str:
    """Their values in one form, as in "stride 2 then 1", or else each in its own."""
    form, *others = {fact.form for fact in facts}
    if others or form.count("{") > 1:  # As in 3×3.
        return joiner.join(fact.form.format(value_text(fact.value)) for fact in facts)
    return form.format(joiner.join(value_text(fact.value) for fact in facts))


def periodic_text(places: list[int], count: int, noun: str, among: Set[int] | None = None) -> str:
    """As in "every second layer", if these places among so many are that regular. Only those
    that it is `among` count, if that is given."""
    every = [place for place in range(count) if among is None or place in among]
    for period, nth_word in _ORDINALS.items():
        for start in range(period) if count >= 2 * period else [1] * (count == period == 2):
            nth = [place for place in every if place % period == start]
            if places == nth:
                return f"every {nth_word} {noun}"
            if period > 2 and places == sorted(set(every) - set(nth)):
                return f"all but every {nth_word} {noun}"
    return ""


def which_of(places: list[int], count: int, noun: str) -> str:
    """As in "first 3" or "every second layer", for these places among so many."""
    if text := periodic_text(places, count, noun):
        return text
    if places in (list(range(len(places))), list(range(count - len(places), count))):
        which = "first" if places[0] == 0 else "last"
        return f"{which} {len(places)}" if places[1:] else which
    return f"{len(places)} of {count}"


def facts_lines(phrases: Iterable[Phrase]) -> list[str]:
    """A line for what holds throughout, which may be empty, and one for each other case."""
    texts: dict[str, list[str]] = {"": []}
    phrases = list(phrases)
    for text, where, start in phrases:
        if any(other.where == where and other.start != start for other in phrases):
            where += f" from the {ordinal(start + 1)}"
        texts.setdefault(where, []).extend([text] * bool(text))
    return [f"{where}: " * bool(where) + ", ".join(part) for where, part in texts.items()]


def runs_of(values: Iterable[T]) -> list[tuple[T, int]]:
    """Each value with the number of times that it occurs in a row."""
    return [(value, len(list(run))) for value, run in groupby(values)]


def settings_text(item: Item) -> str:
    shown = [
        form.format(item.settings[k])
        for k, form in _SETTINGS.items()
        if item.settings.get(k, "0.0") != "0.0"
    ]
    if item.settings.get("kernel", "").isdigit():
        shown[0] = f"kernel {shown[0]}"
    return ", ".join(shown)


@lru_cache(maxsize=4096)
def last_name(name: str) -> str:
    """The last part of a path, with the one before if it is a mere number."""
    parts = name.replace("/", ".").split(".")
    return ".".join(parts[-2:] if parts[-1].isdigit() else parts[-1:]) or name


def _short_label(idiom: Idiom) -> str:
    """Its name; and the size of patches, which no other part of a figure gives."""
    sizes = (fact for fact in idiom.facts if fact.name == "kernel" and idiom.name == PATCHES)
    name = "gated " * (GATE in idiom.then) + idiom.name
    return " ".join([name, *(series_phrase([fact]).text for fact in sizes)])


def _only_wraps(call: Block) -> bool:
    """Whether its class says less than what it holds."""
    layer = idiom_of(call.nodes[0]) if len(call.nodes) == 1 and not call.subgraphs else None
    return bool((layer and layer.role != Role.OP) or re.match(_WRAPPER, call.type))


def contents_text(block: Block, is_hidden: Callable[[Item], bool], most: int = 44) -> str:
    """What a closed box holds: its modules by class or, if it has none, its ops."""
    modules: Counter[str] = Counter()
    ops: dict[str, int] = {}
    minor: set[str] = set()
    todo = block.items()[::-1]
    while todo:
        if is_hidden(item := todo.pop()):
            continue
        inner = block_of(item)
        if not inner:
            ops |= {item.title: 1} if item.kind in (NodeKind.OP, NodeKind.RANDOM) else {}
        elif inner.idiom and inner.idiom.role == Role.OP:
            ops[inner.idiom.name] = 1
        elif inner.idiom:
            minor |= {inner.idiom.name} if inner.idiom.role in _MINOR_ROLES else set()
            modules[_short_label(inner.idiom)] += 1
        elif is_call(inner) and inner.path != block.path and not _only_wraps(inner):
            modules[inner.type] += 1
        else:
            todo += reversed(inner.items())
    texts = {name: name if n == 1 else f"{n} {name}" for name, n in (modules or ops).items()}
    names = list(texts.values())
    if len(", ".join(names)) > most and texts.keys() > minor > set():
        names = [*(text for name, text in texts.items() if name not in minor), "…"]
    while len(", ".join(names)) > most and len(names) > 4:
        names[-2:] = ["…"]
    return ", ".join(names)
