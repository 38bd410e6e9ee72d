"""A probe's readings as the explorer's script takes them. probe.js names the parts."""

import math
from collections.abc import Mapping
from typing import Any

from modelviz.ir.readings import Readings
from modelviz.layout.looks import HEAT_STEPS
from modelviz.probing.findings import Findings
from modelviz.render.theme import Theme


def probe_data(findings: Findings, numbers: Mapping[str, int], theme: Theme) -> dict[str, Any]:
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
        "seconds": seconds,
        "timing": readings.timing,
        "gradients": _gradients(readings),
        "notes": findings.notes,
        "cause": [numbers[name] for name in trail if name in numbers],
        "ramp": [theme.colors[f"heat.{step}"] for step in range(HEAT_STEPS + 1)],
        "line": theme.colors["op.line"],
    }


def _gradients(readings: Readings) -> dict[str, float | None] | None:
    if readings.gradients is None:
        return None
    norms = {name: math.hypot(*some) for name, some in readings.gradients.items()}
    return {name: _short(norm) if math.isfinite(norm) else None for name, norm in norms.items()}


def _short(value: Any) -> Any:
    return float(f"{value:.4g}") if isinstance(value, float) else value
