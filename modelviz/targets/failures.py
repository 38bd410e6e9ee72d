"""What the user is told when a target cannot be loaded or traced."""

import re
import traceback

from modelviz.capture.error_texts import error_message, user_frames
from modelviz.diagram import partial_diagram
from modelviz.errors import ModelvizError
from modelviz.ir.graph import Graph, GraphKind, NodeKind

_WANTS_INTEGERS = re.compile(
    r"(?i)\b(ind(ex|ices|exer)|input type)\b.*\b(long|int|integer)", re.DOTALL
)
"""How the frameworks refuse floats for indices. They have no exception type for it."""
_BATCH_OF_ONE = "more than 1 value per channel when training"
_BATCH_ADVICE = "\nGive a batch of 2 or more, or name a function that returns the model's .eval()."


def explained(error: Exception, debug: bool = False) -> str:
    """Returns the text to print: a message for our errors, the user's frames for a model's."""
    if debug:
        return "".join(traceback.format_exception(error)).rstrip()
    if isinstance(error, ModelvizError):
        return f"Error: {error}"
    frames = [(f, line) for f, line in user_frames(error) if f.f_code.co_name != "_run_code"]
    lines = traceback.StackSummary.extract(iter(frames)).format()
    lines = ["Traceback (your code only; --debug shows all):\n", *lines] if lines else []
    if isinstance(error, SyntaxError):
        return "".join([*lines, *traceback.format_exception_only(error)]).rstrip()
    partial = partial_diagram(error)
    graph = partial.graph if partial else Graph("")
    hint = _failed_module(graph) or ("" if lines else "\nAdd --debug to see where.")
    hint += _integer_advice(graph) if _WANTS_INTEGERS.search(str(error)) else ""
    hint += _BATCH_ADVICE if _BATCH_OF_ONE in str(error) else ""
    if partial and partial.cause:
        hint += f"\nA value was not finite before this. {partial.cause['text']}"
    return f"{''.join(lines)}Error: {type(error).__name__}: {error_message(error)}{hint}"


def _failed_module(graph: Graph) -> str:
    modules = (g for g in graph.walk() if g.kind == GraphKind.MODULE and g.path)
    failed = next((g for g in modules if any(node.error for node in g.nodes)), None)
    return f"\nIt was raised in {failed.path} ({failed.type})." if failed else ""


def _integer_advice(graph: Graph) -> str:
    """Returns a hint to give an integer dtype, if every input is of floats, as a bare shape is."""
    inputs = [node for node in graph.nodes if node.kind == NodeKind.INPUT]
    if not inputs or any(node.output().is_discrete for node in inputs):
        return ""
    name, sizes = inputs[0].title, ",".join(inputs[0].output().axes)
    return f"\nIf {name} holds indices, give it an integer dtype, as in i32[{sizes}]."
