"""Tells the user what a picture leaves closed, and how to open it."""

import shlex

from modelviz.ir.graph import Graph
from modelviz.passes.vocabulary import is_level
from modelviz.views.fit import is_container
from modelviz.views.paths import matches
from modelviz.views.pipeline import Options

_MOST_NAMED = 4


def closing_notice(picture: Graph, whole: Graph, options: Options) -> str:
    """Empty if a larger page would have shown no more of the `whole` model."""
    boxes = sorted(picture.all_nodes(), key=lambda node: node.order)
    closed = [
        box.inner
        for box in boxes
        if box.inner and is_container(box.inner)
        if not any(matches(box.inner, pattern) for pattern in options.collapse)
    ]
    if not closed or not options.fits_page:
        return ""
    names = list(dict.fromkeys(part.path or part.title or f"×{part.repeat}" for part in closed))
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    path = shlex.quote(next((part.path for part in closed if part.path), ""))
    depth = _depth_to_open(whole)
    how = f"Open one with --expand {path}, or all with" if path != "''" else "Open them with"
    return (
        f"Closed to fit the page: {', '.join(names[:_MOST_NAMED])}{more}.\n"
        f"{how} --depth {depth}. --out net.html has everything."
    )


def _depth_to_open(graph: Graph) -> int:
    """The `--depth` at which every container is open."""
    containers = filter(is_container, graph.subgraphs)
    return max((_depth_to_open(part) + is_level(part) for part in containers), default=1)
