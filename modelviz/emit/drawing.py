"""From pictures to SVG, in cheaper and cheaper ways until one works."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from modelviz.emit.dot import to_dot
from modelviz.emit.layout import LayoutFailed, run_graphviz
from modelviz.emit.placement import placements, skeleton
from modelviz.emit.plan import Plan
from modelviz.emit.routes import route
from modelviz.emit.svg import polished, size_of_svg, split_svgs
from modelviz.emit.theme import Theme, load_theme
from modelviz.emit.tooltips import tooltips
from modelviz.ir.graph import Graph
from modelviz.views.pipeline import Options

ROUTED, CURVED, CHEAP = range(3)
_MOST_BOXES = {ROUTED: 130, CURVED: 1500, CHEAP: 6000}
_MOST_PIXELS, _LONGEST_SIDE = 80e6, 32_000


class Drawing(NamedTuple):
    dot: str
    """What the SVG was made from, and any other format can be."""
    svg: str

    def to_png(self) -> bytes:
        """Twice the SVG's size, or less where that would take gigabytes."""
        width, height = size_of_svg(self.svg)
        scale = min(
            2, math.sqrt(_MOST_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height)
        )
        return run_graphviz([self.dot], "png", dpi=f"{72 * scale:.2f}")

    def to_pdf(self) -> bytes:
        return run_graphviz([self.dot], "pdf")


def draw(pictures: Sequence[Graph], options: Options) -> list[Drawing]:
    """However many pictures there are, Graphviz runs once to lay out and once to paint."""
    theme = load_theme(options.theme)
    largest = max(sum(1 for _ in picture.all_nodes()) for picture in pictures)
    reason = f"the limit is {_MOST_BOXES[CHEAP]:,}"
    if largest <= _MOST_BOXES[CHEAP]:
        plans = [Plan(picture, options.direction, options.color_by) for picture in pictures]
        affordable = [best_way(plan) for plan in plans]
        for way in range(min(affordable), CHEAP + 1):
            try:
                return _drawn(plans, [max(way, best) for best in affordable], theme)
            except LayoutFailed as error:
                reason = f"{error}, even with its cheapest settings"
    raise LayoutFailed(f"This view has {largest:,} boxes, and {reason}.\n{_advice(options)}")


def best_way(plan: Plan) -> int:
    size = max(len(plan.nodes), len(plan.lines) / 1.5, 3 * (len(plan.names) - len(plan.nodes)))
    return next((way for way, most in _MOST_BOXES.items() if size <= most), CHEAP)


def _drawn(plans: list[Plan], ways: list[int], theme: Theme) -> list[Drawing]:
    small = [plan for plan, way in zip(plans, ways, strict=True) if way == ROUTED]
    layouts = run_graphviz([skeleton(plan) for plan in small], "json0") if small else b""
    rects = placements(small, layouts)
    sources = [
        to_dot(plan, theme, route(plan, next(rects)) if way == ROUTED else None, way == CHEAP)
        for plan, way in zip(plans, ways, strict=True)
    ]
    raws = split_svgs(run_graphviz(sources, "svg"))
    if len(raws) != len(sources):
        raise LayoutFailed("Graphviz wrote no picture")
    return [
        Drawing(source, polished(raw, plan.picture.title, theme, tooltips(plan)))
        for source, raw, plan in zip(sources, raws, plans, strict=True)
    ]


def _advice(options: Options) -> str:
    causes = {"--no-fold": not options.fold, "--ops": options.ops, "--expand": options.expand}
    causes["--depth"] = options.depth is not None
    if given := [flag for flag, is_given in causes.items() if is_given]:
        return f"Leave out {' or '.join(given)}, or draw one module with --focus PATH."
    return "Check that `dot -V` works, or allow more time with MODELVIZ_LAYOUT_SECONDS."
