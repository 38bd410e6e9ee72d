"""A summary's rows for programs, with exact numbers: as JSON and as CSV."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from modelviz.escape import printable
from modelviz.tables.rows import Row

FORMAT = "modelviz-summary/1"
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def record(nesting: int, row: Row) -> dict[str, Any]:
    return {
        "nesting": nesting,
        "name": row.name,
        "path": row.path,
        "type": row.type,
        "kind": str(row.kind),
        "repeat": row.repeat,
        "inputs": list(map(str, row.inputs)),
        "outputs": list(map(str, row.outputs)),
        **totals(row),
    }


def totals(row: Row) -> dict[str, int | None]:
    return {
        "params": row.params,
        "state": row.state,
        "bytes": row.bytes,
        "flops": row.flops.known if row.flops.complete else None,
        "known_flops": row.flops.known,
        "activation_bytes": row.activation_bytes,
    }


def json_text(title: str, content: Mapping[str, Any]) -> str:
    return json.dumps({"format": FORMAT, "title": title, **content}, indent=1) + "\n"


def csv_text(records: Sequence[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    names = dict.fromkeys(name for fields in records for name in fields)
    writer.writerow(names)
    writer.writerows([_cell(fields.get(name)) for name in names] for fields in records)
    return text.getvalue()


def _cell(value: Any) -> Any:
    """Returns a value for CSV, with an apostrophe before text that a spreadsheet would run."""
    if not isinstance(value, str | list):
        return value
    text = printable(value if isinstance(value, str) else " ".join(map(str, value)))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
