"""From a TARGET on the command line to a diagram."""

from collections.abc import Sequence

from modelviz.diagram import Diagram, load
from modelviz.errors import ModelvizError
from modelviz.progress import progress
from modelviz.targets.inputs import unquoted


def trace_target(target: str, inputs: Sequence[str] = (), groups: Sequence[str] = ()) -> Diagram:
    """Loads and traces a target. A model's exception propagates, with its partial `diagram`."""
    target = unquoted(target).strip()
    if not target.isprintable():
        raise ModelvizError(f"{target!r} has a character that cannot be typed. Write it again.")
    with progress(f"Tracing {target}"):
        if target.lower().endswith(".json") and not target.startswith("hf:"):
            return load(target)
        from modelviz.targets.running import trace_code  # A saved trace is quicker without it.

        return trace_code(target, inputs, groups)
