"""The columns and notes that a probe adds to a summary."""

import math
from collections.abc import Sequence
from statistics import fmean

from modelviz.ir.graph import NodeKind
from modelviz.ir.measure import weights_of
from modelviz.ir.readings import Stats, pooled
from modelviz.probing.findings import Findings
from modelviz.probing.rows import measures, seconds_by_round
from modelviz.tables.extra import Extra
from modelviz.tables.rows import Row
from modelviz.view.heat import percent
from modelviz.view.reading_texts import number_text, range_text, seconds_text


def probe_columns(findings: Findings) -> Extra:
    """Returns the summary's columns of values, gradients and time, and the probe's notes.

    A row's values are those of every call that it stands for. Its time counts its own ×N, but only
    one copy of the rows around it.
    """
    graph, readings = findings.graph, findings.readings
    parts = {part.id: part for part in graph.walk()}
    seconds = seconds_by_round(graph, readings)
    ends = (node for node in graph.nodes if node.kind == NodeKind.OUTPUT)
    runs = readings.runs | {graph.id: [r for n in ends for r in readings.runs.get(n.id, ())][:1]}

    def ids(row: Row) -> Sequence[str]:
        return [row.id] if row.id == graph.id else row.ids

    def stats(row: Row) -> list[Stats]:
        is_call = row.id in parts or row.repeat > 1  # A phase has no one result.
        return [r.stats for name in ids(row) if is_call for r in runs.get(name, ()) if r.stats]

    def weights(row: Row) -> set[str]:
        return {name for call in ids(row) if row.params for name in weights_of(parts[call])}

    def gradients(row: Row) -> list[float] | None:
        if findings.gradients.keys().isdisjoint(weights(row)):  # Frozen, or there is no loss.
            return None
        found = (readings.gradient_norms(weights_of(parts[n]), runs.get(n, ())) for n in ids(row))
        return [norm for norms in found for norm in norms or ()]

    def once(name: str) -> float:
        """The time of a call or an op, in one round of the loops around it."""
        own = (run.seconds for run in readings.runs.get(name, ()))
        return fmean([*(seconds[name].values() if name in parts else own)] or [0])

    def time(row: Row) -> float:
        """Returns a row's seconds, with each call at its mean over the copies of the rows around
        it."""
        calls = set(ids(row))
        usual = fmean([*map(once, calls)] or [0])
        return sum(usual if name in calls else once(name) for name in row.members)

    def cells(row: Row) -> dict[str, str]:
        each, spent = stats(row), time(row)
        whole = pooled(each)
        found = dict.fromkeys(("NaN, inf", "Std", "Gradient", "Time", "Mean", "Range", "Zeros"), "")
        for kind in whole.nonfinite_kinds[:1]:
            found["NaN, inf"] = f"{percent(whole.nonfinite / whole.size)} {kind.text}"
        if finite := [one.std for one in each if one.nonfinite < one.size]:
            found["Std"] = range_text(finite) * (whole.size > len(each))  # Scalars have none.
            found["Mean"] = number_text(whole.mean)
            found["Range"] = range_text((whole.min, whole.max))
            found["Zeros"] = percent(whole.zeros / whole.size) * bool(whole.zeros)
        if (norms := gradients(row)) is not None:
            is_bad = not all(map(math.isfinite, norms))
            found["Gradient"] = "NaN" if is_bad else range_text(norms) if any(norms) else "none"
        return found | {"Time": seconds_text(spent) * bool(spent)}

    def fields(row: Row) -> dict[str, object]:
        norm = readings.gradient_norms(weights(row))
        return measures(pooled(stats(row)), norm[0] if norm else None, time(row))

    about = (
        f"Values are of each call's result, in all its copies. Time is measured {readings.timing}."
    )
    return Extra(cells, fields, [about, *findings.notes], {"cause": findings.cause})
