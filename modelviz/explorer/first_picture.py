"""The figure that the explorer opens on: its SVG, and what each of its boxes stands for."""

from collections.abc import Iterator
from typing import Any

from modelviz.explorer.items import Tree
from modelviz.figure import Figure
from modelviz.passes.records import Block, Group, Item, Role, block_of
from modelviz.render.svg import screen_scale, to_svg
from modelviz.render.theme import load_theme
from modelviz.view.heat import share_of, with_heat
from modelviz.view.options import MEASURES, TIME
from modelviz.view.overlay import Overlay
from modelviz.view.records import SMALL_FORMS, Box, Frame


def first_picture(
    figure: Figure, tree: Tree, overlay: Overlay, matches: dict[str, str]
) -> dict[str, Any]:
    """Returns the figure's SVG, a record for each of its boxes, and their shares of each measure.

    `tree` is the one that the figure was drawn from.
    """
    names, boxes = figure.view.names(), {}
    subjects = (group.subject for group in figure.scene.groups)
    drawn = {names[item.id]: item for item in subjects if isinstance(item, Box | Frame)}
    for name, box in drawn.items():
        record = {
            "uses": _numbers_by_use(box.uses[: box.copies], tree),
            "title": box.title,
            "words": " ".join(box.details() if isinstance(box, Box) else box.lines),
            "isStub": isinstance(box, Box) and box.form in SMALL_FORMS,
            "match": matches.get(name),
        }
        if overlay.readings and box.uses and box.uses[0].kind not in (Group.RANGE, Group.ENDS):
            record["allUses"] = _numbers_by_use(box.uses, tree)
        boxes[name] = record
    svg = to_svg(*figure, load_theme("light"), screen_scale(figure.scene), has_tips=False)
    measured = (*MEASURES, TIME) if overlay.readings else MEASURES
    measures = () if overlay.is_diff else measured
    return {
        "root": tree.numbers[tree.root.id],
        "svg": svg.replace("\n", ""),
        "boxes": boxes,
        "heat": {m: _heat(drawn, with_heat(overlay, tree.root, m)) for m in measures},
    }


def _heat(drawn: dict[str, Box | Frame], overlay: Overlay) -> dict[str, Any]:
    """Returns each box's share and its text, by name. A frame has that of its boxes together."""
    shares = {}
    for name, item in drawn.items():
        inner = item.boxes() if isinstance(item, Frame) else [item]
        if boxes := [box for box in inner if box.role not in (Role.DATA, Role.ERROR)]:
            covers = dict.fromkeys(op for box in boxes for op in box.covers)
            shares[name] = share_of([*covers], overlay)
    return {"caption": overlay.notes[-1], "shares": shares}


def _numbers_by_use(uses: list[Item], tree: Tree) -> list[list[int]]:
    """Returns the numbers of the tree's items in each use. Each call in a stage counts as a use."""
    stages = [use for use in uses if isinstance(use, Block) and use.kind == Group.STAGE]
    members = [item for stage in stages for item in stage.items()] or uses
    parts = ([*_tree_items(member, tree)] for member in members)
    wholes = (_as_whole_module(part, tree) for part in parts if part)
    return [[tree.numbers[item.id] for item in part] for part in wholes]


def _tree_items(use: Item, tree: Tree) -> Iterator[Item]:
    """Yields the tree's items in one use, looking through the groups that the figure has made."""
    inner = block_of(use)
    if use.id in tree.by_id:
        yield tree.by_id[use.id]
    elif inner:
        yield from (found for item in inner.items() for found in _tree_items(item, tree))


def _as_whole_module(part: list[Item], tree: Tree) -> list[Item]:
    """Returns the module that holds just these items, if there is one, and else the items."""
    parent = tree.parents.get(part[0].id)
    if not (part[1:] and parent and parent is not tree.root):
        return part
    is_all = len(part) == len(parent.nodes) + len(parent.subgraphs)
    return [parent] if is_all and all(tree.parents[i.id] is parent for i in part) else part
