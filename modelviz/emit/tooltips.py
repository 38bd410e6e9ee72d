"""Everything known about a box or frame, for the reader who hovers."""

from modelviz.emit.plan import Plan
from modelviz.escape import printable
from modelviz.ir.graph import Graph, Node
from modelviz.ir.measure import flops_of, flops_text, params_of

_LONGEST = 1500


def tooltips(plan: Plan) -> dict[str, str]:
    """By the name in the DOT: `n3`, `cluster_1`, or `n3->n4` for a line."""
    items: list[Node | Graph] = [node for node in plan.nodes.values() if node.kind != "junction"]
    found = {plan.names[i.id]: _tooltip(i) for i in items + list(plan.picture.walk())[1:]}
    for line in plan.lines:
        found[f"{plan.names[line.source]}->{plan.names[line.target]}"] = ", ".join(line.specs[:8])
    return {name: printable(text[:_LONGEST]) for name, text in found.items() if text}


def _tooltip(item: Node | Graph) -> str:
    subject = item.inner if isinstance(item, Node) and item.inner else item
    if isinstance(subject, Graph):
        last = subject.copies[-1].path if subject.copies else subject.path
        path = subject.path if last == subject.path else f"{subject.path} … {last}"
        lines = [path or subject.title, ".".join(filter(None, (subject.type, subject.method)))]
        lines += [f"{name}: {spec}" for name, spec in list(subject.inputs.items())[:8]]
    else:
        lines = [subject.title + subject.part]
        lines += [name for name in subject.weights if name != subject.title]
    outputs = subject.outputs or item.outputs
    params, flops = params_of(subject), flops_of(subject)
    lines += [
        f"→ {', '.join(outputs[:8])}" if outputs else "",
        ", ".join(f"{name} {value}" for name, value in subject.settings.items()),
        f"{params:,} parameters" if params else "",
        "" if flops.is_zero else flops_text(flops),
        item.error if isinstance(item, Node) else "",
        subject.source,
    ]
    return "\n".join(filter(None, lines))
