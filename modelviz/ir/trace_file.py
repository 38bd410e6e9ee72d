"""The JSON trace: writing it, and reading it without trusting it. See docs/trace-format.md."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, Required, TypedDict

import msgspec

from modelviz.errors import ModelvizError
from modelviz.ir.graph import Collective, Count, Edge, Graph, GraphKind, Node, NodeKind, Sharding
from modelviz.ir.specs import Spec
from modelviz.validation import Fault

if TYPE_CHECKING:
    from modelviz.ir.readings import Readings

FORMAT, PROBE_FORMAT = "modelviz/1", "modelviz-probe/1"
MAX_BYTES = 512 << 20
MAX_NESTING = 400
_AGAIN = "Save it again with: modelviz render TARGET --out FILE"
_MAX_DIGITS = 29
"""More than any model's FLOPs need, and few enough that sums and products still fit a float."""

_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


class _ShardingFields(TypedDict, total=False):
    mesh: dict[str, Count]
    placement: str
    shard: str


class _NodeFields(TypedDict, total=False):
    id: Required[str]
    title: Required[str]
    kind: Required[NodeKind]
    outputs: Required[list[str]]
    named_outputs: list[str]
    order: Count
    source: str
    settings: dict[str, str]
    call: str
    call_id: str
    part: str
    weights: dict[str, Count]
    flops: Count | None
    error: str
    facts: dict[str, str]
    sharding: _ShardingFields
    collective: Collective


class _GraphFields(TypedDict, total=False):
    id: Required[str]
    title: Required[str]
    kind: Required[GraphKind]
    path: Required[str]
    type: Required[str]
    params: Required[Count]
    nodes: Required[list[_NodeFields]]
    edges: Required[list[Edge]]
    subgraphs: Required[list["_GraphFields"]]
    order: Count
    source: str
    settings: dict[str, str]
    method: str
    inputs: dict[str, str]
    named_inputs: list[str]
    outputs: list[str]
    named_outputs: list[str]
    repeat: Count
    remark: str
    made_with: str
    unused_state: dict[str, str]
    dimensions: dict[str, Count]
    gradient_rules: dict[str, list[str]]


class _Document(TypedDict):
    format: str
    graph: _GraphFields
    readings: NotRequired[Any]


def _defaults(blank: Any, saved: Any) -> dict[str, Any]:
    """For each saved field of a record, the value at which it is left out; `...` for none."""
    return {
        name: ... if name in saved.__required_keys__ else getattr(blank, name)
        for name in saved.__annotations__
        if name in blank.__struct_fields__
    }


_DEFAULTS = {
    Graph: _defaults(Graph(""), _GraphFields),
    Node: _defaults(Node("", ""), _NodeFields),
    Edge: {field.name: field.default for field in msgspec.structs.fields(Edge)},
    Sharding: _defaults(Sharding(), _ShardingFields),
}


def to_json(graph: Graph, probe: dict[str, Any] | None = None) -> str:
    """`probe` has the other fields of a saved probe, with its format."""
    import json

    return json.dumps({"format": FORMAT, **(probe or {}), "graph": graph}, default=_saved) + "\n"


def _saved(record: Graph | Node | Edge | Sharding) -> dict[str, Any]:
    defaults = _DEFAULTS[type(record)].items()
    saved = {name: v for name, default in defaults if (v := getattr(record, name)) != default}
    for name in ("inputs", "outputs"):
        if specs := saved.get(name):
            specs = list(specs.values() if name == "inputs" else specs)
            if (named := [spec.named_text for spec in specs]) != specs:
                saved[f"named_{name}"] = named
    return saved


def read_trace(path: str | os.PathLike[str]) -> Graph:
    return read_saved(path)[0]


def read_saved(path: str | os.PathLike[str]) -> tuple[Graph, "Readings | None"]:
    """Opens a saved trace or probe. A `ModelvizError` says what is wrong with any other file."""
    file = Path(path).expanduser()
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ModelvizError(f"{file} is larger than {MAX_BYTES >> 20} MB, a trace's limit.")
        data = file.read_bytes()
        document = _read_at_once(data) or _read_in_steps(data, file)
        root = _graph(document["graph"], 0)
        _check_links(root)
        if document["format"] != PROBE_FORMAT:
            return root, None
        from modelviz.ir.readings_file import read_readings

        return root, read_readings(document.get("readings"), root)
    except OSError as error:
        raise ModelvizError(f"Cannot read {file}: {error.strerror}.") from error
    except RecursionError:
        raise ModelvizError(f"{file} nests deeper than {MAX_NESTING}, a trace's limit.") from None
    except msgspec.ValidationError as error:
        raise ModelvizError(f"{file} is damaged: {_damage(Fault.of(error))}. {_AGAIN}") from error
    except ValueError as error:
        raise ModelvizError(f"{file} is damaged: {error}. {_AGAIN}") from error


def _read_at_once(data: bytes) -> _Document | None:
    """A sound file in plain UTF-8, checked as it is parsed, which takes a third of the time."""
    if b"0" * (_MAX_DIGITS + 1) not in data.translate(_DIGITS_AS_ZEROS):
        with suppress(msgspec.DecodeError, UnicodeError):
            document = msgspec.json.decode(data, type=_Document)
            return document if document["format"] in (FORMAT, PROBE_FORMAT) else None
    return None


def _read_in_steps(data: bytes, file: Path) -> Any:
    """Any other: one with a BOM or a lone surrogate, or one whose fault has to be named."""
    import json

    try:
        document = json.loads(data, parse_int=_integer)
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos :].strip()
        if error.msg.startswith("Unterminated") or re.fullmatch(r"[\w\\.-]{0,6}", rest):
            raise ModelvizError(f"{file} is cut short. {_AGAIN}") from error
        raise ModelvizError(f"{file} is not JSON: {error}. {_AGAIN}") from error
    _check_format(document, file)
    return document | {"graph": msgspec.convert(document.get("graph"), _GraphFields)}


def _integer(digits: str) -> int:
    if len(digits) > _MAX_DIGITS:
        raise ValueError(f"a number has {len(digits)} digits")
    return int(digits)


def _check_format(document: Any, file: Path) -> None:
    version = document.get("format") if isinstance(document, dict) else None
    if re.fullmatch("modelviz(-probe)?/([2-9]|[1-9][0-9]+)", str(version)):
        raise ModelvizError(
            f"{file} has the newer format {version}; this release reads {FORMAT}. "
            "Upgrade modelviz-nn to open it."
        )
    if version not in (FORMAT, PROBE_FORMAT):
        raise ModelvizError(f'{file} is not a modelviz trace: it lacks "format": "{FORMAT}".')


def _damage(fault: Fault) -> str:
    """Words such as "the 'params' of a graph is not a count"."""
    record, path = "a graph", fault.path
    while path[1:] and path[0] in ("nodes", "edges", "subgraphs"):
        record, path = {"nodes": "a node", "edges": "an edge"}.get(str(path[0]), record), path[2:]
    if missing := fault.field("required"):
        return f"{record} has no {missing!r}"
    if not path:
        return f"{record} is not an object"
    if not fault.wanted:
        return f"{record} has the unknown kind {fault.problem.rpartition(' value ')[2]}"
    wanted = "a count" if fault.wanted.startswith("a whole number") else fault.wanted
    return f"the {path[0]!r} of {record} is not {wanted}"


def _graph(saved: Any, depth: int) -> Graph:
    if depth > MAX_NESTING:
        raise RecursionError
    saved["nodes"] = [*map(_node, saved["nodes"])]
    for position, subgraph in enumerate(saved["subgraphs"]):
        saved["subgraphs"][position] = _graph(subgraph, depth + 1)
    saved["unused_state"] = {k: Spec.parse(v) for k, v in saved.get("unused_state", {}).items()}
    inputs = saved.get("inputs", {})
    specs = _specs(list(inputs.values()), saved.pop("named_inputs", None))
    saved["inputs"] = dict(zip(inputs, specs, strict=True))
    saved["outputs"] = _specs(saved.get("outputs", []), saved.pop("named_outputs", None))
    return Graph(**saved)


def _node(saved: dict[str, Any]) -> Node:
    if (own := saved.get("sharding")) is not None:
        saved["sharding"] = Sharding(**own | {"shard": Spec.parse(own.get("shard", ""))})
    saved["outputs"] = _specs(saved["outputs"], saved.pop("named_outputs", None))
    return Node(**saved)


def _specs(texts: list[str], named: list[str] | None) -> tuple[Spec, ...]:
    specs = tuple(map(Spec.parse, texts))
    if named is None:
        return specs
    axes = [Spec.parse(text).axes for text in named]
    if [len(spec.axes) for spec in specs] != list(map(len, axes)):
        raise ValueError(f"the named shapes {named} do not fit {texts}")
    return tuple(map(Spec.with_axes, specs, axes))


def _check_links(root: Graph) -> None:
    nodes = {node.id for node in root.all_nodes()}
    graphs = {graph.id for graph in root.walk()}
    if len(nodes | graphs) != sum(1 + len(graph.nodes) for graph in root.walk()):
        raise ValueError("an id is used twice")
    for edge in root.all_edges():
        if edge.source not in nodes or edge.target not in nodes:
            end = edge.target if edge.source in nodes else edge.source
            raise ValueError(f"an edge ends at {end!r}, which is no node")
        if edge.loop and edge.loop not in graphs:
            raise ValueError(f"an edge loops in {edge.loop!r}, which is no subgraph")
