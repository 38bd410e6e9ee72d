"""Runs a PyTorch model on guessed shapes, and keeps how far it got and the widths that it told."""

import linecache
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.error_texts import user_frames
from modelviz.capture.libraries import widths
from modelviz.capture.request import Request
from modelviz.gc_pause import paused_collector

_ANY_WIDTH = 64
"""For an input that runs at any width."""
_OF_AXES = re.compile(r"to unpack|[Nn]umber of dimensions|\dD \(|Dimension out")
"""In the errors for a wrong number of axes."""


class Failure(NamedTuple):
    """How far a run got."""

    layers: int
    lines: list[int]
    """Of the traceback, outermost first."""
    has_operands: bool
    """False if it failed for a None."""
    has_axes: bool
    """False if it failed for the number of axes, which is checked before their sizes."""
    words: set[str]
    """Those in the error's message and on these lines."""
    numbers: list[int]
    """The sizes in the message."""

    def is_after(self, other: "Failure") -> bool:
        return self[1:4] != other[1:4] and self[:4] > other[:4]


class Trials:
    def __init__(self, model: Any) -> None:
        self.calls = 0
        """Of modules so far, as a measure of the time taken."""
        self._model = model
        self._told: dict[tuple[str, str], int] = {}
        """By an input's name and layout: its open width."""
        self._failures: dict[str, Failure | None] = {}
        self._untold: dict[int, str] = {}
        self._layers: set[int] = set()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Trials are run within this."""
        from modelviz.capture.libraries.alike_blocks import skipping_alike_blocks

        with ExitStack() as hooks, skipping_alike_blocks(self._model):
            for layer in self._model.modules():
                hooks.enter_context(layer.register_forward_pre_hook(self._listen))
            yield

    def with_told_width(self, name: str, layout: Any) -> Any:
        return widths.with_width(layout, self._told.get((name, repr(layout)), widths.OPEN))

    def failure(self, make_inputs: Callable[[], Kwargs]) -> Failure | None:
        """Runs the model until it tells no more widths. None if no shape is at fault."""
        while (key := repr(inputs := make_inputs())) not in self._failures:
            names = [name for name, value in inputs.items() if widths.is_open(value)]
            self._untold = dict(zip(widths.PRIMES, names, strict=False))
            try:
                self._failures[key] = self._run(inputs)
            except widths.Told as told:
                name = self._untold[told.args[0]]
                self._told[name, repr(inputs[name])] = told.args[1]
        return self._failures[key]

    def _listen(self, layer: Any, args: Any) -> None:
        self._layers.add(id(layer))
        self.calls += 1
        if self._untold:
            widths.ask_layer(layer, args, self._untold)

    def _run(self, inputs: Kwargs) -> Failure | None:
        from modelviz.capture.torch.execution.devices import needs_values
        from modelviz.capture.torch.tracer import on_guessed_shapes

        marked = {n: widths.with_width(inputs[n], prime) for prime, n in self._untold.items()}
        self._layers.clear()
        self.calls += sum(1 for _ in self._model.modules()) // 5  # The cost of stand-ins.
        with paused_collector():
            error = on_guessed_shapes(Request(self._model, (), inputs | marked, "")).error
        if error is None and self._untold:
            raise widths.Told(next(iter(self._untold)), _ANY_WIDTH)
        if error is None or (needs_values(error) and not self._untold):
            return None
        widths.ask_error(error, self._untold)
        frames = user_frames(error)
        texts = [linecache.getline(frame.f_code.co_filename, line) for frame, line in frames]
        words = set(re.findall(r"\w+", " ".join([str(error), *texts])))
        lines, has_operands = [line for _, line in frames], "None" not in str(error)
        has_axes = not _OF_AXES.search(str(error))
        return Failure(
            len(self._layers), lines, has_operands, has_axes, words, widths.sizes_in(error)
        )
