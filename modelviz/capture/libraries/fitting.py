"""Chooses among guessed inputs by running a PyTorch model on their shapes.

Each input has some layouts, the likeliest first. While the model fails, one input at a time takes
another of its layouts, and keeps it if the model then gets further:

    sample = f32[1,4,64,64]      fails on line 1: it wants five axes
    sample = f32[1,4,5,64,64]    fails on line 9: `mask` is None
    mask = f32[1,1,5,64,64]      runs
"""

import inspect
import linecache
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.error_texts import user_frames
from modelviz.capture.libraries import widths
from modelviz.capture.request import Request, Sizes
from modelviz.gc_pause import paused_collector
from modelviz.ir.specs import Spec

ABSENT = ...
"""The layout of an input that is left out."""
_ANY_WIDTH = 64
"""For an input that runs at any width."""
_PATIENCE = 8000
"""Calls of modules, after which no more layouts are tried. They take some seconds."""

Takes = dict[str, bool]
"""For each parameter of a model, whether it must be given."""
Layouts = Callable[[str, Kwargs], Sequence[Any]]
"""The layouts of an input, from its name and the inputs before it. A None does not count."""
_Choice = dict[str, int]
"""The rank of each input's layout, where that is not the first."""


def parameters_of(model: Any) -> Takes:
    parameters = inspect.signature(model.forward).parameters.values()
    return {p.name: p.default is p.empty for p in parameters if "VAR" not in p.kind.name}


def floats(*shape: Any) -> Spec | None:
    """None if the config lacks one of the sizes."""
    return Spec(shape, "float32") if all(type(size) is int for size in shape) else None


def integers(*shape: Any) -> Spec | None:
    return Spec(shape, "int64") if floats(*shape) else None


def unpadded(length: int) -> Spec:
    """A mask of ones, for a model that reads lengths from it."""
    return Sizes.of(*[1] * length)


def likeliest(names: Sequence[str], layouts: Layouts) -> Kwargs:
    """The first layout of each input, without a run. One with an open width is left out."""
    return _closed(_Search(None, names, layouts, {}).inputs({})[0])


def fitted(model: Any, names: Sequence[str], layouts: Layouts, given: Kwargs) -> Kwargs:
    """The `given` inputs and those beside which the model runs, or else gets furthest.

    If there is nothing to choose, or an input that must be given has no layout, nothing is run.
    After a search, an input whose width is still open is left out.
    """
    search = _Search(model, [name for name in names if name not in given], layouts, given)
    inputs, counts = search.inputs({})
    is_lost = any(needed and name not in inputs for name, needed in parameters_of(model).items())
    is_fixed = max(counts.values(), default=1) == 1 and not widths.is_open([*inputs.values()])
    if is_lost or is_fixed:
        return inputs
    return _closed(search.inputs(search.best())[0])


def _closed(inputs: Kwargs) -> Kwargs:
    return {name: value for name, value in inputs.items() if not widths.is_open(value)}


class _Failure(NamedTuple):
    """How far a run got."""

    layers: int
    lines: list[int]
    """Of the traceback, outermost first."""
    has_operands: bool
    """False if it failed for a None."""
    words: set[str]
    """Those in the error's message and on these lines."""

    def is_after(self, other: "_Failure") -> bool:
        return self[1:3] != other[1:3] and self[:3] > other[:3]


class _Search:
    def __init__(self, model: Any, names: Sequence[str], layouts: Layouts, given: Kwargs) -> None:
        self._model, self._names, self._layouts, self._given = model, names, layouts, given
        self._told: dict[tuple[str, str], int] = {}
        """By an input's name and layout: its open width."""
        self._failures: dict[str, _Failure | None] = {}
        self._untold: dict[int, str] = {}
        self._layers: set[int] = set()
        self._calls = 0

    def inputs(self, choice: _Choice) -> tuple[Kwargs, dict[str, int]]:
        """The inputs with the widths that are known so far, and how many layouts each has."""
        inputs, counts = dict(self._given), {}
        for name in self._names:
            found = [layout for layout in self._layouts(name, inputs) if layout is not None]
            counts[name] = len(found)
            if found and (value := found[min(choice.get(name, 0), len(found) - 1)]) is not ABSENT:
                width = self._told.get((name, repr(value)), widths.OPEN)
                inputs[name] = widths.with_width(value, width)
        return inputs, counts

    def _listen(self, layer: Any, args: Any) -> None:
        self._layers.add(id(layer))
        self._calls += 1
        if self._untold:
            widths.ask_layer(layer, args, self._untold)

    def best(self) -> _Choice:
        from modelviz.capture.libraries.alike_blocks import skipping_alike_blocks

        with ExitStack() as hooks, skipping_alike_blocks(self._model):
            for layer in self._model.modules():
                hooks.enter_context(layer.register_forward_pre_hook(self._listen))
            return self._climb()

    def _climb(self) -> _Choice:
        choice: _Choice = {}
        while failure := self._tried(choice):
            for other in self._neighbours(choice, failure):
                if self._calls > _PATIENCE:
                    return choice
                if not (later := self._tried(other)) or later.is_after(failure):
                    choice = other
                    break
            else:
                break
        return choice

    def _neighbours(self, choice: _Choice, failure: _Failure) -> Iterator[_Choice]:
        """The choices that differ in one input, starting with the inputs that the failure names.
        A None calls for an input that was left out, and any other failure seldom does."""
        inputs, counts = self.inputs(choice)
        suits = {name: (name in inputs) == failure.has_operands for name in counts}
        for name in sorted(counts, key=lambda name: (not suits[name], name not in failure.words)):
            yield from (choice | {name: rank} for rank in range(counts[name]))

    def _tried(self, choice: _Choice) -> _Failure | None:
        """Runs the model until it tells no more widths. None if no shape is at fault."""
        while (key := repr(inputs := self.inputs(choice)[0])) not in self._failures:
            names = [name for name, value in inputs.items() if widths.is_open(value)]
            self._untold = dict(zip(widths.PRIMES, names, strict=False))
            try:
                self._failures[key] = self._run(inputs)
            except widths.Told as told:
                name = self._untold[told.args[0]]
                self._told[name, repr(inputs[name])] = told.args[1]
        return self._failures[key]

    def _run(self, inputs: Kwargs) -> _Failure | None:
        from modelviz.capture.torch.execution.devices import needs_values
        from modelviz.capture.torch.tracer import on_guessed_shapes

        marked = {n: widths.with_width(inputs[n], prime) for prime, n in self._untold.items()}
        self._layers.clear()
        self._calls += sum(1 for _ in self._model.modules()) // 5  # The cost of stand-ins.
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
        return _Failure(len(self._layers), [n for _, n in frames], "None" not in str(error), words)
