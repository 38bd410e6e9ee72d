"""Layouts of a Diffusers model's inputs that follow from their type annotations."""

import inspect
import math
import re
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.libraries.diffusion_latents import (
    MAIN,
    SIDE,
    TIME_IDS,
    TOKENS,
    enlarged,
    grid_of,
)
from modelviz.capture.libraries.documented import documented_words
from modelviz.capture.libraries.fitting import floats
from modelviz.capture.libraries.search import ABSENT
from modelviz.capture.libraries.widths import OPEN


def rarer_layouts(model: Any, parameter: inspect.Parameter, shape: tuple[int, ...]) -> list[Any]:
    """By an input's type, beside a main one of this shape."""
    name, config = parameter.name, dict(model.config)
    kind, text = type_of(parameter), floats(1, TOKENS, OPEN)
    if parameter.default is parameter.empty and kind == "str":
        return documented_words(model, name)
    if parameter.default is parameter.empty and kind == "int" and "len" in name:
        patches = math.prod(grid_of(config, shape))
        return [TOKENS, patches, TOKENS + patches]
    if "shape" in name and "tuple[int, int, int]" in kind:  # The grid of the patches.
        side = math.isqrt(shape[1])
        grid = [tuple(grid_of(config, shape)) if len(shape) == 5 else (1, side, side)]
        return [[grid], grid]
    if kind == "list[int]":
        return [config.get(name) and list(config[name])]
    if name.endswith("_and_masks"):
        return [[[text, floats(1, TOKENS)]]]
    if kind in ("list", "list[tensor]", "tuple[tensor, ...]"):  # One for each of some layers.
        return [[text] * count for count in _counts_of_layers(model)]
    if count := _length_of(kind):  # A pyramid, from either end.
        pyramid = [floats(*enlarged(config, shape, 2**level)) for level in range(count)]
        return [pyramid[::-1], pyramid]
    if name in MAIN:
        patch, channels = config.get("patch_size"), config.get("in_channels")
        cut = floats(1, SIDE, channels, *patch) if isinstance(patch, list | tuple) else None
        chunks = next((sum(v) for k, v in config.items() if "chunk" in k and _are_counts(v)), None)
        clips = ((channels, chunks), (chunks, channels))
        return [cut, *(floats(1, *axes, SIDE // 2, SIDE // 2) for axes in clips)]
    return [floats(1, TIME_IDS - 1)] if kind in ("tensor", "inspect._empty") else []


def in_tuples(layouts: list[Any], kind: str) -> list[Any]:
    """If the type is a tuple of tensors, each layout once for each of its places."""
    count = _length_of(kind)
    return [one if not count or one is None or one is ABSENT else [one] * count for one in layouts]


def _length_of(kind: str) -> int:
    """Of a tuple of so many tensors, or of lists of them. Else 0."""
    is_fixed = re.fullmatch(r"tuple\[(tensor|list\[tensor\])(, \1)+\]", kind)
    return kind.count("tensor") if is_fixed else 0


def own_object(parameter: inspect.Parameter, config: Kwargs) -> Any:
    """A new object of the input's class, such as an empty cache, if that class is Diffusers' own
    and the config has all that it must be given. Else None."""
    cls = parameter.annotation
    if not (inspect.isclass(cls) and cls.__module__.startswith("diffusers.")):
        return None
    needed = [p.name for p in inspect.signature(cls).parameters.values() if p.default is p.empty]
    return cls(**{name: config[name] for name in needed}) if config.keys() >= {*needed} else None


def type_of(parameter: inspect.Parameter) -> str:
    """Such as `list[tensor]`, whether or not it may be None."""
    return re.sub(r"torch\.|typing\.|<class '|'>| \| none", "", str(parameter.annotation).lower())


def rotations(config: Kwargs, shape: tuple[int, ...]) -> list[Any]:
    """The cosines and the sines of each token's position, for all heads or for each."""
    heads, width = config.get("num_attention_heads", 1), config.get("attention_head_dim", SIDE)
    shapes = (1, shape[1], heads * width), (1, heads, shape[1], width // 2), (shape[1], width)
    return [[floats(*shape)] * 2 for shape in shapes]


def _counts_of_layers(model: Any) -> list[int]:
    """As many as the model has in a list, or as the indices in its config reach."""
    lists = [len(part) for part in model.children() if hasattr(part, "__len__")]
    indices = [max(v) + 1 for k, v in model.config.items() if "indices" in k and _are_counts(v)]
    return sorted({*lists, *indices}, reverse=True)


def _are_counts(value: Any) -> bool:
    return isinstance(value, list | tuple) and {*map(type, value)} == {int}
