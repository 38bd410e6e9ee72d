"""Before a run: finds the modules, weights and inputs that a call can reach, and names them."""

from typing import Any

import numpy as np
import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.objects.iterators import refuse_iterators
from modelviz.capture.objects.reachable import held_arrays, reached
from modelviz.capture.parameter_names import parameters_in
from modelviz.capture.probing.made_up import Loaded
from modelviz.capture.torch.recording.events import Event
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch.tensors import dtype_of, nests, spec_of
from modelviz.capture.torch.user_objects.distributed import sharding_of
from modelviz.ir.facts import HELD
from modelviz.ir.graph import NodeKind

_NO_DATA = torch.nn.Module | torch.nn.Parameter | torch.optim.Optimizer


def prepare_inputs(
    log: OpLog, model: Any, named: Kwargs, call: tuple[Args, Kwargs]
) -> tuple[Args, Kwargs, list[Event]]:
    """Returns the call's arguments with stand-ins for their arrays, and an event for each input.

    `model` is the module or else the function, and `named` has the arguments by name.
    """
    registry = log.registry
    found = list(reached({"": model} | named))
    registry.snapshot.keep(model, *named.values())
    refuse_iterators(model, named, registry.snapshot.values())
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
        twins.append(
            log.backend.stand_in(_as_tensor(array) if isinstance(array, Loaded) else array)
        )
        event = registry.leaf(twins[-1], name, kind)
        event.fields["sharding"] = sharding_of(array)
        inputs += [event] * (kind == NodeKind.INPUT)
    plain = len(inputs)
    direct = {id(array) for _, array in arrays}
    for name, tensor in held_arrays(named, torch.Tensor, _NO_DATA):
        if isinstance(tensor, np.ndarray):
            inputs.append(log.add_numpy_input(name, tensor))
        elif id(tensor) not in direct and not registry.has_stand_in(tensor):
            inputs.append(log.flow.read(registry.stand_in(tensor, name, NodeKind.INPUT))[0].event)
    for event in inputs[plain:]:
        event.fields["facts"] = {HELD: "yes"}
    args, kwargs = nests.replace(call, twins)
    return args, kwargs, inputs


def _as_tensor(array: Loaded) -> torch.Tensor:
    """PyTorch reads no bfloat16 from NumPy."""
    values = array.values.astype(np.float32) if array.dtype == "bfloat16" else array.values
    return torch.tensor(values, dtype=dtype_of(array), device="cpu")
