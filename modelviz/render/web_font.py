"""The font that an SVG carries, for a viewer that has none with the widths that were measured."""

from binascii import b2a_base64
from functools import cache

from modelviz.layout.font_widths import FONTS

OWN_FONT = "Modelviz Sans"
"""Liberation Sans, renamed so that no other version of it on a machine can take its place."""
CARRIED = frozenset(map(chr, range(0x20, 0x7F))) | frozenset("·×÷Δ–…→−≠≤≥")
"""The characters in the two .woff2 files. Every SVG has the same, so that those on one page cannot
replace each other's, and none has to be cut from the whole font while the user waits."""


@cache
def font_faces() -> str:
    """The CSS rules that define `OWN_FONT`."""
    rules = []
    for name, weight in (("Regular", "normal"), ("Bold", "bold")):
        data = b2a_base64((FONTS / f"ModelvizSans-{name}.woff2").read_bytes()).decode().strip()
        source = f"url(data:font/woff2;base64,{data})"
        rules.append(f'@font-face{{font-family:"{OWN_FONT}";font-weight:{weight};src:{source}}}')
    return "".join(rules)
