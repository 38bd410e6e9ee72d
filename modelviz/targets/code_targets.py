"""Runs the code that a TARGET names, such as `model.py:fn`, and traces its model."""

import functools
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from modelviz import api
from modelviz.capture import adapters
from modelviz.capture.calls.groups import group
from modelviz.capture.libraries.hub import Config
from modelviz.capture.request import Request, add_remark
from modelviz.diagram import Diagram
from modelviz.errors import ModelvizError
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.readings import Readings
from modelviz.targets.arguments import arguments
from modelviz.targets.call_advice import WrittenTarget
from modelviz.targets.importing import import_module, imported
from modelviz.targets.models import named_model

_TARGET = re.compile(r"(?P<place>.+?):{1,2}\s*(?P<name>[^\W\d][\w.]*)\s*(?P<call>\(.*\))?", re.S)
_OF_A_LIBRARY = re.compile(r"^(timm|torchvision):(?!(models\.|create_model\b))|\.(?i:pt2)$")
"""`timm:create_model(...)` and `torchvision:models.resnet50` are names within a module."""
_GENERIC_NAMES = ("f", "fn", "fun", "forward", "apply", "main", "model", "models", "net")


def trace_code(
    target: str | Config,
    inputs: Sequence[str],
    groups: Sequence[str],
    readings: Readings | None = None,
) -> Diagram:
    """Imports or builds a target and traces it. Given `readings`, it runs on real values."""
    with _users_code(), _request(target, inputs, groups) as request:
        diagram = api.trace_request(replace(request, readings=readings))
    if isinstance(target, str) and "**" in target:
        _remark_on_uncounted(diagram.graph, getattr(request.model, "keywords", {}))
    return diagram


def _remark_on_uncounted(graph: Graph, keywords: Collection[str]) -> None:
    """Says which floats of a target such as `fn(**params)` were not taken for weights."""
    inputs = (n for n in graph.nodes if n.kind == NodeKind.INPUT and not n.output().is_discrete)
    if names := [node.title for node in inputs if node.title in keywords]:
        add_remark(
            graph,
            f"Drawn as inputs, and not counted as parameters: {', '.join(names)}. "
            "To count them, draw a function that takes all weights in one argument, params.",
        )


@contextmanager
def _users_code() -> Iterator[None]:
    """Sends what a model prints, from Python or from C, to standard error. If it changes the
    working folder, that ends with the block, so `--out` means what the user meant."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr), chdir(os.curdir):
            yield
    except SystemExit as stop:
        raise ModelvizError(
            f"The target called sys.exit({stop.code!r}). "
            'Put its script part under `if __name__ == "__main__":`.'
        ) from stop
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def _request(
    target: str | Config, inputs: Sequence[str], groups: Sequence[str]
) -> Iterator[Request]:
    if not isinstance(target, str) or _OF_A_LIBRARY.search(target):
        from modelviz.targets.library_targets import library_request

        with grouped(groups, None):
            yield library_request(target, inputs)
        return
    if target.lower().endswith(".py"):
        raise ModelvizError(f"Name the model in the file too, as in {target}:fn.")
    if not (match := _TARGET.fullmatch(target)):
        raise ModelvizError(
            f"{target!r} names no model. Write FILE.py:NAME, PACKAGE.MODULE:NAME, hf:ORG/MODEL, "
            "timm:NAME, torchvision:NAME, an exported FILE.pt2 or a saved TRACE.json."
        )
    with imported(match["place"].strip()) as module, grouped(groups, module):
        model, factory = named_model(module, match["name"], match["call"])
        example = functools.partial(_example_inputs, module, model)
        is_function = factory is None and adapters.owner(model) is None
        name = target[: match.end("name")]
        written = WrittenTarget(module, name, match["call"] or "", is_function)
        args, kwargs = arguments(match["name"], adapters.entry(model), inputs, example, written)
        yield Request(model, args, kwargs, _title(module, match["name"]), factory)


def _title(module: ModuleType, name: str) -> str:
    """Returns the name, or the file's if the name says nothing: `resnet.py:fn` gives resnet."""
    file = Path(module.__file__ or "").stem
    return (
        file if name in _GENERIC_NAMES and file not in (*_GENERIC_NAMES, "", "__init__") else name
    )


def grouped(groups: Sequence[str], target: ModuleType | None) -> ExitStack:
    """Returns a context in which each function that `--group` names is drawn as one box."""
    with ExitStack() as stack:
        for text in groups:
            stack.enter_context(_group(text, target))
        return stack.pop_all()


def _group(text: str, target: ModuleType | None) -> Any:
    place, _, names = text.strip().rpartition(":")
    if not names:
        raise ModelvizError(f"--group {text!r} names no function. Write PACKAGE.MODULE:FUNCTION.")
    is_target = target and (target.__file__ or "").endswith(place)
    module = target if is_target else import_module(place.removesuffix(".py"))
    return group(module, *(name.strip() for name in names.split(",")))


def _example_inputs(module: ModuleType, model: Any) -> Any:
    example = getattr(module, "example_inputs", None)
    if example is None:
        return adapters.example_inputs(model)
    return example() if callable(example) else example
