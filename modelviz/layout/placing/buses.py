"""Finds dense skips, where each box of a row reads all that came before. One lane serves them all.

    x ─┬─ a ─┬─ concat ─ b ─┬─ concat ─ c ─┬─ concat
       └─────┴─────┴────────┴─────┴────────┴─────┘

Whatever has joined that lane does reach every later box, so it shows no false path.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from modelviz.view.records import Link


def buses_among(
    bypasses: Iterable[Link], rows: Mapping[str, int], straight: Mapping[str, Link]
) -> Iterator[list[Link]]:
    """The links of each, by the rows of their targets. `straight` has the line into each box."""
    entering: dict[str, list[Link]] = defaultdict(list)
    for link in sorted(bypasses, key=lambda k: (rows[k.target], rows[k.source], k[:2])):
        entering[link.target].append(link)
    by_load = {frozenset(map(_load, links)): links for links in reversed(entering.values())}
    for first in (links for links in entering.values() if not links[1:]):
        bus, last = [*first], first
        while more := by_load.get(frozenset(map(_load, (*last, straight[last[0].target])))):
            if rows[more[0].target] <= rows[last[0].target]:
                break
            bus, last = bus + more, more
        if bus[1:] and len({(link.tone, link.is_saved, link.is_faded) for link in bus}) == 1:
            yield bus


def _load(link: Link) -> object:
    return link.source, link.values
