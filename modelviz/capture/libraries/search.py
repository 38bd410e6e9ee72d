"""Searches layouts of inputs for those on which a PyTorch model runs, on shapes alone.

While the model fails, one input at a time takes another of its layouts, and keeps it if the model
then gets further:

    sample = f32[1,4,64,64]      fails on line 1: it wants five axes
    sample = f32[1,4,5,64,64]    fails on line 9: `mask` is None
    mask = f32[1,1,5,64,64]      runs
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.libraries.trials import Failure, Trials
from modelviz.capture.libraries.variations import recast, replaced, rescaled
from modelviz.ir.specs import Spec

ABSENT = ...
"""The layout of an input that is left out."""

Layouts = Callable[[str, Kwargs], Sequence[Any]]
"""The layouts of an input, from its name and the inputs before it. A None does not count."""
_Choice = dict[str, Any]
"""The rank of each input's layout, where that is not the first; or a variation of a layout."""


class Search:
    patience = 8000
    """Calls of modules, after which no more layouts are tried. They take some seconds."""

    def __init__(
        self, trials: Trials, names: Sequence[str], layouts: Layouts, given: Kwargs
    ) -> None:
        self._trials, self._names, self._layouts, self._given = trials, names, layouts, given

    def inputs(self, choice: _Choice) -> Kwargs:
        """The inputs, with the widths that are known so far."""
        return self._chosen(choice)[0]

    def best(self) -> tuple[Kwargs, bool]:
        """The inputs with which the model gets furthest, and whether it runs on them."""
        choice = self._climb()
        runs = not self._tried(choice)
        return self.inputs(choice), runs

    def _chosen(self, choice: _Choice) -> tuple[Kwargs, dict[str, int]]:
        """The inputs, and how many layouts each has."""
        inputs, counts = dict(self._given), {}
        for name in self._names:
            found = [layout for layout in self._layouts(name, inputs) if layout is not None]
            counts[name] = len(found)
            if isinstance(value := choice.get(name, 0), int):
                value = found[min(value, len(found) - 1)] if found else ABSENT
            if value is not ABSENT:
                inputs[name] = self._trials.with_told_width(name, value)
        return inputs, counts

    def _tried(self, choice: _Choice) -> Failure | None:
        return self._trials.failure(partial(self.inputs, choice))

    def _climb(self) -> _Choice:
        choice: _Choice = {}
        while failure := self._tried(choice):
            for change in self._changes(choice, failure):
                if self._trials.calls > self.patience:
                    return choice
                if not (later := self._tried(choice | change)) or later.is_after(failure):
                    choice = {n: v for n, v in choice.items() if n not in change} | change
                    break
            else:
                break
        return choice

    def _changes(self, choice: _Choice, failure: Failure) -> Iterator[_Choice]:
        counts = self._chosen(choice)[1]
        for name in self._suspects(choice, failure):
            yield from ({name: rank} for rank in range(counts[name]))

    def _suspects(self, choice: _Choice, failure: Failure) -> list[str]:
        """Starting with the inputs that the failure names. A None calls for an input that was
        left out, and any other failure seldom does."""
        inputs = self.inputs(choice)
        return sorted(
            self._names,
            key=lambda n: ((n in inputs) != failure.has_operands, n not in failure.words),
        )


class WiderSearch(Search):
    """Also tries variations of the inputs that have failed."""

    patience = 24_000

    def _climb(self) -> _Choice:
        """An input that was added on the way may not be needed in the end."""
        choice = super()._climb()
        for name in choice:
            is_added = name not in self.inputs({})
            if is_added and not self._tried(choice) and not self._tried(choice | {name: 0}):
                choice = choice | {name: 0}
        return choice

    def _suspects(self, choice: _Choice, failure: Failure) -> list[str]:
        """The input that was changed last may have a better layout yet."""
        last = [*choice][-1:] if failure.has_operands else []
        return [*dict.fromkeys([*last, *super()._suspects(choice, failure)])]

    def _changes(self, choice: _Choice, failure: Failure) -> Iterator[_Choice]:
        yield from self._varied(choice, failure, partial(replaced, numbers=failure.numbers))
        yield from super()._changes(choice, failure)
        yield from self._varied(choice, failure, partial(rescaled, numbers=failure.numbers))
        yield from self._varied(choice, failure, recast)

    def _varied(
        self, choice: _Choice, failure: Failure, vary: Callable[[Spec], Iterator[Spec]]
    ) -> Iterator[_Choice]:
        """Each variation, for all the inputs that have one shape and then for each alone."""
        inputs = self.inputs(choice)
        names = [n for n in self._suspects(choice, failure) if isinstance(inputs.get(n), Spec)]
        for name in names:
            alike = [other for other in names if repr(inputs[other]) == repr(inputs[name])]
            for value in vary(inputs[name]):
                yield from (dict.fromkeys(alike, value), {name: value})
