"""What a summary says of the weights that learn. For people, nothing if all do."""

from modelviz.analysis.frozen import frozen_in
from modelviz.ir.graph import Graph
from modelviz.ir.measure import count_text, share_text
from modelviz.tables.extra import Extra
from modelviz.tables.rows import Row


def trainable_column(graph: Graph, top: Row) -> Extra:
    frozen = frozen_in(graph)

    def fields(row: Row) -> dict[str, int]:
        return {"trainable": sum(size for name, size in row.weights.items() if name not in frozen)}

    def cells(row: Row) -> dict[str, str]:
        count = fields(row)["trainable"]
        return {"Trainable": count_text(count) if count else "frozen" * bool(row.params)}

    count = fields(top)["trainable"]
    if count == top.params:
        return Extra(fields=fields, totals=fields(top))
    share = f" ({share_text(count / top.params)})" * bool(count)
    note = f"Trainable: {count:,} parameters{share}. Frozen: {top.params - count:,}."
    return Extra(cells, fields, [note], totals=fields(top))
