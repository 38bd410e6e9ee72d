"""Reads and checks a user's theme file."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec

from modelviz.errors import ModelvizError, naming, suggestion
from modelviz.passes.records import Role
from modelviz.validation import checked
from modelviz.view.options import THEMES
from modelviz.view.overlay import Tone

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


def read_theme(name: str) -> tuple[str, dict[str, Any]]:
    """The built-in theme that it amends, and its content."""
    if not os.path.isfile(os.path.expanduser(name)):
        raise ModelvizError(f"There is no theme or theme file {name!r}. {suggestion(name, THEMES)}")
    try:
        table = tomllib.loads(Path(name).expanduser().read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise ModelvizError(f"Cannot read the theme {name} as UTF-8 TOML: {error}.") from None
    with naming(name):
        base = checked(table, _ThemeFile).base.strip().lower()  # type: ignore[attr-defined]
    if base not in (bases := [known for known in THEMES if known != "auto"]):
        raise ModelvizError(f"{name}: there is no base {base!r}. {suggestion(base, bases)}")
    return base, table
