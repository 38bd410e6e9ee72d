"""Tells whether the model's own code has switched gradients off, as `no_grad` does."""

import torch

_tangents_are_on = torch._C._is_fwd_grad_enabled
"""Private: nothing else tells `no_grad` from the `forward` of an autograd Function."""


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
