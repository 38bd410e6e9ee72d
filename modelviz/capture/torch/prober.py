"""Probes a model: finds it weights and inputs, and runs it with a `Meter`."""

import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from enum import Enum, auto
from typing import Any

import numpy as np
import torch

from modelviz.capture.huggingface import Factory
from modelviz.capture.probing.made_up import Loaded, made_up
from modelviz.capture.probing.memory_limit import refuse_if_too_large
from modelviz.capture.request import ModelFailure, Request, add_remark, gist
from modelviz.capture.torch.building.with_weights import Draws, built, initialise
from modelviz.capture.torch.execution.live import Live, seeded_accelerator
from modelviz.capture.torch.recording.events import Event
from modelviz.capture.torch.recording.meter import Meter
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch.run import arguments_of, entry, module_of, run, seeded
from modelviz.capture.torch.tensors import dtype_of, nests, plainly
from modelviz.capture.torch.tracer import lacks_values, on_shapes
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.readings import WEIGHTS, Readings
from modelviz.ir.saved_outputs import SAVED
from modelviz.ir.specs import Spec

_OF_TRAINING = re.compile("loss|backward|grad$|label|target|criterion|entropy", re.IGNORECASE)


class _Keeps(Enum):
    """What autograd keeps in a run."""

    NOTHING = auto()
    ACTIVATIONS = auto()
    FOR_PLAIN_WEIGHTS = auto()
    """It also follows the weights that are plain tensors, and that asked for no gradient."""


class _RunAgain(BaseException):
    """A gradient is needed after all. No handler of the model's may catch it."""


def probe(request: Request, readings: Readings) -> Graph:
    request, draws = _with_values(request, readings)
    keeps = _Keeps.ACTIVATIONS if _looks_like_training(request) else _Keeps.NOTHING
    while True:
        backend = Live()
        log = OpLog(backend)
        meter = log.watcher = _ProbeRun(log, backend, keeps)
        try:
            with _saving(keeps):
                graph, error = run(request, log)
            if not (keeps == _Keeps.NOTHING and "saved tensor hooks" in str(error)):  # torch.func
                break
            keeps = _Keeps.ACTIVATIONS
        except _RunAgain as again:
            [keeps] = again.args
    if error is not None:
        raise ModelFailure(error, graph)
    found = meter.readings
    readings.runs, readings.gradients, readings.cause = found.runs, found.gradients, found.cause
    is_new = backend.blank or any(map(draws.made, log.registry.originals()))
    readings.made_up += [WEIGHTS] * bool(is_new and graph.params)
    add_remark(graph, meter.remark)
    return graph


def _with_values(request: Request, readings: Readings) -> tuple[Request, Draws]:
    """The request with tensors for its specs, and with a model that has weights if it can."""
    module, draws = module_of(request.model), Draws()
    arrays = list(nests.arrays(arguments_of(request)))
    is_blank = module is not None and lacks_values(module)
    factory = request.factory
    if not (factory or is_blank or any(_is_blank(array) for _, array in arrays)):
        return request, draws
    shapes = on_shapes(replace(request, readings=None)).graph
    refuse_if_too_large(shapes, has_weights=module is not None and not is_blank)
    if factory:
        with seeded(), seeded_accelerator():
            model = built(factory.pretrained if isinstance(factory, Factory) else factory, draws)
        request = replace(request, model=model) if callable(model) else request
        module = module_of(request.model)
    devices = (
        p.device for p in (module.parameters() if module is not None else ()) if not p.is_meta
    )
    device = next(devices, torch.device("cpu"))
    tensors = [_tensor(name, a, shapes, device) if _is_blank(a) else a for name, a in arrays]
    weights = {name for node in shapes.all_nodes() for name in node.weights}
    names = (name for name, a in arrays if _is_blank(a) and not isinstance(a, Loaded))
    readings.made_up += dict.fromkeys(WEIGHTS if name in weights else name for name in names)
    args, kwargs = nests.replace((request.args, request.kwargs), tensors)
    return replace(request, args=args, kwargs=kwargs), draws


def _is_blank(array: Any) -> bool:
    return isinstance(array, Spec) or (array.is_meta and not isinstance(array, torch.nn.Parameter))


def _tensor(name: str, array: Any, shapes: Graph, device: torch.device) -> torch.Tensor:
    spec = array if isinstance(array, Spec) else Spec(array.shape, array.dtype)
    dtype, values = dtype_of(spec), made_up(name, spec, shapes)
    values = values.astype(np.float32) if values.dtype.name == "bfloat16" else values
    tensor = torch.tensor(values, device=device).to(dtype)
    return tensor.requires_grad_(getattr(array, "requires_grad", False))


def _looks_like_training(request: Request) -> bool:
    """A guess from names. If it is wrong, the model runs twice or takes more memory."""
    names = [name for name, value in arguments_of(request).items() if value is not None]
    function = entry(request.model)
    if not isinstance(request.model, torch.nn.Module) and hasattr(function, "__code__"):
        names += [function.__name__, *function.__code__.co_names]
    return any(map(_OF_TRAINING.search, names))


def _saving(keeps: _Keeps) -> AbstractContextManager[Any]:
    """Unlike `no_grad`, this changes nothing that the model can see."""

    def unpack(_: None) -> torch.Tensor:
        raise _RunAgain(_Keeps.ACTIVATIONS)

    if keeps != _Keeps.NOTHING:
        return nullcontext()
    return torch.autograd.graph.saved_tensors_hooks(lambda _: None, unpack)


class _ProbeRun(Meter):
    """Adds to the model's own work what a probe needs: weights before it, and a gradient after."""

    def __init__(self, log: OpLog, backend: Live, keeps: _Keeps) -> None:
        super().__init__(log, backend)
        self._keeps, self.remark = keeps, ""

    def before_model(self, inputs: list[Event]) -> None:
        if self._backend.blank:
            with plainly():
                initialise(
                    (m.module for m in self._log.registry.members.values()), self._backend.blank
                )
        for weight in self._plain_weights() if self._keeps == _Keeps.FOR_PLAIN_WEIGHTS else ():
            weight.requires_grad_()
        super().before_model(inputs)

    def after_model(self, result: Any) -> None:
        log = self._log
        with log.paused():
            loss = None if self.has_gradients or not torch.is_grad_enabled() else _loss_in(result)
            if loss is None or not self._leaves(NodeKind.PARAM):
                return
            if self._keeps != _Keeps.FOR_PLAIN_WEIGHTS and self._plain_weights():
                raise _RunAgain(_Keeps.FOR_PLAIN_WEIGHTS)
            if not loss.requires_grad:
                return self.after_backward(None, None)
        before = [
            (e, e.fields["outputs"], e.fields.get("facts", {}).get(SAVED)) for e in log.events
        ]
        try:
            loss.backward()
        except Exception as error:
            self.remark = f"The gradient of the loss could not be taken: {gist(error)}"
        del log.events[len(before) :]  # The model itself has no backward pass.
        for event, outputs, saved in before:
            if event.fields["outputs"] is not outputs:
                event.fields["outputs"] = outputs
                event.fields["facts"].pop(SAVED)
                event.fields["facts"] |= {SAVED: saved} if saved else {}

    def _plain_weights(self) -> list[torch.Tensor]:
        weights = self._leaves(NodeKind.PARAM).values()
        plain = (w for w in weights if not isinstance(w, torch.nn.Parameter))
        return [w for w in plain if w.is_floating_point() and not w.requires_grad]


def _loss_in(result: Any) -> torch.Tensor | None:
    """The scalar that is called so; or else the first that has a gradient, or the only result."""
    found = [
        (name, value) for name, value in nests.outputs(result) if isinstance(value, torch.Tensor)
    ]
    scalars = {
        name: value for name, value in found if not value.dim() and value.is_floating_point()
    }
    named = [value for name, value in scalars.items() if name.rpartition(".")[2] == "loss"]
    others = [value for value in scalars.values() if value.requires_grad or len(found) == 1]
    return next(iter(named + others), None)
