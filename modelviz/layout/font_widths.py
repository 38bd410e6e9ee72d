"""The widths of the characters in the font that PDF and PNG are set in."""

from pathlib import Path

import modelviz.templates as templates

FONTS = Path(templates.__file__).with_name("fonts")

Widths = dict[int, float]
"""In ems, by code point."""


def read_widths() -> tuple[Widths, Widths]:
    """Those of the regular font and of the bold one. With its import, this takes 25 ms."""
    return _read("Regular"), _read("Bold")


def _read(style: str) -> Widths:
    from fontTools.ttLib import TTFont

    with TTFont(FONTS / f"LiberationSans-{style}.ttf", lazy=True) as font:
        font.setGlyphOrder([*map(str, range(font["maxp"].numGlyphs))])  # Names are slow to read.
        metrics, em = font["hmtx"].metrics, font["head"].unitsPerEm
        return {code: metrics[glyph][0] / em for code, glyph in font.getBestCmap().items()}
