"""Tells whether the model's own code has switched gradients off, as `no_grad` does."""

import sys
from types import FrameType
from typing import Any

import torch

_tangents_are_on = torch._C._is_fwd_grad_enabled
"""Private: nothing else tells `no_grad` from the `forward` of an autograd Function."""
_APPLY = vars(torch.autograd.Function)["apply"].__func__.__code__


class GradMode:
    """Gradients are off within the `forward` of an autograd Function too, yet they flow through it.

    PyTorch switches off forward-mode gradients there as well, which `no_grad` does not. So an op
    within such a Function counts as the code around the Function does.
    """

    def __init__(self) -> None:
        self._began_on = torch.is_grad_enabled()
        self._is_off = False

    def is_switched_off(self) -> bool:
        """It must be asked at each call of a PyTorch function, so that it sees each switch."""
        if _tangents_are_on():
            self._is_off = not torch.is_grad_enabled()
        return self._began_on and (self._is_off or torch.is_inference_mode_enabled())

    def rule_operands(self) -> list[Any]:
        """The arguments of the autograd Functions whose `forward` is running, if gradients flow.

        They are read from the stack, since a model may have bound `apply` before any patch.
        """
        if _tangents_are_on() or self.is_switched_off():
            return []
        found = []
        frame: FrameType | None = sys._getframe()
        while frame:
            if frame.f_code is _APPLY:
                found += frame.f_locals["args"]
            frame = frame.f_back
        return found
