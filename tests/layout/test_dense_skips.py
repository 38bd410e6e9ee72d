"""Skips that lead from block to block: a shared lane for each row of them, and a grid."""

from itertools import pairwise

from families import FAMILIES, IMAGE, Dense, NestedU, draw, nn
from geometry import crossings, lines_in, misdrawn
from truth import untruths

from modelviz.layout.arrangements.grid import as_grid
from modelviz.layout.arrangements.u_shape import as_u
from modelviz.layout.flow import Flow
from modelviz.passes.regrouping.grids import makes_grid


def flows(diagram):
    return [Flow(panel) for panel in diagram._view.panels]


def test_dense_skips_share_one_lane_and_the_residual_keeps_its_own():
    diagram = FAMILIES["dense"]()
    [(flow, bus)] = ((flow, bus) for flow in flows(diagram) for bus in flow.buses)
    lanes = {link: min(x for x, _ in points) for link, points in lines_in(diagram._figure.scene)}
    [residual] = flow.bypasses - {*bus}
    assert len(bus) == 6 and len({lanes[link] for link in bus}) == 1
    assert lanes[residual] < lanes[bus[0]] and not crossings(diagram)


def test_a_lane_ends_where_a_box_does_not_read_all_that_is_on_it():
    diagram = draw(nn.Sequential(*(Dense(skips=True) for _ in range(3))), "f32[1,8,16,16]")
    assert [len(bus) for flow in flows(diagram) for bus in flow.buses] == [3]
    assert not [*misdrawn(diagram), *untruths(diagram)]


def test_a_nested_u_has_a_column_for_each_resolution():
    diagram = FAMILIES["nested u"]()
    flow = flows(diagram)[0]
    [grid] = as_grid(flow)
    titles = [[flow.boxes[name].title for name in column.rows] for column in grid.columns]
    cells = [[title for title in own if "_" in title] for own in titles if own]
    assert cells == [[f"x{i}_{j}" for j in range(5 - i)] for i in range(5)]
    assert len(diagram._view.panels) == 3


def test_a_plain_u_and_a_short_nested_one_are_no_grid():
    for diagram in (FAMILIES["u"](), FAMILIES["flat u"](), draw(NestedU(3), IMAGE)):
        assert not flows(diagram)[0].grid


def test_a_module_that_holds_its_like_is_unrolled_into_a_u():
    diagram = FAMILIES["recursive u"]()
    assert [*as_u(flows(diagram)[0])]
    assert "inner" not in {block.title for block in diagram._outline.root.walk()}
    assert "inner" in {block.title for block in diagram.view(expand=["inner"])._outline.root.walk()}


def test_an_encoder_and_a_decoder_give_way_to_their_u_and_its_heads_have_a_column():
    diagram = FAMILIES["supervised u"]()
    flow = flows(diagram)[0]
    heads = next(as_u(flow)).columns[-1]
    assert [
        flow.boxes[name].title for name in heads.rows if "output" in flow.boxes[name].title
    ] == [
        "output.1",
        "output.2",
        "output.3",
    ]
    assert not {"Encoder", "Decoder"} & {block.type for block in diagram._outline.root.walk()}
    assert not crossings(diagram)


def test_a_u_with_two_blocks_at_each_level_is_no_grid():
    sizes = dict(enumerate((32, 16, 8, 4, 8, 8, 16, 16, 32, 32)))
    assert not makes_grid([*pairwise(sizes), (2, 4), (1, 6), (0, 8)], sizes)
