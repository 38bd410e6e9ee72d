"""Where the boxes of each family of model come to lie."""

from functools import cache
from itertools import pairwise

import pytest
from families import FAMILIES, IMAGE, F, Gated, Layer, PlainU, Tower, conv, draw, mlp, nn, torch
from geometry import crossings, lines_in, misdrawn, rect_of
from truth import untruths

from modelviz.layout.flow import Flow
from modelviz.layout.packing import is_read_before
from modelviz.layout.placing.run_graphviz import Graphviz
from modelviz.layout.routing.lines import lines_of
from modelviz.layout.scene import Rect
from modelviz.layout.tile_options import plain_tile
from modelviz.view.records import Box, Form, Frame, Link, Panel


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


class Double(nn.Module):
    def __init__(self, given, width):
        super().__init__()
        self.first, self.second = conv(given, width), conv(width, width, 1)

    def forward(self, x):
        return self.second(self.first(x))


def test_a_u_on_a_slide_keeps_its_panel_beside_it():
    model = PlainU()
    model.downs = nn.ModuleList(Double(*p) for p in pairwise((3, 8, 16, 32, 64, 128)))
    model.ups = nn.ModuleList(Double(3 * width, width) for width in (64, 32, 16, 8))
    view, scene = draw(model, IMAGE, page="slide")._figure
    at = {g.subject: Rect(*rect_of(g.marks[0])) for g in scene.groups if g.subject and g.marks}
    blocks = [at[box] for box in view.panels[0].content.boxes() if box.calls]
    assert [rect.centre[1] for rect in blocks] == [rect.centre[1] for rect in blocks[::-1]]
    assert len(blocks) == 9 and at[view.panels[1].content].left > blocks[-1].right


def test_skips_to_the_level_below_cross_no_others():
    class Twice(PlainU):
        def forward(self, x):
            skips = [x := self.downs[0](x)]
            for down in self.downs[1:]:
                skips.append(x := down(x))
            x = x.sin()
            for up in self.ups:
                x = up(x, skips.pop(), skips[-1])
            return x

    class Up(Double):
        def forward(self, x, level, above):
            x = F.interpolate(torch.cat([x, level], 1), scale_factor=2)
            return super().forward(torch.cat([x, above], 1))

    model = Twice()
    model.downs = nn.ModuleList(conv(*pair, 3, 2) for pair in pairwise((3, 8, 16, 32, 64)))
    model.ups = nn.ModuleList(Up(5 * width, width) for width in (32, 16, 8))
    diagram = draw(model, IMAGE)
    assert not [*crossings(diagram), *misdrawn(diagram)]


class Joint(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = mlp(16)

    def forward(self, first, second):
        both = self.mix(torch.cat([first, second], 1))
        return both[:, :9].sin(), both[:, 9:].cos()


class Tracks(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right, self.joint = nn.Linear(16, 16), nn.Linear(16, 16), Joint()
        self.left_out, self.right_out = mlp(16, 2), mlp(16, 3)

    def forward(self, first, second):
        first, second = self.joint(self.left(first), self.right(second))
        return self.left_out(first), self.right_out(second)


def test_a_second_track_goes_straight_through_a_box_that_both_pass():
    diagram = draw(Tracks(), "f32[1,9,16]", "f32[1,4,16]", collapse=["joint", "*_out"])
    groups = (group for group in diagram._figure.scene.groups if isinstance(group.subject, Box))
    at = {group.subject.title: group.marks[0].rect.centre[0] for group in groups}
    assert at["left"] == at["left_out"] != at["right"] == pytest.approx(at["right_out"], abs=1)


def test_the_two_streams_of_a_panel_keep_their_names_where_they_leave():
    ports = [box for box in family("streams")._view.boxes() if box.form == Form.PORT]
    assert [port.title for port in ports[:4]] == ["first", "second"] * 2


def test_two_branches_within_one_residual_cross_nothing():
    class Parallel(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.LayerNorm(8), nn.LayerNorm(8)
            self.small, self.large = mlp(8, 2), mlp(8)

        def forward(self, x):
            early = self.small(self.first(x))
            return self.large(self.second(x)) + early + x

    model = nn.Sequential(nn.Linear(4, 8), Parallel(), Parallel(), nn.Linear(8, 2))
    diagram = draw(model, "f32[2,4]", collapse=["small", "large"])
    assert not [*crossings(diagram), *misdrawn(diagram)]


@pytest.mark.parametrize("page", ["paper", "column", "slide"])
@pytest.mark.parametrize("name", FAMILIES)
def test_panels_stand_in_the_order_of_their_letters(name, page):
    figure = family(name).view(page=page)._figure
    outlines = {
        g.subject: Rect(*rect_of(g.marks[0]))
        for g in figure.scene.groups
        if g.marks and isinstance(g.subject, Frame)
    }
    rects = [outlines[panel.content] for panel in figure.view.panels[1:]]
    assert not any(is_read_before(later, earlier) for earlier, later in pairwise(rects))


def test_what_the_last_copy_gives_leaves_its_frame_before_it_forks():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.ModuleList(Layer(32, 4) for _ in range(4))
            self.decoder = Tower(32, 4, has_memory=True)

        def forward(self, x, target):
            for layer in self.encoder:
                x = layer(x)
            return self.decoder(target, x), x

    groups = draw(Model(), "f32[2,12,32]", "i64[2,6]")._figure.scene.groups
    frames = (g for g in groups if isinstance(g.subject, Frame) and "encoder" in g.subject.title)
    frame = next(frames)
    inside = {box.id for box in frame.subject.boxes()}
    links = (g for g in groups if isinstance(g.subject, Link) and g.subject.source in inside)
    leaving = [g.marks[0].points for g in links if g.subject.target not in inside]
    assert len(leaving) == 2
    assert all(points[1][1] > Rect(*rect_of(frame.marks[0])).bottom for points in leaving)


def test_the_ends_of_two_towers_are_level():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right = Tower(32, 4), Tower(64, 8)
            self.right.norm = nn.Sequential(nn.Tanh(), nn.Linear(64, 64), nn.LayerNorm(64))
            self.first, self.second = nn.Linear(32, 8), nn.Linear(64, 8)

        def forward(self, a, b):
            return self.first(self.left(a)) @ self.second(self.right(b)).mT

    groups = draw(Model(), "i64[2,12]", "i64[2,6]")._figure.scene.groups
    ends = (g for g in groups if getattr(g.subject, "title", "") in ("first", "second"))
    first, second = (Rect(*rect_of(group.marks[0])) for group in ends)
    assert first.top == second.top


def test_the_spine_goes_through_one_of_two_equal_branches():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.mean, self.spread, self.last = (nn.Linear(8, 8) for _ in range(4))

        def forward(self, x):
            x = self.first(x)
            mean, spread = self.mean(x), self.spread(x)
            return self.last(spread * mean)

    groups = draw(Model(), "f32[2,8]", fold=False)._figure.scene.groups
    ends = (g for g in groups if getattr(g.subject, "title", "") in ("first", "mean", "last"))
    assert len({round(Rect(*rect_of(group.marks[0])).centre[0]) for group in ends}) == 1


def test_a_layer_between_two_streams_stands_between_them():
    at = {title: rect.centre[0] for title, rect in places("streams").items()}
    assert at["mix"] < at["across"] < at["outgoing"]


def test_a_line_past_a_small_box_finds_its_way_into_a_slightly_larger_one():
    def box(name, *lines):
        return Box(name, name, lines, form=Form.BOX if lines else Form.PILL)

    boxes = [box("first", "a", "b"), box("small"), box("last", "a", "b")]
    links = [Link("first", "small"), Link("small", "last"), Link("first", "last")]
    flow = Flow(Panel("a", Frame("panel-a", "Block", items=boxes), links))
    with Graphviz() as graphviz:
        placement = plain_tile(flow, 96, True, graphviz).placement
        assert placement.breadth
    assert len(lines_of(placement)[links[2]].points) > 2


def test_each_join_of_a_v_is_entered_straight_from_below():
    titles = {box.id: box.title for box in family("u")._view.boxes()}
    lines = lines_in(family("u")._figure.scene)
    assert [len(points) for link, points in lines if titles[link.target] == "concat"] == [2] * 6


def test_the_product_of_a_gated_mlp_lies_between_its_branches():
    layers = [Layer(32, 4) for _ in range(4)]
    for layer in layers:
        layer.mlp = Gated(99)
    diagram = draw(nn.Sequential(*layers), "f32[1,5,32]")
    groups = (g for g in diagram._figure.scene.groups if isinstance(g.subject, Box) and g.marks)
    x = {group.subject.title: rect_of(group.marks[0]).centre[0] for group in groups}
    assert x["×"] == pytest.approx((x["gate"] + x["up"]) / 2) == pytest.approx(x["down"])
    assert not [*misdrawn(diagram), *crossings(diagram)]


def test_the_stacks_of_two_towers_are_level():
    def tower(name, before, after):
        stack = Box(f"{name}-stack", "layers", form=Form.CLOSED, copies=4)
        boxes = [Box(f"{name}{i}", "layer") for i in range(before + after)]
        boxes.insert(before, stack)
        return Frame(name, name, items=boxes), [Link(a.id, b.id) for a, b in pairwise(boxes)]

    def rows(*towers):
        frames, links = zip(*towers, strict=True)
        flow = Flow(Panel("", Frame("top", "", items=[*frames]), [*links[0], *links[1]]))
        return flow.rows["a-stack"], flow.rows["b-stack"]

    assert rows(tower("a", 1, 1), tower("b", 3, 1)) == (3, 3)
    assert rows(tower("a", 1, 3), tower("b", 3, 1)) == (1, 3)  # It would be longer.


def test_a_u_turns_at_its_lowest_resolution_though_its_arm_has_residuals():
    class GatedSkips(PlainU):
        def forward(self, x):
            skips = [self.downs[0](x)]
            for down in self.downs[1:]:
                skips.append(down(F.max_pool2d(skips[-1], 2)))
            x = skips.pop()
            for up in self.ups:
                x = F.interpolate(x, scale_factor=2)
                x = up(torch.cat([x, skips.pop() * x.mean(1, keepdim=True)], 1))
            return x

    groups = draw(GatedSkips(), IMAGE)._figure.scene.groups
    boxes = [(rect_of(g.marks[0]).top, g.subject) for g in groups if isinstance(g.subject, Box)]
    lowest = max(top for top, _ in boxes)
    assert min(box.result.shape[-1] for top, box in boxes if top > lowest - 8) == 4
