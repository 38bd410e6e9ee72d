"""The usual inputs of a Transformers model, from its config and the names of its parameters."""

from functools import partial
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.libraries.common import in_batch_of, setting
from modelviz.capture.libraries.fitting import (
    Takes,
    fitted,
    floats,
    integers,
    likeliest,
    parameters_of,
    unpadded,
)
from modelviz.capture.libraries.search import ABSENT
from modelviz.capture.libraries.widths import OPEN
from modelviz.capture.request import Request, Sizes
from modelviz.ir.specs import Spec

_TOKENS, _DECODER_TOKENS, _PIXELS, _SAMPLES, _FRAMES = 128, 32, 224, 16000, 100
"""The sizes of the usual inputs, where the config sets none."""
_MEL_BINS = (128, 80)
"""The usual ones, for a model whose layers do not tell."""
_WHOLE_HOPS = 15_360
"""Samples for a codec that takes only multiples of its strides."""
_GRID, _CLIP, _REGIONS = 24, 8, 36
"""Patches a side, which can be merged by 2, 3 or 4; frames of a video; and objects in an image."""
_MERGE = 2
"""Patches a side that make one token, where that is the processor's choice."""
_OFTEN_NEEDED = ("_sizes", "pixel_attention_mask", "features_mask", "decoder_input_values")
"""Inputs that many models need, although they have a default."""
_FOR_EACH_TOKEN = ("attention_mask", "token_type_ids", "position_ids", "labels")


def inputs_for(model: Any) -> Kwargs | None:
    """Returns inputs for a Transformers model, or None if its `dummy_inputs` suit it."""
    if not hasattr(type(model), "main_input_name") or not hasattr(model, "config"):
        return None
    usual = usual_inputs(model)
    return None if usual.keys() - {"use_cache"} <= model.dummy_inputs.keys() else usual


def usual_inputs(model: Any, is_prompt_free: bool = True) -> Kwargs:
    """Returns the usual inputs, or only the text if an image or a sound needs the processor.

    An image's tables suit only the prompt that is made with them, so they come only if the user
    has left that free."""
    from modelviz.capture.torch.tracer import on_shapes

    config, takes = model.config, parameters_of(model)
    table = _main_inputs(config, takes) | _packed_patches(config, takes) | _series(config, takes)
    table = {name: [*filter(None, specs)] for name, specs in table.items() if name in takes}
    if len(table.get("pixel_values", ())) == 1 and not _has_convolution(model):
        table["pixel_values"] += _loose_patches(config)
    needed = [name for name in takes if takes[name]] or [*takes][: not table]
    others = sorted(
        takes.keys() - table.keys(), key=lambda n: (n.endswith("mask"), [*takes].index(n))
    )
    names, layouts = [*table, *others], partial(_layouts, config, table, needed)
    usual, rarer = likeliest(names, layouts), partial(_rarer_layouts, config, takes, table)
    is_text = {*usual, *needed} - {"use_cache"} == {"input_ids"} and len(table["input_ids"]) == 1
    if is_text and _embeds(model):
        return usual  # It needs no trial.
    if not is_chat(model):
        return fitted(model, names, layouts, {}, rarer)
    text = {name: v for name, v in usual.items() if name.endswith(("input_ids", "use_cache"))}
    is_enough = is_prompt_free and {*needed} <= {*text, "pixel_values"}
    if is_enough and (inputs := _with_image(model, text)):
        return inputs
    if "pixel_values" in usual:  # The prompt has a placeholder for each of the image's tokens.
        table["input_ids"] = [integers(1, _tokens(config) + _image_tokens(config))]
    if any(name not in text for name in needed):  # Text alone will not do.
        return fitted(model, names, layouts, {}, rarer)
    usual = likeliest(names, layouts)
    return text if text == usual or on_shapes(Request(model, (), usual, "")).error else usual


def _with_image(model: Any, text: Kwargs) -> Kwargs | None:
    """A chat model takes patches as its vision tower would alone."""
    from modelviz.capture.libraries.chat_prompts import with_image

    tower = getattr(model.config, "vision_config", None) or model.config
    takes = {"pixel_values": True} | parameters_of(model)
    del takes["input_ids"]
    return with_image(model, text, _image(model.config)[-3:], _packed_patches(tower, takes))


def amended(usual: Kwargs, given: Kwargs) -> Kwargs:
    """The usual inputs follow the given ones: in batch size, and a mask's tokens in length."""
    # A table of grids sets the batch itself.
    is_packed = any(name.endswith(("grid_thw", "spatial_shapes")) for name in usual)
    inputs = {name: v if is_packed else in_batch_of(given, v) for name, v in usual.items()}
    for stem in [name.removesuffix("input_ids") for name in usual if name.endswith("input_ids")]:
        beside = [given.get(stem + other) for other in _FOR_EACH_TOKEN]
        like = next((v for v in beside if isinstance(v, Spec) and len(v.shape) == 2), None)
        if f"{stem}inputs_embeds" in given:
            del inputs[f"{stem}input_ids"]
        elif like and not is_packed:
            inputs[f"{stem}input_ids"] = Spec(like.shape, "int64").with_axes(like.axes)
    return inputs | given


def is_chat(model: Any) -> bool:
    takes_text = "input_ids" in parameters_of(model)
    is_unset = hasattr(model.config, "audio_token_id")  # It then takes text alone.
    return takes_text and bool(
        setting(model.config, "image_token_id", "audio_token_id") or is_unset
    )


def _layouts(config: Any, table: Kwargs, needed: list[str], name: str, before: Kwargs) -> list[Any]:
    if name == "use_cache":
        return [False]
    if table.get(name):
        return table[name]
    if name in needed:
        return _by_suffix(config, name, before)
    is_crossing = name == "encoder_hidden_states" and "input_ids" not in table
    if name.endswith(_OFTEN_NEEDED) or is_crossing:
        return [ABSENT, *_by_suffix(config, name, before)]
    return []


def _rarer_layouts(
    config: Any, takes: Takes, table: Kwargs, name: str, before: Kwargs
) -> list[Any]:
    if name == "input_ids":  # A part of a model may take only their embeddings.
        return [ABSENT] * (len(table) == 1 and "inputs_embeds" in takes)
    if name == "decoder_input_ids":  # A decoder of sound has a token for each channel.
        return [integers(1, _DECODER_TOKENS, setting(config, "num_channels"))]
    if name.endswith("attention_mask"):  # Which images each token sees.
        return [integers(1, _tokens(config), 1)]
    if name == "input_features":  # A token may stand for several frames.
        bins = setting(config, "num_mel_bins", default=OPEN)
        return [floats(1, bins, _CLIP * _TOKENS), floats(1, _CLIP * _TOKENS, bins)]
    if name != "pixel_values":
        return [] if table.get(name) else _by_suffix(config, name, before)
    image, patch = _image(config)[-3:], setting(config, "patch_size")
    merged = isinstance(patch, int) and patch * setting(config, "spatial_merge_size", default=1)
    return [
        *(floats(1, count, *image) for count in (1, 2)),  # A list of images, or a pair.
        floats(1, 1, setting(config, "max_num_tiles"), *image),
        floats(1, image[0], 2 * _PIXELS, 2 * _PIXELS),  # Usual patches and windows divide it.
        floats(_GRID**2, merged, merged, image[0]),  # Patches with their channels last.
        floats(_GRID**2, setting(config, "temporal_patch_size"), merged, merged, image[0]),
    ]


def _embeds(model: Any) -> bool:
    """Whether it has one table of embeddings for its tokens."""
    try:
        return hasattr(model.get_input_embeddings(), "weight")
    except (NotImplementedError, AttributeError):
        return False


def _main_inputs(config: Any, takes: Takes) -> dict[str, list[Any]]:
    tokens, image = _tokens(config), _image(config)
    is_video = "input_ids" not in takes or takes.get("pixel_values_videos")
    is_pair = hasattr(config, "keypoint_detector_config")  # It matches two images' keypoints.
    codebooks = getattr(config, "num_codebooks", 0)  # A decoder of sound may want a row of each.
    clip = image if image[4:] else (1, _CLIP, *image[1:])
    inputs: dict[str, list[Any]] = {
        "input_ids": [integers(1, tokens), codebooks and integers(codebooks, tokens)],
        "bbox": [integers(1, tokens, 4)],
        "lang_ids": [integers(1)],
        "pixel_values": [floats(1, *[2] * is_pair, *image[1:]), image[4:] and floats(*image[1:])],
        "pixel_values_videos": [floats(*clip)],
        "input_values": _waveforms(config),
        "input_features": _spectrograms(config),
        "flattened_patches": [floats(1, _GRID**2, _flat_patch(config))],
        "visual_feats": [floats(1, _REGIONS, setting(config, "visual_feat_dim"))],
        "visual_pos": [floats(1, _REGIONS, setting(config, "visual_pos_dim"))],
        "decoder_input_ids": [integers(1, min(tokens, _DECODER_TOKENS))],
    }
    if "pixel_attention_mask" in takes or hasattr(config, "video_token_id"):  # Several images.
        inputs["pixel_values"].append(floats(1, 1, *image[-3:]))
    if not is_video or "pixel_values" in takes:
        del inputs["pixel_values_videos"]
    return inputs


def _tokens(config: Any) -> int:
    longest = setting(config.get_text_config(), "max_position_embeddings", default=-1)
    return longest if isinstance(longest, int) and 0 < longest < _TOKENS else _TOKENS


def _image(config: Any) -> tuple[int, ...]:
    size = setting(config, "image_size", "crop_size", "max_img_size", default=_PIXELS)
    if isinstance(size, dict):
        size = size["height"], size["width"]
    if ratios := setting(config, "scaled_images_ratios"):  # The smallest copy has that size.
        size = round(size / min(ratios))
    sides = (size, size) if isinstance(size, int) else tuple(size)
    frames = setting(config, "num_frames", "frames_per_clip")
    return (1, *[frames] * bool(frames), setting(config, "num_channels", default=3), *sides)


def _image_tokens(config: Any) -> int:
    """As many as the config says, or else one for each patch."""
    stated = setting(config, "mm_tokens_per_image", "num_query_tokens", "image_seq_len")
    patch, (*_, height, width) = setting(config, "patch_size"), _image(config)
    return stated or ((height // patch) * (width // patch) if isinstance(patch, int) else 0)


def _flat_patch(config: Any) -> int | None:
    """A patch's pixels follow its row and its column."""
    width = setting(config, "patch_embed_hidden_size")
    return width and width + 2


def _has_convolution(model: Any) -> bool:
    return any(hasattr(layer, "kernel_size") for layer in model.modules())


def _loose_patches(config: Any) -> list[Any]:
    """A model with no convolution may leave it to its processor to cut an image into patches."""
    patch, (*_, height, width) = setting(config, "patch_size"), _image(config)
    count = (height // patch) * (width // patch) if isinstance(patch, int) else _GRID**2
    return [floats(1, count, OPEN), floats(count, OPEN), floats(1, _GRID**2, OPEN)]


def _packed_patches(config: Any, takes: Takes) -> dict[str, list[Any]]:
    """An encoder for images of any size takes their patches, and a table of their grids."""
    patch = setting(config, "patch_size", "spatial_patch_size")
    if ("input_ids" in takes and "spatial_shapes" not in takes) or not isinstance(patch, int):
        return {}
    channels = setting(config, "in_channels", "num_channels", default=3)
    count, width = _GRID**2, channels * patch**2
    if takes.get("spatial_shapes") is not None and not setting(config, "image_token_id"):
        return {
            "pixel_values": [floats(1, count, width)],
            "pixel_attention_mask": [unpadded(count)],
            "spatial_shapes": [Sizes.of(_GRID, _GRID)],
        }
    if "image_position_ids" in takes:  # The column and the row of each patch.
        width *= setting(config, "pooling_kernel_size", default=1) ** 2
        places = [[[column, row] for row in range(_GRID) for column in range(_GRID)]]
        return {
            "pixel_values": [floats(1, count, channels * patch**2), floats(1, count, width)],
            "image_position_ids": [Sizes.holding(places, (1, count, 2))],
        }
    if "target_sizes" in takes:  # They lie side by side, as one strip.
        strip = floats(1, channels, patch, patch * count)
        return {"pixel_values": [strip], "target_sizes": [Sizes.of(_GRID, _GRID)]}
    if "input_ids" in takes or not (grid := next((n for n in takes if "grid_thw" in n), "")):
        return {}
    frames = setting(config, "temporal_patch_size", "patch_temporal", default=1)
    shapes = (count, frames * width), (count, width), (count, channels, patch, patch)
    patches = [floats(*shape) for shape in (*shapes, (1, *shapes[2]))]
    merges = {n: [Sizes.holding([_MERGE], (1,))] for n in takes if n == "image_merge_sizes"}
    return {next(iter(takes)): patches, grid: [Sizes.of(1, _GRID, _GRID)], **merges}


def _waveforms(config: Any) -> list[Spec | None]:
    if setting(config, "frequency_stride"):  # Despite the input's name, a spectrogram.
        return [floats(1, config.max_length, config.num_mel_bins)]
    if channels := setting(config, "audio_channels"):
        return [floats(1, channels, _SAMPLES), floats(1, channels, _WHOLE_HOPS)]
    sounds = [floats(*axes, n) for n in (_SAMPLES, _WHOLE_HOPS) for axes in ((1,), (1, 1))]
    return [*sounds, floats(1, _FRAMES, OPEN)]


def _spectrograms(config: Any) -> list[Spec | None]:
    bins, positions = setting(config, "num_mel_bins"), setting(config, "max_source_positions")
    if bins and positions:
        return [floats(1, bins, 2 * positions)]
    width = setting(config, "input_feat_per_channel", "feature_projection_input_dim") or bins
    return [
        floats(*shape)
        for size in dict.fromkeys([width or OPEN, OPEN, *_MEL_BINS])
        for shape in ((1, _FRAMES, size), (1, size, _FRAMES), (1, 1, _FRAMES, size))
    ]


def _series(config: Any, takes: Takes) -> dict[str, list[Any]]:
    """A forecaster with lags looks that much further back, and its decoder is told the future."""
    if "past_values" not in takes:
        return {}
    past = setting(config, "context_length", default=_TOKENS)
    if not (lags := setting(config, "lags_sequence")):
        channels = setting(config, "num_input_channels")
        return {
            "past_values": [floats(1, past, channels) or floats(1, past)],
            "past_values_padding": [takes.get("past_values_padding") and floats(1, past)],
            "freq": [integers(1, 1)],
        }
    past, future = past + max(lags), config.prediction_length
    each = [config.input_size] * (config.input_size > 1)
    features = config.num_time_features + config.num_dynamic_real_features
    categories, reals = config.num_static_categorical_features, config.num_static_real_features
    return {
        "past_values": [floats(1, past, *each)],
        "past_time_features": [floats(1, past, features)],
        "past_observed_mask": [floats(1, past, *each)],
        "static_categorical_features": [categories and integers(1, categories)],
        "static_real_features": [reals and floats(1, reals)],
        "future_values": [floats(1, future, *each)],
        "future_time_features": [floats(1, future, features)],
    }


def _by_suffix(config: Any, name: str, before: Kwargs) -> list[Any]:
    """The layouts of an input, by what Transformers' names end in."""
    tokens, image = _tokens(config), floats(*_image(config))
    if name.endswith("mask"):
        return _masks(name, before)
    if name == "pixel_position_ids":  # The row and the column of each patch.
        return [integers(*before["pixel_values"].shape[:-1], 2)] if "pixel_values" in before else []
    if name.endswith(("_ids", "_code")):
        return [integers(1, tokens)]
    if name.endswith(("pixel_values", "image", "_masks")):
        return [image]
    if name.endswith("_sizes"):
        return [Sizes.of(*_image(config)[-2:]) if "image" in name else None, integers(1)]
    by_time = floats(1, tokens, OPEN), floats(1, OPEN, tokens), floats(1, OPEN, _SAMPLES)
    if name.endswith("_step"):
        return [floats(1)]
    if name.endswith(("mel", "spectrogram")):
        return [*(floats(1, tokens, bins) for bins in _MEL_BINS), *by_time]
    if name.endswith(("_features", "_values")):
        return [*by_time]
    if name.endswith(("_inputs", "_vector", "_embedding")):
        return [floats(1, OPEN), *by_time]
    if name.endswith(("embeds", "hidden_states", "latents", "inputs")):
        width = setting(config, "hidden_size", "d_model")
        return [floats(1, tokens, width), *by_time, floats(1, OPEN), image]
    return []


def _masks(name: str, inputs: Kwargs) -> list[Any]:
    """A mask is as long as the input that it is named after, or the first."""
    stem = name.removesuffix("mask").removesuffix("attention_").removesuffix("_")
    shapes = [v.shape for n, v in inputs.items() if n.startswith(stem) and isinstance(v, Spec)]
    lengths = [[_FRAMES] if _FRAMES in shape else shape[1:3] for shape in shapes]
    return [m for n in next(iter(lengths), ()) for m in (unpadded(n), Spec((1, n), "bool"))]
