"""A probe's readings as the explorer's script takes them. probe.js names the parts."""

import math
from typing import Any

from modelviz.explorer.items import Items
from modelviz.ir.readings import Readings
from modelviz.probing.findings import Findings
from modelviz.view.labels.readings import result_id


def probe_data(findings: Findings, items: Items) -> dict[str, Any]:
    trees = [tree for tree in (items.raw, items.plain) if tree]
    numbers = trees[0].numbers
    readings = findings.readings
    runs = {
        numbers[name]: [[run.round, *map(_short, run.stats)] for run in some if run.stats]
        for name, some in readings.runs.items()
        if name in numbers and any(run.stats for run in some)
    }
    seconds = {
        numbers[name]: _short(total)
        for name, some in readings.runs.items()
        if name in numbers and (total := sum(run.seconds for run in some))
    }
    trail = readings.cause.trail if readings.cause else ()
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
        "cause": [numbers[name] for name in trail if name in numbers],
    }


def _gradients(readings: Readings) -> dict[str, float | None] | None:
    if readings.gradients is None:
        return None
    norms = {name: math.hypot(*some) for name, some in readings.gradients.items()}
    return {name: _short(norm) if math.isfinite(norm) else None for name, norm in norms.items()}


def _short(value: Any) -> Any:
    return float(f"{value:.4g}") if isinstance(value, float) else value
