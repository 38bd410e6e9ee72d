"""Every method call of a Haiku function, in the records that Haiku's own summary uses."""

from collections.abc import Callable
from typing import Any

import haiku as hk
import jax

from modelviz.capture import adapters
from modelviz.capture.adapters.haiku import open_methods, untransformed
from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.jax.arrays import nests, struct_of

_UNLISTED = ("__init__", "params_dict", "state_dict")


def invocations(model: Any, args: Args, kwargs: Kwargs) -> list[Any]:
    """Runs init and then apply on shapes alone, and lists the calls that apply makes."""
    function, calls = untransformed(model), []

    def note(run: Callable[..., Any], args: Args, kwargs: Kwargs, context: Any) -> Any:
        if not isinstance(context.module, hk.Module) or context.method_name in _UNLISTED:
            return run(*args, **kwargs)
        fields: dict[str, Any] = {"args_spec": _specs(args), "kwargs_spec": _specs(kwargs)}
        calls.append(fields)
        result = run(*args, **kwargs)
        fields["module_details"] = _details(context.module, context.method_name)
        fields["call_stack"] = tuple(_details(*entry) for entry in open_methods())
        fields.update(output_spec=_specs(result), context=context)
        return result

    def both(arrays: list[Any]) -> None:
        # The model sees its dicts sorted by key, as under Haiku's summary.
        given, keywords = jax.tree.map(lambda leaf: leaf, nests.replace((args, kwargs), arrays))
        pair = hk.transform_with_state(lambda: function(*given, **keywords))
        key = jax.random.PRNGKey(0)
        params, state = pair.init(key)
        with adapters.intercept(note):
            pair.apply(params, state, key)

    with jax.disable_jit():  # As in Haiku, a scan lists its calls once for each round.
        jax.eval_shape(both, [struct_of(array) for _, array in nests.arrays((args, kwargs))])
    finished = (fields for fields in calls if "context" in fields)
    return [hk.experimental.MethodInvocation(**fields) for fields in finished]


def _details(module: Any, method: str) -> Any:
    params, state = jax.tree.map(_spec, (module.params_dict(), module.state_dict()))
    return hk.experimental.ModuleDetails(module, method, params, state)


def _spec(array: Any) -> Any:
    return hk.experimental.ArraySpec(array.shape, array.dtype)


def _specs(value: Any) -> Any:
    return jax.tree.map(lambda leaf: _spec(leaf) if isinstance(leaf, jax.Array) else leaf, value)
