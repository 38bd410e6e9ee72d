"""A picture as a Mermaid flowchart, for pages that draw those but show no embedded image."""

import json
from collections import defaultdict
from collections.abc import Iterator

from modelviz.emit.paint import frame_colors, node_colors
from modelviz.emit.plan import Line, Plan
from modelviz.emit.theme import Theme, load_theme
from modelviz.errors import ModelvizError
from modelviz.escape import mermaid_text, mermaid_title
from modelviz.ir.graph import Graph, Node
from modelviz.views.pipeline import Options

MOST_EDGES, MOST_CHARACTERS = 500, 50_000
"""Mermaid's `maxEdges` and `maxTextSize`. Only the page that draws a diagram can raise them."""

_SPACING = {"nodeSpacing": 28, "padding": 8, "wrappingWidth": 420}
_BRACKETS = {"closed": ("[[", "]]"), "pill": ("([", "])"), "stub": ("([", "])")}
_BRACKETS |= {"circle": ("((", "))"), "dot": ("((", "))")}
_DASHED = ",stroke-dasharray:4 3"


def to_mermaid(picture: Graph, options: Options) -> str:
    plan = Plan(picture, options.direction, options.color_by)
    if len(plan.lines) > MOST_EDGES:
        raise _too_large(f"{len(plan.lines):,} edges", MOST_EDGES, options)
    theme = load_theme(options.theme)
    body = [*_contents(plan, picture), *(_edge(plan, line) for line in plan.lines)]
    body += _styles(plan, theme)
    gap = 52 if picture.subgraphs else 28  # Half of it is all the room that a frame's title gets.
    config = json.dumps({"flowchart": _SPACING | {"rankSpacing": gap}})
    head = ["---", f"title: {_title(plan)}", f"config: {config}", "---"]
    text = "\n".join([*head, f"flowchart {plan.direction}", *(f"  {line}" for line in body), ""])
    length = len(text.encode("utf-16-le")) // 2  # As JavaScript counts.
    if length > MOST_CHARACTERS:
        raise _too_large(f"{length:,} characters", MOST_CHARACTERS, options)
    return text


def _too_large(size: str, limit: int, options: Options) -> ModelvizError:
    causes = {"--ops": options.ops, "--depth": options.depth is not None}
    given = [flag for flag, is_given in (causes | {"--expand": options.expand}).items() if is_given]
    advice = f"Leave out {' and '.join(given)}" if given else "Give --depth 1"
    return ModelvizError(
        f"This view takes {size} of Mermaid, which draws at most {limit:,}.\n"
        f"{advice}, draw one module with --focus PATH, or write an .svg."
    )


def _title(plan: Plan) -> str:
    label = plan.labels[plan.picture.id]
    parts = [label.title, *label.lines[:1], *([plan.heat.caption] if plan.heat else [])]
    return mermaid_title(" · ".join(parts))


def _contents(plan: Plan, part: Graph) -> Iterator[str]:
    for item in part.items():
        name, label = plan.names[item.id], plan.labels[item.id]
        title, *lines = (mermaid_text(line) for line in (label.title, *label.lines))
        if isinstance(item, Node):
            start, end = _BRACKETS.get(label.form, ("(", ")"))
            title = f"<b>{title}</b>" if label.form in ("box", "closed") else title
            text = "<br>".join([title, *(f"<small>{line}</small>" for line in lines)])
            yield f'{name}{start}"{text}"{end}'
        else:  # Mermaid leaves room for only one line of a frame's title.
            detail = f" <small>{' · '.join(lines)}</small>" if lines else ""
            yield f'subgraph {name}["<b>{title}</b>{detail}"]'
            yield from (f"  {line}" for line in _contents(plan, item))
            yield "end"


def _edge(plan: Plan, line: Line) -> str:
    is_dashed = line.is_loop or line.style in ("saved", "removed")
    arrow = "-.->" if is_dashed else "==>" if line.style == "added" else "-->"
    if plan.nodes[line.target].kind == "junction" and not line.is_loop:
        arrow = {"-.->": "-.-", "==>": "===", "-->": "---"}[arrow]
    return f"{plan.names[line.source]} {arrow} {plan.names[line.target]}"


def _styles(plan: Plan, theme: Theme) -> Iterator[str]:
    """Each box sets its fill and its text, so it can be read on a light page and on a dark one."""
    colors, users = theme.colors, defaultdict(list)
    for item in (item for part in plan.picture.walk() for item in part.items()):
        label = plan.labels[item.id]
        if isinstance(item, Graph):
            fill, line = frame_colors(item, label, theme)
        elif label.form == "dot":
            fill = line = colors["edge"]
        else:
            fill, line = node_colors(item, label, plan.picture, theme, plan.heat)
        style = f"fill:{fill},stroke:{line},color:{colors['text']}"
        style += ",stroke-width:2px" * bool(item.change or label.role == "error")
        style += _DASHED * (label.form in ("stub", "shared") or item.change == "removed")
        users[style].append(plan.names[item.id])
    for number, (style, names) in enumerate(users.items()):
        yield f"classDef s{number} {style}"
        yield f"class {','.join(names)} s{number}"
    for kind in ("plain", "saved", "loop", "added", "removed"):
        if numbers := [str(i) for i, line in enumerate(plan.lines) if line.style == kind]:
            color = colors.get(f"{kind}.line", colors["edge"])
            yield f"linkStyle {','.join(numbers)} stroke:{color}"
