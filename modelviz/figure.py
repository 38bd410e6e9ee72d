"""The way from an outline and the view options to a view that fits its page, and to its scene."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from modelviz.gc_pause import paused_collector
from modelviz.layout.page_layout import Layout
from modelviz.layout.placing.run_graphviz import GraphvizMissing, LayoutFailed, running_graphviz
from modelviz.layout.scene import Scene
from modelviz.view.choosing.choose import chosen_view
from modelviz.view.choosing.fitting import Fitting
from modelviz.view.options import Options
from modelviz.view.outline import Outline
from modelviz.view.page import PAGES, Page
from modelviz.view.records import View
from modelviz.view.size_limit import TooLarge, check_view


class Figure(NamedTuple):
    view: View
    scene: Scene


@paused_collector()
def view_of(outline: Callable[[], Outline], options: Options) -> View:
    """Without Graphviz nothing can be measured, and then only the number of boxes is limited."""
    try:
        with running_graphviz() as graphviz:
            layout = Layout(_pages(options)[0], graphviz)
            with _advising(options):
                return chosen_view(outline(), options, layout)
    except GraphvizMissing:
        return chosen_view(outline(), options, Fitting())


@paused_collector()
def figure_of(outline: Callable[[], Outline], options: Options, view: View | None = None) -> Figure:
    """If `view_of` has chosen the `view` already, it is only laid out.

    The `outline` is made while Graphviz loads.
    """
    choosing, drawing = _pages(options)
    is_limited = bool(options.causes_of_size())  # Otherwise the page is the limit.
    with running_graphviz() as graphviz, _advising(options):
        layout = Layout(choosing, graphviz)
        view = view or chosen_view(outline(), options, layout, is_limited)
        if is_limited:
            check_view(view)
        layout = layout if drawing == choosing else Layout(drawing, graphviz)
        return Figure(view, _scene_of(view, layout))


def _scene_of(view: View, layout: Layout) -> Scene:
    try:
        return layout.scene(view)
    except LayoutFailed as error:
        count = sum(1 for _ in view.boxes())
        raise LayoutFailed(f"This view has {count:,} boxes, and {error}") from None


def _pages(options: Options) -> tuple[Page, Page]:
    """The page to choose the boxes for, and the one to draw them on."""
    if options.page is None and options.direction == "LR":
        return PAGES["paper"], Page(math.inf, math.inf, direction="LR")
    return options.page_size, options.page_size


@contextmanager
def _advising(options: Options) -> Iterator[None]:
    try:
        yield
    except (LayoutFailed, TooLarge) as error:
        raise type(error)(f"{error}.\n{_advice(options)}") from None


def _advice(options: Options) -> str:
    if given := options.causes_of_size():
        return f"Leave out {' or '.join(given)}, or draw one module with --focus PATH."
    return "Reinstall pygraphviz, or allow more time with MODELVIZ_LAYOUT_SECONDS."
