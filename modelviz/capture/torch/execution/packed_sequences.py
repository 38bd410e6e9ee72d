"""Packed sequences on meta tensors, for which PyTorch has no shape rule.

A packed sequence has `batch_sizes`: how many of its sequences reach each step. PyTorch reads those
from memory, so they are a real tensor on the CPU, beside data that has only a shape.
"""

import torch

from modelviz.capture.torch.execution import recipes
from modelviz.capture.torch.tensors import without_kernel_modes


def pack(
    padded: torch.Tensor, lengths: torch.Tensor, batch_first: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the packed data and its batch sizes. Lengths without values are taken to be full."""
    steps, batch, *features = (padded.transpose(0, 1) if batch_first else padded).shape
    with without_kernel_modes():
        view = recipes.view_of(lengths, recipes.Origin.MADE_UP)
        known = view and recipes.values_of(view)
        if known is None:
            known = torch.full(lengths.shape, steps, dtype=lengths.dtype, device="cpu")
        # Packing one byte for each step costs little, and gets PyTorch's own checks of the lengths.
        blank = torch.empty(steps, batch, 1, dtype=torch.bool, device="cpu")
        rows, batch_sizes = torch.ops.aten._pack_padded_sequence(blank, known, False)
    return padded.new_empty(len(rows), *features), batch_sizes
