"""The phrases that labels are made of."""

import re
from collections import Counter

from modelviz.ir.graph import Graph, Node
from modelviz.ir.measure import count_text, params_of
from modelviz.ir.specs import Spec
from modelviz.passes.vocabulary import is_call, is_transform, span_text, stem

LONGEST_LINE = 52
_SETTINGS = {"kernel": "{}", "stride": "stride {}", "dilation": "dilation {}"}
_SETTINGS |= {"groups": "{} groups", "heads": "{} heads", "rate": "{}", "equation": "{}"}
_SETTINGS |= {"causal": "causal", "layers": "{} layers", "bidirectional": "bidirectional"}


def name_of(graph: Graph) -> tuple[str, str]:
    """A title, and what else names it."""
    if not graph.copies:
        rounds = f" ×{graph.repeat}" if graph.repeat != 1 else ""
        kind = graph.type if is_call(graph) and graph.type != graph.title else ""
        if graph.kind == "function" and graph.method:
            kind = ""
        return re.sub(r"^(\d+\.)+(?=\d+$)", "", graph.title) + rounds, _with_settings(kind, graph)
    first, last = graph.copies[0].title, graph.copies[-1].title
    if graph.kind == "repeat":
        is_named = first != last and _has_one_name(graph)
        return f"×{graph.repeat}", "" if not is_named else span_text(first, last)
    if first == last:
        return f"{first} ×{graph.repeat}", _with_settings(graph.type, graph)
    kind = _with_settings(graph.type or stem(first), graph)
    return f"{kind} ×{graph.repeat}", span_text(first, last)


def _has_one_name(copy: Graph) -> bool:
    """A copy is named after its first subgraph, which misleads if it has more."""
    inner = [*copy.subgraphs, *(node.inner for node in copy.nodes if node.inner)]
    return len(inner) == 1 and not inner[0].copies


def _with_settings(kind: str, graph: Graph) -> str:
    separator = (
        " " if "×" in graph.settings.get("kernel", "") or "rate" in graph.settings else " · "
    )
    return separator.join(filter(None, (kind, settings_text(graph))))


def size_text(graph: Graph) -> str:
    if graph.copies and graph.params and "shared" not in graph.notes:
        return f"{count_text(graph.params)} each"
    is_phase = is_transform(graph, "backward", "update", "loss")
    return count_text(count) if (count := params_of(graph)) and not is_phase else ""


def named_by_weights(node: Node) -> tuple[str, str]:
    """A title and a word more. In plain JAX, the key above an op's weights is the layer's name."""
    holders = {name.rpartition(".")[0] for name in node.weights}
    keys = holders.pop().split(".") if len(holders) == 1 else []
    if keys[1:] and keys[0] in ("params", "parameters", "weights"):
        return (node.title, "") if keys[-1].isdigit() else (keys[-1], node.title)
    return node.title, ", ".join(map(last_name, node.weights))


def contents_text(graph: Graph) -> str:
    """What a closed box holds: its modules by class or, if it has none, its ops."""
    modules: Counter[str] = Counter()
    todo = [(part, 1) for part in reversed(graph.subgraphs)]
    while todo:
        part, times = todo.pop()
        if is_call(part) and part.path != graph.path and part.type != "Sequential":
            modules[part.type] += times * part.repeat
        else:
            todo += [(sub, times * part.repeat) for sub in reversed(part.subgraphs)]
    ops = dict.fromkeys((n.title for n in graph.all_nodes() if n.kind in ("op", "random")), 1)
    names = [name if n == 1 else f"{n} {name}" for name, n in (modules or ops).items()]
    while len(", ".join(names)) > LONGEST_LINE - 8 and len(names) > 2:
        names[-2:] = ["…"]
    return ", ".join(names)


def new_shape(node: Node, given: list[Spec]) -> str:
    """`→ [8,10]` if the shape changes here."""
    returned = node.inner.outputs if node.inner else ()
    specs = [spec for spec in returned if spec in node.outputs] or node.outputs or returned
    shapes = list(dict.fromkeys(spec.shape for spec in specs))
    if not shapes or shapes[0] in (spec.shape for spec in given):
        return ""
    first = f"[{','.join(map(str, shapes[0]))}]" if shapes[0] else "scalar"
    return f"→ {first}" + ", …" * (len(shapes) > 1)


def settings_text(item: Node | Graph) -> str:
    shown = [form.format(item.settings[k]) for k, form in _SETTINGS.items() if k in item.settings]
    if item.settings.get("kernel", "").isdigit():
        shown[0] = f"kernel {shown[0]}"
    return ", ".join(shown)


def last_name(name: str) -> str:
    """The last part of a path, with the one before if it is a mere number."""
    parts = name.replace("/", ".").split(".")
    return ".".join(parts[-2:] if parts[-1].isdigit() else parts[-1:]) or name


def joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))
