"""The settings of a layer or op, under the same names whatever the framework calls them."""

from collections.abc import Mapping
from typing import Any

_NAMES = {
    "kernel": ("kernel_shape", "kernel_size", "window_shape", "window_dimensions", "pool_size"),
    "stride": ("stride", "strides", "window_strides"),
    "dilation": ("dilation", "kernel_dilation", "rhs_dilation", "dilation_rate"),
    "groups": ("groups", "feature_group_count", "num_groups"),
    "heads": ("num_heads", "num_attention_heads", "n_heads", "n_head", "heads", "nhead"),
    "rate": ("rate", "p", "dropout_rate"),
    "padding": ("padding", "pad", "padding_config"),
    "eps": ("eps", "epsilon", "variance_epsilon"),
    "axis": ("axis", "axes", "dim", "dimension"),
    "permutation": ("permutation",),
    "slope": ("negative_slope", "alpha"),
    "scale": ("scale", "scale_factor"),
    "mode": ("mode", "approximate", "padding_mode", "reduction"),
    "causal": ("is_causal", "causal"),
    "window": ("sliding_window", "window_size"),
    "shift": ("shifts", "shift_size", "diagonal"),
    "reverse": ("reverse", "descending"),
    "top": ("k", "top_k"),
    "min": ("min", "min_val"),
    "max": ("max", "max_val"),
    "layers": ("num_layers",),
    "bidirectional": ("bidirectional",),
}
_SETTING = {alias: name for name, aliases in _NAMES.items() for alias in aliases}
_EXTENTS = ("kernel", "stride", "dilation")


def settings_of(module: object) -> dict[str, str]:
    """Reads instance attributes only: a property would run the user's code."""
    values = getattr(module, "__dict__", {})
    settings = settings_in(values)
    if "bidirectional" not in values:  # But for a fused recurrent layer, its layers are calls.
        settings.pop("layers", None)
    return settings


def settings_in(values: Mapping[str, Any]) -> dict[str, str]:
    found = {}
    for alias in filter(_SETTING.__contains__, values):
        name, value = _SETTING[alias], values[alias]
        if _is_plain(value) and (text := _text(name, value)):
            found[name] = text
    return {name: found[name] for name in filter(found.__contains__, _NAMES)}


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str)


def _text(name: str, value: Any) -> str:
    """Empty for a setting that does nothing."""
    if not isinstance(value, tuple | list):
        is_idle = value == 1 and name in ("stride", "dilation", "groups", "layers")
        return "" if is_idle or value is False or value in ("none", "zeros") else str(value)
    if name not in _EXTENTS:
        return ",".join(_text(name, part) for part in value)
    sizes = list(value)
    if len(sizes) > 2 and sizes[0] == sizes[-1] == 1 and set(sizes) != {1}:
        sizes = sizes[1:-1]  # A pooling window that also spans the batch and the channels.
    if name != "kernel" and len(set(map(str, sizes))) == 1:
        return _text(name, sizes[0])
    return "×".join(map(str, sizes))
