"""Spares a trial of inputs the blocks that can only repeat what an earlier one did."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from modelviz.capture.torch.tensors import tensors_in


@contextmanager
def skipping_alike_blocks(model: torch.nn.Module) -> Iterator[None]:
    """Meanwhile, a block in a list gives the result of an earlier one that has the same class and
    the same shapes of weights and inputs."""
    results: dict[Any, Any] = {}

    def forward(kind: Any, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        key = kind, tuple(tensor.shape for tensor in tensors_in((args, kwargs)))
        if key not in results:
            results[key] = original(*args, **kwargs)
        return results[key]

    with ExitStack() as undo:
        undo.enter_context(model.register_forward_pre_hook(lambda *_: results.clear()))
        for blocks in model.modules():
            for block in blocks.children() if isinstance(blocks, torch.nn.ModuleList) else ():
                weights = tuple(weight.shape for weight in block.parameters())
                if weights[2:] and "forward" not in vars(block):
                    kind = id(blocks), type(block), weights
                    vars(block)["forward"] = partial(forward, kind, block.forward)
                    undo.callback(vars(block).pop, "forward")
        yield
