"""Which side a line takes that passes boxes of its own column."""

from drawn import words
from families import IDS, F, Layer, Translator, conv, draw, mlp, nn, torch
from geometry import crossings, lines_in, misdrawn
from torch_models import net

import modelviz
from modelviz.layout.arrangements.u_shape import as_u
from modelviz.layout.flow import Flow
from modelviz.layout.placing.bypass_sides import crossing_on_the_left
from modelviz.layout.placing.run_graphviz import Graphviz
from modelviz.layout.routing.lines import _sides
from modelviz.layout.routing.way_search import DOWN, LEFT, RIGHT
from modelviz.layout.tile_options import plain_tile
from modelviz.view.records import Frame, FrameForm, Link

ROWS = {name: row for row, name in enumerate("abcdef")}


def on_the_right(*pairs):
    return {"".join(link[:2]) for link in crossing_on_the_left([Link(*p) for p in pairs], ROWS)}


def test_residuals_keep_to_the_left_unless_they_would_cross_there():
    assert not on_the_right("ac", "ce") and not on_the_right("af", "bd")
    assert on_the_right("ad", "be") == {"be"}
    assert on_the_right("ad", "be", "cf") == {"be"}


class Overlapping(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(conv(4, 4, size) for size in (1, 3, 5, 7))

    def forward(self, x):
        a = self.layers[0](x)
        b = self.layers[1](a)
        return torch.cat([self.layers[3](self.layers[2](b) + a), b], 1)


def test_two_bypasses_that_overlap_cross_nothing():
    diagram = draw(Overlapping(), "f32[1,4,8,8]")
    assert not crossings(diagram) and not [*misdrawn(diagram)]


class Tapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(conv(4, 4, 1 + 2 * i) for i in range(7))

    def forward(self, x):
        return torch.cat([x := layer(x) for layer in self.layers], 1)


def test_many_bypasses_to_one_box_share_a_lane():
    diagram = draw(Tapped(), "f32[1,4,8,8]")
    lines = [points for _, points in lines_in(diagram._figure.scene) if points[2:]]
    assert len(lines) == 6 and len({round(min(x for x, _ in points)) for points in lines}) == 1
    assert not crossings(diagram)


def test_a_bypass_may_leave_by_any_side_but_the_top():
    """In the rising arm of a U, a concat may stand where it would leave, and no room lie above."""
    flow = Flow(draw(Overlapping(), "f32[1,4,8,8]")._view.panels[0])
    placement = plain_tile(flow, 150, False, Graphviz()).placement
    assert [{*_sides(placement, link)[0]} for link in flow.bypasses] == [{DOWN, LEFT, RIGHT}] * 2


def test_a_split_within_a_residual_makes_no_u():
    def forward(self, x):
        a, b, c = self.enter(x).chunk(3, -1)
        return x + self.leave(torch.cat([a.sin(), self.norm(b.tanh()), c], -1))

    model = net(forward, enter=nn.Linear(16, 48), norm=nn.LayerNorm(16), leave=nn.Linear(48, 16))
    diagram = draw(model, "f32[1,5,16]")
    assert not [*as_u(Flow(diagram._view.panels[0])), *misdrawn(diagram)]


def test_a_shape_makes_way_for_a_removed_line():
    def version(adds):
        def forward(self, x):
            y = self.down(self.up(x).relu())
            return self.head(x + y if adds else y)

        layers = {"up": nn.Linear(256, 1024), "down": nn.Linear(1024, 256)}
        return draw(net(forward, **layers, head=nn.Linear(256, 2)), "f32[8,128,256]")

    picture = modelviz.diff(version(True), version(False)).diagram
    assert not [*crossings(picture), *misdrawn(picture)]


def stack_frames(diagram):
    groups = (g for g in diagram._figure.scene.groups if isinstance(g.subject, Frame))
    return {g.subject: g.marks[2].rect for g in groups if g.subject.form == FrameForm.COPIES}


def test_a_residual_past_an_open_module_stays_in_the_frame_of_its_block():
    model = nn.Sequential(*(Layer(32, 4) for _ in range(4)))
    for layer in model:
        layer.mlp = nn.Sequential(nn.LayerNorm(32), mlp(32))
    diagram = draw(model, "f32[1,5,32]", expand=["mlp.1"])
    [outline] = stack_frames(diagram).values()
    lines = lines_in(diagram._figure.scene)
    assert min(x for _, points in lines for x, _ in points) > outline.left


def test_the_result_of_a_stack_leaves_below_it_for_another_column():
    model = Translator()
    model.encoder.norm = nn.Identity()
    diagram = draw(model, *IDS)
    (encoder, outline), (decoder, _) = stack_frames(diagram).items()
    first, second = ({box.id for box in frame.boxes()} for frame in (encoder, decoder))
    lines = lines_in(diagram._figure.scene)
    [points] = (points for k, points in lines if k.source in first and k.target in second)
    assert points[1][1] > outline.bottom


def test_a_skip_past_copies_does_not_fork_within_them():
    def forward(self, x):
        x = self.stem(x)
        return self.tail(self.blocks(x)) + x

    blocks = (
        net(lambda self, x: x + self.two(self.one(x)), one=conv(8, 8), two=conv(8, 8, 1))
        for _ in range(8)
    )
    model = net(forward, stem=conv(3, 8), blocks=nn.Sequential(*blocks), tail=conv(8, 8))
    scene = draw(model, "f32[1,3,8,8]")._figure.scene
    [frame] = [
        g.marks[0].rect for g in scene.groups if getattr(g.subject, "form", "") == FrameForm.COPIES
    ]
    points = max((line for _, line in lines_in(scene)), key=lambda line: line[-1][1] - line[0][1])
    assert min(x for x, _ in points) < frame.left


def test_a_dense_block_is_no_u():
    def forward(self, x):
        parts = [x]
        for layer in self.layers:
            parts.append(layer(torch.cat(parts, 1)))
        return parts[-1] + x

    layers = nn.ModuleList(conv(8 * count, 8) for count in range(1, 6))
    diagram = draw(net(forward, layers=layers), "f32[1,8,8,8]")
    assert not [*as_u(Flow(diagram._view.panels[0]))]


def test_the_indices_of_pools_are_the_skips_of_a_u():
    def forward(self, x):
        places = []
        for layer in self.downs:
            x, indices = nn.functional.max_pool2d(layer(x), 2, return_indices=True)
            places.append(indices)
        for layer in self.ups:
            x = layer(nn.functional.max_unpool2d(x, places.pop(), 2))
        return x

    downs, ups = (nn.ModuleList(conv(8, 8, k) for k in (1, 3, 5)) for _ in range(2))
    diagram = draw(net(forward, downs=downs, ups=ups), "f32[1,8,32,32]")
    assert [*as_u(Flow(diagram._view.panels[0]))] and not [*misdrawn(diagram)]
    assert words(diagram).count("indices") == 2


class Hybrid(nn.Module):
    """A U whose bottom is a stack of residual blocks, on the way up."""

    def __init__(self):
        super().__init__()
        self.downs = nn.ModuleList(nn.Conv2d(4 * 2**i, 8 * 2**i, 3, 2, 1) for i in range(4))
        self.position = nn.Parameter(torch.zeros(4, 64))
        self.blocks = nn.Sequential(*(TwoMlps() for _ in range(6)))
        self.ups = nn.ModuleList(nn.Conv2d(96 // 2**i, 32 // 2**i, 3, 1, 1) for i in range(3))

    def forward(self, x):
        skips = [x := down(x).relu() for down in self.downs]
        x = self.blocks(x.flatten(2).mT + self.position).mT.reshape(x.shape)
        for up, skip in zip(self.ups, skips[-2::-1], strict=True):
            x = up(torch.cat([F.interpolate(x, scale_factor=2), skip], 1)).relu()
        return x


class TwoMlps(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = (nn.Sequential(nn.LayerNorm(64), mlp(64, n)) for n in (2, 4))

    def forward(self, x):
        x = x + self.first(x)
        return x + self.second(x)


def test_a_residual_forks_within_its_copies_on_the_way_up_a_u():
    diagram = draw(Hybrid(), "f32[1,4,32,32]")
    scene = diagram._figure.scene
    [frame] = (g for g in scene.groups if getattr(g.subject, "form", "") == FrameForm.COPIES)
    inside, (left, top, right, bottom) = {b.id for b in frame.subject.boxes()}, frame.marks[2].rect
    entering = [p for k, p in lines_in(scene) if k.source not in inside and k.target in inside]
    main, residual = sorted(entering, key=len)
    assert main[-1][1] < main[-2][1] and not [*misdrawn(diagram)]
    x, y = residual[len(main) - 1]
    assert left < x < right and top < y < bottom
