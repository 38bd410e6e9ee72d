"""The errors that modelviz itself raises."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class ModelvizError(Exception):
    """Bad input or a missing tool. The message names the cause and the fix."""


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Puts the place, such as a file and an entry in it, before the message of an error."""
    try:
        yield
    except ModelvizError as error:
        raise ModelvizError(f"{place}: {error}") from None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choices nearest to a mistyped word."""
    import difflib  # `modelviz --help` needs this file, but not that.

    distinct = list(dict.fromkeys(choices))
    near = difflib.get_close_matches(word, distinct, n=3, cutoff=0.6)
    if near:
        return f"Did you mean {' or '.join(map(repr, near))}?"
    near = difflib.get_close_matches(word, distinct, n=8, cutoff=0)
    if not near:
        return "There is nothing to choose from."
    lead = "Choose from" if len(near) == len(distinct) else "The nearest are"
    return f"{lead}: {', '.join(choice for choice in distinct if choice in near)}."
