"""A row for each call that ran, with its statistics, its time and its weights' gradient."""

import math
from collections import Counter
from typing import Any, NamedTuple

from modelviz.ir.graph import Graph, Transform
from modelviz.ir.measure import weights_of
from modelviz.ir.readings import Readings, Round, Stats
from modelviz.passes.vocabulary import is_call, is_transform


class CallRun(NamedTuple):
    call: Graph
    round: Round
    stats: Stats | None
    seconds: float
    gradient: float | None
    """None if it has no weight that got one."""


def call_runs(graph: Graph, readings: Readings) -> list[CallRun]:
    """Returns each run of each call, in the order they began. A loop has one run a round."""
    seconds = seconds_by_round(graph, readings)
    found: list[tuple[list[int], CallRun]] = []
    todo: list[tuple[Graph, tuple[Graph, ...]]] = [(graph, ())]
    while todo:
        part, loops = todo.pop()
        runs = readings.runs.get(part.id, []) if is_call(part) else []
        norms = readings.gradient_norms(weights_of(part), runs) if runs else None
        way = -1 if runs and runs[0].round > runs[-1].round else 1  # A scan may run in reverse.
        for number, (stats, _, round) in enumerate(runs):
            when = [n for loop, k in zip(loops, round, strict=False) for n in (loop.order, way * k)]
            norm = norms[number % len(norms)] if norms else None
            found.append(
                ([*when, part.order], CallRun(part, round, stats, seconds[part.id][round], norm))
            )
        todo += [(inner, (*loops, *[inner] * _is_loop(inner))) for inner in part.subgraphs]
    return [run for _, run in sorted(found, key=lambda pair: pair[0])]


def seconds_by_round(graph: Graph, readings: Readings) -> dict[str, Counter[Round]]:
    """Returns, by subgraph id, the time of all its ops in each round of the loops around it."""
    found: dict[str, Any] = {}
    for part in reversed(list(graph.walk())):
        own = [(r.round, r.seconds) for n in part.nodes for r in readings.runs.get(n.id, ())]
        own += (pair for inner in part.subgraphs for pair in found[inner.id].items())
        total = found[part.id] = Counter[Round]()
        for round, amount in own:
            total[round[:-1] if _is_loop(part) else round] += amount  # type: ignore[assignment]
    return found


def _is_loop(part: Graph) -> bool:
    return is_transform(part, Transform.SCAN, Transform.WHILE)


def record(run: CallRun) -> dict[str, Any]:
    """Returns one of the JSON's `rows`, which docs/probe.md describes."""
    call = run.call
    names = {"path": call.path, "type": call.type, "method": call.method, "round": list(run.round)}
    return names | measures(run.stats, run.gradient, run.seconds)


def measures(stats: Stats | None, gradient: float | None, seconds: float) -> dict[str, Any]:
    stats = stats or Stats(0)
    has_values = stats.nonfinite < stats.size
    is_bad = gradient is not None and not math.isfinite(gradient)
    return {
        **{
            key: getattr(stats, key) if has_values else None
            for key in ("mean", "std", "min", "max")
        },
        "zeros": stats.zeros / (stats.size or 1),
        "nonfinite": stats.nonfinite / (stats.size or 1),
        "grad_norm": None if is_bad else gradient,
        "grad_nonfinite": is_bad,
        "seconds": seconds,
    }
