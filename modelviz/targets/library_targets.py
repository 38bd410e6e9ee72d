"""Targets that name no code of the user's: `hf:`, `timm:`, `torchvision:` and `.pt2` files."""

import re
from collections.abc import Sequence
from types import ModuleType

from modelviz.capture import adapters
from modelviz.capture.error_texts import gist
from modelviz.capture.libraries import diffusion, exported, huggingface, peft_adapters, vision
from modelviz.capture.libraries.hub import Config
from modelviz.capture.request import Request
from modelviz.errors import ModelvizError
from modelviz.targets.arguments import arguments
from modelviz.targets.call_syntax import written_arguments
from modelviz.targets.importing import existing_file
from modelviz.targets.inputs import parse_inputs

_NAMED = re.compile(r"\s*(?P<name>[\w.-]+)\s*(?P<call>\(.*\))?", re.S)
_RECIPES = {"timm": vision.from_timm, "torchvision": vision.from_torchvision}


def library_request(target: str | Config, inputs: Sequence[str]) -> Request:
    if isinstance(target, Config):
        if target.base:
            return peft_adapters.request_for(target, target.base, *parse_inputs(inputs))
        library = diffusion if "_class_name" in target.values else huggingface
        return library.request_for(target, *parse_inputs(inputs))
    if target.lower().endswith(".pt2"):
        return exported.request_for(existing_file(target), *parse_inputs(inputs))
    return _vision_request(target, inputs)


def _vision_request(target: str, inputs: Sequence[str]) -> Request:
    library, _, rest = target.partition(":")
    if not (match := _NAMED.fullmatch(rest)):
        raise ModelvizError(
            f"{target!r} names no model. Write {library}:resnet50 or "
            f"'{library}:resnet50(num_classes=10)'."
        )
    name = match["name"]
    unnamed, options = written_arguments(ModuleType(library), name, match["call"] or "()")
    if unnamed:
        raise ModelvizError(f"Name each argument of {name}, as in {name}(num_classes=10).")
    factory, example = _RECIPES[library](name, options)
    try:
        model = adapters.build(factory)
    except (TypeError, ValueError, AssertionError) as error:
        if not options:
            raise
        raise ModelvizError(f"{library} cannot build {rest.strip()}: {gist(error)}") from error
    args, kwargs = arguments(name, adapters.entry(model), inputs, lambda: example(model))
    return Request(model, args, kwargs, name, factory)
