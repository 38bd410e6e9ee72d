"""The breadth sweep's cases for Haiku: every module and net that it ships."""

import runpy
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import modelviz

_CATALOGUE = Path(__file__).parent.parent / "tests" / "support" / "haiku_catalogue.py"


def cases() -> Iterator[tuple[str, Callable[[], tuple[modelviz.Diagram, int]]]]:
    """Each name, and a function that returns its diagram and Haiku's own parameter count."""
    for name, entry in runpy.run_path(str(_CATALOGUE))["CATALOGUE"].items():
        yield f"hk.{name}", partial(_make, entry)


def _make(entry: Any) -> tuple[modelviz.Diagram, int]:
    return modelviz.trace(entry.function, *entry.inputs), entry.params()
