"""How much memory a run on real values may take."""

import os
from collections.abc import Container

from modelviz.amounts import BYTES, read_amount
from modelviz.errors import ModelvizError
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.measure import bytes_text

LIMIT_VARIABLE = "MODELVIZ_MEMORY_LIMIT"
_DEFAULT_LIMIT = "4GB"
_LEAVES = (NodeKind.PARAM, NodeKind.STATE, NodeKind.INPUT)
_VIEWS = ("expand",)


def memory_limit() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_LIMIT
    try:
        return read_amount(text, BYTES)
    except ValueError:
        raise ModelvizError(
            f"{LIMIT_VARIABLE}={text!r} is not a size. Write, say, 500MB or 16GB."
        ) from None


def least_bytes(shapes: Graph, made: Container[NodeKind] = _LEAVES) -> int:
    """A lower bound for a real run: its largest array, and the leaves that must be `made`."""
    sizes = {"": 0}
    for node in shapes.all_nodes():
        if node.kind in made:
            sizes[node.title] = node.output().nbytes
        elif node.kind not in _LEAVES and node.title not in _VIEWS:
            sizes[""] = max([sizes[""], *(spec.nbytes for spec in node.outputs)])
    return sum(sizes.values())


def advice(size: int) -> str:
    wanted = 2 * max(size, memory_limit()) // 10**9 + 1
    return f"Raise the limit, for example {LIMIT_VARIABLE}={wanted}GB"


def refuse_if_too_large(shapes: Graph, has_weights: bool) -> None:
    """`shapes` is a trace of the model. Weights that it has already take no more memory."""
    size = least_bytes(shapes, (NodeKind.INPUT,) if has_weights else _LEAVES)
    if size > memory_limit():
        raise ModelvizError(
            f"A probe may take {bytes_text(memory_limit())} of memory, and {shapes.title} needs at "
            f"least {bytes_text(size)}.\n{advice(size)}, or probe a smaller model or batch."
        )
