"""Counts and lists, as they stand in a sentence."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """Returns "1 change" or "1,200 changes", for a noun whose plural takes an s."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int) -> str:
    """Returns the first `most` names, and how many are left: "a, b and 3 more"."""
    rest = len(names) - most
    return ", ".join(names[:most]) + f" and {rest:,} more" * (rest > 0)
