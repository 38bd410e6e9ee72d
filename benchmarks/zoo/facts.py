"""Holds what a figure says of attention and experts against the model's own config."""

import re
from collections.abc import Iterator
from typing import Any

from modelviz import Diagram
from modelviz.passes.records import idiom_of
from modelviz.passes.regroup import depth_first

_KEYS = {
    "heads": "head|n_attn",
    "key/value heads": "head|query_groups|multi_query",
    "window": "window|chunk|local|block_size|radius",
    "top": "per_tok|top_?k|selected",
}
"""By the name of a fact, the keys of a config that may hold its number."""


def unconfirmed(diagram: Diagram, config: dict[str, Any]) -> list[str]:
    """The facts whose number the config does not have, though it has some of their kind.

    They need a look, and are no faults: a model may well compute its heads from other settings.
    """
    idioms = filter(None, map(idiom_of, depth_first([diagram._outline.root])))
    facts = {fact for idiom in idioms for fact in idiom.facts if not fact.is_quiet}
    settings, found = list(_numbers(config)), []
    for fact in (fact for fact in facts if fact.name in _KEYS):
        known = {number for key, number in settings if re.search(_KEYS[fact.name], key)}
        said = re.search(r"\d+", str(fact.value))
        if known and said and int(said[0]) not in known:
            found.append(fact.form.format(fact.value))
    return sorted(found)


def _numbers(value: Any, key: str = "") -> Iterator[tuple[str, int]]:
    """Each whole number at any depth, with the nearest key above it."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _numbers(inner, str(name))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _numbers(inner, key)
    elif isinstance(value, int):
        yield key, value
