"""The static arguments of one PyTorch call, in one spelling however the call was written.

    x.softmax(-1), torch.softmax(x, 2), F.softmax(x, dim=-1)    {"axis": "2"}
    x + 1, 1.0 + x, x.add(1, alpha=1)                           {"right": "1"}
    x.view(-1, 8), F.dropout(x, 0.1, training=False)            {}

An argument at its default is left out, and so is one that the shapes and dtypes already tell.
"""

import math
import re
from itertools import chain
from typing import Any

import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.fact_texts import fact_text
from modelviz.capture.torch.ops import arguments
from modelviz.capture.torch.ops.signatures import Signature, bound
from modelviz.capture.torch.tensors import tensors_in

_TOLD_BY_SHAPES = frozenset(
    {"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand", "broadcast_to"}
    | {"repeat", "tile", "to", "type", "contiguous", "clone", "eye", "one_hot", "randperm"}
    | {"zeros", "ones", "empty", "rand", "randn", "new_zeros", "new_ones", "new_empty"}
)
_IDLE = frozenset(
    {"out", "inplace", "device", "dtype", "layout", "requires_grad", "pin_memory", "generator"}
    | {"memory_format", "non_blocking", "cudnn_enable", "cudnn_enabled", "_stacklevel"}
    | {"size", "output_size", "keepdim", "steps", "embed_dim_to_check", "chunks", "split_size"}
    | {"split_sizes", "split_size_or_sections", "return_indices"}
)
"""Arguments that decide nothing, or nothing but the shape and dtype of the result."""
_NAMES = {"dim": "axis", "dims": "axis", "kernel_size": "kernel", "is_causal": "causal"}
_NAMES |= {"value": "fill", "fill_value": "fill"}
_PER_AXIS = ("kernel_size", "stride", "padding", "dilation", "output_padding", "scale_factor")
_CONVOLUTIONS = ("conv1d", "conv2d", "conv3d")
_SWAPS = ("transpose", "swapaxes", "swapdims")


def static_facts(function: Any, args: Args, kwargs: Kwargs) -> dict[str, str]:
    """Returns the facts of a call. Tensors are its operands, and are no facts."""
    title = arguments.title_of(function)
    if title in _TOLD_BY_SHAPES:
        return {}
    if title in ("getitem", "setitem") or arguments.part_taken(title, args):
        return _indexing(title, args)
    if title in arguments.ARITHMETIC:
        return _arithmetic(title, args[::-1] if arguments.is_reflected(function) else args, kwargs)
    if title == "einsum" and isinstance(args[0], str):
        return {"equation": _relettered(args[0].replace(" ", ""))}
    named, signature = bound(function, args, kwargs)
    tensors = {name: found for name, value in named.items() if (found := tensors_in(value))}
    static = {n: v for n, v in named.items() if n not in _IDLE and n not in tensors}
    defaults = dict(signature.defaults)
    _drop_idle(title, static, defaults, named)
    if title != "tensordot":
        _count_axes_from_front(title, static, defaults, chain(*tensors.values()))
    facts = _operand_names(named, [*tensors], signature)
    for name, value in sorted(static.items()):
        default = defaults.get(name)
        if value is not default and (text := _text(name, value)) != _text(name, default):
            facts[_NAMES.get(name, name)] = text
    return facts


def _text(name: str, value: Any) -> str:
    is_uniform = name in _PER_AXIS and isinstance(value, tuple | list) and len(set(value)) < 2
    return fact_text(next(iter(value), None) if is_uniform else value)


def _arithmetic(title: str, args: Args, kwargs: Kwargs) -> dict[str, str]:
    sides = {"input": "left", "other": "right", "exponent": "right"}
    named = dict(zip(("left", "right"), args, strict=False))
    named |= {sides.get(name, name): value for name, value in kwargs.items()}
    if title in ("add", "mul") and not isinstance(named.get("left"), torch.Tensor | None):
        named["left"], named["right"] = named["right"], named["left"]
    idle = {"alpha": "1", "right": "0" if title == "add" else "", "rounding_mode": "None"}
    texts = {n: fact_text(v) for n, v in named.items() if n != "out" and not tensors_in(v)}
    return {name: text for name, text in sorted(texts.items()) if text != idle.get(name)}


def _indexing(title: str, args: Args) -> dict[str, str]:
    """`Node.part` tells a plain slice that is read. One that is written gets a fact instead."""
    facts = {}
    if title in ("getitem", "setitem"):
        index = args[1] if isinstance(args[1], tuple) else (args[1],)
        if not all(map(_is_plain_index, index)):
            facts["index"] = fact_text(["*" if isinstance(i, torch.Tensor) else i for i in index])
        elif title == "setitem" and (part := arguments.part_taken("getitem", args)):
            facts["part"] = part
    if title == "setitem" and not tensors_in(args[2]):
        facts["fill"] = fact_text(args[2])
    return facts


def _is_plain_index(entry: Any) -> bool:
    is_slice = type(entry) is slice and not tensors_in(entry)
    return is_slice or type(entry) is int or entry is None or entry is ...


def _relettered(equation: str) -> str:
    """Letters in order of appearance. Without `->` they stay, since their order matters."""
    letters = "".join(dict.fromkeys(re.findall("[a-zA-Z]", equation)))
    in_order = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"[: len(letters)]
    return equation.translate(str.maketrans(letters, in_order)) if "->" in equation else equation


def _drop_idle(title: str, static: Kwargs, defaults: Kwargs, named: Kwargs) -> None:
    """Removes the arguments that do nothing in this call, given the others."""
    values = defaults | static
    is_training = values.get("training", values.get("train", values.get("use_input_stats", True)))
    rate = "p" if "dropout" in title else "dropout_p" if "dropout_p" in values else "dropout"
    idle = ["end"] if title == "arange" else []
    if rate in values:
        idle += [rate, "training", "train"]
        static["rate"] = values[rate] if is_training and values[rate] else None
    if not is_training:
        idle.append("momentum")
    if title == "arange":
        defaults |= {"start": 0, "step": 1}
    elif "pool" in title:
        defaults["stride"] = static.get("kernel_size")
        idle += ["stride"] * (not static.get("stride"))
    elif "normalized_shape" in static:
        shape = static.pop("normalized_shape")
        static["axes"] = len(shape) if not isinstance(shape, int) and len(shape) > 1 else None
    elif "unbiased" in static:
        static["correction"], defaults["correction"] = int(static.pop("unbiased")), 1
    elif title in ("var", "std"):
        defaults["correction"] = 1
    elif title == "norm":
        idle += ["p"] * (static.get("p") in (2, "fro"))
    elif title == "pad":
        idle += ["value"] * (not static.get("value"))
        while tuple(static.get("pad", ()))[-2:] == (0, 0):
            static["pad"] = static["pad"][:-2]
    elif title in _CONVOLUTIONS and _text("stride", static.get("stride", 1)) == "1":
        idle.append("padding")  # The shapes tell it, whether it is "same" or a number.
    elif title == "scaled_dot_product_attention" and static.get("scale"):
        idle += ["scale"] * math.isclose(static["scale"], named["query"].shape[-1] ** -0.5)
    for name in idle:
        static.pop(name, None)


def _count_axes_from_front(title: str, static: Kwargs, defaults: Kwargs, tensors: Any) -> None:
    rank = max((tensor.dim() for tensor in tensors), default=0) + (title == "stack") or 1
    if title in _SWAPS:
        static["dim"] = [static.pop(name) for name in list(static)]
    for name in ("dim1", "dim2", "dimension"):
        if type(static.get(name)) is int and title != "diag_embed":
            static[name] %= rank
    for name in ("dim", "dims"):
        axes = static.get(name, defaults.pop(name, None))
        axes = [axes] if type(axes) is int else axes
        if isinstance(axes, tuple | list) and axes and all(type(axis) is int for axis in axes):
            axes = [axis % rank for axis in axes]
            is_ordered = title.startswith(("permute", "roll", "rot90", "fft", "linalg"))
            is_all = title in ("sum", "mean", "amax", "amin") and len(axes) == rank
            static[name] = None if is_all else axes if is_ordered else sorted(axes)


def _operand_names(named: Kwargs, given: list[str], signature: Signature) -> dict[str, str]:
    """Says which argument each tensor is, where their order does not: `clamp(x, max=limit)`."""
    slots = [n for n in signature.positional if n in given or named.get(n) is None]
    is_plain = len(given) < 2 or given == slots[: len(given)] or given[-1].startswith("arg")
    return {} if is_plain else {"operands": ",".join(given)}
