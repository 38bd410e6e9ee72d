"""The usual inputs of a Diffusers model, from its config and the names of its parameters."""

import inspect
import math
from collections.abc import Iterator
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.libraries.common import in_batch_of
from modelviz.capture.libraries.diffusion_latents import (
    PICTURES,
    TIME_IDS,
    TOKENS,
    grid_of,
    main_of,
    main_shapes,
    shape_of,
)
from modelviz.capture.libraries.diffusion_types import (
    in_tuples,
    own_object,
    rarer_layouts,
    rotations,
    type_of,
)
from modelviz.capture.libraries.fitting import (
    fitted,
    floats,
    integers,
    parameters_of,
    unpadded,
)
from modelviz.capture.libraries.search import ABSENT
from modelviz.capture.libraries.widths import OPEN
from modelviz.capture.request import Sizes
from modelviz.ir.specs import Spec

_TEXT_WIDTHS = (
    *("encoder_hid_dim", "caption_channels", "joint_attention_dim", "text_embed_dim", "text_dim"),
    "cross_attention_dim",
)
_TEXT = "encoder_hidden_states"
_NUMBERS = {"t", "timestep", "timesteps", "time", "fps", "seconds", "sigma"}
_PAIRS = ("original_size", "target_size", "crop_coords")
_VECTORS = {"pooled", "proj", "global", "embeddings"}
_SEQUENCES = {"states", "embeds", "emb", "feats", "text", "tokens"}
_LIKE_MAIN = {"latents", "cond", "control", "context"}
_POSITIONS = {"id", "ids", "indices", "indexes", "pos", "tags", "indicator"}
"""Words in the names of inputs."""


def inputs_for(model: Any, given: Kwargs) -> Kwargs:
    """The usual inputs, with the `given` ones in their places.

    No config says whether the main input is an image, a video or packed patches, nor which inputs
    a model needs although they have a default. So layouts are tried.
    """
    takes, config = parameters_of(model), dict(model.config)
    main = main_of(takes)
    parameters = inspect.signature(model.forward).parameters
    objects = {name: own_object(parameters[name], config) for name in takes if takes[name]}

    def layouts(name: str, before: Kwargs) -> list[Any]:
        kind = type_of(parameters[name])
        if objects.get(name) is not None:
            return [objects[name]]
        if takes[name] and kind == "tuple[tensor, tensor]":
            return rotations(config, shape_of(before.get(main)))
        is_list = kind.startswith("list[")
        if name == main:
            found: list[Any] = [
                floats(*shape[is_list:]) for shape in main_shapes(config, name, takes)
            ]
        else:
            told = _from_config(config, shape_of(before.get(main))).get(name) or None
            others = _by_name(name, config, shape_of(before.get(main)), before)
            found = [told, *[ABSENT] * (not takes[name] and not told), *others]
        found = [in_batch_of(given, layout) for layout in found]
        return [*_in_lists(found, name == main)] if is_list else in_tuples(found, kind)

    def rarer(name: str, before: Kwargs) -> list[Any]:
        found = rarer_layouts(model, parameters[name], shape_of(before.get(main)))
        return [in_batch_of(given, layout) for layout in found]

    # Masks and positions follow the inputs that they belong to.
    order = sorted(
        takes, key=lambda n: (n != main, not _words(n).isdisjoint({"mask", *_POSITIONS}))
    )
    inputs = fitted(model, order, layouts, given, rarer)
    return {name: inputs[name] for name in takes if name in inputs}


def _words(name: str) -> set[str]:
    return set(name.split("_"))


def _in_lists(layouts: list[Any], is_unbatched: bool) -> Iterator[Any]:
    """A list holds one array for each control, or one without a batch axis for each sample."""
    for layout in layouts:
        yield [layout] if isinstance(layout, Spec) else layout
        if isinstance(layout, Spec) and not is_unbatched:
            yield [Spec(layout.shape[1:], layout.dtype)]


def _from_config(config: Kwargs, shape: tuple[int, ...]) -> Kwargs:
    """The inputs beside the main one, by Diffusers' names. One that is None does not apply."""
    text = next((config[key] for key in _TEXT_WIDTHS if config.get(key)), None)
    has_classes = config.get("num_class_embeds") or config.get("num_embeds_ada_norm")
    has_classes = has_classes and config.get("norm_type") != "ada_norm_single"
    tokens = config.get("max_text_seq_length") or TOKENS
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
        conditions |= {"audio_num_frames": TOKENS, "height": side, "width": side}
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
    if name.endswith("grid_sizes"):
        return [Sizes.of(*grid_of(config, shape))]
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
        each = floats(math.prod(grid_of(config, shape))) if "timesteps" in words else None
        return [before.get("timestep") if "timestep" in words else None, floats(1), each]
    text, vector = floats(1, TOKENS, OPEN), floats(1, OPEN)
    like_main = [floats(*shape), floats(1, OPEN, *shape[2:]), floats(*shape[:-1], OPEN)]
    if words & _VECTORS:
        return [vector, floats(1, 1, OPEN)]
    if words & _LIKE_MAIN:
        is_joined = config.get("in_dim", 0) > shape[1]  # It has the channels that the main lacks.
        return like_main[is_joined:]
    if words & _SEQUENCES:
        stacked = floats(1, TOKENS, config.get("num_text_layers"), OPEN)
        return [stacked, text, *like_main[1:], vector, floats(1, 1, TOKENS, OPEN)]
    return []


def _masks(name: str, shape: tuple[int, ...], before: Kwargs) -> list[Any]:
    """Of the text, of the main input's tokens, or of its pixels."""
    pixels = [floats(1, 1, *shape[2:]), floats(1, 1, *shape[-2:])] if shape[3:] else []
    if name.endswith("drop"):
        return [Spec((1,), "bool")]
    if name.startswith(("condition", "padding")) and pixels:
        return pixels
    text = before.get(name.replace("attention_mask", "hidden_states"))
    masks = [unpadded(shape_of(text)[1] if "encoder" in name else TOKENS), unpadded(shape[1])]
    return masks + (_slots(shape, before) if _words(name) & PICTURES else [])


def _slots(shape: tuple[int, ...], before: Kwargs) -> list[Any]:
    """Marks the image's places after the text: one for each token, or for each 2×2 of them."""
    text = [False] * shape_of(before.get(_TEXT))[1]
    return [Sizes.of(*text, *[True] * (shape[1] // cells)) for cells in (1, 4)]


def _positions(
    words: set[str], config: Kwargs, shape: tuple[int, ...], before: Kwargs
) -> list[Any]:
    """One for each token of the text, of the main input or of both; or for each row of an axis."""
    grid = grid_of(config, shape)
    count = math.prod(grid) if shape[3:] else shape[1]
    if "input" in words:
        return [
            integers(1, TOKENS),
            integers(1, config.get("sample_size"), config.get("sample_size")),
        ]
    if words & {"text", "txt", "audio"}:
        return [integers(TOKENS), floats(TOKENS, 3), integers(1, TOKENS)]
    if "pos" in words:
        return [[integers(side) for side in grid]]
    if "frame" in words:
        return [integers(grid[0])]
    if words & PICTURES:
        return [integers(count), floats(count, 3)]
    total = count + sum(shape_of(v)[1] for n, v in before.items() if n.endswith("_hidden_states"))
    if "position" in words:
        axes = len(config.get("axes_dims_rope") or "thw")
        return [floats(total, axes), integers(1, count, 3), integers(axes, TOKENS + count)]
    if words & {"tags", "timestep"}:
        return [integers(total)]
    return [integers(1, count), integers(1, grid[0])]


def _added_conditions(config: Kwargs) -> Kwargs:
    if config.get("addition_embed_type") == "text_time":
        times = TIME_IDS * config["addition_time_embed_dim"]
        pooled = config["projection_class_embeddings_input_dim"] - times
        return {"text_embeds": floats(1, pooled), "time_ids": floats(1, TIME_IDS)}
    if config.get("norm_type") == "ada_norm_single":
        return {"resolution": floats(1, 2), "aspect_ratio": floats(1, 1)}
    return {}
