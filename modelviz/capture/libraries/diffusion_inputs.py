"""The usual inputs of a Diffusers model, from its config and the names of its parameters."""

import inspect
import math
import re
from collections.abc import Iterator
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.libraries.common import in_batch_of
from modelviz.capture.libraries.fitting import (
    Takes,
    fitted,
    floats,
    integers,
    parameters_of,
    unpadded,
)
from modelviz.capture.libraries.search import ABSENT
from modelviz.capture.libraries.widths import OPEN
from modelviz.ir.specs import Spec

_SIDE, _FRAMES, _TOKENS, _TIME_IDS = 64, 5, 77, 6
"""A latent's side where the config sets none; 4n + 1 frames, as causal video models want; CLIP's
length of text; and the sizes and crops that SDXL is told."""
_SAMPLES, _LONG_CLIP = 30_720, 33
"""A sound that the strides of codecs divide; and frames for a model that works in chunks."""
_TEXT_WIDTHS = (
    *("encoder_hid_dim", "caption_channels", "joint_attention_dim", "text_embed_dim", "text_dim"),
    "cross_attention_dim",
)
_MAIN = ("sample", "hidden_states", "latents", "x", "z", "mel", "inputs_embeds")
_TEXT = "encoder_hidden_states"
_NUMBERS = {"t", "timestep", "timesteps", "time", "fps", "seconds", "sigma"}
_PAIRS = ("original_size", "target_size", "crop_coords")
_VECTORS = {"pooled", "proj", "global", "embeddings"}
_SEQUENCES = {"states", "embeds", "emb", "feats", "text", "tokens"}
_LIKE_MAIN = {"latents", "cond", "control", "context"}
_POSITIONS = {"id", "ids", "indices", "pos", "tags", "indicator"}
"""Words in the names of inputs."""


def inputs_for(model: Any, given: Kwargs) -> Kwargs:
    """The usual inputs, with the `given` ones in their places.

    No config says whether the main input is an image, a video or packed patches, nor which inputs
    a model needs although they have a default. So layouts are tried.
    """
    takes, config = parameters_of(model), dict(model.config)
    main = next((name for name in _MAIN if name in takes), "")
    parameters = inspect.signature(model.forward).parameters

    def layouts(name: str, before: Kwargs) -> list[Any]:
        kind = _type_of(parameters[name])
        if takes[name] and kind == "tuple[tensor, tensor]":
            return _rotations(config, _shape_of(before.get(main)))
        is_list = kind.startswith("list[")
        if name == main:
            found: list[Any] = [
                floats(*shape[is_list:]) for shape in _main_shapes(config, name, takes)
            ]
        else:
            told = _from_config(config, _shape_of(before.get(main))).get(name) or None
            others = _by_name(name, config, _shape_of(before.get(main)), before)
            found = [told, *[ABSENT] * (not takes[name] and not told), *others]
        found = [in_batch_of(given, layout) for layout in found]
        return [*_in_lists(found, name == main)] if is_list else found

    def rarer(name: str, before: Kwargs) -> list[Any]:
        found = _rarer_layouts(model, parameters[name], _shape_of(before.get(main)))
        return [in_batch_of(given, layout) for layout in found]

    # Masks and positions follow the inputs that they belong to.
    order = sorted(
        takes, key=lambda n: (n != main, not _words(n).isdisjoint({"mask", *_POSITIONS}))
    )
    inputs = fitted(model, order, layouts, given, rarer)
    return {name: inputs[name] for name in takes if name in inputs}


def _rarer_layouts(model: Any, parameter: inspect.Parameter, shape: tuple[int, ...]) -> list[Any]:
    """By an input's type, beside a main one of this shape."""
    name, config = parameter.name, dict(model.config)
    kind, text = _type_of(parameter), floats(1, _TOKENS, OPEN)
    if "shape" in name and "tuple[int, int, int]" in kind:  # The grid of the patches.
        grid = [(1, math.isqrt(shape[1]), math.isqrt(shape[1]))]
        return [[grid], grid]
    if kind == "list[int]":
        return [config.get(name) and list(config[name])]
    if name.endswith("_and_masks"):
        return [[[text, floats(1, _TOKENS)]]]
    if kind in ("list", "list[tensor]", "tuple[tensor, ...]"):  # One for each of some layers.
        return [[text] * count for count in _counts_of_layers(model)]
    if name in _MAIN:
        patch, channels = config.get("patch_size"), config.get("in_channels")
        cut = floats(1, _SIDE, channels, *patch) if isinstance(patch, list | tuple) else None
        chunks = next((sum(v) for k, v in config.items() if "chunk" in k and _are_counts(v)), None)
        clips = ((channels, chunks), (chunks, channels))
        return [cut, *(floats(1, *axes, _SIDE // 2, _SIDE // 2) for axes in clips)]
    return [floats(1, _TIME_IDS - 1)] if kind in ("tensor", "inspect._empty") else []


def _type_of(parameter: inspect.Parameter) -> str:
    """Such as `list[tensor]`, whether or not it may be None."""
    return re.sub(r"torch\.|typing\.|<class '|'>| \| none", "", str(parameter.annotation).lower())


def _rotations(config: Kwargs, shape: tuple[int, ...]) -> list[Any]:
    """The cosines and the sines of each token's position, for all heads or for each."""
    heads, width = config.get("num_attention_heads", 1), config.get("attention_head_dim", _SIDE)
    shapes = (1, shape[1], heads * width), (1, heads, shape[1], width // 2), (shape[1], width)
    return [[floats(*shape)] * 2 for shape in shapes]


def _counts_of_layers(model: Any) -> list[int]:
    """As many as the model has in a list, or as the indices in its config reach."""
    lists = [len(part) for part in model.children() if hasattr(part, "__len__")]
    indices = [max(v) + 1 for k, v in model.config.items() if "indices" in k and _are_counts(v)]
    return sorted({*lists, *indices}, reverse=True)


def _are_counts(value: Any) -> bool:
    return isinstance(value, list | tuple) and {*map(type, value)} == {int}


def _words(name: str) -> set[str]:
    return set(name.split("_"))


def _in_lists(layouts: list[Any], is_unbatched: bool) -> Iterator[Any]:
    """A list holds one array for each control, or one without a batch axis for each sample."""
    for layout in layouts:
        yield [layout] if isinstance(layout, Spec) else layout
        if isinstance(layout, Spec) and not is_unbatched:
            yield [Spec(layout.shape[1:], layout.dtype)]


def _shape_of(value: Any) -> tuple[int, ...]:
    if isinstance(value, list) and value:
        return 1, *_shape_of(value[0])
    return value.shape if isinstance(value, Spec) and value.shape[1:] else (1, _TOKENS, OPEN)


def _main_shapes(config: Kwargs, name: str, takes: Takes) -> Iterator[tuple[int, ...]]:
    """First with the channels that the config tells, and then with those that the layers do."""
    keys = ["latent_channels"] * (name in ("latents", "z"))
    keys = ["in_channels", "audio_channels", "io_channels", *keys]
    told = next((config[key] for key in keys if config.get(key)), 3)
    size = config.get("sample_size") or _SIDE
    height, width = (size, size) if isinstance(size, int) else (size[-2], size[-1])
    height, width = config.get("sample_height") or height, config.get("sample_width") or width
    if _has_channels_last(config):
        yield 1, _FRAMES, height, width, OPEN
    is_packed = "axes_dims_rope" in config or "height" in takes
    for channels, frames in ((told, _FRAMES), (OPEN, _FRAMES - 1)):  # Some join frames in pairs.
        image, patches = (1, channels, height, width), (1, height * width // 4, channels)
        yield from (patches, image) if is_packed else (image,)
        yield 1, channels, frames, height, width
        yield 1, frames, channels, height, width
        yield 1, channels, width
        yield 1, channels, 1, height, width  # An image, to a model that was made from a video's.
        yield from () if is_packed else (patches,)
    yield from ((1, OPEN, _SAMPLES), (1, 1, _SAMPLES), (1, told, _LONG_CLIP, height, width))
    yield from ((1, OPEN), (1, _FRAMES, config.get("hidden_size", OPEN)))


def _has_channels_last(config: Kwargs) -> bool:
    return "in_visual_dim" in config


def _from_config(config: Kwargs, shape: tuple[int, ...]) -> Kwargs:
    """The inputs beside the main one, by Diffusers' names. One that is None does not apply."""
    text = next((config[key] for key in _TEXT_WIDTHS if config.get(key)), None)
    has_classes = config.get("num_class_embeds") or config.get("num_embeds_ada_norm")
    has_classes = has_classes and config.get("norm_type") != "ada_norm_single"
    tokens = config.get("max_text_seq_length") or _TOKENS
    axes = len(config.get("axes_dims_rope") or ()) or None
    stages = (v for k, v in config.items() if k.endswith("conditioning_embedding_out_channels"))
    scale = 2 ** (len(next(stages, None) or [0]) - 1)
    hint = (
        1,
        config.get("conditioning_channels", 3 if scale > 1 else None),
        *shape[2:-2],
        *(scale * n for n in shape[-2:]),
    )
    added = config.get("projection_class_embeddings_input_dim")
    each = config.get("addition_time_embed_dim")
    conditions = {
        "timestep": floats(1),
        "timesteps": floats(1),
        _TEXT: floats(1, tokens, text[0] if isinstance(text, list) else text),
        "pooled_projections": floats(1, config.get("pooled_projection_dim")),
        "class_labels": has_classes and integers(1),
        "guidance": config.get("guidance_embeds") and floats(1),
        "timestep_cond": floats(1, config.get("time_cond_proj_dim")),
        "added_cond_kwargs": _added_conditions(config),
        "added_time_ids": floats(1, added // each if added and each else None),
        "controlnet_cond": floats(*hint) or floats(1, *shape[1:]),
        "control_type": floats(1, config.get("num_control_type")),
        "img_ids": floats(shape[1], axes),
        "txt_ids": floats(tokens, axes),
    }
    if len(shape) == 3 and (side := math.isqrt(shape[1])) ** 2 == shape[1]:
        conditions |= {"img_shapes": [(1, side, side)], "num_frames": 1}
        conditions |= {"audio_num_frames": _TOKENS, "height": side, "width": side}
    return conditions


def _by_name(name: str, config: Kwargs, shape: tuple[int, ...], before: Kwargs) -> list[Any]:
    """The layouts of an input beside a main one of this shape, by the words in its name."""
    words, shape = _words(name), (1, *shape[1:])
    if name.endswith("_idx"):
        return [[0]]
    if name.endswith("_index"):
        return [0]
    if name.endswith("_lens"):
        return [integers(1)]
    if name.endswith("scale"):
        return [next(iter(config.get(f"{name}s") or ()), None)]
    if name in _PAIRS:
        return [floats(1, 2)]
    if words & {"mask", "drop"}:
        return _masks(name, shape, before)
    if words & _POSITIONS:
        return _positions(words, config, shape, before)
    if name == "timestep":  # A video may have one for each frame.
        return [floats(1, shape[1]), floats(1, 1, shape[2])] if shape[4:] else []
    if words & _NUMBERS and "cond" not in words:
        return [before.get("timestep") if "timestep" in words else None, floats(1)]
    text, vector = floats(1, _TOKENS, OPEN), floats(1, OPEN)
    like_main = [floats(*shape), floats(1, OPEN, *shape[2:]), floats(*shape[:-1], OPEN)]
    if words & _VECTORS:
        return [vector, floats(1, 1, OPEN)]
    if words & _LIKE_MAIN:
        return like_main
    if words & _SEQUENCES:
        stacked = floats(1, _TOKENS, config.get("num_text_layers"), OPEN)
        return [stacked, text, *like_main[1:], vector, floats(1, 1, _TOKENS, OPEN)]
    return []


def _masks(name: str, shape: tuple[int, ...], before: Kwargs) -> list[Any]:
    """Of the text, of the main input's tokens, or of its pixels."""
    pixels = [floats(1, 1, *shape[2:]), floats(1, 1, *shape[-2:])] if shape[3:] else []
    if name.endswith("drop"):
        return [Spec((1,), "bool")]
    if name.startswith(("condition", "padding")) and pixels:
        return pixels
    text = before.get(name.replace("attention_mask", "hidden_states"))
    return [unpadded(_shape_of(text)[1] if "encoder" in name else _TOKENS), unpadded(shape[1])]


def _positions(
    words: set[str], config: Kwargs, shape: tuple[int, ...], before: Kwargs
) -> list[Any]:
    """One for each token of the text, of the main input or of both; or for each row of an axis."""
    patch = config.get("patch_size") or 1
    patch = (1, patch, patch) if isinstance(patch, int) else patch
    sides = (
        shape[1:2] if len(shape) < 4 else shape[1:-1] if _has_channels_last(config) else shape[2:]
    )
    grid = [side // step for side, step in zip(sides[::-1], patch[::-1], strict=False)][::-1]
    count = math.prod(grid) if shape[3:] else shape[1]
    if "input" in words:
        return [
            integers(1, _TOKENS),
            integers(1, config.get("sample_size"), config.get("sample_size")),
        ]
    if words & {"text", "txt", "audio"}:
        return [integers(_TOKENS), floats(_TOKENS, 3), integers(1, _TOKENS)]
    if "pos" in words:
        return [[integers(side) for side in grid]]
    if words & {"img", "image", "video"}:
        return [integers(count), floats(count, 3)]
    total = count + sum(_shape_of(v)[1] for n, v in before.items() if n.endswith("_hidden_states"))
    if "position" in words:
        return [floats(total, len(config.get("axes_dims_rope") or "thw")), integers(1, count, 3)]
    if words & {"tags", "timestep"}:
        return [integers(total)]
    return [integers(1, count), integers(1, grid[0])]


def _added_conditions(config: Kwargs) -> Kwargs:
    if config.get("addition_embed_type") == "text_time":
        times = _TIME_IDS * config["addition_time_embed_dim"]
        pooled = config["projection_class_embeddings_input_dim"] - times
        return {"text_embeds": floats(1, pooled), "time_ids": floats(1, _TIME_IDS)}
    if config.get("norm_type") == "ada_norm_single":
        return {"resolution": floats(1, 2), "aspect_ratio": floats(1, 1)}
    return {}
