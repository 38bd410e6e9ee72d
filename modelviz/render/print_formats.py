"""A scene as PDF or PNG. Both are made from its SVG, with the font that was measured."""

import math
from dataclasses import replace
from functools import cache
from types import ModuleType

from modelviz.layout.scene import Scene
from modelviz.layout.text import FONTS
from modelviz.render.svg import screen_scale, to_svg
from modelviz.render.theme import Theme
from modelviz.view.records import View

_SHARPNESS = 1.5
"""A PNG has this many times the pixels of the SVG on a screen: 185 to an inch of paper."""
_MOST_PIXELS, _LONGEST_SIDE = 80e6, 32_000
"""A larger PNG would take gigabytes, and few programs would open it."""


def to_pdf(view: View, scene: Scene, theme: Theme) -> bytes:
    """At its true size, with text that can be selected."""
    return _converter().svg_to_pdf(_svg(view, scene, theme, 1))


def to_png(view: View, scene: Scene, theme: Theme) -> bytes:
    scale = min(
        _SHARPNESS * screen_scale(scene),
        math.sqrt(_MOST_PIXELS / (scene.width * scene.height)),
        _LONGEST_SIDE / max(scene.width, scene.height),
    )
    return _converter().svg_to_png(_svg(view, scene, theme, 1), ppi=72 * scale)


def _svg(view: View, scene: Scene, theme: Theme, scale: float) -> str:
    """A machine's own Helvetica would make the file differ from machine to machine."""
    font = "Liberation Sans" if theme.font == "Helvetica" else f"{theme.font}, Liberation Sans"
    return to_svg(view, scene, replace(theme, font=font, dark=None), scale, has_tips=False)


@cache
def _converter() -> ModuleType:
    import vl_convert

    vl_convert.register_font_directory(str(FONTS))
    return vl_convert
