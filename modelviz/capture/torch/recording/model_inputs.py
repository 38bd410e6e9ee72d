"""Before a run: finds the modules, weights and inputs that a call can reach, and names them."""

import io
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import numpy as np
import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.objects.closures import codes_in
from modelviz.capture.sources import library_of
from modelviz.capture.torch.recording.events import Event
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch.tensors import nests, spec_of
from modelviz.capture.torch.user_objects.reachable import reached
from modelviz.errors import ModelvizError
from modelviz.ir.graph import NodeKind
from modelviz.ir.parameter_names import parameters_in

_NO_DATA = torch.nn.Module | torch.nn.Parameter | torch.optim.Optimizer


def prepare_inputs(
    log: OpLog, model: Any, named: Kwargs, call: tuple[Args, Kwargs]
) -> tuple[Args, Kwargs, list[Event]]:
    """Returns the call's arguments with stand-ins for their arrays, and an event for each input.

    `model` is the module or else the function, and `named` has the arguments by name.
    """
    registry = log.registry
    found = list(reached({"": model} | named))
    _refuse_iterators(found)
    registry.snapshot.keep(model, *named.values())
    tensors = []
    for name, value in found:
        if isinstance(value, torch.nn.Module):
            registry.adopt(value, name)
        elif isinstance(value, torch.Tensor):
            registry.labels[id(value)] = name
            tensors += [(name, value)] * (name.partition(".")[0] not in named)
    twins, inputs = [], []
    arrays = list(nests.arrays(named))
    params = parameters_in(arrays, spec_of, has_modules=bool(registry.members))
    if not params and not registry.members:
        params = parameters_in(tensors, spec_of, has_modules=False)
        for name, tensor in tensors:
            if name in params:
                registry.stand_in(tensor, name, NodeKind.PARAM)
    for name, array in arrays:
        kind = NodeKind.PARAM if name in params else NodeKind.INPUT
        if isinstance(array, torch.nn.Parameter):
            twins.append(registry.stand_in(array, name))
            continue
        twins.append(log.backend.stand_in(array))
        event = registry.leaf(twins[-1], name, kind)
        inputs += [event] * (kind == NodeKind.INPUT)
    direct = {id(array) for _, array in arrays}
    for name, tensor in _held_by_objects(named):
        if isinstance(tensor, np.ndarray):
            inputs.append(log.add_numpy_input(name, tensor))
        elif id(tensor) not in direct and not registry.has_stand_in(tensor):
            inputs.append(log.flow.read(registry.stand_in(tensor, name, NodeKind.INPUT))[0].event)
    args, kwargs = nests.replace(call, twins)
    return args, kwargs, inputs


def _held_by_objects(named: Kwargs) -> Iterator[tuple[str, Any]]:
    """The NumPy arrays among the arguments, and the tensors in objects such as a batch or a cache.

    An argument that leads to a module or its weights, as an optimizer does, is no data.
    """
    for name, argument in named.items():
        found = [] if isinstance(argument, FunctionType) else list(reached({name: argument}))
        if any(isinstance(value, _NO_DATA) for _, value in found):
            continue
        tensors = tuple(f"{path}." for path, value in found if isinstance(value, torch.Tensor))
        for path, value in found:
            is_numeric = isinstance(value, np.ndarray) and value.dtype.kind not in "OSU"
            if (is_numeric or isinstance(value, torch.Tensor)) and not path.startswith(tensors):
                *holders, last = path.split(".")
                yield ".".join([*(part for part in holders if part[:1] != "_"), last]), value


def _refuse_iterators(found: list[tuple[str, Any]]) -> None:
    """What a call takes from an iterator cannot be put back."""
    functions = (value for _, value in found if isinstance(value, FunctionType))
    codes = [
        c for f in functions if not library_of(f.__code__.co_filename) for c in codes_in(f.__code__)
    ]
    used = {name for code in codes for name in code.co_names + code.co_freevars + code.co_varnames}
    for name, value in found:
        is_iterator = isinstance(value, Iterator) and not isinstance(value, io.IOBase)
        if is_iterator and name.rpartition(".")[2] in used:
            raise ModelvizError(
                f"The model reads from the iterator {name!r}, and tracing it would use up items. "
                "Draw a function that takes one item, such as a batch, as its argument."
            )
