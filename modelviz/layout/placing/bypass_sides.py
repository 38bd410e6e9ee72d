"""Which side of its straight line each bypass takes.

Residuals keep to the left. A bypass goes to the right only if it would cross another there, as
that from `b` would here:

    a ─┬─ b ─┬─ ⊕ ── concat
       └─────│──┘      │
             └─────────┘
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from modelviz.view.records import Link


def crossing_on_the_left(bypasses: Iterable[Link], rows: Mapping[str, int]) -> set[Link]:
    """Of the bypasses of one line, those that are clear of all others only on the right."""
    fans = defaultdict(list)
    for link in bypasses:
        fans[link.source].append(link)
    left_ends: set[int] = set()
    right_ends: set[int] = set()
    found = set()
    for source in sorted(fans, key=rows.__getitem__):
        ends = {rows[link.target] for link in fans[source]}
        passed = range(rows[source] + 1, max(ends))
        if not left_ends.isdisjoint(passed) and right_ends.isdisjoint(passed):
            right_ends |= ends
            found.update(fans[source])
        else:
            left_ends |= ends
    return found
