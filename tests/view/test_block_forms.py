"""Blocks of one class in several forms, and blocks that are little more than one module."""

import pytest
from drawn import labels
from families import IMAGE, F, Layer, conv, draw, nn, torch
from truth import untruths

from modelviz.passes.matching.search import word
from modelviz.view.containers import held_blocks
from modelviz.view.labels.phrases import facts_lines, series_phrase
from modelviz.view.records import Calling
from modelviz.view.slots import Slot


def said(diagram):
    assert not [*untruths(diagram)]
    return "\n".join(labels(diagram))


class Inverted(nn.Module):
    def __init__(self, given, made, ratio):
        super().__init__()
        self.widen, self.narrow = conv(given, ratio * given), nn.Conv2d(ratio * given, made, 1)

    def forward(self, x):
        return self.narrow(self.widen(x))


def test_an_expansion_ratio_that_differs_gets_a_letter():
    stages = (8, 24, 4), (24, 40, 4), (40, 56, 6)
    rows = ([Inverted(a, b, e), Inverted(b, b, e), Inverted(b, b, e)] for a, b, e in stages)
    text = said(draw(nn.Sequential(conv(3, 8), *(block for row in rows for block in row)), IMAGE))
    assert "Conv 3×3, e·Cin" in text and "C = 40, e = 4" in text and "C = 56, e = 6" in text


class Transform(nn.Module):
    def __init__(self, given, width):
        super().__init__()
        self.a, self.b, self.c = conv(given, width, 1), conv(width, width), conv(width, width, 5)
        self.d = nn.Conv2d(width, width, 1)

    def forward(self, x):
        return self.d(self.c(self.b(self.a(x))))


class Residual(nn.Module):
    def __init__(self, given, width):
        super().__init__()
        self.transform, self.shortcut = Transform(given, width), nn.Identity()
        if given != width:
            self.shortcut = nn.Sequential(conv(given, given, 5), conv(given, width, 1))

    def forward(self, x):
        return F.relu(self.transform(x) + self.shortcut(x))


def test_a_block_shares_its_panel_with_its_body_and_names_its_shortcut():
    widths = [8, *[16] * 3, *[32] * 3, *[64] * 3]
    diagram = draw(nn.Sequential(conv(3, 8), *map(Residual, widths, widths[1:])), IMAGE)
    assert [panel.content.title for panel in diagram._view.panels[1:]] == ["Residual"]
    assert "\nprojection shortcut only where the shape changes" in said(diagram)


class Former(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Layer(32, 4, has_memory=i % 2 == 0) for i in range(9))
        self.end = nn.Linear(32, 8)

    def forward(self, x, memory):
        for layer in self.layers:
            x = layer(x, memory)
        return self.end(x)


def test_blocks_that_take_turns_to_read_a_memory_are_one_stage():
    diagram = draw(Former(), "f32[2,6,32]", "f32[2,9,32]")
    [stage] = [box for box in diagram._view.boxes() if box.calling == Calling.BY_TURNS]
    assert stage.title == "layers ×9" and "(a) ×5 alternating with (b) ×4" in said(diagram)


def test_a_container_counts_the_blocks_outside_its_stacks_too():
    class Tapped(Former):
        def forward(self, x, memory):
            first = x = self.layers[0](x, memory)
            for layer in self.layers[1::2]:
                x = layer(x)
            return self.end(x * first.sin())

    outline = draw(Tapped(), "f32[2,6,32]", "f32[2,9,32]")._outline
    [model] = [slot for slot in Slot(outline, [outline.root]).children if slot.children]
    assert sum(slot.count for slot in held_blocks(model)) == 5


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        layers = ([nn.Conv2d(8, 4, 1), nn.Conv2d(4, 4, k, padding=k // 2)] for k in (3, 5))
        self.branch_a, self.branch_b = (nn.Sequential(*pair) for pair in layers)

    def forward(self, x):
        return torch.cat([self.branch_a(x), self.branch_b(x)], 1)


def test_repeated_blocks_that_concatenate_branches_get_a_panel():
    diagram = draw(nn.Sequential(conv(3, 8), *(Branches() for _ in range(4))), "f32[1,3,8,8]")
    [_, panel] = diagram._view.panels
    assert sum(box.title.startswith("Conv") for box in panel.content.boxes()) == 4


class Mobile(nn.Module):
    def __init__(self, is_fused, rate=0.0):
        super().__init__()
        spatial = (
            [conv(32, 64)] if is_fused else [conv(32, 64, 1), nn.Conv2d(64, 64, 3, 1, 1, groups=64)]
        )
        self.body, self.rate = nn.Sequential(*spatial, nn.Conv2d(64, 32, 1)), rate

    def forward(self, x):
        return x + F.dropout(self.body(x), self.rate)


def test_a_block_with_a_depthwise_convolution_is_no_form_of_one_without():
    fused, plain = ([Mobile(flag) for _ in range(3)] for flag in (True, False))
    stages = nn.Sequential(*fused), nn.MaxPool2d(2), nn.Sequential(*plain), nn.MaxPool2d(2)
    diagram = draw(nn.Sequential(conv(3, 32), *stages, Mobile(True), Mobile(False)), IMAGE)
    assert "optional" not in said(diagram) and len(diagram._view.panels) == 3


@pytest.mark.parametrize("order", [(1, 2, 3, 4, 5, 6), (1, 2, 3, 5, 4, 6)])
def test_drop_rates_that_rise_with_depth_are_told_once(order):
    pairs = (
        nn.Sequential(Mobile(True, a / 10), Mobile(True, b / 10))
        for a, b in zip(order[::2], order[1::2], strict=True)
    )
    layers = (layer for pair in pairs for layer in (pair, nn.MaxPool2d(2)))
    text = said(draw(nn.Sequential(conv(3, 32), *layers), IMAGE))
    rises = order == tuple(sorted(order))
    assert ("0.1 to 0.6, rising with depth" in text) == rises == ("drop rate" not in text)


def test_two_things_that_hold_in_every_second_layer_by_turns_are_told_apart():
    even, odd = (
        [word(name, place % 2 == start) for place in range(4)]
        for name, start in (("rotary", 0), ("causal", 1))
    )
    assert facts_lines(map(series_phrase, [even, odd]))[1:] == [
        "every second layer from the 1st: rotary",
        "every second layer from the 2nd: causal",
    ]
    assert facts_lines([series_phrase(even)])[1:] == ["every second layer: rotary"]
