"""From a TARGET on the command line to a diagram."""

from collections.abc import Sequence

from modelviz.diagram import Diagram, load
from modelviz.errors import ModelvizError
from modelviz.ir.readings import Readings
from modelviz.progress import progress
from modelviz.targets.inputs import unquoted


def trace_target(target: str, inputs: Sequence[str] = (), groups: Sequence[str] = ()) -> Diagram:
    """Loads and traces a target. A model's exception propagates, with its partial `diagram`."""
    return _diagram(target, inputs, groups, None)


def probe_target(target: str, inputs: Sequence[str], groups: Sequence[str]) -> Diagram:
    """Runs a target on real values, or opens a saved probe."""
    diagram = _diagram(target, inputs, groups, Readings())
    if diagram._findings is None:
        raise ModelvizError(f"{target} is a trace, which has no values. Name the model's code.")
    return diagram


def _diagram(
    target: str, inputs: Sequence[str], groups: Sequence[str], readings: Readings | None
) -> Diagram:
    target = unquoted(target).strip()
    if not target.isprintable():
        raise ModelvizError(f"{target!r} has a character that cannot be typed. Write it again.")
    with progress(f"{'Running' if readings else 'Tracing'} {target}"):
        if target.lower().endswith(".json") and not target.startswith("hf:"):
            return load(target)
        from modelviz.targets.running import trace_code  # A saved trace is quicker without it.

        return trace_code(target, inputs, groups, readings)
