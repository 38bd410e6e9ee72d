"""What a summary says of devices: the mesh, where each weight lies, and the collectives."""

from collections import Counter
from typing import Any

from modelviz.analysis.distribution import (
    collectives_in,
    device_bytes,
    distribution_of,
    group_text,
    placement_of,
)
from modelviz.ir.graph import Graph, Node
from modelviz.ir.measure import bytes_text
from modelviz.tables.extra import Extra
from modelviz.tables.rows import Row


def sharding_columns(graph: Graph, top: Row, is_whole: bool) -> Extra:
    """Returns the columns and notes on devices, which are empty if the trace has none.

    Collectives are listed only if the table `is_whole`, and not of one module.
    """
    if not (distribution := distribution_of(graph)):
        return Extra()
    is_known = bool(distribution.mesh and distribution.weights)

    def weights(row: Row) -> list[Node]:
        return [distribution.weights[name] for name in row.weights if distribution.weights]

    def fields(row: Row) -> dict[str, Any]:
        own = sorted(weights(row), key=lambda weight: -weight.output().size)
        placements = dict.fromkeys(map(placement_of, own))
        return {
            "sharding": "; ".join(placements) if len(placements) == 1 or not row.children else "",
            "device_bytes": sum(map(device_bytes, row.arrays)) if is_known else None,
        }

    def cells(row: Row) -> dict[str, str]:
        placements, size = fields(row).values()
        return {"Sharding": placements, "Per device": bytes_text(size) if size else ""}

    held = fields(top)["device_bytes"]
    notes = [f"Mesh: {distribution.mesh_text}."] * bool(distribution.mesh)
    if held is not None:
        notes[0] += f" Each device holds {bytes_text(held)} of the {bytes_text(top.bytes)}."
    elif distribution.weights:
        notes.append("No mesh has the axes that the weights name, so a device's bytes are unknown.")
    exchanges = _exchanges(graph) if is_whole else []
    if exchanges:
        told = (
            f"{e['count']:,} {e['kind']} {e['group']} ({bytes_text(e['bytes'])})" for e in exchanges
        )
        notes.append(f"Collectives: {', '.join(told)}.")
    document = {
        "mesh": dict(distribution.mesh),
        "weights": {
            name: placement_of(distribution.weights[name])
            for name in top.weights
            if distribution.weights
        },
        "collectives": exchanges,
    }
    return Extra(cells, fields, notes, {"sharding": document}, {"device_bytes": held})


def _exchanges(graph: Graph) -> list[dict[str, Any]]:
    """Returns the count of each kind and group of collectives, and their bytes on one device."""
    counts, sizes = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for op, rounds in collectives_in(graph):
        key = str(op.collective), group_text(op)
        counts[key] += rounds
        sizes[key] += rounds * sum(spec.nbytes for spec in op.outputs)
    return [
        {"kind": kind, "group": group, "count": count, "bytes": sizes[kind, group]}
        for (kind, group), count in counts.items()
    ]
