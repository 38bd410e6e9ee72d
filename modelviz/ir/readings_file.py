"""Readings as the JSON of a saved probe has them. See docs/trace-format.md."""

import math
from collections.abc import Callable
from typing import Any

import msgspec

from modelviz.ir.graph import Graph
from modelviz.ir.readings import Cause, Reading, Readings, Stats


class _Saved(msgspec.Struct):
    runs: dict[str, list[Reading]]
    gradients: dict[str, list[float | None]] | None
    """JSON has no NaN, so a norm that is not finite is null."""
    cause: Cause | None
    made_up: list[str]
    timing: str


def saved_readings(readings: Readings) -> dict[str, Any]:
    gradients = _changed(readings.gradients, lambda norm: norm if math.isfinite(norm) else None)
    cause = readings.cause and readings.cause._replace(op="", trail=())
    saved = _Saved(readings.runs, gradients, cause, readings.made_up, readings.timing)
    return msgspec.structs.asdict(saved)


def read_readings(saved: Any, graph: Graph) -> Readings:
    """Raises a `ValueError` if they are damaged."""
    try:
        found = msgspec.convert(saved, _Saved)
    except msgspec.ValidationError as error:
        raise ValueError(f"its readings are wrong ({error})") from None
    nodes = {node.id for node in graph.all_nodes()}
    if unknown := found.runs.keys() - nodes - {part.id for part in graph.walk()}:
        raise ValueError(f"it has readings of {min(unknown)!r}, which is not in its graph")
    if found.cause and found.cause.node not in nodes:
        raise ValueError(f"its cause is {found.cause.node!r}, which is no node")
    runs = [run for some in found.runs.values() for run in some]
    stats = [
        *(run.stats for run in runs if run.stats),
        *(found.cause.operands if found.cause else ()),
    ]
    norms = [norm or 0 for some in (found.gradients or {}).values() for norm in some]
    amounts = [*(run.seconds for run in runs), *norms]
    if not (all(map(_is_sound, stats)) and all(0 <= amount < math.inf for amount in amounts)):
        raise ValueError("it has a reading that no run can give")
    gradients = _changed(found.gradients, lambda norm: math.nan if norm is None else norm)
    return Readings(found.runs, gradients, found.cause, found.made_up, found.timing)


def _changed(gradients: Any, change: Callable[[Any], Any]) -> Any:
    return gradients and {name: [*map(change, norms)] for name, norms in gradients.items()}


def _is_sound(stats: Stats) -> bool:
    counts = stats.zeros, stats.nans, stats.highs, stats.lows, stats.std, *stats.histogram
    is_finite = all(map(math.isfinite, (stats.mean, stats.std, stats.min, stats.max)))
    return is_finite and min(counts) >= 0 and stats.zeros + stats.nonfinite <= stats.size
