"""The page that a figure must fit."""

import math
import re
import unicodedata
from typing import NamedTuple

from modelviz.errors import ModelvizError, suggestion


class Page(NamedTuple):
    width: float
    """In points."""
    height: float
    smallest_text: float = 7
    direction: str = "TB"
    """Which way data flows on it, unless the user says otherwise."""


PAGES = {
    "paper": Page(468, 648),
    "column": Page(234, 648),
    "slide": Page(960, 540, 12, "LR"),
    "none": Page(math.inf, math.inf),
}
_POINTS = {"pt": 1, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4}
_NUMBER, _UNIT = r"([0-9]{1,6}(?:[.,][0-9]{0,6})?)", "(pt|in|cm|mm)"
_SHORTEST, _LONGEST = 72, 14_400
"""In points: an inch has room for three boxes, and no PDF may be longer than 200 inches."""


def read_page(text: str) -> Page:
    """The page of this name, or of a size such as `12x9cm`."""
    clean = "".join(unicodedata.normalize("NFKC", text).lower().split())
    if clean in PAGES:
        return PAGES[clean]
    size = re.fullmatch(f"{_NUMBER}{_UNIT}?[x×*]{_NUMBER}{_UNIT}", clean)
    if not size:
        raise ModelvizError(
            f"There is no page {text!r}. {suggestion(clean, PAGES)} "
            "A size needs its unit, as in 12x9cm, 120x90mm, 5x4in or 468x648pt."
        )
    width = float(size[1].replace(",", ".")) * _POINTS[size[2] or size[4]]
    height = float(size[3].replace(",", ".")) * _POINTS[size[4]]
    if not _SHORTEST <= min(width, height) <= max(width, height) <= _LONGEST:
        raise ModelvizError(f"The page {text!r} must be 1 to 200 inches (2.54 to 508 cm) a side.")
    return Page(width, height)
