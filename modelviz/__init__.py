"""Draw a neural network's architecture from its code."""

from importlib import import_module

__version__ = "0.1.0"

# Names load on first use, so that `modelviz --help` starts as fast as click does.
_MODULE_OF = {
    "Diagram": "diagram",
    "ModelvizError": "errors",
    "abstract_to_dot": "haiku_tools",
    "diff": "compare.result",
    "eval_summary": "haiku_tools",
    "group": "capture.calls.groups",
    "intercept": "capture.adapters",
    "load": "diagram",
    "probe": "api",
    "spec": "ir.specs",
    "tabulate": "haiku_tools",
    "to_dot": "haiku_tools",
    "trace": "api",
}
__all__ = [
    "Diagram",
    "ModelvizError",
    "abstract_to_dot",
    "diff",
    "eval_summary",
    "group",
    "intercept",
    "load",
    "probe",
    "spec",
    "tabulate",
    "to_dot",
    "trace",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from modelviz.api import probe, trace
    from modelviz.capture.adapters import intercept
    from modelviz.capture.calls.groups import group
    from modelviz.compare.result import diff
    from modelviz.diagram import Diagram, load
    from modelviz.errors import ModelvizError
    from modelviz.haiku_tools import abstract_to_dot, eval_summary, tabulate, to_dot
    from modelviz.ir.specs import spec


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'modelviz' has no attribute {name!r}")
    return getattr(import_module(f"modelviz.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
