"""Themes: the built-in ones in templates/themes, or a user's file that amends one."""

import os
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import msgspec

from modelviz.errors import ModelvizError, suggestion
from modelviz.ir.overlay import Tone
from modelviz.layout.looks import HEAT_STEPS
from modelviz.passes.records import Role
from modelviz.validation import checked

BUILT_IN = ("light", "dark", "auto", "print")

_Color = Annotated[
    str,
    msgspec.Meta(
        pattern=r"(?i)^\s*#?([0-9a-f]{3}){1,2}\s*$", description='a colour such as "#1f2937"'
    ),
]
_Font = Annotated[
    str,
    msgspec.Meta(pattern=r"^\w[\w ,.-]{0,200}\Z", description='a font\'s name, such as "Arial"'),
]


class _Paint(msgspec.Struct, forbid_unknown_fields=True):
    fill: _Color = ""
    line: _Color = ""


class _Heat(msgspec.Struct, forbid_unknown_fields=True):
    low: _Color = ""
    high: _Color = ""


_ThemeFile = msgspec.defstruct(
    "_ThemeFile",
    [
        ("base", str, "light"),
        ("font", _Font, ""),
        *((key, _Color, "") for key in ("background", "text", "detail", "edge")),
        *((str(key), _Paint | None, None) for key in ("frame", "loop", *Role, *Tone)),
        ("heat", _Heat | None, None),
    ],
    forbid_unknown_fields=True,
)


@dataclass(frozen=True)
class Theme:
    font: str
    colors: dict[str, str]
    """By dotted name: `text`, `linear.fill`, `linear.line`, and `heat.0` to `heat.10`."""
    dark: "Theme | None" = None
    """What an SVG switches to where the reader prefers dark."""

    @property
    def font_family(self) -> str:
        """For a browser, which may lack the font. The others have the widths that we measure."""
        fonts = dict.fromkeys([self.font, "Helvetica", "Arial", "Liberation Sans", "sans-serif"])
        return ", ".join(fonts)

    def swaps(self, other: "Theme") -> dict[str, str]:
        """What each of its colours is in another theme."""
        return {color: other.colors[name] for name, color in self.colors.items()}


def load_theme(name: str) -> Theme:
    """`name` is a built-in theme's, or the path of a TOML file."""
    if name.lower() in BUILT_IN:
        return _built_in(name.lower())
    if not os.path.isfile(os.path.expanduser(name)):
        raise ModelvizError(
            f"There is no theme or theme file {name!r}. {suggestion(name, BUILT_IN)}"
        )
    try:
        table = tomllib.loads(Path(name).expanduser().read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise ModelvizError(f"Cannot read the theme {name} as UTF-8 TOML: {error}.") from None
    try:
        base = checked(table, _ThemeFile).base.strip().lower()  # type: ignore[attr-defined]
    except ModelvizError as error:
        raise ModelvizError(f"{name}: {error}") from None
    if base not in (bases := [known for known in BUILT_IN if known != "auto"]):
        raise ModelvizError(f"{name}: there is no base {base!r}. {suggestion(base, bases)}")
    return _amended(_built_in(base), table)


@cache
def _built_in(name: str) -> Theme:
    if name == "auto":
        return Theme(_built_in("light").font, _built_in("light").colors, _built_in("dark"))
    file = resources.files("modelviz.templates") / "themes" / f"{name}.toml"
    return _amended(Theme("", {}), tomllib.loads(file.read_text("utf-8")))


def _amended(base: Theme, table: dict[str, Any]) -> Theme:
    colors = dict(base.colors)
    for key, value in table.items():
        parts = {f"{key}.{k}": v for k, v in value.items()} if type(value) is dict else {key: value}
        for name, color in parts.items() if key not in ("base", "font") else ():
            digits = color.strip().lower().removeprefix("#")
            colors[name] = "#" + "".join(digit * (6 // len(digits)) for digit in digits)
    low, high = (bytes.fromhex(colors[f"heat.{end}"][1:]) for end in ("low", "high"))
    for step in range(HEAT_STEPS + 1):
        mixed = (round(a + (b - a) * step / HEAT_STEPS) for a, b in zip(low, high, strict=True))
        colors[f"heat.{step}"] = "#" + bytes(mixed).hex()
    return Theme(table.get("font", base.font), colors)
