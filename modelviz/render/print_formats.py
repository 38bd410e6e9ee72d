"""A scene as PDF or PNG. Both are made from its SVG, with the font that was measured."""

import math
import re
from collections.abc import Iterator
from functools import cache
from types import ModuleType

from msgspec.structs import replace

from modelviz.layout.font_widths import FONTS
from modelviz.layout.scene import Mark, Scene, Text
from modelviz.layout.text import width_of
from modelviz.render.stable_pdf import stable_pdf
from modelviz.render.svg import SIGNS, screen_scale, to_svg
from modelviz.render.theme import Theme
from modelviz.render.web_font import OWN_FONT
from modelviz.view.records import View

_APART = re.compile(f"[{''.join(sorted(SIGNS))}]|[\u2e80-\ud7af\uff00-\uffef]+")
"""What the font lacks, and has a known width: our own signs, and CJK."""
_SHARPNESS = 1.5
"""A PNG has this many times the pixels of the SVG on a screen: 185 to an inch of paper."""
_MOST_PIXELS, _LONGEST_SIDE = 80e6, 32_000
"""A larger PNG would take gigabytes, and few programs would open it."""


def to_pdf(view: View, scene: Scene, theme: Theme) -> bytes:
    """At its true size, with text that can be selected."""
    return stable_pdf(_converter().svg_to_pdf(_svg(view, scene, theme)))


def to_png(view: View, scene: Scene, theme: Theme) -> bytes:
    scale = min(
        _SHARPNESS * screen_scale(scene),
        math.sqrt(_MOST_PIXELS / (scene.width * scene.height)),
        _LONGEST_SIDE / max(scene.width, scene.height),
    )
    return _converter().svg_to_png(_svg(view, scene, theme), ppi=72 * scale)


def _svg(view: View, scene: Scene, theme: Theme) -> str:
    font = OWN_FONT if theme.font == "Helvetica" else f"{theme.font}, {OWN_FONT}"
    groups = [replace(group, marks=[*_signs_apart(group.marks)]) for group in scene.groups]
    scene = replace(scene, heading=[*_signs_apart(scene.heading)], groups=groups)
    return to_svg(view, scene, replace(theme, font=font, dark=None), 1, has_tips=False)


def _signs_apart(marks: list[Mark]) -> Iterator[Mark]:
    """For a sign that the font lacks, the converter would set its whole line in any other font."""
    for mark in marks:
        if not isinstance(mark, Text) or not _APART.search(mark.text):
            yield mark
            continue
        x, y = mark.at
        x -= mark.is_centred * width_of(mark.text, mark.size, mark.is_bold) / 2
        for piece in filter(None, re.split(f"({_APART.pattern}| +)", mark.text)):
            yield mark._replace(at=(x, y), text=piece, is_centred=False)
            x += width_of(piece, mark.size, mark.is_bold)


@cache
def _converter() -> ModuleType:
    import vl_convert

    vl_convert.register_font_directory(str(FONTS))
    return vl_convert
