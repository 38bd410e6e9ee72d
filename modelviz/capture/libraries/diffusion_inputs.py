"""The usual inputs of a Diffusers model, from its config and the names of its parameters."""

import math
from collections.abc import Iterator
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.libraries.common import in_batch_of
from modelviz.capture.libraries.fitting import (
    OPEN,
    Takes,
    fitted,
    floats,
    integers,
    parameters_of,
    unpadded,
)
from modelviz.ir.specs import Spec

_SIDE, _FRAMES, _TOKENS, _TIME_IDS = 64, 5, 77, 6
"""A latent's side where the config sets none; 4n + 1 frames, as causal video models want; CLIP's
length of text; and the sizes and crops that SDXL is told."""
_TEXT_WIDTHS = (
    *("encoder_hid_dim", "caption_channels", "joint_attention_dim", "text_embed_dim", "text_dim"),
    "cross_attention_dim",
)
_MAIN = ("sample", "hidden_states", "latents", "x", "z", "mel", "inputs_embeds")
_NUMBERS = ("t", "timestep_r", "r_timestep", "timestep_ratio", "fps", "seconds")
_PAIRS = ("original_size", "target_size", "crop_coords")
_VECTORS = ("pooled_projections", "pooled_projection", "proj_embedding", "global_hidden_states")


def inputs_for(model: Any, given: Kwargs) -> Kwargs:
    """The usual inputs, with the `given` ones in their places.

    No config says whether the main input is an image, a video or packed patches. So each layout
    is tried: first with what the config tells, and then with what the model's layers do.
    """
    takes, config = parameters_of(model), dict(model.config)
    main = next((name for name in _MAIN if name in takes), "")
    is_given = isinstance(given.get(main), Spec)
    guesses = []
    for told in (config, {key: config[key] for key in config if key not in _TEXT_WIDTHS}):
        is_thorough = told is not config
        for shape in [given[main].shape] if is_given else _layouts(config, is_thorough):
            usual = _by_name(shape, takes, is_thorough) | {main: floats(*shape)}
            usual |= {name: v for name, v in _conditions(told, shape, takes).items() if v}
            guesses.append({n: in_batch_of(given, usual[n]) for n in takes if usual.get(n)})
    if any(takes[name] and name not in guesses[-1] | given for name in takes):
        return {name: v for name, v in guesses[0].items() if name not in given} | given
    inputs = fitted(model, guesses, given) | given
    return {name: inputs[name] for name in takes if name in inputs}


def _layouts(config: Kwargs, is_thorough: bool) -> Iterator[tuple[int, ...]]:
    channels = (
        config.get("in_channels") or config.get("audio_channels") or config.get("io_channels")
    )
    channels = OPEN if is_thorough else channels or 3
    size = config.get("sample_size") or _SIDE
    height, width = (size, size) if isinstance(size, int) else (size[-2], size[-1])
    height, width = config.get("sample_height") or height, config.get("sample_width") or width
    image, patches = (1, channels, height, width), (1, height * width // 4, channels)
    is_packed = "axes_dims_rope" in config
    frames = _FRAMES - is_thorough  # Those that join frames in pairs want an even number.
    yield from (patches, image) if is_packed else (image,)
    yield 1, channels, frames, height, width
    yield 1, frames, channels, height, width
    yield 1, channels, width
    yield 1, channels, 1, height, width  # An image, to a model that was made from a video's.
    yield from () if is_packed else (patches,)
    yield from [(1, channels)] * is_thorough


def _by_name(shape: tuple[int, ...], takes: Takes, is_thorough: bool) -> Kwargs:
    """The inputs that the config does not size: those that must be given, and if `is_thorough`
    also those that many models need although they have a default."""
    inputs: Kwargs = {}
    for name, is_needed in takes.items():
        if name.endswith(("encoder_hidden_states", "text_embeds")) and (is_needed or is_thorough):
            inputs[name] = floats(1, _TOKENS, OPEN)
        elif name in _VECTORS and (is_needed or is_thorough):
            inputs[name] = floats(1, OPEN)
        elif name in ("encoder_attention_mask", "encoder_hidden_states_mask") and is_thorough:
            inputs[name] = unpadded(_TOKENS)
        elif not is_needed:
            continue
        elif name in _NUMBERS:
            inputs[name] = floats(1)
        elif name in _PAIRS:
            inputs[name] = floats(1, 2)
        elif name.endswith("mask"):
            inputs[name] = unpadded(_TOKENS)
        elif name.endswith("input_ids"):
            inputs[name] = integers(1, _TOKENS)
        elif name.endswith(("_hidden_states", "_embeds", "_pooled")):
            inputs[name] = floats(1, _TOKENS, OPEN)
        elif name.endswith("_latents"):
            inputs[name] = floats(*shape)
    return inputs


def _conditions(config: Kwargs, shape: tuple[int, ...], takes: Takes) -> Kwargs:
    """The inputs beside the main one, by Diffusers' names. One that is None does not apply."""
    text = next((config[key] for key in _TEXT_WIDTHS if config.get(key)), None)
    has_classes = config.get("num_class_embeds") or config.get("num_embeds_ada_norm")
    has_classes = has_classes and config.get("norm_type") != "ada_norm_single"
    tokens = config.get("max_text_seq_length") or _TOKENS
    axes = len(config.get("axes_dims_rope") or ()) or None
    scale = 2 ** (len(config.get("conditioning_embedding_out_channels") or [0]) - 1)
    hint = (1, config.get("conditioning_channels"), *(scale * side for side in shape[2:]))
    added = config.get("projection_class_embeddings_input_dim")
    each = config.get("addition_time_embed_dim")
    conditions = {
        "timestep": floats(1),
        "timesteps": floats(1),
        "encoder_hidden_states": floats(1, tokens, text[0] if isinstance(text, list) else text),
        "pooled_projections": floats(1, config.get("pooled_projection_dim")),
        "class_labels": has_classes and integers(1),
        "guidance": config.get("guidance_embeds") and floats(1),
        "timestep_cond": floats(1, config.get("time_cond_proj_dim")),
        "added_cond_kwargs": _added_conditions(config),
        "added_time_ids": floats(1, added // each if added and each else None),
        "controlnet_cond": floats(*hint) or floats(*shape),
        "img_ids": floats(shape[1], axes),
        "txt_ids": floats(tokens, axes),
        "position_ids": takes.get("position_ids") and floats(tokens + shape[1], axes),
    }
    if len(shape) == 3 and (side := math.isqrt(shape[1])) ** 2 == shape[1]:
        conditions |= {"img_shapes": [(1, side, side)], "num_frames": 1}
        conditions |= {"height": side, "width": side}
    return conditions


def _added_conditions(config: Kwargs) -> Kwargs:
    if config.get("addition_embed_type") == "text_time":
        times = _TIME_IDS * config["addition_time_embed_dim"]
        pooled = config["projection_class_embeddings_input_dim"] - times
        return {"text_embeds": floats(1, pooled), "time_ids": floats(1, _TIME_IDS)}
    if config.get("norm_type") == "ada_norm_single":
        return {"resolution": floats(1, 2), "aspect_ratio": floats(1, 1)}
    return {}
