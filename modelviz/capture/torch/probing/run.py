"""Probes a model: runs it once with a `Meter`, or again if a gradient needs that."""

from typing import Any

import torch

from modelviz.capture.request import ModelFailure, Request
from modelviz.capture.torch.probing.gradients import (
    Keeps,
    RunAgain,
    forget_history,
    likely_needs,
    loss_in,
    saving,
    take_gradient,
)
from modelviz.capture.torch.probing.live import Live
from modelviz.capture.torch.probing.meter import Meter
from modelviz.capture.torch.probing.new_weights import initialise
from modelviz.capture.torch.probing.real_values import with_values
from modelviz.capture.torch.recording.events import Event, Scope
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch.run import run
from modelviz.capture.torch.tensors import plainly
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.readings import WEIGHTS, Readings


def probe(request: Request, readings: Readings) -> Graph:
    request, draws = with_values(request, readings)
    keeps = likely_needs(request)
    while True:
        backend = Live()
        log = OpLog(backend)
        meter = log.watcher = _ProbeRun(log, backend, keeps)
        try:
            with saving(keeps):
                graph, error = run(request, log)
            if not (keeps == Keeps.NOTHING and "saved tensor hooks" in str(error)):  # torch.func
                break
            keeps = Keeps.ACTIVATIONS
        except RunAgain as again:
            [keeps] = again.args
    found = meter.readings
    readings.runs, readings.gradients, readings.cause = found.runs, found.gradients, found.cause
    is_new = backend.blank or any(map(draws.made, log.registry.originals()))
    readings.made_up += [WEIGHTS] * bool(is_new and graph.params)
    if error is not None:
        raise ModelFailure(error, graph)
    return graph


class _ProbeRun(Meter):
    """Adds to the model's own work what a probe needs: weights before it, and a gradient after."""

    def __init__(self, log: OpLog, backend: Live, keeps: Keeps) -> None:
        super().__init__(log, backend)
        self._keeps = keeps

    def before_model(self, inputs: list[Event]) -> None:
        if self._backend.blank:
            modules = [member.module for member in self._log.registry.members.values()]
            with plainly():
                initialise(modules, self._backend.blank)
        for weight in self._plain_weights() if self._keeps == Keeps.FOR_PLAIN_WEIGHTS else ():
            weight.requires_grad_()
        super().before_model(inputs)

    def after_call(self, scope: Scope, results: list[torch.Tensor]) -> None:
        super().after_call(scope, results)
        for tensor in results if self._keeps == Keeps.NOTHING else ():
            forget_history(tensor)

    def before_backward(self, roots: list[torch.Tensor]) -> None:
        if self._keeps == Keeps.NOTHING:
            raise RunAgain(Keeps.ACTIVATIONS)
        super().before_backward(roots)

    def after_model(self, result: Any) -> None:
        log = self._log
        with log.paused():
            loss = None if self.has_gradients or not torch.is_grad_enabled() else loss_in(result)
            if loss is None or not self._leaves(NodeKind.PARAM):
                return
            if self._keeps != Keeps.FOR_PLAIN_WEIGHTS and self._plain_weights():
                raise RunAgain(Keeps.FOR_PLAIN_WEIGHTS)
            if not loss.requires_grad:
                return self.after_backward(None, None)
        take_gradient(log, loss)

    def _plain_weights(self) -> list[torch.Tensor]:
        weights = self._leaves(NodeKind.PARAM).values()
        plain = (w for w in weights if not isinstance(w, torch.nn.Parameter))
        return [w for w in plain if w.is_floating_point() and not w.requires_grad]
