"""Shows that a library fails on a default config by itself, and not for a guess of modelviz's.

One proof reads the source of `forward`. Each other calls the library's own model on meta tensors,
and must meet the error that modelviz met.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import torch

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.error_texts import error_source, gist
from modelviz.capture.libraries.common import configs
from modelviz.capture.request import Request
from modelviz.capture.torch.execution.devices import needs_values
from modelviz.capture.torch.tensors import dtype_of, map_tensors
from modelviz.ir.specs import Spec

from .libraries import Library

_TOKENS = 128
_OF_JOINING = re.compile(r"Sizes of tensors must match|expected a non-empty list of Tensors")


def own_failure(library: Library, name: str, ours: Exception, request: Request | None) -> str:
    """Why the library cannot build or run this model even without modelviz, if that is so."""
    try:
        with torch.device("meta"):
            model = library.build(name).eval()
    except Exception as error:
        return "" if needs_values(error) else f"It cannot be built. {cause(error)}"
    if type(model).forward is torch.nn.Module.forward:
        return "It has no forward method."
    source = error_source(ours)
    if _fails_on_text(model, source):
        return f"It cannot be run. {cause(ours)}"
    if _refuses_anything(model, source):
        return f"It refuses any call. {cause(ours)}"
    if request and _has_misfit(model, request.kwargs, source):
        return f"Its layers do not fit each other. {cause(ours)}"
    if request and _is_overfull(model, request.kwargs, source):
        return f"A layer is too narrow for the smallest input. {cause(ours)}"
    return _gap_in(model)


def own_gap(library: Library, name: str) -> str:
    """As `own_failure`, for a model whose trial has ended without an error to compare."""
    with suppress(Exception), torch.device("meta"):
        return _gap_in(library.build(name))
    return ""


def _gap_in(model: Any) -> str:
    name = _missing_layer(model)
    return name and f"Every call runs {name}, which this config leaves None."


def cause(error: Exception) -> str:
    return f"{type(error).__name__}: {gist(error)}"[:300]


def _error_of(model: Any, inputs: Kwargs) -> Exception | None:
    def blank(spec: Spec) -> torch.Tensor:
        return torch.ones(spec.shape, dtype=dtype_of(spec))

    try:
        with torch.device("meta"):
            model(**map_tensors(blank, inputs, Spec))
    except Exception as error:
        return error
    return None


def _fails_on_text(model: Any, source: str) -> bool:
    """Text cannot be a wrong guess. It fails on sizes, or for a setting that its config lacks."""
    if getattr(model, "main_input_name", "") != "input_ids":
        return False
    error = _error_of(model, {"input_ids": Spec((1, _TOKENS), "int64")})
    if error is None or error_source(error) != source:
        return False
    if type(error) is RuntimeError:
        return not needs_values(error)
    config, quoted = model.config, re.findall(r"`(\w+)`", str(error))
    if any(getattr(part, word, "") is None for part in configs(config) for word in quoted):
        return "config" in str(error)
    takes_only_text = not (config.sub_configs or config.is_encoder_decoder)
    return takes_only_text and bool(re.search("NoneType|config", str(error)))


def _refuses_anything(model: Any, source: str) -> bool:
    """It raises before it reads an input: those that it needs, or all, may be any object."""
    parameters = inspect.signature(model.forward).parameters.values()
    named = [p for p in parameters if "VAR" not in p.kind.name]
    for chosen in (named, [p for p in named if p.default is p.empty]):
        error = _error_of(model, {p.name: object() for p in chosen})
        if not isinstance(error, ValueError | NotImplementedError) or error_source(error) != source:
            return False
    return True


def _missing_layer(model: Any) -> str:
    """A layer that is None, and that `forward` calls in no branch and before it can return or set
    an attribute. Else ""."""
    function: Any = ast.parse(textwrap.dedent(inspect.getsource(model.forward))).body[0]
    for statement in function.body:
        match getattr(statement, "value", None):
            case ast.Call(ast.Attribute(ast.Name("self"), name)) if getattr(model, name, 0) is None:
                return name
        for node in ast.walk(statement):
            match node:
                case ast.Return() | ast.Attribute(ctx=ast.Store()):
                    return ""
    return ""


class _Stop(NamedTuple):
    layers: int
    """How many linear layers and convolutions have run."""
    source: str
    misfit: str
    """The widths that a layer or a concatenation has refused, if that is the error."""
    excess: int
    """By how much the last layer was given more than it takes."""


def _has_misfit(model: Any, inputs: Kwargs, source: str) -> bool:
    """An inner width does not fit, and no size of an input has a bearing on it: with any one
    doubled, the model either stops sooner or refuses the very same widths."""
    stop = _stop_of(model, inputs)
    if not stop or not (stop.layers and stop.misfit and stop.source == source):
        return False
    others = (_stop_of(model, other) for other in _doubled(inputs))
    return all(other and (other == stop or other.layers < stop.layers) for other in others)


def _is_overfull(model: Any, inputs: Kwargs, source: str) -> bool:
    """A layer is given more than it takes even if every axis of every input has the size 1, and
    no less if one of them is doubled."""
    least = map_tensors(lambda spec: Spec([1] * len(spec.shape), spec.dtype), inputs, Spec)
    stop = _stop_of(model, least)
    if not stop or stop.excess <= 0 or stop.source != source:
        return False
    others = (_stop_of(model, other) for other in _doubled(least))
    return all(o and o.layers == stop.layers and o.excess >= stop.excess for o in others)


def _doubled(inputs: Kwargs) -> Iterator[Kwargs]:
    """With one axis of one input doubled, but for the batch; or one size, wherever it stands."""
    specs = {name: value for name, value in inputs.items() if isinstance(value, Spec)}
    for name, spec in specs.items():
        for axis in range(1, len(spec.shape)):
            shape = [n * (1 + (i == axis)) for i, n in enumerate(spec.shape)]
            yield inputs | {name: Spec(shape, spec.dtype)}
    for size in {size for spec in specs.values() for size in spec.shape} - {1}:
        yield inputs | {
            name: Spec([n * (1 + (n == size)) for n in spec.shape], spec.dtype)
            for name, spec in specs.items()
        }


def _stop_of(model: Any, inputs: Kwargs) -> _Stop | None:
    """None if the model runs."""
    layers, misfit, excess = 0, "", 0

    def check(layer: Any, args: Any) -> None:
        nonlocal layers, misfit, excess
        is_linear = isinstance(layer, torch.nn.Linear)
        given = args[0].shape[-1 if is_linear else -1 - len(layer.kernel_size)]
        wanted = layer.in_features if is_linear else layer.in_channels
        layers, misfit = layers + (given == wanted), f"{given}, {wanted}" * (given != wanted)
        excess = given - wanted

    kinds = torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d
    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, kinds):
                hooks.enter_context(layer.register_forward_pre_hook(check))
        error = _error_of(model, inputs)
    if error is None:
        return None
    misfit = gist(error) if _OF_JOINING.search(str(error)) else misfit
    return _Stop(layers, error_source(error), misfit, excess)
