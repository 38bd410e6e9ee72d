"""Runs kernels on meta tensors. Most shape rules are slow Python, so each answer is kept."""

from typing import Any

import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.torch.ops.kernels import kernel_of
from modelviz.capture.torch.tensors import (
    is_plain_meta,
    key_of,
    map_tensors,
    storage_of,
    tensors_in,
)

_META = torch.device("meta")


class ShapeCache:
    def __init__(self) -> None:
        self._answers: dict[Any, Any] = {}

    def run(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        kernel = kernel_of(function)
        is_in_place = kernel.targets == ("self",) and function.namespace == "aten"
        if not (kernel.pure or is_in_place) or not (key := key_of((*args, *kwargs.items()))):
            return shape_rule(function, args, kwargs)
        key = function, key, torch.get_default_dtype()
        if (known := self._answers.get(key)) is not None:
            return args[0] if is_in_place else map_tensors(_blank, known)
        result = shape_rule(function, args, kwargs)
        if is_in_place:  # Its rule only checks the arguments.
            if result is args[0] and key_of((*args, *kwargs.items())) == key[1]:
                self._answers[key] = True
            return result
        given = {id(storage_of(tensor)) for tensor in tensors_in(*args, kwargs)}
        made = tensors_in(result)
        if made and all(is_plain_meta(t) and id(storage_of(t)) not in given for t in made):
            self._answers[key] = map_tensors(_blank, result)
        return result

    def bytes_made(self, function: Any, args: Args, kwargs: Kwargs) -> int:
        """What a kernel would allocate for its results on real tensors; 0 if shapes cannot tell."""
        if not kernel_of(function).pure:
            return 0
        try:
            args, kwargs = map_tensors(_blank, (args, kwargs))
            kwargs |= {"device": _META} if "device" in kwargs else {}
            return sum(tensor.nbytes for tensor in tensors_in(self.run(function, args, kwargs)))
        except Exception:  # If the fault is the model's, the real kernel raises it next.
            return 0


def shape_rule(function: Any, args: Args, kwargs: Kwargs) -> Any:
    if function.__name__.startswith("_grouped_mm."):  # Its rule takes bfloat16 only.
        halved = map_tensors(lambda tensor: tensor.to(torch.bfloat16), args[:2])
        return function(*halved, *args[2:], **kwargs).to(args[0].dtype)
    if function is torch.ops.aten.convolution.default:
        # Its rule names no sizes, and does not check those of a transposed one.
        given, wanted = (
            args[0].shape[1],
            args[1].shape[0] if args[6] else args[1].shape[1] * args[8],
        )
        if given != wanted:
            kind = "transposed convolution" if args[6] else "convolution"
            raise RuntimeError(f"A {kind} takes {wanted} channels, not {given}.")
    return function(*args, **kwargs)


def _blank(like: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device=_META)
