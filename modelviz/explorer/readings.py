"""A probe's readings as the explorer's script takes them. probe.js names the parts."""

import math
from typing import Any

from modelviz.explorer.items import Items
from modelviz.ir.readings import Cause, Readings
from modelviz.probing.findings import Findings
from modelviz.view.labels.readings import result_id


def probe_data(findings: Findings, items: Items) -> dict[str, Any]:
    trees = [tree for tree in (items.raw, items.plain) if tree]
    numbers = trees[0].numbers
    readings = findings.readings
    runs = {
        numbers[name]: [[run.round, *map(_rounded, run.stats)] for run in some if run.stats]
        for name, some in readings.runs.items()
        if name in numbers and any(run.stats for run in some)
    }
    seconds = {
        numbers[name]: _rounded(total)
        for name, some in readings.runs.items()
        if name in numbers and (total := sum(run.seconds for run in some))
    }
    return {
        "runs": runs,
        "results": {
            tree.numbers[name]: numbers[result]
            for tree in trees
            for name, item in tree.by_id.items()
            if (result := result_id(item, readings))
        },
        "seconds": seconds,
        "timing": readings.timing,
        "gradients": _gradients(readings),
        "notes": findings.notes,
        "cause": _cause(readings.cause, numbers) if readings.cause else None,
    }


def _cause(cause: Cause, numbers: dict[str, int]) -> dict[str, Any]:
    return {
        "number": next((numbers[name] for name in cause.trail if name in numbers), None),
        "value": cause.value,
        "round": cause.round,
        "isBackward": cause.is_backward,
    }


def _gradients(readings: Readings) -> dict[str, float | None] | None:
    if readings.gradients is None:
        return None
    norms = {name: math.hypot(*some) for name, some in readings.gradients.items()}
    return {name: _rounded(norm) if math.isfinite(norm) else None for name, norm in norms.items()}


def _rounded(value: Any) -> Any:
    """Returns a float with four digits, to keep the page small, and any other value as it is."""
    if not isinstance(value, float):
        return value
    rounded = float(f"{value:.4g}")
    return rounded if math.isfinite(rounded) else value  # The largest floats round to infinity.
