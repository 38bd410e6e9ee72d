"""Chooses among guessed inputs by running a PyTorch model on their shapes.

Each input has some usual layouts, the likeliest first. If the model runs on none, a wider search
adds rarer ones, the one in the model's docstring, and variations of what has failed.
"""

import inspect
from collections.abc import Sequence
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.libraries import widths
from modelviz.capture.libraries.common import in_batch_of
from modelviz.capture.libraries.documented import documented
from modelviz.capture.libraries.search import ABSENT, Layouts, Search, WiderSearch
from modelviz.capture.libraries.trials import Trials
from modelviz.capture.request import Sizes
from modelviz.errors import ModelvizError
from modelviz.ir.specs import Spec

Takes = dict[str, bool]
"""For each parameter of a model, whether it must be given."""


def parameters_of(model: Any) -> Takes:
    parameters = inspect.signature(model.forward).parameters.values()
    return {p.name: p.default is p.empty for p in parameters if "VAR" not in p.kind.name}


def refuse_missing(title: str, model: Any, inputs: Kwargs) -> None:
    """Raises if an input that must be given is not among these."""
    parameters = inspect.signature(model.forward).parameters
    missing = [
        name for name, needed in parameters_of(model).items() if needed and name not in inputs
    ]
    for name in missing:
        kind = parameters[name].annotation
        if getattr(kind, "__module__", "").startswith(("transformers.", "diffusers.")):
            raise ModelvizError(
                f"{title} takes a {kind.__name__} as {name}, which --input cannot give. "
                f"Make one in Python, and call modelviz.trace(model, {name}=...)."
            )
    if missing:
        raise ModelvizError(
            f"The config of {title} does not tell the shape of {' or '.join(missing)}. "
            f"Give it, for example: --input '{missing[0]}=f32[1,16,8]'"
        )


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
    return _closed(Search(Trials(None), names, layouts, {}).inputs({}))


def fitted(
    model: Any,
    names: Sequence[str],
    layouts: Layouts,
    given: Kwargs,
    rarer: Layouts = lambda name, before: (),
) -> Kwargs:
    """The `given` inputs and those beside which the model runs.

    If it runs on none, these are the usual layouts with which it gets furthest, less any whose
    width is still open. If an input that must be given has no layout, nothing is run.
    """
    names, takes = [name for name in names if name not in given], parameters_of(model)

    def every(name: str, before: Kwargs) -> list[Any]:
        usual = [layout for layout in layouts(name, before) if layout is not None]
        told = in_batch_of(given, documented(model, name, before))
        first = usual[:1] or [ABSENT] * (not takes.get(name))
        return [*first, told, *usual[1:], *rarer(name, before)]

    trials = Trials(model)
    usual, wider = Search(trials, names, layouts, given), WiderSearch(trials, names, every, given)

    def is_complete(search: Search) -> bool:
        return search.inputs({}).keys() >= {name for name in takes if takes[name]}

    inputs, runs = usual.inputs({}), False
    with trials.listening():
        if is_complete(usual):
            inputs, runs = usual.best()
            inputs = _closed(inputs)
        if not runs and is_complete(wider):
            others, runs = wider.best()
            inputs = others if runs else inputs
    return inputs


def _closed(inputs: Kwargs) -> Kwargs:
    return {name: value for name, value in inputs.items() if not widths.is_open(value)}
