"""Tells the user what a figure leaves closed, and how to open it."""

import shlex

from modelviz.passes.records import Block, Group, idiom_of
from modelviz.passes.vocabulary import is_level, is_method, role_of, span_text
from modelviz.view.model import Model
from modelviz.view.options import Options
from modelviz.view.paths import matches
from modelviz.view.records import Box, Form, View
from modelviz.wording import listed

_MOST_NAMED = 4
_WORTH_TELLING = 0.05
"""A closed box with a smaller share than this was not closed for want of room."""


def closing_notice(view: View, model: Model, options: Options) -> str:
    """Empty if a larger page would have shown no more of the model."""
    closed = [
        (box, block)
        for box in view.boxes()
        if box.form == Form.CLOSED and not box.calls and isinstance(block := box.uses[0], Block)
        if block.kind == Group.RANGE or (box.share >= _WORTH_TELLING and _holds_layers(block))
        if not box.touch.show and not any(matches(block, pattern) for pattern in options.collapse)
    ]
    if not closed or not options.fits_page:
        return ""
    names = list(
        dict.fromkeys(_call_name(block) or _range_name(box, block) for box, block in closed)
    )
    path = next((block.path for _, block in closed if block.path), "")
    how = f"Open one with --expand {shlex.quote(path)}, or all with" if path else "Open them with"
    return (
        f"Closed to fit the page: {listed(names, _MOST_NAMED)}.\n"
        f"{how} --depth {_depth_to_open(model.simple)}. --out net.html has everything."
    )


def unseen_notice(view: View) -> str:
    return "\n".join(
        f"{place} does not show: what it matches has no box in this figure. If that lies within a "
        'closed box, open that with show = "inline", or give a larger --page. Reshapes and '
        "dropout that is off show only with --ops."
        for place in view.unseen
    )


def overflow_notice(width: float, height: float, options: Options) -> str:
    """For a figure of this size, in points, that is larger than the page that the user named."""
    page, flags = options.page_size, " or ".join(options.causes_of_size())
    return (
        f"The figure is {width:.0f}×{height:.0f} pt, and the page only "
        f"{page.width:.0f}×{page.height:.0f}. "
        + (f"Leave out {flags}, or give a larger --page." if flags else "Give a larger --page.")
    )


def _call_name(block: Block) -> str:
    """A method has the path of its module, which may be open around it."""
    return f"{block.path}.{block.method}" if block.path and is_method(block) else block.path


def _range_name(box: Box, block: Block) -> str:
    """By its modules, since its title may be that of the tensor that it gives."""
    paths = [inner.path for inner in block.subgraphs if inner.path]
    return span_text(paths[0], paths[-1]) if paths[1:] and "…" not in box.title else box.title


def _holds_layers(block: Block) -> bool:
    has_several = not role_of(block.type) and block.nodes[1:] and any(map(idiom_of, block.nodes))
    return bool(block.subgraphs or has_several)


def _depth_to_open(block: Block) -> int:
    """The `--depth` at which every module that holds others is open."""
    inner = (part for part in block.subgraphs if part.subgraphs)
    return max((_depth_to_open(part) + is_level(part) for part in inner), default=1)
