"""Batch norm in training mode on a batch of one, which PyTorch refuses."""

import inspect
from typing import Any

import torch
from torch.nn import functional


def batch_norm_of_any_size(*args: Any, **kwargs: Any) -> torch.Tensor:
    """Like `functional.batch_norm`, but takes one value for each channel in training mode too.

    One value has no variance to learn from, which does not matter to a picture. The running
    statistics are then left out, since their update divides by the count less one.
    """
    try:
        return functional.batch_norm(*args, **kwargs)
    except ValueError as error:
        if "more than 1 value per channel" not in str(error):
            raise
    given = inspect.signature(functional.batch_norm).bind(*args, **kwargs)
    given.apply_defaults()
    batch, mean, _, weight, bias, _, momentum, eps = given.args
    if mean is not None and mean.numel() != batch.shape[1]:
        raise RuntimeError(f"A batch norm takes {mean.numel()} channels, not {batch.shape[1]}.")
    return torch.batch_norm(batch, weight, bias, None, None, True, momentum, eps, False)
