"""A view as a Mermaid flowchart, for pages that draw those but show no embedded image."""

import json
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from modelviz.errors import ModelvizError
from modelviz.escape import mermaid_text, mermaid_title
from modelviz.layout.looks import FADED, box_colors, frame_colors, is_bold, line_color
from modelviz.render.theme import Theme
from modelviz.view.options import Options
from modelviz.view.records import SMALL_FORMS, Box, Form, Frame, FrameForm, Link, View

MOST_EDGES, MOST_CHARACTERS = 500, 50_000
"""Mermaid's `maxEdges` and `maxTextSize`. Only the page that draws a diagram can raise them."""

_SPACING = {"nodeSpacing": 28, "padding": 8, "wrappingWidth": 420}
_BRACKETS = {Form.CLOSED: ("[[", "]]"), Form.SUM: ("((", "))"), Form.PRODUCT: ("((", "))")}
_BRACKETS |= dict.fromkeys((Form.PILL, Form.END, *SMALL_FORMS), ("([", "])"))
_DASHED = ",stroke-dasharray:4 3"


def to_mermaid(view: View, theme: Theme, options: Options) -> str:
    links = [link for panel in view.panels for link in panel.links if not link.is_implied]
    if len(links) > MOST_EDGES:
        raise _too_large(f"{len(links):,} edges", MOST_EDGES, options)
    names, (overview, *panels) = view.names(), view.panels
    direction = options.page_size.direction
    body = list(_contents(overview.content.items, names))
    if panels:  # Mermaid would set the panels beside the overview's first box only.
        whole = replace(overview.content, title="overview", lines=())
        body = list(_subgraph(whole, names, "", f"direction {direction}"))
    for panel in panels:
        body += _subgraph(panel.content, names, f"({panel.letter}) ", f"direction {direction}")
    body += [f"{names[link.source]} {_arrow(link)} {names[link.target]}" for link in links]
    body += _styles(view, links, theme)
    facts, *notes = overview.content.lines or ("",)
    body = [*_notes([*notes, *view.footnote], theme), *body]
    gap = 52 if len(names) > len([*view.boxes()]) + 1 else 28  # Half is the room for a title.
    config = json.dumps({"flowchart": _SPACING | {"rankSpacing": gap}})
    title = " · ".join(filter(None, [view.title * view.has_title, facts]))
    head = ["---", *[f"title: {mermaid_title(title)}"] * bool(title), f"config: {config}", "---"]
    text = "\n".join([*head, f"flowchart {direction}", *(f"  {line}" for line in body), ""])
    length = len(text.encode("utf-16-le")) // 2  # As JavaScript counts.
    if length > MOST_CHARACTERS:
        raise _too_large(f"{length:,} characters", MOST_CHARACTERS, options)
    return text


def _too_large(size: str, limit: int, options: Options) -> ModelvizError:
    given = options.causes_of_size()
    advice = f"Leave out {' and '.join(given)}" if given else "Give --depth 1"
    return ModelvizError(
        f"This view takes {size} of Mermaid, which draws at most {limit:,}.\n"
        f"{advice}, draw one module with --focus PATH, or write an .svg."
    )


def _notes(lines: list[str], theme: Theme) -> Iterator[str]:
    """A title is one line in Mermaid, so the rest of the heading is a box without an outline."""
    if lines:
        yield f'notes["{"<br>".join(map(mermaid_text, lines))}"]'
        paper, ink = theme.colors["background"], theme.colors["detail"]
        yield f"style notes fill:{paper},stroke:none,color:{ink}"


def _contents(items: list[Box | Frame], names: dict[str, str]) -> Iterator[str]:
    for item in items:
        if isinstance(item, Frame):
            yield from _subgraph(item, names)
            continue
        start, end = _BRACKETS.get(item.form, ("(", ")"))
        title, *lines = map(mermaid_text, (item.title or "·", *item.details()))
        text = "<br>".join([f"<b>{title}</b>" if item.is_named else title, *lines])
        yield f'{names[item.id]}{start}"{text}"{end}'


def _subgraph(frame: Frame, names: dict[str, str], letter: str = "", *first: str) -> Iterator[str]:
    """Mermaid leaves room for only one line of a frame's title."""
    title, *lines = map(mermaid_text, (letter + frame.title, *frame.lines))
    yield f'subgraph {names[frame.id]}["{" · ".join([f"<b>{title}</b>", *lines])}"]'
    yield from (f"  {line}" for line in (*first, *_contents(frame.items, names)))
    yield "end"


def _arrow(link: Link) -> str:
    is_dashed = link.loop or link.is_saved or link.tone == "removed"
    arrow = "-.->" if is_dashed else "==>" if link.tone else "-->"
    return f'{arrow}|"{mermaid_text(link.name)}"|' if link.name else arrow


def _styles(view: View, links: list[Link], theme: Theme) -> Iterator[str]:
    """Each box sets its fill and its text, so it can be read on a light page and on a dark one."""
    colors, names, users = theme.colors, view.names(), defaultdict(list)
    frames = [frame for panel in view.panels for frame in panel.content.frames()]
    frames = frames if view.panels[1:] else frames[1:]
    items: list[Box | Frame] = [*view.boxes(), *frames]
    for item in items:
        fill, line = box_colors(item, view.hottest) if isinstance(item, Box) else frame_colors(item)
        text = FADED * item.is_faded + "text"
        style = f"fill:{colors[fill]},stroke:{colors[line]},color:{colors[text]}"
        style += ",stroke-width:2px" * is_bold(item)
        is_dashed = item.form in (Form.STUB, FrameForm.SHARED)
        style += _DASHED * (is_dashed or item.tone == "removed")
        users[style].append(names[item.id])
    for number, (style, members) in enumerate(users.items()):
        yield f"classDef s{number} {style}"
        yield f"class {','.join(members)} s{number}"
    for color in dict.fromkeys(map(line_color, links)):
        numbers = ",".join(str(i) for i, link in enumerate(links) if line_color(link) == color)
        yield f"linkStyle {numbers} stroke:{colors[color]}"
