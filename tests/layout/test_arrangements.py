"""Where the boxes of each family of model come to lie."""

from functools import cache

import pytest
from families import FAMILIES
from geometry import misdrawn, rect_of
from truth import untruths

from modelviz.layout.scene import Rect
from modelviz.view.records import Box, Form, Frame


@cache
def family(name):
    return FAMILIES[name]()


def places(name, kind=Box):
    """By title, the outline of the first box or frame that has it, stand-ins aside."""
    groups = (g for g in family(name)._figure.scene.groups if isinstance(g.subject, kind))
    found = {}
    for group in (group for group in groups if group.subject.form != Form.STUB and group.marks):
        found.setdefault(group.subject.title, Rect(*rect_of(group.marks[0])))
    return found


@pytest.mark.parametrize("page", ["paper", "column", "slide"])
@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_is_true_and_tidy_on_each_page(name, page):
    diagram = family(name).view(page=page)
    assert diagram._figure.scene.fits_page
    assert not [*untruths(diagram), *misdrawn(diagram)]


def test_nested_skips_make_a_u_whose_spine_starts_at_the_image():
    at = {title: rect.centre for title, rect in places("denoiser").items()}
    downs, ups = ([at[f"{side}.{i}"] for i in range(3)] for side in ("downs", "ups"))
    assert {x for x, _ in downs} == {at["image"][0]} and len({x for x, _ in ups}) == 1
    assert downs[0][0] < at["middle"][0] < ups[0][0]
    assert downs[0][1] < downs[1][1] < downs[2][1] < at["middle"][1]
    assert ups[2][1] < ups[1][1] < ups[0][1] < at["middle"][1]


def test_a_plain_u_is_a_v_with_each_join_on_its_skip():
    groups = [g for g in family("u")._figure.scene.groups if isinstance(g.subject, Box)]
    at = [(group.subject.title, Rect(*rect_of(group.marks[0])).centre) for group in groups]
    convs = [centre for title, centre in at if title.startswith("Conv")]
    joins = [centre for title, centre in at if title == "concat"]
    assert [x for x, _ in convs] == sorted({x for x, _ in convs}) and len(convs) == 7
    for down, join, up in zip(convs[2::-1], joins, convs[4:], strict=True):
        assert down[1] == join[1] == up[1] and down[0] < join[0] < up[0]


def test_an_encoder_stands_beside_its_decoder():
    frames = places("translator", Frame)
    assert frames["encoder"].right < frames["decoder"].left
    assert frames["encoder"].top == pytest.approx(frames["decoder"].top)


def test_independent_towers_stand_side_by_side():
    frames = places("towers", Frame)
    first, second = sorted([frames["left"], frames["right"]])
    assert first.right < second.left and first.top == pytest.approx(second.top)


def test_two_streams_each_have_a_straight_line_from_the_top():
    at = {title: rect.centre for title, rect in places("streams").items()}
    assert at["rows"][0] == at["mix"][0] < at["outgoing"][0] == at["ending"][0]
    assert at["outgoing"][1] < at["mix"][1]


def test_a_long_chain_wraps_and_hides_nothing():
    convs = [rect for title, rect in places("chain").items() if title.startswith("Conv")]
    assert len(convs) == 30 and 1 < len({rect.centre[0] for rect in convs}) <= 4
