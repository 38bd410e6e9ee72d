"""Equinox: modules, their bound methods, and functions that use them."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace as replace_fields
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from modelviz.capture.adapters import equinox_versions, plain_jax
from modelviz.capture.adapters.protocol import Adapter, Split, Variable
from modelviz.capture.calls.method_patches import MethodContext, Methods, patched, replace
from modelviz.capture.calls.stack import Args, Interceptor, Kwargs, graph_stack
from modelviz.capture.jax import versions
from modelviz.capture.jax.arrays import nests
from modelviz.capture.jax.recording.object_modules import Framework, ObjectRecorder
from modelviz.capture.jax.recording.recorder import JaxRecorder, MarkRole
from modelviz.capture.names import joined
from modelviz.capture.objects.signatures import left_open, main_method, module_of, with_optional
from modelviz.capture.parameter_names import is_weight_name
from modelviz.capture.request import Request
from modelviz.errors import ModelvizError
from modelviz.ir.graph import Graph, NodeKind

_WRAPPED = "_fun"
"""The field in which a transform such as `filter_vmap` keeps a module. Paths leave it out."""


def _is_plumbing(cls: type) -> bool:
    """Equinox makes modules of transformed functions and bound methods too."""
    is_own = cls.__module__.startswith("equinox.") and not cls.__module__.startswith("equinox.nn")
    return is_own or cls is eqx.nn.Shared


_methods = Methods(eqx.Module, _is_plumbing, function_in=equinox_versions.function_in)


class Equinox(Adapter):
    def intercept(self, interceptor: Interceptor) -> AbstractContextManager[Any]:
        return _methods.intercept(interceptor)

    def owns(self, model: Any) -> bool:
        return _is_model(module_of(_plain(model)))

    def entry(self, model: Any) -> Callable[..., Any]:
        method = main_method(_plain(model), _methods.names(type(model)))
        return with_optional(method, ["key", *["state"] * bool(_indices(module_of(method)))])

    def build(self, make: Callable[[], Any]) -> Any:
        """Takes the model of a `(model, state)` pair, with the state put back into it."""
        made = make()
        if type(made) is not tuple or [*map(type, made[1:])] != [eqx.nn.State]:
            return made
        model, state = made

        def restored(part: Any) -> Any:
            return eqx.tree_at(lambda i: i.init, part, state.get(part)) if _is_index(part) else part

        return jax.tree.map(restored, model, is_leaf=_is_index)

    def holds_weights(self, value: Any) -> bool:
        return isinstance(value, eqx.nn.State) or _is_model(value)

    def split(self, pairs: list[tuple[str, Any]]) -> Split:
        flat = [jax.tree.flatten(value) for _, value in pairs]
        variables: list[Variable] = []
        earlier: dict[int, int] = {}  # A function may close over a model and over a part of it too.
        places = []
        for name, value in pairs:
            own = {}
            for variable in _variables(value):
                places.append(earlier.get(id(variable.array), len(variables)))
                if places[-1] == len(variables):
                    own[id(variable.array)] = len(variables)
                    variables.append(variable._replace(name=joined(name, variable.name)))
            earlier |= own

        def merge(values: list[Any]) -> list[Any]:
            given = (values[place] for place in places)
            twins = [
                structure.unflatten([next(given) if _is_traced(leaf) else leaf for leaf in leaves])
                for leaves, structure in flat
            ]
            return _FRAMEWORK.registered(pairs, twins)

        return Split(variables, merge)

    def capture(self, request: Request) -> Graph:
        def run(model: Any, key: Any, args: Args, kwargs: Kwargs) -> Any:
            module = module_of(model)
            layers = [member.module for member in _FRAMEWORK.members(module)]
            open_names, extra = left_open(main_method(model, []), args, kwargs), {}
            if open_names.get("key") or ("key" in open_names and any(map(_drops, layers))):
                extra["key"] = key
            if "state" in open_names and _indices(module):
                extra["state"] = eqx.nn.State(module)
            elif "state" in open_names and any(map(_is_index, layers)):
                raise ModelvizError(
                    f"{type(module).__name__} has given its state to make_with_state. Pass that as "
                    "`state`, or name a function that returns the pair (model, state)."
                )

            def call() -> Any:
                result = model(*args, **kwargs, **extra)
                if "state" in extra and type(result) is tuple:
                    kept = tuple(part for part in result if not isinstance(part, eqx.nn.State))
                    return kept[0] if len(kept) == 1 else kept
                return result

            # A model of one example expects its caller to bind the axis of its batch statistics.
            norms = [layer.axis_name for layer in layers if isinstance(layer, eqx.nn.BatchNorm)]
            for axis in dict.fromkeys(jax.tree.leaves(norms)):
                call = eqx.filter_vmap(call, axis_name=axis, axis_size=1, out_axes=None)
            return call()

        return plain_jax.capture_twin(replace_fields(request, model=_plain(request.model)), run)

    @contextmanager
    def recording(self, recorder: JaxRecorder) -> Iterator[None]:
        objects = ObjectRecorder(recorder, _FRAMEWORK)

        def interceptor(run: Any, args: Args, kwargs: Kwargs, context: MethodContext) -> Any:
            if graph_stack.recorder is not recorder:
                return run(*args, **kwargs)
            return objects.record(run, args, kwargs, context)

        with _methods.intercept(interceptor), patched(_watch_state):
            yield


ADAPTER = Equinox()


def _watch_state(undo: ExitStack) -> None:
    def noting(role: MarkRole, index: Any, value: Any) -> Any:
        recorder = graph_stack.recorder
        if not isinstance(recorder, JaxRecorder):
            return value
        return recorder.mark(role, value, recorder.paths.of(index) or "state")

    get, put = eqx.nn.State.get, eqx.nn.State.set
    replace(
        undo, eqx.nn.State, "get", lambda self, item: noting(MarkRole.STATE, item, get(self, item))
    )
    replace(
        undo,
        eqx.nn.State,
        "set",
        lambda self, item, value: put(self, item, noting(MarkRole.NEW_STATE, item, value)),
    )


def _plain(model: Any) -> Any:
    """A method as Python would bind it, where Equinox has made a module of it."""
    if type(model) is functools.partial:
        return functools.partial(_plain(model.func), *model.args, **model.keywords)
    if isinstance(model, eqx.Module) and _is_plumbing(type(model)):
        return equinox_versions.as_method(model)
    return model


def _is_model(value: Any) -> bool:
    """A module with no method anywhere in it is a record of data, such as a batch."""
    if not isinstance(value, eqx.Module) or _is_plumbing(type(value)):
        return False
    return callable(value) or any(_methods.names(type(m)) for m, *_ in _FRAMEWORK.members(value))


def _variables(model: Any) -> list[Variable]:
    variables = []
    for path, part in jax.tree.leaves_with_path(model, is_leaf=_is_index):
        name = joined(*(key for key in versions.key_names(path) if key != _WRAPPED))
        for array in filter(_is_traced, jax.tree.leaves(part)):
            is_state = _is_index(part) or isinstance(model, eqx.nn.State)
            is_param = jnp.issubdtype(array.dtype, jnp.inexact) and not is_state
            # State gets its kind and name when it is read.
            kind = NodeKind.PARAM if is_param else NodeKind.CONST
            is_fixed = not is_state and not (is_param and is_weight_name(name))
            variables.append(Variable(name, kind, array, is_fixed))
    return variables


def _is_traced(leaf: Any) -> bool:
    """NumPy's integers stay as they are, since Python code may depend on their values."""
    return leaf.dtype.kind in "fc" if isinstance(leaf, np.ndarray) else nests.is_array(leaf)


def _is_index(value: Any) -> bool:
    return isinstance(value, eqx.nn.StateIndex)


def _indices(model: Any) -> list[Any]:
    """The state indices that still have their first value, from which a State can be made."""
    indices = filter(_is_index, jax.tree.leaves(model, is_leaf=_is_index))
    return [index for index in indices if jax.tree.leaves(index)]


def _drops(layer: Any) -> bool:
    return isinstance(layer, eqx.nn.Dropout) and not layer.inference and layer.p != 0


_FRAMEWORK = Framework(
    module=eqx.Module,
    carriers=(eqx.nn.State,),
    variables=_variables,
    parts=lambda module: {"" if k == _WRAPPED else k: v for k, v in vars(module).items()},
)
