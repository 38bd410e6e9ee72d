"""What each framework says of a module that a script is calling, and how to call it again."""

import functools
import itertools
import math
import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from modelviz.capture.scripts.open_calls import OpenCall, frames_above
from modelviz.capture.sources import is_method, library_of

if TYPE_CHECKING:
    from modelviz.capture.request import Request

_BASES = {"keras": "Layer"}
_BASES |= dict.fromkeys(("torch.nn", "flax.linen", "flax.nnx", "haiku", "equinox"), "Module")
"""By package, the class of its modules."""
_CONSTRUCTORS = ("__init__", "__post_init__")


@functools.cache
def _framework_of(cls: type) -> str:
    for name, base in _BASES.items():
        if vars(sys.modules.get(name, sys)).get(base) in cls.__mro__:
            return name
    return ""


def framework_of(value: Any) -> str:
    """The framework whose module the value is, or "". It imports none, and runs no user's code."""
    cls: Any = type(value)
    return _framework_of(cls) if isinstance(cls, Hashable) else ""


def is_torch_call(code: Any) -> bool:
    """Whether it is the code of `nn.Module.__call__`, which goes by another name."""
    base = vars(sys.modules.get("torch.nn", sys)).get("Module")
    return base is not None and code is base.__call__.__code__


def is_keras_step(call: OpenCall) -> bool:
    """Whether it is the method that Keras's `fit` calls for each batch."""
    return call.name == "train_step" and bool(call.args) and framework_of(call.args[0]) == "keras"


def method_of(call: OpenCall) -> str:
    """The name of the module's method that is running, or "" for its main one."""
    if framework_of(call.module) == "keras":  # Its `fit` does without `__call__`.
        return "" if call.name == "call" else call.name
    is_forward = call.name == "forward" and framework_of(call.module) == "torch.nn"
    is_main = is_forward or call.name == "__call__" or is_torch_call(call.frame.f_code)
    return "" if is_main else call.name


def module_in(call: OpenCall) -> Any:
    """The module whose method the call is, or None. A wrapper of a framework's is no module."""
    framework = framework_of(call.args[0]) if call.args else ""
    if not framework:
        return None
    module, name = call.args[0], call.name
    if framework == "torch.nn":
        home = type(module).__module__
        if home.startswith(("torch._dynamo", "torch.nn.parallel.distributed")):
            return None
        name = "forward" if is_torch_call(call.frame.f_code) else name
    elif (framework == "keras" and call.library and name != "call") or (
        framework == "equinox" and type(module).__module__.startswith("equinox._")
    ):
        return None
    is_own = is_method(call.frame.f_code.co_qualname) and hasattr(type(module), name)
    return module if is_own else None


def weights_of(module: Any) -> int:
    """How many numbers its parameters hold. In Haiku, those of the whole transform."""
    framework = framework_of(module)
    if framework == "torch.nn":
        is_lazy = sys.modules["torch"].nn.parameter.is_lazy
        return sum(1 if is_lazy(weight) else weight.numel() for weight in module.parameters())
    if framework == "keras":
        from modelviz.capture.keras.layers import count_parameters

        return count_parameters(module)
    return sum(math.prod(array.shape) for array in _jax_weights(module, framework))


def _jax_weights(module: Any, framework: str) -> Iterator[Any]:
    import jax

    from modelviz.capture import adapters
    from modelviz.ir.graph import NodeKind

    if framework == "haiku":
        yield from jax.tree.leaves(sys.modules["haiku"].get_params())
    elif framework == "flax.linen":
        yield from jax.tree.leaves(module.variables.get("params") if module.scope else ())
    elif adapter := adapters.owner(module):
        variables = adapter.split([("", module)]).variables
        yield from (variable.array for variable in variables if variable.kind == NodeKind.PARAM)


def is_initializing(call: OpenCall) -> bool:
    """Whether the call only makes weights, or tells a constructor the size of an output."""
    framework = framework_of(call.module)
    if _is_in_haiku():
        return bool(sys.modules["haiku"].running_init())
    if framework == "flax.linen":
        return call.module.scope is not None and call.module.is_initializing()
    if framework == "keras":
        return any(f.f_code.co_name == "compute_output_spec" for f in frames_above(call.frame))
    return any(
        frame.f_code.co_name in _CONSTRUCTORS and framework_of(frame.f_locals.get("self"))
        for frame in frames_above(call.frame)
    )


def is_lazy(module: Any) -> bool:
    """Whether it is a PyTorch module that this call will give its weights."""
    if framework_of(module) != "torch.nn":
        return False
    return any(map(sys.modules["torch"].nn.parameter.is_lazy, module.parameters()))


def whole_model(call: OpenCall, stack: Sequence[OpenCall]) -> OpenCall:
    """The call to draw, given the first call of a module that has weights.

    In Haiku that is the transformed function. Elsewhere the module may be only a part, which a
    method such as `training_step` or `encode` of the whole model calls. It is then that method.
    """
    if framework_of(call.module) == "haiku":
        return next((outer for outer in stack if _is_called_by(outer, "haiku")), call)
    outers = [outer for outer in stack if outer.module is not None and _takes_arrays(outer)]
    most = max((weights_of(outer.module) for outer in outers), default=0)
    if most <= weights_of(call.module):
        return call
    wholes = [outer for outer in outers if weights_of(outer.module) == most]
    return next(outer for outer in wholes if outer.module is wholes[-1].module)


def _is_called_by(call: OpenCall, library: str) -> bool:
    caller = call.frame.f_back
    return caller is not None and library_of(caller.f_code.co_filename) == library


def _takes_arrays(call: OpenCall) -> bool:
    return any(map(is_data, (*call.args[1:], *call.kwargs.values())))


def is_data(value: Any) -> bool:
    """Whether it is a batch or a result. A loader, an optimizer and a closure hold arrays too."""
    from modelviz.capture.objects.reachable import reached

    cls = type(value)
    is_batch = issubclass(cls, tuple | list) or hasattr(cls, "dtype") or hasattr(cls, "keys")
    if callable(value) or (hasattr(cls, "__iter__") and not is_batch):
        return False
    parts = [part for _, part in reached({"": value})]
    has_weights = any(framework_of(p) or type(p).__name__ == "Parameter" for p in parts)
    return not has_weights and any(hasattr(type(part), "dtype") for part in parts)


def name_of(call: OpenCall) -> str:
    """As the script's author would say it: `Net`, `Net.encode` or `predict`."""
    if call.module is None:
        return call.name
    return f"{type(_unwrapped(call.module)).__name__}.{method_of(call)}".rstrip(".")


def _unwrapped(module: Any) -> Any:
    """DataParallel calls copies of its module on other threads, so it is not waited for."""
    is_wrapper = type(module).__module__.startswith("torch.nn.parallel")
    return module.module if is_wrapper else module


def request_for(call: OpenCall, stack: Sequence[OpenCall]) -> "Request":
    from modelviz.capture.calls.stack import named_arguments
    from modelviz.capture.request import Request

    model, args, module = call.function(), call.args, call.module
    if module is not None:
        module = module.unbind()[0] if framework_of(module) == "flax.linen" else _unwrapped(module)
        model, args = getattr(module, method_of(call)) if method_of(call) else module, args[1:]
    title, kwargs = name_of(call), call.kwargs
    if framework_of(module) == "keras" and not method_of(call):  # Only tensors go by position.
        named = named_arguments(module.call, args, {})
        args = tuple(itertools.takewhile(is_data, args))
        kwargs = {k: v for k, v in [*named.items()][len(args) :] if v is not None} | kwargs
    if title == "<lambda>":
        inner = [c.module for c in stack if c.module is not None]
        title = type(inner[0]).__name__ if inner and _has_all_weights(inner[0]) else "model"
    if _is_in_haiku():
        model = sys.modules["haiku"].transform_with_state(model)
    return Request(model, args, kwargs, title)


def _is_in_haiku() -> bool:
    """Haiku cannot be asked whether a transform is running, but raises if none is."""
    try:
        return sys.modules["haiku"].running_init() is not None
    except (KeyError, AttributeError, ValueError):
        return False


def _has_all_weights(module: Any) -> bool:
    if framework_of(module) != "haiku":
        return False
    own = f"{module.module_name}/"
    return all(f"{name}/".startswith(own) for name in sys.modules["haiku"].get_params())
