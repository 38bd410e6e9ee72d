"""What linen has no hook for. Each patch is in force only while a trace or interceptor is.

These rely on parts of Flax that may change. tests/capture/test_linen.py exercises each.
"""

from contextlib import ExitStack
from types import FunctionType
from typing import Any

import flax.linen as nn
import jax
from flax.core import axes_scan, meta, scope

from modelviz.capture.adapters.linen_versions import scan_without_trial
from modelviz.capture.calls.method_patches import replace
from modelviz.capture.calls.stack import graph_stack
from modelviz.capture.jax.recording.recorder import JaxRecorder, MarkRole


def free_keywords(undo: ExitStack) -> None:
    """Under any interceptor, linen takes a model's keyword `module` for its own."""
    run = nn.module.run_interceptors
    code = run.__code__.replace(co_posonlyargcount=run.__code__.co_argcount)
    replace(undo, nn.module, "run_interceptors", FunctionType(code, run.__globals__))


def trace_each_use_once(undo: ExitStack) -> None:
    """`nn.jit` would reuse a module's trace, and so its names, for the next like it.
    `nn.scan` would try its body out first, which leaves ops of that trial behind."""
    fingerprint, scan = nn.transforms._module_fingerprint, axes_scan.scan

    def with_path(module: Any) -> Any:
        return (fingerprint(module), module.path) if graph_stack.recorder else fingerprint(module)

    def without_trial(function: Any, **options: Any) -> Any:
        callers = (c.module for c in reversed(graph_stack.calls) if isinstance(c.module, nn.Module))
        caller = next(callers, None)
        needs_trial = axes_scan.broadcast in jax.tree.leaves(options.get("out_axes"))
        if not (caller and caller.scope) or caller.is_initializing() or needs_trial:
            return scan(function, **options)
        return scan_without_trial(scan, function, **options)

    replace(undo, nn.transforms, "_module_fingerprint", with_path)
    replace(undo, axes_scan, "scan", without_trial)


def watch_variables(undo: ExitStack) -> None:
    """linen has no hooks for its variables, so this wraps the methods that read and write them."""
    param, get = scope.Scope.param, scope.Scope.get_variable
    put, value = nn.Module.put_variable, scope.Variable.value

    def new_param(self: Any, name: str, init_fn: Any, *args: Any, **kwargs: Any) -> Any:
        recorder = graph_stack.recorder
        if not isinstance(recorder, JaxRecorder) or self.has_variable("params", name):
            return param(self, name, init_fn, *args, **kwargs)

        def create(*args: Any, **kwargs: Any) -> Any:
            return _noted(MarkRole.NEW, self, name, init_fn(*args, **kwargs))

        with recorder.unseen():
            return param(self, name, create, *args, **kwargs)

    def new_get(self: Any, col: str, name: str, default: Any = None) -> Any:
        if not self.has_variable(col, name):
            return default
        return _noted(
            MarkRole.PARAM if col == "params" else MarkRole.STATE, self, name, get(self, col, name)
        )

    def new_put(self: Any, col: str, name: str, value: Any) -> None:
        put(self, col, name, _noted(MarkRole.NEW_STATE, self.scope, name, value))

    def store(self: Any, new: Any) -> None:
        value.fset(self, _noted(MarkRole.NEW_STATE, self.scope, self.name, new))

    replace(undo, scope.Scope, "param", new_param)
    replace(undo, scope.Scope, "get_variable", new_get)
    replace(undo, nn.Module, "put_variable", new_put)
    replace(undo, scope.Variable, "value", value.setter(store))


def _noted(role: MarkRole, place: Any, name: str, value: Any) -> Any:
    if place is None or not isinstance(recorder := graph_stack.recorder, JaxRecorder):
        return value
    marked = recorder.mark(role, meta.unbox(value), "/".join((*place.path, name)))
    return meta.replace_boxed(value, marked)
