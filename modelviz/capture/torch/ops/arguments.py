"""What one call of a PyTorch function says about itself: its title, operands and settings."""

from functools import lru_cache
from typing import Any

import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.settings import settings_in
from modelviz.capture.slices import part_text
from modelviz.capture.torch.tensors import leaves_in

ESCAPES = frozenset({"item", "tolist", "numpy", "equal", "allclose", "is_nonzero", "contains"})
ESCAPES |= {"dlpack"}
"""The ops that turn a tensor into a Python or NumPy value."""
BACKWARD = frozenset({"backward", "grad"})
_FILLS = frozenset(
    {"copy", "fill", "zero", "normal", "uniform", "random", "exponential", "cauchy", "geometric"}
    | {"log_normal", "constant", "kaiming_uniform", "set", "set_data"}
)
ARITHMETIC = frozenset({"add", "sub", "mul", "div", "pow", "floor_divide", "remainder"})
_REFLECTED = {f"__r{name}__" for name in ("add", "sub", "mul", "div", "truediv", "pow", "matmul")}
_REFLECTED |= {f"__r{name}__" for name in ("floordiv", "mod", "and", "or", "xor")}
_IN_PLACE = {f"__i{name[3:]}" for name in _REFLECTED}
_RENAMED = {"truediv": "div", "true_divide": "div", "floordiv": "floor_divide", "mod": "remainder"}
_RENAMED |= {f"__{name}__": "item" for name in ("bool", "int", "float", "index", "complex")}
_RENAMED |= {"__array__": "numpy", "multiply": "mul", "divide": "div", "subtract": "sub"}
_LENT_BY_SECOND = frozenset({"to", "type_as", "expand_as", "view_as", "reshape_as", "resize_as"})

# Built-in functions have no signature: the names of the arguments after the first.
_WINDOW = ("kernel_size", "stride", "padding")
_CONVOLUTION = ("weight", "bias", "stride", "padding")
_POSITIONAL = {
    **dict.fromkeys(("softmax", "log_softmax", "cat", "concat", "concatenate", "stack"), ("dim",)),
    **dict.fromkeys(("sum", "mean", "prod", "amax", "amin", "max", "min", "cumsum"), ("dim",)),
    **dict.fromkeys(("argmax", "argmin", "logsumexp", "squeeze", "unsqueeze", "unbind"), ("dim",)),
    **dict.fromkeys(("gather", "index_select", "select", "narrow", "flip"), ("dim",)),
    **dict.fromkeys(("split", "chunk"), ("count", "dim")),
    **dict.fromkeys(("clamp", "clip"), ("min", "max")),
    **dict.fromkeys(("tril", "triu"), ("diagonal",)),
    "topk": ("k", "dim"),
    "pad": ("pad", "mode"),
    "roll": ("shifts", "dim"),
    "scaled_dot_product_attention": ("key", "value", "mask", "dropout_p", "is_causal"),
    **{f"avg_pool{n}d": _WINDOW for n in "123"},
    **{f"max_pool{n}d": (*_WINDOW, "dilation") for n in "123"},
    **{f"conv{n}d": (*_CONVOLUTION, "dilation", "groups") for n in "123"},
    **{f"conv_transpose{n}d": (*_CONVOLUTION, "extra", "groups", "dilation") for n in "123"},
    "dropout": ("p",),
    "leaky_relu": ("negative_slope",),
    "multi_head_attention_forward": ("key", "value", "width", "num_heads"),
}


@lru_cache(maxsize=4096)
def title_of(function: Any) -> str:
    """`add` for torch.add, Tensor.add_, `+` and `+=` alike."""
    name = getattr(function, "__name__", type(function).__name__).partition(".")[0]
    if name in ("__get__", "__set__"):
        holder = function.__self__
        attribute = getattr(holder, "fget", holder).__name__
        return f"{name.strip('_')}_{attribute}" if attribute in ("data", "grad") else attribute
    if name in _REFLECTED or name in _IN_PLACE:
        name = name[3:]
    name = _RENAMED.get(name, name).strip("_")
    return _RENAMED.get(name, name)


def is_reflected(function: Any) -> bool:
    """Whether it gets its two operands in reverse, as `__rsub__` does for `1 - x`."""
    return getattr(function, "__name__", "") in _REFLECTED


def replaces(title: str, args: Args, kwargs: Kwargs) -> bool:
    """Whether an op that writes into a tensor leaves nothing of what the tensor held."""
    if title == "setitem":
        parts = args[1] if isinstance(args[1], tuple) else (args[1],)
        return all(part is ... or (type(part) is slice and part == slice(None)) for part in parts)
    return title in _FILLS or kwargs.get("out") is not None


def operands_of(function: Any, args: Args, kwargs: Kwargs, writes: bool) -> list[Any]:
    """The arguments whose values matter, in operand order: not those that only lend a shape."""
    title = title_of(function)
    if title in _LENT_BY_SECOND:
        return list(args[:1])
    if "out" in kwargs:
        return leaves_in((args, {**kwargs, "out": None}))
    lends = title.endswith("_like") or title.startswith("new_") or title == "new"
    if lends or (writes and replaces(title, args, kwargs)):
        return leaves_in(*args, kwargs)[1:]
    if is_reflected(function):
        return list(reversed(args))
    return leaves_in(*args, kwargs)


def part_taken(title: str, args: Args) -> str:
    """Returns the slice that an op reads, such as `[:,0]`, or "" if it is no slicing op."""
    if title == "getitem":
        index = args[1] if isinstance(args[1], tuple) else args[1:2]
    elif title in ("select", "narrow") and args[2:] and all(type(n) is int for n in args[1:]):
        axis, start = args[1] % args[0].ndim, args[2] % (args[0].shape[args[1]] or 1)
        index = (*[slice(None)] * axis, slice(start, start + (args[3] if args[3:] else 1)))
    else:
        return ""
    return "" if args[0].is_nested else part_text(args[0].shape, index)


def settings_of(title: str, args: Args, kwargs: Kwargs, operands: list[Any]) -> dict[str, str]:
    """Returns the few arguments that a figure prints. `static_facts` has them all."""
    if title in ARITHMETIC:
        sides = zip(("left", "right"), operands, strict=False)
        return {side: f"{value:.4g}" for side, value in sides if isinstance(value, int | float)}
    if title == "einsum":
        return {"equation": args[0].replace(" ", "")} if isinstance(args[0], str) else {}
    named = dict(zip(_POSITIONAL.get(title, ()), args[1:], strict=False)) | kwargs
    if title in ("permute", "transpose"):
        order = [axis for axis in operands if isinstance(axis, int)]
        named = {"permutation" if title == "permute" else "axes": order}
    elif title.startswith("conv") and isinstance(named.get("weight"), torch.Tensor):
        named["kernel_size"] = tuple(named["weight"].shape[2:])
    elif "dropout" not in title:
        named.pop("p", None)  # The order of a norm, not a rate.
    return settings_in(named) if named else {}
