"""The errors that modelviz itself raises."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MOST_LISTED = 8
"""Choices in a message, when none is close. More would not fit a line."""


class ModelvizError(Exception):
    """Bad input or a missing tool. The message names the cause and the fix."""


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Puts the place, such as a file and an entry in it, before the message of an error."""
    try:
        yield
    except ModelvizError as error:
        raise ModelvizError(f"{place}: {error}") from None


def suggestion(word: str, choices: Iterable[str], after_guess: str = "") -> str:
    """Returns a sentence that offers the choices nearest to a mistyped word.

    If some are close, it asks "Did you mean …?" and adds `after_guess`. Otherwise it lists a few.
    """
    import difflib  # `modelviz --help` needs this file, but not that.

    distinct = list(dict.fromkeys(choices))
    if near := difflib.get_close_matches(word, distinct):
        return f"Did you mean {' or '.join(map(repr, near))}? {after_guess}".rstrip()
    near = difflib.get_close_matches(word, distinct, n=_MOST_LISTED, cutoff=0)
    if not near:
        return "There is nothing to choose from."
    lead = "Choose from" if len(near) == len(distinct) else "The nearest are"
    return f"{lead}: {', '.join(choice for choice in distinct if choice in near)}."
