"""Everything known about a box or frame, for the reader who hovers."""

from modelviz.escape import printable
from modelviz.ir.measure import flops_of, flops_text, params_of
from modelviz.passes.records import Block, block_of
from modelviz.view.records import Box, Frame

_LONGEST = 1500
"""Characters: more would not fit a screen."""
_MOST_ARRAYS = 8


def tooltip(item: Box | Frame) -> str:
    """It tells of the first use, and names the last."""
    if not item.uses:
        return ""
    first, last = (block_of(u) or u for u in (item.uses[0], item.uses[-1]))
    if isinstance(first, Block):
        end = last.path if isinstance(last, Block) else ""
        path = first.path if end == first.path else f"{first.path} … {end}"
        lines = [path or first.title or item.title]
        lines += [".".join(filter(None, (first.type, first.method)))]
        lines += [inner.path for inner in first.subgraphs if not first.title][:_MOST_ARRAYS]
        lines += [step.title + step.part for step in first.nodes if step.part][:_MOST_ARRAYS]
        lines += [f"{name}: {spec}" for name, spec in list(first.inputs.items())[:_MOST_ARRAYS]]
    else:
        lines = [first.title + first.part]
        lines += [name for name in first.weights if name != first.title]
    outputs = first.outputs or item.uses[0].outputs
    params, flops = params_of(first), flops_of(first)
    lines += [
        f"→ {', '.join(outputs[:_MOST_ARRAYS])}" if outputs else "",
        ", ".join(f"{name} {value}" for name, value in first.settings.items()),
        f"{params:,} parameters" if params else "",
        "" if flops.is_zero else flops_text(flops),
        "" if isinstance(first, Block) else first.error,
        first.source,
    ]
    return printable("\n".join(filter(None, lines))[:_LONGEST])
