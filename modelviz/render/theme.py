"""Themes: the built-in ones in templates/themes, or a user's file that amends one."""

import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

import modelviz.templates as templates
from modelviz.layout.looks import FADED, HEAT_STEPS
from modelviz.view.options import THEMES

_FADING, _TINT = 0.5, 0.82
"""How much of the background is in what is faded, and in a fill that stands for a strong colour."""
_READABLE = 3.5
"""The least contrast, as WCAG defines it, between a fill and the text on it."""


class Colors(dict[str, str]):
    """By dotted name: `text`, `linear.fill`, `linear.line`, and `heat.0` to `heat.10`.

    Others follow from those: `faded.linear.fill`; and for a user's colour, `#ffcc00.fill` and
    `#ffcc00.line`. That colour is the fill if text can be read on it, and otherwise the line.
    """

    def __missing__(self, name: str) -> str:
        if name.startswith(FADED):
            return _mixed(self[name.removeprefix(FADED)], self["background"], _FADING)
        color, _, part = name.partition(".")
        darker, lighter = sorted(map(_luminance, (color, self["detail"])))
        if (lighter + 0.05) / (darker + 0.05) >= _READABLE:
            return color if part == "fill" else _mixed(color, self["text"], 0.4)
        return color if part == "line" else _mixed(color, self["background"], _TINT)


def _mixed(color: str, other: str, share: float) -> str:
    pairs = zip(bytes.fromhex(color[1:]), bytes.fromhex(other[1:]), strict=True)
    return "#" + bytes(round(a + (b - a) * share) for a, b in pairs).hex()


def _luminance(color: str) -> float:
    red, green, blue = ((part / 255) ** 2.2 for part in bytes.fromhex(color[1:]))
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)


class Theme(Struct, frozen=True):
    font: str
    colors: Colors
    dark: "Theme | None" = None
    """What an SVG switches to where the reader prefers dark."""

    @property
    def font_family(self) -> str:
        """For a browser, which may lack the font. The others have the widths that we measure."""
        fonts = dict.fromkeys([self.font, "Helvetica", "Arial", "Liberation Sans", "sans-serif"])
        return ", ".join(fonts)

    def swaps(self, other: "Theme", used: Iterable[str] = ()) -> dict[str, str]:
        """What each of its colours is in another theme, with those that follow and are `used`."""
        return {self.colors[name]: other.colors[name] for name in (*used, *self.colors)}


def load_theme(name: str) -> Theme:
    """`name` is a built-in theme's, or the path of a TOML file."""
    if name.lower() in THEMES:
        return _built_in(name.lower())
    from modelviz.render.theme_file import read_theme

    base, table = read_theme(name)
    return _amended(_built_in(base), table)


@cache
def _built_in(name: str) -> Theme:
    if name == "auto":
        return Theme(_built_in("light").font, _built_in("light").colors, _built_in("dark"))
    file = Path(templates.__file__).with_name("themes") / f"{name}.toml"
    return _amended(Theme("", Colors()), tomllib.loads(file.read_text("utf-8")))


def _amended(base: Theme, table: dict[str, Any]) -> Theme:
    colors = Colors(base.colors)
    for key, value in table.items():
        parts = {f"{key}.{k}": v for k, v in value.items()} if type(value) is dict else {key: value}
        for name, color in parts.items() if key not in ("base", "font") else ():
            digits = color.strip().lower().removeprefix("#")
            colors[name] = "#" + "".join(digit * (6 // len(digits)) for digit in digits)
    for step in range(HEAT_STEPS + 1):
        colors[f"heat.{step}"] = _mixed(colors["heat.low"], colors["heat.high"], step / HEAT_STEPS)
    return Theme(table.get("font", base.font), colors)
