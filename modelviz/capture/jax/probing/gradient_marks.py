"""Marks the loss and the gradients of each `jax.grad` that a model takes."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import jax

from modelviz.capture.calls.method_patches import replace
from modelviz.capture.calls.stack import graph_stack
from modelviz.capture.jax import internals
from modelviz.capture.jax.probing.reduction import is_float
from modelviz.capture.jax.recording.recorder import JaxRecorder, MarkRole


def mark_gradients(undo: ExitStack) -> None:
    home, name = internals.home_of_vjp()
    vjp = getattr(home, name)

    def marking(function: Any, *primals: Any, **options: Any) -> Any:
        loss, pullback, *rest = vjp(function, *primals, **options)
        recorder = graph_stack.recorder
        is_probing = isinstance(recorder, JaxRecorder) and recorder.is_probing
        if is_probing and isinstance(loss, jax.Array) and not loss.shape:
            assert isinstance(recorder, JaxRecorder)
            loss, pullback = (
                recorder.note(MarkRole.LOSS, loss),
                _Pullback(pullback, primals, recorder),
            )
        return loss, pullback, *rest

    replace(undo, home, name, marking)


class _Pullback:
    def __init__(self, pullback: Callable[..., Any], primals: Any, recorder: JaxRecorder) -> None:
        self._pullback, self._primals, self._recorder = pullback, primals, recorder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pullback, name)

    def __call__(self, cotangent: Any) -> Any:
        gradients, structure = jax.tree.flatten(self._pullback(cotangent))
        pairs = zip(jax.tree.leaves(self._primals), gradients, strict=True)
        return structure.unflatten(self._marked(*pair) for pair in pairs)

    def _marked(self, primal: Any, gradient: Any) -> Any:
        if not is_float(gradient):
            return gradient
        pair = str(len(self._recorder.marks))
        self._recorder.note(MarkRole.DIFFERENTIATED, primal, pair)
        return self._recorder.note(MarkRole.GRADIENT, gradient, pair)
