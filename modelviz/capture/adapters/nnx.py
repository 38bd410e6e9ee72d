"""Flax NNX: modules, their bound methods, and functions that use them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import jax
import numpy as np
from flax import nnx

from modelviz.capture.adapters import nnx_versions, plain_jax
from modelviz.capture.adapters.protocol import Adapter, Split, Variable
from modelviz.capture.calls.method_patches import MethodContext, Methods, patched, replace
from modelviz.capture.calls.stack import Args, Interceptor, Kwargs, graph_stack
from modelviz.capture.jax import versions
from modelviz.capture.jax.arrays import nests
from modelviz.capture.jax.recording.object_modules import Framework, ObjectRecorder
from modelviz.capture.jax.recording.recorder import JaxRecorder, MarkRole
from modelviz.capture.names import joined
from modelviz.capture.objects.signatures import left_open, main_method, module_of, with_optional
from modelviz.capture.parameter_names import is_statistic
from modelviz.capture.request import Request
from modelviz.errors import ModelvizError
from modelviz.ir.graph import Graph, NodeKind

_methods = Methods(nnx.Module, skips=lambda cls: cls in nnx_versions.CONTAINERS)
_others = Methods(
    nnx_versions.Object, skips=lambda cls: not issubclass(cls, nnx.Optimizer | nnx.RngStream)
)


class Nnx(Adapter):
    def intercept(self, interceptor: Interceptor) -> AbstractContextManager[Any]:
        return _methods.intercept(interceptor)

    def owns(self, model: Any) -> bool:
        return isinstance(module_of(model), nnx.Module)

    def entry(self, model: Any) -> Callable[..., Any]:
        return with_optional(main_method(model, _methods.names(type(model))), ["rngs"])

    def seeds(self) -> dict[str, Callable[[], Any]]:
        return {"rngs": lambda: nnx.Rngs(0)}

    def holds_weights(self, value: Any) -> bool:
        return isinstance(value, nnx_versions.Object | nnx.State) or nnx_versions.is_variable(value)

    def split(self, pairs: list[tuple[str, Any]]) -> Split:
        """All at once, so that what the objects share stays shared."""
        if not any(isinstance(value, nnx.Module) for _, value in pairs):  # The model is split.
            pairs = [("" if isinstance(value, nnx.State) else name, value) for name, value in pairs]
        merged, state = nnx_versions.split([value for _, value in pairs])
        leaves, structure = jax.tree.flatten(state)
        found = [
            (joined(pairs[index][0], *path, *versions.key_names(keys)), part, leaf)
            for (index, *path), part in nnx_versions.flat(state)
            for keys, leaf in jax.tree.leaves_with_path(_value(part))
        ]
        traced = {i: entry for i, entry in enumerate(found) if _is_traced(*entry[1:])}
        variables = [
            Variable(name, _kind(part), leaf, _is_fixed(name, part, leaf), _partition_spec(part))
            for name, part, leaf in traced.values()
        ]

        def merge(values: list[Any]) -> list[Any]:
            filled = list(leaves)
            for (i, (_, part, leaf)), value in zip(traced.items(), values, strict=True):
                if isinstance(value, jax.ShapeDtypeStruct) and not isinstance(part, nnx.Variable):
                    continue  # NNX would no longer take a bare shape for an array.
                is_written = versions.is_mutable(leaf) and _kind(part) != NodeKind.PARAM
                filled[i] = (
                    jax.new_ref(value) if is_written and isinstance(value, jax.Array) else value
                )
            return _FRAMEWORK.registered(pairs, merged(structure.unflatten(filled)))

        return Split(variables, merge)

    def capture(self, request: Request) -> Graph:
        def run(model: Any, key: Any, args: Args, kwargs: Kwargs) -> Any:
            must = left_open(main_method(model, []), args, kwargs).get("rngs")
            if must or (must is not None and _lacks_rngs(module_of(model))):
                kwargs = kwargs | {"rngs": nnx.Rngs(key)}
            return model(*args, **kwargs)

        return plain_jax.capture_twin(request, run)

    @contextmanager
    def recording(self, recorder: JaxRecorder) -> Iterator[None]:
        objects = ObjectRecorder(recorder, _FRAMEWORK)

        def updated_by(optimizer: Any, args: Args) -> list[tuple[str, Any]]:
            """Its own state and the model's. The model gets its path first, and keeps its names."""
            model = nnx_versions.updated_model(optimizer, args)
            if model is not None and recorder.paths.has_type(model):
                recorder.paths.add_copy(_FRAMEWORK.members(model), is_caller=False)
            owners = {objects.path(part): part for part in (model, optimizer) if part is not None}
            by_id = {
                id(part): (joined(place, *name), part)
                for place, owner in reversed(owners.items())
                for name, part in nnx.iter_graph(owner, **nnx_versions.AS_GRAPH)
                if _kind(part) != NodeKind.CONST
            }
            return [*by_id.values()]

        def interceptor(run: Any, args: Args, kwargs: Kwargs, context: MethodContext) -> Any:
            module = context.module
            if graph_stack.recorder is not recorder:
                return run(*args, **kwargs)
            is_optimizer = isinstance(module, nnx.Optimizer)
            updated = updated_by(module, args) if is_optimizer else []
            path = objects.path(module)
            if nnx_versions.is_live(module):  # A live model that was out of our reach until now.
                twin = nnx.clone(module, **nnx_versions.AS_GRAPH)
                recorder.paths.add_alias(_FRAMEWORK.members(twin), path)
                return getattr(twin, context.method_name)(*args, **kwargs)
            own = ((joined(path, name), part) for name, part in vars(module).items())
            watched = updated if is_optimizer else [p for p in own if _kind(p[1]) == NodeKind.STATE]

            def noting_writes(*args: Any, **kwargs: Any) -> Any:
                before = [_value(variable) for _, variable in watched]
                result = run(*args, **kwargs)
                for (name, variable), old in zip(watched, before, strict=True):
                    if (new := _value(variable)) is not old:
                        marked = recorder.mark(MarkRole.NEW_STATE, new, name)
                        nnx_versions.set_value(variable, marked)
                return result

            return objects.record(noting_writes, args, kwargs, context)

        def other(run: Any, args: Args, kwargs: Kwargs, context: MethodContext) -> Any:
            if isinstance(context.module, nnx.Optimizer):
                return interceptor(run, args, kwargs, context)
            if context.method_name == "__call__" and graph_stack.recorder is recorder:
                # Drawn, a stream's counter would join each random layer to the one before.
                return context.module.key[...]
            return run(*args, **kwargs)

        with _methods.intercept(interceptor), _others.intercept(other), patched(_guard_live_models):
            yield


ADAPTER = Nnx()


def _guard_live_models(undo: ExitStack) -> None:
    """Private: NNX's transforms rebuild what they are given in place, and would wreck a live
    model that has no twin. No public hook sees their arguments."""
    flatten_end = nnx_versions.UpdateContext.flatten_end

    def guarded(context: Any, objects: Any) -> None:
        for part in objects if graph_stack.recorder else ():
            if isinstance(part, nnx.Module) and nnx_versions.is_live(part):
                raise ModelvizError(
                    f"A live {type(part).__name__} goes into an NNX transform, which would change "
                    "it. Pass it to the function as an argument, or keep it in a global variable."
                )
        flatten_end(context, objects)

    replace(undo, nnx_versions.UpdateContext, "flatten_end", guarded)


def _lacks_rngs(model: Any) -> bool:
    return any(
        isinstance(m, nnx.Dropout) and m.rngs is None and m.rate and not m.deterministic
        for m, *_ in _FRAMEWORK.members(model)
    )


def _is_fixed(name: str, part: Any, leaf: Any) -> bool:
    """A bare array, a plain variable, a cache or a kind of the user's may be a fixed buffer."""
    is_stock = any(
        cls.__module__.startswith("flax.")
        for cls in type(part).__mro__
        if issubclass(cls, nnx.Variable) and cls not in (nnx.Variable, nnx.Cache)
    )
    return not (is_stock or versions.is_mutable(leaf) or is_statistic(name))


def _kind(leaf: Any) -> NodeKind:
    if isinstance(leaf, nnx.Param):
        return NodeKind.PARAM
    is_state = isinstance(leaf, nnx.Variable) and not isinstance(leaf, nnx.RngState)
    return NodeKind.STATE if is_state else NodeKind.CONST


def _partition_spec(part: Any) -> Any:
    if not isinstance(part, nnx.Variable) or not part.get_metadata().get("out_sharding"):
        return None
    spec = nnx_versions.value_of(nnx.get_partition_spec(part))
    return spec if isinstance(spec, jax.sharding.PartitionSpec) else None


def _is_traced(part: Any, leaf: Any) -> bool:
    """A bare NumPy array stays as it is, since Python code may depend on its values."""
    if isinstance(leaf, np.ndarray):
        return isinstance(part, nnx.Variable)
    return nests.is_array(leaf) or versions.is_mutable(leaf)


def _value(leaf: Any) -> Any:
    return nnx_versions.value_of(leaf) if isinstance(leaf, nnx.Variable) else leaf


_FRAMEWORK = Framework(
    module=nnx.Module | nnx.Optimizer,
    carriers=(nnx_versions.Object,),
    variables=lambda model: ADAPTER.split([("", model)]).variables,
)
