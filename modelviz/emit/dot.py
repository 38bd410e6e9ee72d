"""A picture as DOT: for Graphviz to lay out, or with everything already in its place."""

import graphviz

from modelviz.emit.paint import frame_colors, legend, node_colors
from modelviz.emit.placement import Rect, inches, spacing
from modelviz.emit.plan import Line, Plan
from modelviz.emit.routes import Routed, spline
from modelviz.emit.theme import Theme
from modelviz.emit.tooltips import tooltips
from modelviz.escape import attribute_text, label_text
from modelviz.ir.graph import Graph, Node
from modelviz.views import geometry
from modelviz.views.labels import Label

_CHEAP = {"splines": "line", "nslimit": "1", "nslimit1": "1", "mclimit": "0.1"}
_DASHES = {"loop": "dashed", "saved": "dotted", "removed": "dashed"}


def to_dot(plan: Plan, theme: Theme, routed: Routed | None = None, cheap: bool = False) -> str:
    emitter = _Emitter(plan, theme, routed)
    text = {"fontname": theme.font, "fontcolor": theme.colors["text"]}
    dot = graphviz.Digraph("modelviz")
    dot.attr(label=emitter.heading(), bgcolor=theme.colors["background"], pad="0.25", **text)
    if routed:
        dot.attr(layout="nop2", **emitter.place(plan.picture))
    else:
        dot.attr(**spacing(plan.direction), **(_CHEAP if cheap else {"nslimit": "4"}))
    dot.attr("node", shape="box", style="rounded,filled", margin="0.02,0", **text)
    dot.attr("edge", color=theme.colors["edge"], arrowsize="0.55", penwidth="0.9")
    emitter.fill(dot, plan.picture)
    for line in plan.lines:
        ends = plan.names[line.source], plan.names[line.target]
        if line.is_loop and not routed:  # Written forwards, it leaves the ranks alone.
            dot.edge(*ends[::-1], dir="back", **emitter.line(line))
        else:
            dot.edge(*ends, **emitter.line(line))
    return dot.source


def _centre(rect: Rect) -> str:
    return "{:.2f},{:.2f}".format(*rect.centre)


class _Emitter:
    def __init__(self, plan: Plan, theme: Theme, routed: Routed | None) -> None:
        self.plan, self.theme, self.colors, self.routed = plan, theme, theme.colors, routed
        self.tips = {} if routed else tooltips(plan)

    def fill(self, dot: graphviz.Digraph, part: Graph) -> None:
        for item in part.items():
            if isinstance(item, Node):
                dot.node(self.plan.names[item.id], **self.node(item), **self.place(item))
            else:
                cluster = graphviz.Digraph(self.plan.names[item.id])
                cluster.attr(**self.frame(item), **self.place(item))
                self.fill(cluster, item)
                dot.subgraph(cluster)

    def place(self, item: Node | Graph) -> dict[str, str]:
        if not self.routed:
            chain = self.plan.groups.get(item.id)
            tip = {"tooltip": attribute_text(self.tips.get(self.plan.names[item.id], " "))}
            return tip if chain is None else tip | {"group": f"chain{chain}"}
        rect = self.routed.rects[item.id]
        if isinstance(item, Node):
            return {"pos": _centre(rect), "fixedsize": "true"}
        corners = ",".join(f"{side:.2f}" for side in rect)
        return {"bb": corners, "lp": _centre(self.routed.titles[item.id])}

    def node(self, node: Node) -> dict[str, str]:
        label = self.plan.labels[node.id]
        rim = geometry.RIM * (label.form == "closed")
        width, height = (inches(size - rim) for size in self.plan.sizes[node.id])
        found = {"width": width, "height": height, "class": f"{label.form} {label.role}"}
        if label.form == "dot":
            return found | {"shape": "point", "style": "filled", "color": self.colors["edge"]}
        fill, line = node_colors(node, label, self.plan.picture, self.theme, self.plan.heat)
        found |= {"fillcolor": fill, "color": line}
        found["penwidth"] = "1.6" if node.change or node.error else "0.8"
        if label.form == "circle":
            return found | {"label": label.title, "shape": "circle", "fontsize": "12"}
        if label.form == "stub" or node.change == "removed":
            found["style"] = "rounded,filled,dashed"
        if rim:
            found["peripheries"] = "2"
        is_small = label.form in ("pill", "stub")
        size = geometry.PILL_SIZE if is_small else geometry.TITLE_SIZE
        return found | {"label": _table(self.rows(label, size, bold=not is_small))}

    def frame(self, frame: Graph) -> dict[str, str]:
        label = self.plan.labels[frame.id]
        fill, line = frame_colors(frame, label, self.theme)
        is_dashed = label.form == "shared" or frame.change == "removed"
        cell = f' align="left" width="{self.plan.sizes[frame.id][0]:.0f}"'
        return {
            "label": _table(self.rows(label, geometry.TITLE_SIZE, cell=cell)),
            "labeljust": "l",
            "style": "rounded,filled" + ",dashed" * is_dashed,
            "fillcolor": fill,
            "color": line,
            "penwidth": "1.6" if label.form == "copies" or frame.change else "0.9",
            "margin": str(geometry.FRAME_MARGIN),
            "class": label.form,
        }

    def line(self, line: Line) -> dict[str, str]:
        found = {}
        has_arrow = line.is_loop or self.plan.nodes[line.target].kind != "junction"
        if not has_arrow:
            found["arrowhead"] = "none"
        if line.style in _DASHES:
            found["style"] = _DASHES[line.style]
        if f"{line.style}.line" in self.colors:
            found |= {"color": self.colors[f"{line.style}.line"], "penwidth": "1.3"}
        if self.routed:
            return found | {"pos": spline(self.routed.paths[line], has_arrow)}
        return found | {"weight": str(line.weight)}

    def heading(self) -> str:
        label, heat = self.plan.labels[self.plan.picture.id], self.plan.heat
        if not heat:
            return _table(self.rows(label, geometry.HEADING_SIZE))
        cells = "".join(
            f'<td bgcolor="{color}" width="34"><font point-size="8">{label_text(text)}</font></td>'
            for color, text in legend(heat, self.theme)
        )
        rows = self.rows(label._replace(lines=(*label.lines, heat.caption)), geometry.HEADING_SIZE)
        return _table(
            [*rows, f'<td><table border="0" cellspacing="0"><tr>{cells}</tr></table></td>']
        )

    def rows(self, label: Label, size: int, bold: bool = True, cell: str = "") -> list[str]:
        title = f"<b>{label_text(label.title)}</b>" if bold else label_text(label.title)
        detail = f'<font point-size="{geometry.LINE_SIZE}" color="{self.colors["detail"]}">'
        texts = [f'<font point-size="{size}">{title}</font>']
        texts += [f"{detail}{label_text(line)}</font>" for line in label.lines]
        return [f"<td{cell}>{text}</td>" for text in texts]


def _table(rows: list[str]) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<<table border="0" cellspacing="1" cellpadding="0">{body}</table>>'
