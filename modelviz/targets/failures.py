"""What the user is told when a target cannot be loaded or traced."""

import re
import traceback

from modelviz.errors import ModelvizError

_WANTS_INTEGERS = re.compile(
    r"(?i)\b(ind(ex|ices|exer)|input type)\b.*\b(long|int|integer)", re.DOTALL
)
"""How the frameworks refuse floats for indices. They have no exception type for it."""


def explained(error: Exception, debug: bool = False) -> str:
    """Returns the text to print: a message for our errors, the user's frames for a model's."""
    from modelviz.capture.request import error_message, user_frames

    if debug:
        return "".join(traceback.format_exception(error)).rstrip()
    if isinstance(error, ModelvizError):
        return f"Error: {error}"
    frames = [(f, line) for f, line in user_frames(error) if f.f_code.co_name != "_run_code"]
    lines = traceback.StackSummary.extract(iter(frames)).format()
    lines = ["Traceback (your code only; --debug shows all):\n", *lines] if lines else []
    if isinstance(error, SyntaxError):
        return "".join([*lines, *traceback.format_exception_only(error)]).rstrip()
    hint = _failed_module(error) or ("" if lines else "\nAdd --debug to see where.")
    hint += _integer_advice(error) + _earlier_nan(error)
    return f"{''.join(lines)}Error: {type(error).__name__}: {error_message(error)}{hint}"


def _failed_module(error: Exception) -> str:
    from modelviz.diagram import partial_diagram
    from modelviz.ir.graph import GraphKind

    parts = partial.graph.walk() if (partial := partial_diagram(error)) else ()
    failed = [
        g for g in parts if g.kind == GraphKind.MODULE and g.path and any(n.error for n in g.nodes)
    ]
    return f"\nIt was raised in {failed[0].path} ({failed[0].type})." if failed else ""


def _earlier_nan(error: Exception) -> str:
    from modelviz.diagram import partial_diagram

    cause = partial.cause if (partial := partial_diagram(error)) else None
    return f"\nA value was not finite before this. {cause['text']}" if cause else ""


def _integer_advice(error: Exception) -> str:
    """A shape without a dtype is of floats, which an embedding cannot look up."""
    from modelviz.diagram import partial_diagram
    from modelviz.ir.graph import NodeKind

    partial = partial_diagram(error) if _WANTS_INTEGERS.search(str(error)) else None
    inputs = [n for n in partial.graph.nodes if n.kind == NodeKind.INPUT] if partial else []
    if not inputs or any(node.output().is_discrete for node in inputs):
        return ""
    name, sizes = inputs[0].title, ",".join(inputs[0].output().axes)
    return f"\nIf {name} holds indices, give it an integer dtype, as in i32[{sizes}]."
