"""Diffusers models from their config, with inputs of the sizes that it tells."""

import inspect
from collections.abc import Iterator
from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.libraries.common import by_name, in_batch_of, library
from modelviz.capture.libraries.hub import Config
from modelviz.capture.request import Request
from modelviz.errors import ModelvizError
from modelviz.ir.specs import Spec

_SIDE, _FRAMES, _TOKENS, _TIME_IDS = 64, 5, 77, 6
"""A latent's side where the config sets none; 4n + 1 frames, as causal video models want; CLIP's
length of text; and the sizes and crops that SDXL is told."""
_TEXT_WIDTHS = (
    *("encoder_hid_dim", "caption_channels", "joint_attention_dim", "text_embed_dim", "text_dim"),
    "cross_attention_dim",
)
_MAIN = ("sample", "hidden_states")


def request_for(config: Config, args: Args, kwargs: Kwargs) -> Request:
    title, name = str(config.place), str(config.values["_class_name"])
    diffusers = library("diffusers", title)
    from modelviz.capture.torch.building.without_weights import build

    cls: Any = getattr(diffusers, name, None)
    if diffusers.ModelMixin not in getattr(cls, "__mro__", ()):
        raise ModelvizError(
            f"{title} is a {name}, which is no model of this release of Diffusers. hf: never runs "
            "a repository's code. Upgrade Diffusers, or draw that class from its .py file."
        )
    values = {key: value for key, value in config.values.items() if key != "quantization_config"}

    def factory() -> Any:
        return cls.from_config(values).eval()

    model = build(factory)
    takes = _parameters(model)
    given = by_name(title, list(takes), args, kwargs)
    inputs = inputs_for(model, given)
    if missing := [name for name, is_needed in takes.items() if is_needed and name not in inputs]:
        raise ModelvizError(
            f"The config of {title} does not tell the shape of {' or '.join(missing)}. "
            f"Give it, for example: --input '{missing[0]}=f32[1,16,8]'"
        )
    is_quantized = config.values.get("quantization_config")
    remark = f"{config.remark} {'It is drawn as it was before quantization.' * bool(is_quantized)}"
    return Request(model, (), inputs, title, factory, remark.strip())


def inputs_for(model: Any, given: Kwargs) -> Kwargs:
    """The usual inputs, with the `given` ones in their places.

    No config says whether the main input is an image, a video or packed patches. So each layout
    is tried on shapes, and the first that works is kept; or else the one that gets furthest.
    """
    from modelviz.capture.torch.tracer import on_shapes

    takes, config = _parameters(model), dict(model.config)
    main = next((name for name in _MAIN if name in takes), "")
    layouts = [given[main].shape] if isinstance(given.get(main), Spec) else _layouts(config)
    choices = []
    for shape in layouts:
        usual = {main: _floats(*shape)} | _conditions(config, shape, takes)
        usual = {name: in_batch_of(given, usual[name]) for name in takes if usual.get(name)}
        choices.append(usual | given)
    if len(choices) == 1 or any(takes[name] and name not in choices[0] for name in takes):
        return choices[0]
    progress = []
    for inputs in choices:
        graph, error = on_shapes(Request(model, (), inputs, ""))
        if error is None:
            return inputs
        progress.append(sum(1 for _ in graph.all_nodes()))
    return choices[progress.index(max(progress))]


def _parameters(model: Any) -> dict[str, bool]:
    """For each, whether it must be given."""
    parameters = inspect.signature(model.forward).parameters.values()
    return {p.name: p.default is p.empty for p in parameters if "VAR" not in p.kind.name}


def _floats(*shape: Any) -> Spec | None:
    """None if the config lacks one of the sizes."""
    return Spec(shape, "float32") if all(type(size) is int for size in shape) else None


def _layouts(config: Kwargs) -> Iterator[tuple[int, ...]]:
    channels = config.get("in_channels") or config.get("audio_channels") or 3
    size = config.get("sample_size") or _SIDE
    height, width = (size, size) if isinstance(size, int) else (size[-2], size[-1])
    height, width = config.get("sample_height") or height, config.get("sample_width") or width
    image, patches = (1, channels, height, width), (1, height * width // 4, channels)
    is_packed = "axes_dims_rope" in config
    yield from (patches, image) if is_packed else (image,)
    yield 1, channels, _FRAMES, height, width
    yield 1, _FRAMES, channels, height, width
    yield 1, channels, width
    yield from () if is_packed else (patches,)


def _conditions(config: Kwargs, shape: tuple[int, ...], takes: dict[str, bool]) -> Kwargs:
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
        "timestep": _floats(1),
        "encoder_hidden_states": _floats(1, tokens, text[0] if isinstance(text, list) else text),
        "pooled_projections": _floats(1, config.get("pooled_projection_dim")),
        "class_labels": has_classes and Spec((1,), "int64"),
        "guidance": config.get("guidance_embeds") and _floats(1),
        "timestep_cond": _floats(1, config.get("time_cond_proj_dim")),
        "added_cond_kwargs": _added_conditions(config),
        "added_time_ids": _floats(1, added // each if added and each else None),
        "controlnet_cond": _floats(*hint) or _floats(*shape),
        "img_ids": _floats(shape[1], axes),
        "txt_ids": _floats(tokens, axes),
    }
    if takes.get("encoder_attention_mask"):
        conditions["encoder_attention_mask"] = Spec((1, tokens), "int64")
    if len(shape) == 3 and (side := round(shape[1] ** 0.5)) ** 2 == shape[1]:
        conditions |= {"img_shapes": [(1, side, side)], "num_frames": 1}
        conditions |= {"height": side, "width": side}
    return conditions


def _added_conditions(config: Kwargs) -> Kwargs:
    if config.get("addition_embed_type") == "text_time":
        times = _TIME_IDS * config["addition_time_embed_dim"]
        pooled = config["projection_class_embeddings_input_dim"] - times
        return {"text_embeds": _floats(1, pooled), "time_ids": _floats(1, _TIME_IDS)}
    if config.get("norm_type") == "ada_norm_single":
        return {"resolution": _floats(1, 2), "aspect_ratio": _floats(1, 1)}
    return {}
