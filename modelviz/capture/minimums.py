"""The oldest version of each library that modelviz can trace with."""

import re
import sys

MINIMUMS = {
    "jax": "0.4.38",
    "haiku": "0.0.13",
    "flax": "0.10.2",
    "equinox": "0.11.11",
    "keras": "3.0",
    "torch": "2.4",
    "transformers": "4.46",
}
"""tests/versions runs the capture tests on these, but for Keras."""
_DISTRIBUTIONS = {"haiku": "dm-haiku"}


def too_old(package: str) -> str:
    """What to tell the user, if that package is imported and older than its minimum."""
    if not is_before(package, needed := MINIMUMS.get(package, "0")):
        return ""
    name, found = _DISTRIBUTIONS.get(package, package), sys.modules[package].__version__
    return (
        f"This is {name} {found}, and modelviz needs {needed} or later. "
        f"Upgrade it: pip install '{name}>={needed}'"
    )


def is_before(package: str, version: str) -> bool:
    found = _numbers(str(getattr(sys.modules.get(package), "__version__", "")))
    return bool(found) and found < _numbers(version)


def _numbers(version: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", version)[:3])]
