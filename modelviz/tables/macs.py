"""Multiply-adds in place of FLOPs, as papers on vision quote them."""

from modelviz.ir.measure import Flops, flops_text
from modelviz.tables.extra import Extra
from modelviz.tables.rows import Row


def macs_column(top: Row) -> Extra:
    def text(row: Row) -> str:
        macs = Flops(row.flops.known // 2, row.flops.complete)
        return flops_text(macs).removesuffix("FLOPs")

    def cells(row: Row) -> dict[str, str]:
        return {"FLOPs": "", "MACs": "" if row.flops.is_zero else text(row).strip()}

    def fields(row: Row) -> dict[str, int | None]:
        return {"macs": row.flops.known // 2 if row.flops.complete else None}

    return Extra(cells, fields, [f"Multiply-adds: {text(top)}MACs."], totals=fields(top))
