"""The models of timm and torchvision by name, with the inputs that they were trained on."""

import inspect
from collections.abc import Callable
from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.libraries.common import library
from modelviz.errors import ModelvizError, suggestion
from modelviz.ir.specs import Spec

_PIXELS, _FRAMES = 224, 16
_DETECTION, _FLOW = (800, 800), (368, 496)
"""Their weights name no size. These are the usual side for COCO, and RAFT's crop for training."""

Recipe = tuple[Callable[[], Any], Callable[[Any], Args]]
"""How to build a model, and how to get the inputs of one that was built."""


def from_timm(name: str, options: Kwargs) -> Recipe:
    timm = library("timm", f"timm:{name}")
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        raise ModelvizError(f"timm has no model {name!r}. {suggestion(name, timm.list_models())}")
    if tag and name not in (tagged := timm.list_pretrained(f"{architecture}.*")):
        raise ModelvizError(f"timm has no weights {name!r}. {suggestion(name, tagged)}")
    return (lambda: timm.create_model(name, **options).eval()), lambda m: _timm_inputs(m, options)


def _timm_inputs(model: Any, options: Kwargs) -> Args:
    channels, *sides = model.pretrained_cfg.get("input_size") or (3, _PIXELS, _PIXELS)
    size = options.get("img_size") or sides
    sides = [size, size] if isinstance(size, int) else size
    return (Spec((1, options.get("in_chans") or channels, *sides), "float32"),)


def from_torchvision(name: str, options: Kwargs) -> Recipe:
    models = library("torchvision.models", f"torchvision:{name}")
    if name.lower() not in (names := models.list_models()):
        raise ModelvizError(f"torchvision has no model {name!r}. {suggestion(name, names)}")
    builder = models.get_model_builder(name)
    if "weights_backbone" in inspect.signature(builder).parameters:
        options = {"weights_backbone": None} | options  # Or it would fetch them.
    inputs = _torchvision_inputs(builder.__module__, models.get_model_weights(name).DEFAULT)
    return (lambda: builder(**options).eval()), lambda model: _fixed_size(model) or inputs


def _fixed_size(model: Any) -> Args:
    """A transformer takes only the size that it was built for, whatever its weights' is."""
    side = getattr(model, "image_size", None)
    return (Spec((1, 3, side, side), "float32"),) if isinstance(side, int) else ()


def _torchvision_inputs(family: str, weights: Any) -> Args:
    transforms = weights.transforms()
    size = getattr(transforms, "crop_size", None) or getattr(transforms, "resize_size", [_PIXELS])
    sides = (*size, *size)[:2]
    if ".detection" in family:
        return ([Spec((3, *_DETECTION), "float32")],)
    if ".optical_flow" in family:
        return (Spec((1, 3, *_FLOW), "float32"),) * 2
    frames = max(weights.meta.get("min_temporal_size", 0), _FRAMES)
    return (Spec((1, 3, *[frames] * (".video" in family), *sides), "float32"),)
