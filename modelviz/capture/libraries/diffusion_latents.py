"""The main input of a Diffusers model: the layouts that it may have, and its grid of patches."""

from collections.abc import Iterator
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.libraries.fitting import Takes
from modelviz.capture.libraries.widths import OPEN
from modelviz.ir.specs import Spec

MAIN = ("sample", "hidden_states", "latents", "x", "z", "mel", "inputs_embeds")
"""The names that it goes by."""
PICTURES = {"img", "image", "video", "vision"}
"""Words in the names of inputs."""
SIDE, _FRAMES, TOKENS, TIME_IDS = 64, 5, 77, 6
"""A latent's side where the config sets none; 4n + 1 frames, as causal video models want; CLIP's
length of text; and the sizes and crops that SDXL is told."""
_SAMPLES, _LONG_CLIP = 30_720, 33
"""A sound that the strides of codecs divide; and frames for a model that works in chunks."""


def main_of(takes: Takes) -> str:
    """The name of the main input: a usual one, or else the first that must hold pictures; or ""."""
    pictures = (name for name in takes if takes[name] and PICTURES.intersection(name.split("_")))
    return next((name for name in MAIN if name in takes), None) or next(pictures, "")


def shape_of(value: Any) -> tuple[int, ...]:
    if isinstance(value, list) and value:
        return 1, *shape_of(value[0])
    return value.shape if isinstance(value, Spec) and value.shape[1:] else (1, TOKENS, OPEN)


def main_shapes(config: Kwargs, name: str, takes: Takes) -> Iterator[tuple[int, ...]]:
    """First with the channels that the config tells, and then with those that the layers do."""
    keys = ["latent_channels"] * (name in ("latents", "z"))
    keys = ["in_channels", "audio_channels", "io_channels", *keys, "latent_channel", "out_dim"]
    told = next((config[key] for key in keys if config.get(key)), 3)
    size = config.get("sample_size") or SIDE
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


def grid_of(config: Kwargs, shape: tuple[int, ...]) -> list[int]:
    """How many patches lie along each axis of a main input of this shape."""
    patch = config.get("patch_size") or config.get("latent_patch_size") or 1
    patch = (1, patch, patch) if isinstance(patch, int) else patch
    sides = (
        shape[1:2] if len(shape) < 4 else shape[1:-1] if _has_channels_last(config) else shape[2:]
    )
    return [side // step for side, step in zip(sides[::-1], patch[::-1], strict=False)][::-1]


def enlarged(config: Kwargs, shape: tuple[int, ...], factor: int) -> tuple[int, ...]:
    """The shape with all axes but the batch and the channels so many times as long."""
    fixed = 0, len(shape) - 1 if _has_channels_last(config) or len(shape) < 4 else 1
    return tuple(size if axis in fixed else size * factor for axis, size in enumerate(shape))


def _has_channels_last(config: Kwargs) -> bool:
    return "in_visual_dim" in config
