"""Reads an amount as people type it: 25M, 1.5e9, 7B, 25,000,000, 8.2 GFLOPs or 2 GiB."""

import re
import unicodedata
from decimal import Decimal

BYTES = "b|bytes?"

_SCALES = {prefix: 1000**power for power, prefix in enumerate(["", *"kmgtp"])}
_WORDS = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "bn": 10**9, "trillion": 10**12}
_BINARY = {f"{prefix}i": 1024**power for power, prefix in enumerate("kmgt", 1)}
_NUMBER = (
    r"(?P<whole>[1-9][0-9]{0,2}(?:[, '][0-9]{3}){1,9}|[0-9][0-9_]{0,40})"
    r"(?P<rest>(?:\.[0-9]{1,20})?(?:e[+-]?[0-9]{1,2})?)"
)


def read_amount(value: object, unit: str) -> int:
    """Returns the whole number that a value such as "25M" stands for.

    `unit` is a regular expression for what may follow the number. The text of a `ValueError` goes
    on from the value, as in "which is not an amount".
    """
    scales = _SCALES | _WORDS | (_BINARY if unit == BYTES else {"b": 10**9})
    text = " ".join(unicodedata.normalize("NFKC", str(value)).lower().split())
    match = re.fullmatch(f"{_NUMBER} ?(?P<scale>{'|'.join(scales)}) ?(?:{unit})?", text)
    if not match or type(value) not in (int, float, str):
        raise ValueError("which is not an amount")
    whole, rest, scale = match["whole"], match["rest"], scales[match["scale"]]
    is_thousands = scale == 1 and isinstance(value, str) and re.fullmatch(r"\.[0-9]{3}", rest)
    if is_thousands or (scale > 1 and whole.count(",") == 1 and not rest):  # 25.000 and 1,250M.
        raise ValueError("which can be read in two ways")
    amount = Decimal(re.sub("[^0-9]", "", whole) + rest) * scale
    if scale == 1 and amount != int(amount):
        raise ValueError("a fraction with no unit")
    return int(amount)
