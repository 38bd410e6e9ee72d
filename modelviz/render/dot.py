"""A view as DOT that a person can edit, and that Graphviz then lays out anew."""

import graphviz
from msgspec.structs import replace

from modelviz.escape import attribute_text, label_text
from modelviz.layout.looks import FADED, box_colors, frame_colors, is_bold, line_color
from modelviz.render.theme import Theme
from modelviz.view.records import Box, Form, Frame, FrameForm, Link, View
from modelviz.view.tooltips import tooltip

_TITLE, _DETAIL = 11, 9
_SHAPES = {Form.SUM: "circle", Form.PRODUCT: "circle", Form.PORT: "plaintext"}


def to_dot(view: View, theme: Theme, direction: str) -> str:
    emitter, colors = _Emitter(view, theme), theme.colors
    text = {"fontname": theme.font, "fontcolor": colors["text"]}
    overview, *panels = view.panels
    dot = graphviz.Digraph("modelviz")
    heading = replace(overview.content, title=view.title * view.has_title)
    heading.lines += view.footnote
    dot.attr(label=emitter.label(heading), labelloc="t", **text)
    dot.attr(bgcolor=colors["background"], rankdir=direction, newrank="true", ranksep="0.25")
    dot.attr("node", shape="box", style="rounded,filled", width="0", height="0.25", **text)
    dot.attr("edge", color=colors["edge"], arrowsize="0.55", penwidth="0.9")
    emitter.fill(dot, overview.content.items)
    for panel in panels:
        emitter.add_frame(dot, panel.content, f"({panel.letter}) ")
    for link in (link for panel in view.panels for link in panel.links if not link.is_implied):
        ends = emitter.names[link.source], emitter.names[link.target]
        if link.loop:  # Written forwards, it leaves the ranks alone.
            dot.edge(*ends[::-1], dir="back", **emitter.line(link))
        else:
            dot.edge(*ends, **emitter.line(link))
    return dot.source


class _Emitter:
    def __init__(self, view: View, theme: Theme) -> None:
        self.names, self.colors, self.hottest = view.names(), theme.colors, view.hottest
        self.font = theme.font

    def fill(self, dot: graphviz.Digraph, items: list[Box | Frame]) -> None:
        for item in items:
            if isinstance(item, Frame):
                self.add_frame(dot, item)
                continue
            paint = self._paint(item, box_colors(item, self.hottest), item.form == Form.STUB)
            shape = {"shape": _SHAPES[item.form]} if item.form in _SHAPES else {}
            dot.node(self.names[item.id], label=self.label(item), **paint, **shape)

    def add_frame(self, dot: graphviz.Digraph, frame: Frame, letter: str = "") -> None:
        cluster = graphviz.Digraph(self.names[frame.id])
        paint = self._paint(frame, frame_colors(frame), frame.form == FrameForm.SHARED)
        cluster.attr(label=self.label(frame, letter), labeljust="l", **paint)
        self.fill(cluster, frame.items)
        dot.subgraph(cluster)

    def line(self, link: Link) -> dict[str, str]:
        found = {"color": self.colors[line_color(link)]} if link.tone or link.is_faded else {}
        if link.loop or link.is_saved or link.tone == "removed":
            found["style"] = "dotted" if link.is_saved else "dashed"
        if link.name:
            found |= {"label": f"<{label_text(link.name)}>", "fontsize": str(_DETAIL)}
            found |= {"fontname": self.font, "fontcolor": self.colors["detail"]}
        return found

    def label(self, item: Box | Frame, letter: str = "") -> str:
        title = label_text(letter + item.title)
        is_named = isinstance(item, Frame) or item.is_named
        rows = [f'<font point-size="{_TITLE}">{f"<b>{title}</b>" if is_named else title}</font>']
        color = self.colors[FADED * item.is_faded + "detail"]
        detail = f'<font point-size="{_DETAIL}" color="{color}">'
        lines = item.details() if isinstance(item, Box) else item.lines
        rows += [f"{detail}{label_text(line)}</font>" for line in lines]
        body = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
        return f'<<table border="0" cellspacing="1" cellpadding="0">{body}</table>>'

    def _paint(self, item: Box | Frame, keys: tuple[str, str], is_dashed: bool) -> dict[str, str]:
        return {
            "fillcolor": self.colors[keys[0]],
            "color": self.colors[keys[1]],
            "style": "rounded,filled" + ",dashed" * (is_dashed or item.tone == "removed"),
            "penwidth": "1.6" if is_bold(item) else "0.8",
            "fontcolor": self.colors[FADED * item.is_faded + "text"],
            "tooltip": attribute_text(tooltip(item) or " "),
            "class": item.form,
        }
