"""The JSON trace: writing it, and reading it without trusting it. See docs/trace-format.md."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from modelviz.errors import ModelvizError
from modelviz.ir.graph import Edge, Graph, Node
from modelviz.ir.specs import Spec

FORMAT = "modelviz/1"
MAX_BYTES = 512 << 20
MAX_NESTING = 400

_TEXT, _COUNT, _TEXTS, _BY_NAME = "text", "a count", "a list of texts", "texts by name"
_COUNTS, _COUNT_OR_NULL, _LIST = "counts by name", "a count or null", "a list"
_IS: dict[str, Callable[[Any], bool]] = {
    _TEXT: lambda value: type(value) is str,
    _COUNT: lambda value: type(value) is int and 0 <= value < 1 << 96,
    _COUNT_OR_NULL: lambda value: value is None or _IS[_COUNT](value),
    _LIST: lambda value: type(value) is list,
    _TEXTS: lambda value: type(value) is list and all(type(part) is str for part in value),
    _BY_NAME: lambda value: type(value) is dict and all(map(_IS[_TEXT], value.values())),
    _COUNTS: lambda value: type(value) is dict and all(map(_IS[_COUNT], value.values())),
}
_SHARED = {"order": _COUNT, "source": _TEXT, "settings": _BY_NAME}
_REQUIRED: dict[type, dict[str, str]] = {
    Graph: dict.fromkeys(("id", "title", "kind", "path", "type"), _TEXT)
    | {"params": _COUNT, "nodes": _LIST, "edges": _LIST, "subgraphs": _LIST},
    Node: {"id": _TEXT, "title": _TEXT, "kind": _TEXT, "outputs": _TEXTS},
    Edge: {"source": _TEXT, "target": _TEXT},
}
_OPTIONAL: dict[type, dict[str, str]] = {
    Graph: _SHARED
    | {"method": _TEXT, "inputs": _BY_NAME, "outputs": _TEXTS, "repeat": _COUNT, "remark": _TEXT}
    | {"made_with": _TEXT},
    Node: _SHARED
    | {
        "call": _TEXT,
        "call_id": _TEXT,
        "part": _TEXT,
        "weights": _COUNTS,
        "flops": _COUNT_OR_NULL,
        "error": _TEXT,
        "facts": _BY_NAME,
    },
    Edge: {"port": _COUNT, "loop": _TEXT, "operand": _COUNT},
}
_FIELDS = {record: _REQUIRED[record] | _OPTIONAL[record] for record in _REQUIRED}
_KINDS = {
    Graph: ("root", "module", "function", "transform"),
    Node: ("input", "output", "op", "param", "state", "const", "random"),
}
_DEFAULTS = {
    type(blank): {field.name: getattr(blank, field.name) for field in fields(blank)}
    for blank in (Graph(""), Node("", ""), Edge("", ""))
}


class _Damaged(Exception):
    pass


def to_json(graph: Graph) -> str:
    return json.dumps({"format": FORMAT, "graph": graph}, default=_plain) + "\n"


def _plain(record: Graph | Node | Edge) -> dict[str, Any]:
    kind = type(record)
    plain = {name: getattr(record, name) for name in _REQUIRED[kind]}
    for name in _OPTIONAL[kind]:
        if (value := getattr(record, name)) != _DEFAULTS[kind][name]:
            plain[name] = value
    return plain


def read_trace(path: str | os.PathLike[str]) -> Graph:
    file, again = Path(path).expanduser(), "Save it again with: modelviz render TARGET --out FILE"
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ModelvizError(f"{file} is larger than {MAX_BYTES >> 20} MB, a trace's limit.")
        document = json.loads(file.read_bytes())
        return _graph_in(document, file)
    except OSError as error:
        raise ModelvizError(f"Cannot read {file}: {error.strerror}.") from error
    except RecursionError:
        raise ModelvizError(f"{file} nests deeper than {MAX_NESTING}, a trace's limit.") from None
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos :].strip()
        if error.msg.startswith("Unterminated") or re.fullmatch(r"[\w\\.-]{0,6}", rest):
            raise ModelvizError(f"{file} is cut short. {again}") from error
        raise ModelvizError(f"{file} is not JSON: {error}. {again}") from error
    except (ValueError, _Damaged) as error:
        raise ModelvizError(f"{file} is damaged: {error}. {again}") from error


def _graph_in(document: Any, file: Path) -> Graph:
    version = document.get("format") if isinstance(document, dict) else None
    if version != FORMAT:
        if re.fullmatch("modelviz/([2-9]|[1-9][0-9]+)", str(version)):
            raise ModelvizError(
                f"{file} has the newer format {version}; this release reads {FORMAT}. "
                "Upgrade modelviz-nn to open it."
            )
        raise ModelvizError(f'{file} is not a modelviz trace: it lacks "format": "{FORMAT}".')
    root = _record(Graph, document.get("graph"))
    todo = [(root, 0)]
    while todo:
        graph, depth = todo.pop()
        if depth > MAX_NESTING:
            raise RecursionError
        graph.nodes = [_record(Node, node) for node in graph.nodes]
        graph.edges = [_record(Edge, edge) for edge in graph.edges]
        graph.subgraphs = [_record(Graph, subgraph) for subgraph in graph.subgraphs]
        todo += [(subgraph, depth + 1) for subgraph in graph.subgraphs]
    _check_links(root)
    return root


def _record(kind: type, plain: Any) -> Any:
    what = f"{'an' if kind is Edge else 'a'} {kind.__name__.lower()}"
    if not isinstance(plain, dict):
        raise _Damaged(f"{what} is not an object")
    if missing := _REQUIRED[kind].keys() - plain.keys():
        raise _Damaged(f"{what} has no {min(missing)!r}")
    values = {}
    for name, value in plain.items():
        if expected := _FIELDS[kind].get(name):  # Later releases may add fields.
            if not _IS[expected](value):
                raise _Damaged(f"the {name!r} of {what} is not {expected}")
            values[name] = tuple(map(Spec.parse, value)) if expected is _TEXTS else value
    if "inputs" in values:
        values["inputs"] = {name: Spec.parse(text) for name, text in plain["inputs"].items()}
    if kind in _KINDS and values["kind"] not in _KINDS[kind]:
        raise _Damaged(f"{what} has the unknown kind {values['kind']!r}")
    return kind(**values)


def _check_links(root: Graph) -> None:
    nodes = {node.id for node in root.all_nodes()}
    graphs = {graph.id for graph in root.walk()}
    if len(nodes | graphs) != sum(1 + len(graph.nodes) for graph in root.walk()):
        raise _Damaged("an id is used twice")
    for edge in root.all_edges():
        for end in (edge.source, edge.target):
            if end not in nodes:
                raise _Damaged(f"an edge ends at {end!r}, which is no node")
        if edge.loop and edge.loop not in graphs:
            raise _Damaged(f"an edge loops in {edge.loop!r}, which is no subgraph")
