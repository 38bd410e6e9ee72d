"""The gradient of a loss that a model returns, and whether to keep activations for one.

That a gradient is wanted shows only at the end of a run, and keeping activations for nothing takes
several times the memory. So names decide, and a run that has kept too little is made again.
"""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto
from typing import Any

import torch

from modelviz.capture.error_texts import gist
from modelviz.capture.request import Request
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch.run import arguments_of, entry
from modelviz.capture.torch.tensors import nests, plainly
from modelviz.ir.facts import SAVED

_OF_TRAINING = re.compile("loss|backward|grad$|label|target|criterion|entropy", re.IGNORECASE)
_is_transformed = torch._C._are_functorch_transforms_active
"""Private: nothing else tells that a `vmap` is running, which rewrites an autograd Function."""


class Keeps(Enum):
    """What autograd keeps in a run."""

    NOTHING = auto()
    ACTIVATIONS = auto()
    FOR_PLAIN_WEIGHTS = auto()
    """It also follows the weights that are plain tensors, and that asked for no gradient."""


class RunAgain(BaseException):
    """A gradient is needed after all. No handler of the model's may catch it."""


def likely_needs(request: Request) -> Keeps:
    """A guess from names. If it is wrong, the model runs twice or takes more memory."""
    names = [name for name, value in arguments_of(request).items() if value is not None]
    function = entry(request.model)
    if not isinstance(request.model, torch.nn.Module) and hasattr(function, "__code__"):
        names += [function.__name__, *function.__code__.co_names]
    return Keeps.ACTIVATIONS if any(map(_OF_TRAINING.search, names)) else Keeps.NOTHING


def saving(keeps: Keeps) -> AbstractContextManager[Any]:
    """Unlike `no_grad`, this changes nothing that the model can see."""

    def unpack(_: None) -> torch.Tensor:
        raise RunAgain(Keeps.ACTIVATIONS)

    if keeps != Keeps.NOTHING:
        return nullcontext()
    return torch.autograd.graph.saved_tensors_hooks(lambda _: None, unpack)


class _Forgotten(torch.autograd.Function):
    """Becomes the `grad_fn` of a tensor that it returns without having it for an operand."""

    @staticmethod
    def forward(_: Any, anchor: torch.Tensor, tensor: Callable[[], torch.Tensor]) -> torch.Tensor:
        return tensor()


def forget_history(tensor: torch.Tensor) -> None:
    """Frees the autograd nodes behind a tensor. It still requires a gradient, and is no leaf.

    The nodes are small, but the C heap puts them between the activations, and then cannot use the
    gaps again: with them, GPT-2 takes a quarter more memory.
    """
    with plainly():
        is_own = type(tensor) is torch.Tensor and tensor._base is None
        if is_own and tensor.grad_fn and torch.is_grad_enabled() and not _is_transformed():
            _Forgotten.apply(torch.empty(0, requires_grad=True), lambda: tensor)


def take_gradient(log: OpLog, loss: torch.Tensor) -> None:
    """The watcher sees the backward pass, and the trace does not: the model itself has none."""
    before = [(e, e.fields["outputs"], e.fields.get("facts", {}).get(SAVED)) for e in log.events]
    try:
        loss.backward()
    except Exception as error:
        log.registry.remarks[f"The gradient of the loss could not be taken: {gist(error)}"] = None
    del log.events[len(before) :]
    for event, outputs, saved in before:
        if event.fields["outputs"] is not outputs:
            event.fields["outputs"] = outputs
            event.fields["facts"].pop(SAVED)
            event.fields["facts"] |= {SAVED: saved} if saved else {}


def loss_in(result: Any) -> torch.Tensor | None:
    """The scalar that is called so; or else the first that has a gradient, or the only result."""
    found = {name: v for name, v in nests.outputs(result) if isinstance(v, torch.Tensor)}
    scalars = {name: v for name, v in found.items() if not v.dim() and v.is_floating_point()}
    names = [name for name in scalars if name.rpartition(".")[2] == "loss"]
    names += [name for name in scalars if "loss" in name.lower()]
    names += [name for name in scalars if scalars[name].requires_grad or len(found) == 1]
    return scalars[names[0]] if names else None
