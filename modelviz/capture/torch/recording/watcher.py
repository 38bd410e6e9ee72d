"""What a run tells as it goes, to one who wants its values. A plain trace has no use for it."""

from typing import Any

import torch

from modelviz.capture.torch.recording.events import Event, GraphAssembly, Scope, Source

Read = list[tuple[Any, list[Source]]]
"""The operands of an op, each with its sources."""


class Watcher:
    def before_op(self, title: str, tensors: list[torch.Tensor]) -> None:
        """Also for calls that turn out to compute nothing."""

    def after_op(self, event: Event, results: list[torch.Tensor], read: Read, writes: bool) -> None:
        """The results have their sources by now."""

    def after_call(self, scope: Scope, results: list[torch.Tensor]) -> None:
        """A module or a function has returned."""

    def before_backward(self, roots: list[torch.Tensor]) -> None:
        """`roots` are differentiated."""

    def after_backward(self, asked: Any, gradients: Any) -> None:
        """`autograd.grad` gives its inputs and its results; `backward` gives None for both."""

    def numpy_input(self, event: Event, array: Any) -> None:
        """Such an input has no stand-in."""

    def before_model(self, inputs: list[Event]) -> None:
        """All that the call can reach has its stand-ins."""

    def after_model(self, result: Any) -> None:
        """Ops are still recorded."""

    def after_error(self) -> None:
        """In place of `after_model` and the outputs."""

    def output(self, event: Event, value: Any) -> None:
        """One of the arrays or numbers in what the model has returned."""

    def assembled(self, assembly: GraphAssembly) -> None:
        """The events have their nodes."""
