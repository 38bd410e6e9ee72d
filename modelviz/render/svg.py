"""A scene as SVG: accessible, with no script or link, and safe to put on a page beside others."""

import hashlib
import re
from collections.abc import Callable

from modelviz.escape import html_text
from modelviz.layout.scene import Group, Mark, Path, Scene, Shape, Text
from modelviz.layout.text import SMALL, width_of
from modelviz.render.theme import Theme
from modelviz.render.web_font import CARRIED, OWN_FONT, font_faces
from modelviz.view.records import Box, Link, View
from modelviz.view.tooltips import tooltip

SIGNS = frozenset("∇✗")
"""What figures use and Liberation Sans lacks. A small font in templates/fonts has these."""
_OWN = "\0"
"""Stands for the ending that keeps a picture's ids, which drawing programs list, from another's."""
_SCREEN_TEXT = 12
"""In pixels, how large the smallest text is on a screen."""


def screen_scale(scene: Scene) -> float:
    """Pixels to a point. A figure is set for paper, which is read from nearer than a screen."""
    return _SCREEN_TEXT / (SMALL * scene.scale)


def to_svg(view: View, scene: Scene, theme: Theme, scale: float, has_tips: bool = True) -> str:
    """The `viewBox` is in points, and the picture is `scale` times as many pixels.

    Each box and frame has a name such as `n0` or `cluster_1` as `data-name`; each line, `n0->n1`.

    Text keeps its measured width in any viewer. A picture that `has_tips` is a file of its own, and
    carries a font. Text that this lacks, and all in a part of a page, is told its length instead,
    which a drawing program would hold on to when the text is edited.
    """
    names, colors = view.names(), theme.colors
    *fonts, generic = theme.font_family.split(", ")
    is_printed = OWN_FONT in fonts  # The converter has the whole font.
    family = ", ".join([*fonts, *[OWN_FONT] * has_tips, generic])

    def element(mark: Mark) -> str:
        is_sure = is_printed or (has_tips and isinstance(mark, Text) and {*mark.text} <= CARRIED)
        return _element(mark, colors, has_length=not is_sure)

    width, height = length_text(scene.width), length_text(scene.height)
    body = "\n".join(
        [
            '<g class="graph">',
            f'<rect width="{width}" height="{height}" fill="{colors["background"]}"/>',
            *map(element, scene.heading),
            *(_group(group, names, element, has_tips) for group in scene.groups),
            "</g>",
        ]
    )
    swaps = theme.swaps(theme.dark, scene.colors()) if theme.dark else {}
    name = "modelviz-" + hashlib.sha256(f"{body}{swaps}".encode()).hexdigest()[:10]
    body = body.replace(_OWN, name.removeprefix("modelviz"))
    rules = "".join(
        f'#{name} [{paint}="{light}"]{{{paint}:{dark}}}'
        for light, dark in swaps.items()
        for paint in ("fill", "stroke")
        if f'{paint}="{light}"' in body
    )
    style = f"<style>@media (prefers-color-scheme: dark){{{rules}}}</style>\n" * bool(swaps)
    faces = f"<style>{font_faces()}</style>\n" if has_tips else ""
    title = html_text(view.title)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" id="{name}" viewBox="0 0 {width} {height}" '
        f'width="{length_text(scene.width * scale)}" height="{length_text(scene.height * scale)}" '
        f'role="img" aria-label="Architecture of {title}" font-family="{family}" '
        f'text-rendering="geometricPrecision">\n<title>{title}</title>\n{style}{body}\n{faces}</svg>\n'
    )


def _group(
    group: Group, names: dict[str, str], element: Callable[[Mark], str], has_tips: bool
) -> str:
    subject, start, tip = group.subject, '<g class="shapes">', ""
    if isinstance(subject, Link):
        start = f'<g class="edge" data-name="{names[subject.source]}-&gt;{names[subject.target]}">'
        tip = ", ".join(subject.specs[:8])
    elif subject:
        kind = f"node {subject.form} {subject.role}" if isinstance(subject, Box) else ""
        words = "-".join([*re.findall("[A-Za-z0-9_]+", subject.title)[:4], names[subject.id]])
        start = f'<g class="{kind or f"cluster {subject.form}"}" data-name="{names[subject.id]}"'
        start += f' id="{words}{_OWN}">' if has_tips else ">"
        tip = tooltip(subject) if has_tips else ""
    marks = "".join(map(element, group.marks))
    return f"{start}{f'<title>{html_text(tip)}</title>' * bool(tip)}{marks}</g>"


def _element(mark: Mark, colors: dict[str, str], has_length: bool) -> str:
    if isinstance(mark, Shape):
        rect = mark.rect
        place = _attributes(x=rect.left, y=rect.top, width=rect.width, height=rect.height)
        outline = _stroke(colors[mark.line], mark.weight, mark.dashes) if mark.line else ""
        return f'<rect{place} rx="{length_text(mark.radius)}" fill="{colors[mark.fill]}"{outline}/>'
    if isinstance(mark, Path):
        points = " ".join(f"{length_text(x)},{length_text(y)}" for x, y in mark.points)
        if not mark.weight:
            return f'<polygon points="{points}" fill="{colors[mark.color]}"/>'
        outline = _stroke(colors[mark.color], mark.weight, mark.dashes)
        return f'<path d="M{points}" fill="none"{outline}/>'
    look = ' font-weight="bold"' * mark.is_bold + ' text-anchor="middle"' * mark.is_centred
    look += ' font-family="Modelviz Signs, sans-serif"' * (mark.text in SIGNS)
    if has_length and mark.text[1:]:
        look += _attributes(textLength=width_of(mark.text, mark.size, mark.is_bold))
        look += ' lengthAdjust="spacingAndGlyphs"'
    return (
        f'<text{_attributes(x=mark.at[0], y=mark.at[1])} font-size="{length_text(mark.size)}"'
        f'{look} fill="{colors[mark.color]}">{html_text(mark.text)}</text>'
    )


def _stroke(color: str, weight: float, dashes: tuple[float, ...]) -> str:
    pattern = f' stroke-dasharray="{" ".join(map(length_text, dashes))}"' * bool(dashes)
    return f' stroke="{color}" stroke-width="{length_text(weight)}"{pattern}'


def _attributes(**values: float) -> str:
    return "".join(f' {name}="{length_text(value)}"' for name, value in values.items())


def length_text(value: float) -> str:
    return f"{value:z.2f}".rstrip("0").rstrip(".")
