"""A diff's list of changes as text, Markdown or JSON."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import NamedTuple

from modelviz.compare.detail import ChangeKind, What
from modelviz.compare.listing.changes import RESIDUAL, Change
from modelviz.escape import markdown_text, printable
from modelviz.ir.measure import Flops, count_text, flops_text
from modelviz.wording import counted

FORMAT = "modelviz-diff/1"
_MOST_LINES = 40
"""About a screen. The JSON form has every change."""
_LEAST_SHARE = 0.0005
"""A smaller change of a total would read 0.0%."""
_MARKS = {
    ChangeKind.ADDED: "+",
    ChangeKind.REMOVED: "−",
    ChangeKind.CHANGED: "Δ",
    ChangeKind.RENAMED: "Δ",
    ChangeKind.MOVED: "Δ",
}


class Totals(NamedTuple):
    title: str
    params: int
    flops: Flops


class Listing(NamedTuple):
    changes: Sequence[Change]
    old: Totals
    new: Totals
    caveats: Sequence[str]
    """What was not compared."""
    is_partial: bool
    """Whether a trace ends at a failure."""


class Line(NamedTuple):
    text: str
    kind: ChangeKind | None
    """None for a total or a caveat."""


def headline(changes: Sequence[Change]) -> str:
    return counted(len(changes), "change") if changes else "no changes"


def total_lines(old: Totals, new: Totals) -> tuple[str, str]:
    params = _total(count_text(old.params), count_text(new.params), old.params, new.params)
    before, after = (flops_text(t.flops).removesuffix("FLOPs").replace(" ", "") for t in (old, new))
    is_known = old.flops.complete and new.flops.complete
    flops = _total(before, after, old.flops.known * is_known, new.flops.known * is_known)
    return f"Parameters: {params}", f"FLOPs: {flops}"


def _total(before: str, after: str, old: int, new: int) -> str:
    if old == new:
        return after if before == after else f"{before} → {after}"
    share = abs(new - old) / old if old else 0
    percent = f", {'+' if new > old else '−'}{share:.1%}" if share >= _LEAST_SHARE else ""
    return f"{before} → {after} ({_signed(new - old)}{percent})"


def _signed(count: int) -> str:
    return ("+" if count > 0 else "−") + count_text(abs(count))


def to_text(listing: Listing) -> str:
    title = f"{listing.new.title}: {headline(listing.changes)}"
    title += " up to a failure" * listing.is_partial
    return "\n".join([_unbroken(title), *(line.text for line in text_lines(listing))])


def text_lines(listing: Listing) -> list[Line]:
    """Returns the lines under the title: the changes, the totals and the caveats."""
    changes, old, new, caveats, _ = listing
    lines = [
        Line(_unbroken(f"{_MARKS[c.kind]} {c.kind:7} {change_text(c)}"), c.kind)
        for c in changes[:_MOST_LINES]
    ]
    notes = [*_rest(changes), *total_lines(old, new), *caveats]
    return lines + [Line(_unbroken(note), None) for note in notes]


def _unbroken(text: str) -> str:
    return " ".join(printable(text).splitlines())


def to_markdown(listing: Listing) -> str:
    changes, old, new, caveats, is_partial = listing
    lines = [
        f"- **{c.kind.title()}** {change_text(c, markdown_text)}" for c in changes[:_MOST_LINES]
    ]
    lines += [f"- {line}" for line in _rest(changes)]
    listed = "\n".join(lines) or f"No changes{' up to a failure' * is_partial}."
    totals = " · ".join(total_lines(old, new))
    return "\n\n".join([listed, totals, *map(markdown_text, caveats)]) + "\n"


def to_json(listing: Listing) -> str:
    changes, old, new, caveats, is_partial = listing
    document = {
        "format": FORMAT,
        "changed": bool(changes) or is_partial,
        "partial": is_partial,
        "caveats": caveats,
        "old": _plain(old),
        "new": _plain(new),
        "changes": [
            asdict(change) | {"details": [detail._asdict() for detail in change.details]}
            for change in changes
        ],
    }
    return json.dumps(document, indent=2) + "\n"


def _plain(totals: Totals) -> dict[str, object]:
    return totals._asdict() | {"flops": totals.flops.known, "flops_complete": totals.flops.complete}


def change_text(change: Change, escaped: Callable[[str], str] = str) -> str:
    """Returns a change's line in the list, without its kind."""
    kind = f" ({change.type})" if change.type and change.type != change.name else ""
    times = f" ×{change.count:,}" if change.count > 1 else ""
    facts = [str(detail) for detail in change.details]
    says_parameters = change.count == 1 and any(d.what == What.PARAMETERS for d in change.details)
    if change.params and not says_parameters:
        facts.append(f"{_signed(change.params)} parameter{'s' * (abs(change.params) > 1)}")
        facts[-1] += " in all" * (change.count > 1)
    is_op = change.type in ("", RESIDUAL)  # Its name alone does not say which.
    place = f" at {change.source}" if is_op and change.source else ""
    return escaped(f"{change.name}{kind}{times}{place}{': ' * bool(facts)}{'; '.join(facts)}")


def _rest(changes: Sequence[Change]) -> list[str]:
    more = len(changes) - _MOST_LINES
    return [f"… and {more:,} more, which the JSON form lists."] if more > 0 else []
