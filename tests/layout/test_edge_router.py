"""Lines between a few boxes whose places are given."""

import pytest

from modelviz.layout.routing.edge_router import Router
from modelviz.layout.routing.lanes import Lanes
from modelviz.layout.routing.line_ends import Target
from modelviz.layout.routing.way_search import DOWN, LEFT, RIGHT, UP
from modelviz.layout.scene import Rect
from modelviz.view.records import Link


def routed(boxes, pairs, texts=(), is_saved=False):
    """`boxes` has the middle of each box, and its height if that is not 14."""
    rects = {name: Rect.at(at[:2], 40, (*at, 14)[2]) for name, at in boxes.items()}
    anchors = {name: at[0] for name, at in boxes.items()}
    bounds = Rect.around(rects.values()).grown(20, 20)
    lanes = Lanes(rects, anchors, {}, list(texts), bounds, 4.2)
    router = Router({name: Target(rects[name], anchors[name]) for name in rects}, lanes)
    links = [Link(*pair, is_saved=is_saved) for pair in pairs.split()]
    for link in links:
        router.lay_straight(link)
    for link in (link for link in links if link not in router.lines):
        router.lay(link, {DOWN: 0, LEFT: 45, RIGHT: 45}, {UP: 0, LEFT: 40, RIGHT: 40}, set())
    return {"".join(link[:2]): line for link, line in router.lines.items()}


def test_a_line_goes_straight_if_it_can_and_round_text_if_it_must():
    boxes = {"a": (0, 0), "b": (0, 80)}
    assert routed(boxes, "ab")["ab"].points == [(0, 7), (0, 73)]
    points = routed(boxes, "ab", [Rect(-10, 35, 10, 45)])["ab"].points
    assert any(abs(x) > 10 for x, _ in points)


@pytest.mark.parametrize("offset", range(0, 14, 2))
def test_a_line_between_boxes_that_are_nearly_level_meets_both(offset):
    x, y = routed({"a": (0, 0), "b": (70, offset)}, "ab")["ab"].points[-1]
    assert 50 <= x <= 90
    assert offset - 7 <= y <= offset + 7


def test_the_branches_of_a_fork_leave_one_bus():
    boxes = {"a": (50, 0), "b": (0, 50, 24), "c": (50, 50), "d": (100, 50), "e": (150, 50)}
    lines = routed(boxes, "ac ab ad ae")
    assert len({lines[name].points[1][1] for name in ("ab", "ad", "ae")}) == 1
    assert all(len(lines[name].points) == 4 and lines[name].forks for name in ("ab", "ad", "ae"))


def test_saved_activations_gather_in_one_arrow():
    boxes = {name: (0, 40 * row) for row, name in enumerate("abcdz")}
    lines = routed(boxes, "az bz cz", is_saved=True)
    assert len({line.points[-1] for line in lines.values()}) == 1


def test_a_box_that_is_walled_in_gets_no_line_and_costs_no_other_its_own():
    boxes = {"a": (0, 0), "b": (100, 100), "c": (0, 50)}
    assert routed(boxes, "ab ac", [Rect.at((100, 100), 60, 40)]).keys() == {"ac"}
