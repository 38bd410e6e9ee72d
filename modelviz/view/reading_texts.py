"""How measured values and times are printed."""

import math
import re
from collections.abc import Collection

from modelviz.ir.readings import Stats


def number_text(value: float, digits: int = 2) -> str:
    """0.042, 7.5, 1200, 3.1e5, 2e-7."""
    if not math.isfinite(value):
        return "NaN"
    rounded = float(f"{value:.{digits}g}")
    if not rounded or 0.001 <= abs(rounded) < 10_000:
        return f"{rounded + 0:g}"
    return re.sub(r"\.?0*e\+?(-?)0*", r"e\1", f"{rounded:.{digits - 1}e}")


def range_text(values: Collection[float], digits: int = 2) -> str:
    """`0.3 to 7.5`, or one number if the least and the greatest read alike."""
    ends = (min(values), max(values)) if values else ()
    return " to ".join(dict.fromkeys(number_text(end, digits) for end in ends))


def contents_text(stats: Stats) -> str:
    """`-3 to 89.4 and -inf`."""
    finite = [range_text((stats.min, stats.max), 3)] * (stats.nonfinite < stats.size)
    return " and ".join([*finite, *(kind.text for kind in stats.nonfinite_kinds)])


def seconds_text(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{number_text(seconds * scale, 3)} {unit}"
