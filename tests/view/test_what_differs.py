"""Headings and boxes tell a reader what sets one block apart, and what the boxes do not show."""

from drawn import labels, words
from families import IMAGE, F, Layer, conv, draw, nn
from torch_models import net

from modelviz.passes.records import Block, Fact
from modelviz.view.labels.calls import held_calls
from modelviz.view.labels.phrases import series_phrase
from modelviz.view.labels.variation import with_given
from modelviz.view.records import Box


def test_a_missing_sublayer_is_named_without_its_norm_and_sum():
    def forward(self, x, memory):
        for layer in self.layers:
            x = layer(x, memory)
        return x

    layers = nn.ModuleList(Layer(32, 4, has_memory=i % 2 == 0) for i in range(6))
    diagram = draw(net(forward, layers=layers), "f32[1,9,32]", "f32[1,5,32]")
    lines = [
        panel.content.lines for panel in diagram._view.panels if panel.content.title == "Layer"
    ]
    assert lines == [(), ("without cross",)]


def test_a_container_says_that_its_blocks_take_turns():
    def said(letters):
        calls, calling = held_calls(
            letters, [Block(f"layers.{i}") for i in range(len(letters))], ""
        )
        return Box("", "", calls=calls, calling=calling).details()

    assert said([*"ababab"]) == ["6 layers (a) (b) by turns"]
    assert said([*"aaabbb"]) == ["6 layers: 3 (a) 3 (b)"]


def test_a_container_gives_the_order_of_two_kinds_that_take_turns():
    def said(letters):
        names = {"a": "resnets", "b": "mixers"}
        blocks = [Block(f"{names[letter]}.{i}") for i, letter in enumerate(letters)]
        calls, calling = held_calls([*letters], blocks, "")
        return Box("", "", calls=calls, calling=calling).details()

    assert said("abab") == ["(resnet (a) → mixer (b) ) ×2"]
    assert said("aabb") == ["2 resnets (a)", "2 mixers (b)"]
    assert said("aba") == ["resnet (a) → mixer (b) → resnet (a)"]
    assert said("ababa") == ["3 resnets (a)", "2 mixers (b)"]


def test_a_list_of_widths_has_none_for_a_block_without_that_letter():
    members = [Block(f"stage{i}", id=str(i), type="Stage") for i in range(4)]
    given = {str(i): {"C": Fact("C", 96 << i, "C = {}")} for i in (1, 2, 3)}
    assert series_phrase(with_given({}, members, 1, given, {})["C"]) == (
        "C = 192, 384, 768",
        "last 3",
        1,
    )


def test_parameters_that_no_op_reads_are_told_under_the_title():
    def model(**idle):
        return net(lambda self, x: self.used(x), used=nn.Linear(100, 100), **idle)

    assert "5k of them not used" in words(draw(model(aux=nn.Linear(100, 50, False)), "f32[1,100]"))
    assert "not used" not in words(draw(model(), "f32[1,100]"))


class Shortcut(nn.Module):
    def __init__(self, given, width, stride=1):
        super().__init__()
        self.body = nn.Sequential(*(conv(a, width, 1) for a in (given, width)))
        self.body.extend([conv(width, width, 3, stride), nn.Conv2d(width, width, 5, padding=2)])
        layers = [nn.AvgPool2d(2)] * (stride > 1) + [nn.Conv2d(given, width, 1)] * (given != width)
        self.skip = nn.Sequential(*layers)

    def forward(self, x):
        return F.relu(self.body(x) + self.skip(x))


def test_a_block_with_half_a_shortcut_is_not_said_to_have_none():
    sizes = (8, 16, 1), (16, 32, 2), (32, 64, 2)
    stages = (nn.Sequential(Shortcut(a, b, s), Shortcut(b, b), Shortcut(b, b)) for a, b, s in sizes)
    diagram = draw(nn.Sequential(conv(3, 8), *stages), IMAGE)
    first = next(box for box in diagram._view.boxes() if box.calls)
    assert "first: without AvgPool in shortcut" in first.lines


def test_a_stride_that_is_the_kernel_needs_no_letter_of_its_own():
    class Reduced(nn.Module):
        def __init__(self, side):
            super().__init__()
            self.reduce, self.side = nn.Conv2d(8, 8, side, side), side
            self.mix, self.end = conv(8, 8), conv(8, 8, 1)

        def forward(self, x):
            return x + self.end(F.interpolate(self.mix(self.reduce(x)), scale_factor=self.side))

    layers = [layer for side in (8, 4, 2) for layer in (conv(8, 8, 5), Reduced(side))]
    text = words(draw(nn.Sequential(*layers), "f32[1,8,32,32]"))
    assert "stride k" in text and "s = " not in text


def test_a_stage_of_one_block_is_numbered_as_the_others_are():
    counts = {16: 2, 32: 3, 64: 1}
    stages = [
        nn.Sequential(Shortcut(w // 2, w, 2), *(Shortcut(w, w) for _ in range(count - 1)))
        for w, count in counts.items()
    ]
    model = net(lambda self, x: self.stages(x), stages=nn.Sequential(*stages))
    boxes = draw(model, "f32[1,8,32,32]")._view.panels[0].content.boxes()
    assert [box.title[:8] for box in boxes if box.calls] == ["stages.0", "stages.1", "stages.2"]


class Separable(nn.Module):
    def __init__(self, kernel, stride):
        super().__init__()
        self.space = nn.Conv3d(4, 4, (1, kernel, kernel), (1, stride, stride))
        self.time = nn.Conv3d(4, 4, (kernel, 1, 1), (stride, 1, 1))

    def forward(self, x):
        return self.time(self.space(x).relu()).relu()


def test_kernels_along_different_axes_share_a_letter():
    blocks = (
        nn.Sequential(Separable(k, s), nn.MaxPool3d(2, 1)) for k, s in [(7, 2), (3, 1), (5, 1)] * 3
    )
    model = nn.Sequential(*(layer for block in blocks for layer in block))
    shown = " ".join(labels(draw(model, "f32[1,4,200,200,200]")))
    assert "1×k×k, 4, stride 1×s×s" in shown and "k×1×1, 4, stride s×1×1" in shown
    assert "k = 7, s = 2" in shown and "k = 3, s = 1" in shown
