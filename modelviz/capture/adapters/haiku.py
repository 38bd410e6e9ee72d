"""Haiku: untransformed functions, transformed pairs, and modules used under any `apply`."""

import functools
import inspect
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import haiku as hk
import jax
import jax.numpy as jnp

from modelviz.capture.adapters.protocol import Adapter, Variable
from modelviz.capture.calls.stack import Args, Interceptor, Kwargs, module_call
from modelviz.capture.jax import versions
from modelviz.capture.jax.recording.recorder import JaxRecorder, MarkRole
from modelviz.capture.jax.tracer import tracing
from modelviz.capture.parameter_names import is_statistic
from modelviz.capture.request import Request
from modelviz.capture.sources import library_of
from modelviz.ir.graph import Graph, NodeKind

_LAYER_STACK = re.compile("^__layer_stack_(no|with)_per_layer")
_DRAWN = {hk.initializers.TruncatedNormal, hk.initializers.VarianceScaling}
_DRAWN |= {hk.initializers.RandomNormal, hk.initializers.RandomUniform, hk.initializers.Orthogonal}


class Haiku(Adapter):
    def intercept(self, interceptor: Interceptor) -> AbstractContextManager[Any]:
        return hk.intercept_methods(interceptor)

    def owns(self, model: Any) -> bool:
        return isinstance(model, hk.Transformed | hk.TransformedWithState)

    def retries_after(self, error: Exception) -> bool:
        """Haiku cannot be asked whether a function needs transforming, but says so if it does."""
        if isinstance(error, IndexError):  # A few of its functions just find no transform open.
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            return library_of(frame.f_code.co_filename) == "haiku"
        return isinstance(error, ValueError) and "hk.transform" in str(error)

    def entry(self, model: Any) -> Callable[..., Any]:
        function = untransformed(model)
        return functools.partial(model.init, None) if function is model else function

    def build(self, make: Callable[[], Any]) -> Any:
        """A module can only be built inside a transform, so it is built anew for each call."""
        try:
            return make()
        except ValueError as error:
            if not self.retries_after(error):
                raise
        built = []
        jax.eval_shape(
            hk.transform_with_state(lambda: built.append(make())).init, jax.random.key(0)
        )
        if not callable(built[0]):
            return built[0]

        @functools.wraps(built[0].__call__)
        def forward(*args: Any, **kwargs: Any) -> Any:
            return make()(*args, **kwargs)

        return forward

    def capture(self, request: Request) -> Graph:
        model, is_pair = request.model, self.owns(request.model)
        if not is_pair:  # The lambda hides a jit, which `transform` refuses, and the keywords.
            model = hk.transform_with_state(lambda args, kwargs: request.model(*args, **kwargs))
        stateful = isinstance(model, hk.TransformedWithState)
        takes_key = "rng" in inspect.signature(model.apply).parameters

        def arguments(args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
            return _without_clash(model, args, kwargs) if is_pair else ((args, kwargs), {})

        with tracing(request) as tracer:

            def init(key: Any, args: Args, kwargs: Kwargs) -> Any:
                args, kwargs = arguments(args, kwargs)
                with hk.intercept_methods(_start_batch_norm):
                    made = model.init(key, *args, **kwargs)
                return made if stateful else (made, {})

            def apply(values: list[Any], key: Any, args: Args, kwargs: Kwargs) -> Any:
                params, state = structure.unflatten(values)
                given = (params, *[state] * stateful, *[key] * takes_key)
                args, kwargs = arguments(args, kwargs)
                result = model.apply(*given, *args, **kwargs)
                return result[0] if stateful else result

            leaves, structure = jax.tree.flatten_with_path(tracer.shapes(init))
            return tracer.graph(apply, [_variable(path, shape) for path, shape in leaves])

    @contextmanager
    def recording(self, recorder: JaxRecorder) -> Iterator[None]:
        def interceptor(run: Callable[..., Any], args: Args, kwargs: Kwargs, context: Any) -> Any:
            path = getattr(context.module, "module_name", "")
            method = context.method_name.removeprefix("__call__")
            title = _LAYER_STACK.sub("layer_stack", path.rpartition("/")[2])
            call = module_call(context.module, method, context.orig_method, path, title)
            # Haiku opens a scope for the module, and another for any method but the main one.
            scopes = (1 + bool(method)) * bool(path)
            return recorder.record(call, run, args, kwargs, framework_scopes=scopes)

        def hook(role: MarkRole) -> Callable[..., Any]:
            return lambda go_on, value, context: go_on(
                recorder.mark(role, value, context.full_name.removeprefix("~/"))
            )

        def create(go_on: Any, shape: Any, dtype: Any, init: Any, context: Any) -> Any:
            # Tracing Haiku's random initializers takes most of an init's time, and tells nothing.
            with recorder.unseen():
                value = go_on(shape, dtype, jnp.zeros if type(init) in _DRAWN else init)
            return recorder.mark(MarkRole.NEW, value, context.full_name.removeprefix("~/"))

        with (
            hk.intercept_methods(interceptor),
            _everywhere(lambda: hk.custom_creator(create)),
            _everywhere(lambda: hk.custom_getter(hook(MarkRole.PARAM))),
            _everywhere(lambda: hk.custom_getter(hook(MarkRole.STATE), params=False, state=True)),
            _everywhere(lambda: hk.custom_setter(hook(MarkRole.NEW_STATE))),
        ):
            yield


ADAPTER = Haiku()


def untransformed(model: Any) -> Any:
    """The function behind a transformed pair, or its init or apply; else the model itself."""
    # Private: no public name leads back to the user's function.
    return getattr(model.init if ADAPTER.owns(model) else model, "_original_fn", model)


def open_methods() -> list[tuple[Any, str]]:
    """The running modules and their methods, innermost first, in the innermost transform."""
    # Private: an interceptor sees neither `hk.name_scope` nor where a nested transform starts.
    from haiku._src.base import current_frame

    return [(entry.module, entry.method_name) for entry in current_frame().module_stack]


def _start_batch_norm(run: Callable[..., Any], args: Args, kwargs: Kwargs, context: Any) -> Any:
    """Batch norm makes its averages in training only, and cannot run for inference without."""
    if not isinstance(context.module, hk.BatchNorm) or context.method_name != "__call__":
        return run(*args, **kwargs)
    try:
        return run(*args, **kwargs)
    except ValueError as error:
        given = inspect.signature(context.orig_method).bind(*args, **kwargs)
        if given.arguments.get("is_training", True) or "'average'" not in str(error):
            raise
    given.arguments["is_training"] = True
    return run(*given.args, **given.kwargs)


def _without_clash(model: Any, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """Haiku's `apply` takes the model's own `params`, `state` or `rng` by position only."""
    if kwargs.keys().isdisjoint(("params", "state", "rng")):
        return args, kwargs
    bound = inspect.signature(ADAPTER.entry(model)).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.args, bound.kwargs


def _variable(path: Any, shape: Any) -> Variable:
    name = "/".join(versions.key_names(path[1:]))
    kind = (NodeKind.PARAM, NodeKind.STATE)[path[0].idx]
    is_fixed = kind == NodeKind.STATE and not is_statistic(name)
    return Variable(name.removeprefix("~/"), kind, shape, is_fixed)


def _everywhere(hook: Callable[[], AbstractContextManager[Any]]) -> ExitStack:
    """Haiku lets a hook start only inside a transform, but it then holds for the whole thread."""
    stack = ExitStack()
    hk.transform(lambda: stack.enter_context(hook())).apply({}, None)
    return stack
