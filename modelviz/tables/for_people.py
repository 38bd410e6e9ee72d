"""A summary's rows for people: as text that fits a terminal, as Markdown and as HTML."""

from collections.abc import Mapping, Sequence

import wcwidth
from tabulate import tabulate

from modelviz.escape import html_text, markdown_text, one_line
from modelviz.ir.measure import bytes_text, count_text, flops_text
from modelviz.tables.rows import Row

Lines = Sequence[tuple[int, Mapping[str, str]]]
"""The nesting of each line, and its cells by heading."""
_Columns = dict[str, list[str]]

_WORDS = ("Module", "Type", "Input", "Output", "Sharding")
_NUMBERS = ("Params", "Trainable", "State", "Bytes", "Per device", "FLOPs", "MACs", "Activations")
_GAP = 2
"""The spaces that tabulate puts between columns."""
_DEEPEST_INDENT = 8
"""In levels. Deeper rows are indented no further, to leave room for their names."""
_MOST_SPECS = 3
"""In one cell. Of more, the last place gives the count of the rest."""
_NARROWEST = {"Input": 20, "Output": 20, "Type": 14, "Module": 30}
"""How far each column is clipped, in this order, before any column is dropped."""
_NARROWEST_MODULE = 8
"""How far names are clipped once no column is left to drop. Both their ends still show."""
_DROPPED_FIRST = (
    *("State", "Bytes", "Input", "Activations", "Type", "Output", "FLOPs", "MACs"),
    *("Trainable", "Sharding", "Per device"),
)
_STYLE = """<style>
.modelviz-summary { overflow-x: auto; font-variant-numeric: tabular-nums }
.modelviz-summary table { border-collapse: collapse; table-layout: auto; margin: 0 }
.modelviz-summary th, .modelviz-summary td {
  padding: .2em .7em; text-align: left; white-space: nowrap; border-bottom: 1px solid #8884 }
.modelviz-summary p { margin: .4em .7em; opacity: .85 }
</style>"""


def text_table(lines: Lines, notes: Sequence[str], width: int) -> str:
    """Returns the table and its notes within `width`. It clips cells, and then drops columns."""
    columns, dropped = _columns(lines, "  "), []
    extra = [name for name in reversed(columns) if name not in (*_WORDS, *_NUMBERS)]
    for name in (*_DROPPED_FIRST, *(["Params", *extra[:-1]] if extra else [])):
        if _excess(_squeezed(columns, width, _NARROWEST), width) > 0 and name in columns:
            del columns[name]
            dropped.append(name)
    columns = _squeezed(columns, width, _NARROWEST | {"Module": _NARROWEST_MODULE})
    if dropped:
        notes = [*notes, f"A wider terminal or --format markdown also shows {', '.join(dropped)}."]
    wrapped = [line for note in notes for line in wcwidth.wrap(one_line(note), width)]
    return "\n".join([*map(str.rstrip, _table(columns, "simple").splitlines()), "", *wrapped])


def markdown_table(lines: Lines, notes: Sequence[str]) -> str:
    columns = {
        name: [markdown_text(cell) for cell in cells] for name, cells in _columns(lines).items()
    }
    columns["Module"] = _indented(lines, columns["Module"], "&emsp;")
    return "\n\n".join([_table(columns, "pipe"), *map(markdown_text, notes)]) + "\n"


def html_table(lines: Lines, notes: Sequence[str]) -> str:
    """Returns the table and its notes. They set no colours, and so suit a light or a dark page."""
    columns = {name: [html_text(cell) for cell in cells] for name, cells in _columns(lines).items()}
    columns["Module"] = _indented(lines, columns["Module"], "&emsp;")
    footer = "".join(f"<p>{html_text(note)}</p>" for note in notes)
    return f'<div class="modelviz-summary">{_STYLE}{_table(columns, "unsafehtml")}{footer}</div>'


def _table(columns: _Columns, form: str) -> str:
    sides = ["left" if name in _WORDS else "right" for name in columns]
    return tabulate(
        columns, "keys", form, colalign=sides, disable_numparse=True, preserve_whitespace=True
    )


def _columns(lines: Lines, indent: str = "") -> _Columns:
    """Returns the cells by heading, without the columns that are empty."""
    names = dict.fromkeys([*_WORDS, *_NUMBERS, *(name for _, cells in lines for name in cells)])
    columns = {name: [one_line(cells.get(name, "")) for _, cells in lines] for name in names}
    columns["Module"] = _indented(lines, columns["Module"], indent)
    return {name: cells for name, cells in columns.items() if any(cells) or name == "Module"}


def cells_of(row: Row) -> dict[str, str]:
    return {
        "Module": row.name + f" ×{row.repeat}" * (row.repeat != 1),
        "Type": row.type,
        "Input": _specs(row.inputs),
        "Output": _specs(row.outputs),
        "Params": count_text(row.params) if row.params else "",
        "State": count_text(row.state) if row.state else "",
        "Bytes": bytes_text(row.bytes) if row.bytes else "",
        "FLOPs": "" if row.flops.is_zero else flops_text(row.flops).removesuffix("FLOPs").strip(),
        "Activations": bytes_text(row.activation_bytes) if row.activation_bytes else "",
    }


def _specs(specs: tuple[str, ...]) -> str:
    first = specs[: _MOST_SPECS - 1]
    shown = specs if len(specs) <= _MOST_SPECS else (*first, f"+{len(specs) - len(first)}")
    return " ".join(shown)


def _indented(lines: Lines, cells: list[str], indent: str) -> list[str]:
    steps = (min(nesting, _DEEPEST_INDENT) for nesting, _ in lines)
    return [indent * step + cell for step, cell in zip(steps, cells, strict=True)]


def _squeezed(columns: _Columns, width: int, narrowest: dict[str, int]) -> _Columns:
    """Clips the columns in `narrowest`, in order and no further than it says, to fit `width`."""
    columns = dict(columns)
    for name in (name for name in narrowest if name in columns):
        most = max(narrowest[name], _width(name, columns[name]) - _excess(columns, width))
        columns[name] = [_clipped(cell, most, name) for cell in columns[name]]
    return columns


def _excess(columns: _Columns, width: int) -> int:
    return sum(_width(*column) + _GAP for column in columns.items()) - _GAP - width


def _width(heading: str, cells: list[str]) -> int:
    return max(len(heading) + 2, *map(wcwidth.wcswidth, cells))  # tabulate pads a heading by 2.


def _clipped(cell: str, most: int, column: str) -> str:
    """Shortens a cell to `most` characters.

    A list of specs keeps its first. A name keeps both ends, where its number and ×N are.
    """
    if wcwidth.wcswidth(cell) <= most:
        return cell
    if column in ("Input", "Output") and wcwidth.wcswidth(first := cell.split()[0]) + 2 <= most:
        return f"{first} …"
    indent = min(len(cell) - len(cell.lstrip()), most // 2)
    name, room = cell.lstrip(), most - indent
    head, tail = name[: room // 2], name[-((room - 1) // 2) :]
    while wcwidth.wcswidth(f"{head}…{tail}") > room:
        head, tail = (head[:-1], tail) if len(head) > len(tail) else (head, tail[1:])
    return f"{' ' * indent}{head}…{tail}"
