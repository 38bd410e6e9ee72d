"""A panel that is another one without one layer is told by that one's heading."""

import pytest
from families import conv, draw, nn
from truth import untruths

from modelviz.view.building.twins import MARK


class Timed(nn.Module):
    def __init__(self, given, width, join=lambda a, b: a + b, activation=nn.SiLU):
        super().__init__()
        self.first, self.second, self.join = conv(given, width), conv(width, width), join
        self.act, self.time = activation(), nn.Linear(16, width)
        self.shortcut = nn.Identity() if given == width else nn.Conv2d(given, width, 1)

    def forward(self, x, time):
        hidden = self.first(x) + self.time(self.act(time))[..., None, None]
        return self.join(self.second(hidden), self.shortcut(x))


class Stages(nn.Module):
    def __init__(self, widening, plain):
        super().__init__()
        self.blocks = nn.ModuleList()
        for width in (16, 32, 64):
            self.blocks.append(Timed(width // 2, width, **widening))
            self.blocks.extend(Timed(width, width, **plain) for _ in range(2))

    def forward(self, x, time):
        for block in self.blocks:
            x = block(x, time)
        return x


def drawn(widening=(), plain=(), **options):
    model = Stages(dict(widening), dict(plain))
    return draw(model, "f32[1,8,16,16]", "f32[1,16]", **options)


def letters(diagram):
    return {call.letter for box in diagram._view.boxes() for call in box.calls}


def test_the_plain_block_is_the_widening_one_without_its_shortcut():
    diagram = drawn()
    overview, panel = diagram._view.panels
    assert panel.content.lines == (f"a{MARK}: without shortcut",)
    stages = [box for box in overview.content.boxes() if box.calls]
    assert [box.details()[1] for box in stages] == [f"(a) then (a{MARK}) ×2"] * 3
    assert [box.lines[0].partition(" · ")[0] for box in stages] == ["C = 16", "C = 32", "C = 64"]
    assert not list(untruths(diagram))


@pytest.mark.parametrize(
    ("widening", "plain"),
    [
        ({}, {"activation": nn.Tanh}),
        ({}, {"join": lambda a, b: a * b}),
        ({"activation": lambda: nn.LeakyReLU(0.1)}, {"activation": lambda: nn.LeakyReLU(0.2)}),
        ({"join": lambda a, b: a - b}, {"join": lambda a, b: b - a}),
    ],
)
def test_any_other_difference_keeps_both_panels(widening, plain):
    assert letters(drawn(widening, plain)) == {"a", "b"}


def test_a_block_that_an_edit_asks_for_keeps_its_panel():
    edits = {"edit": [{"match": "Timed", "show": "panel"}]}
    assert letters(drawn(edits=edits)) == {"a", "b"}
