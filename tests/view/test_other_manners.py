"""Blocks whose shapes differ are still told apart by what else they do differently."""

import pytest
from drawn import folds, words
from families import Layer, draw, nn
from torch_models import net
from truth import untruths


class Axial(nn.Module):
    def __init__(self, is_turned):
        super().__init__()
        self.is_turned, self.norm = is_turned, nn.LayerNorm(32)
        self.mix = nn.LSTM(32, 32, batch_first=True)

    def forward(self, x):
        y = self.norm(x).transpose(1, 2) if self.is_turned else self.norm(x)
        y = self.mix(y.flatten(0, 1))[0].view(y.shape)
        return x + (y.transpose(1, 2) if self.is_turned else y)


@pytest.mark.parametrize("shape", ["f32[2,6,6,32]", "f32[2,4,16,32]"])
def test_blocks_along_rows_and_along_columns_are_no_copies(shape):
    diagram = draw(nn.Sequential(*(Axial(number % 2) for number in range(8))), shape)
    assert 8 not in folds(diagram) and not [*untruths(diagram)]


def test_a_row_says_that_its_blocks_get_two_layouts():
    def forward(self, x):
        for layer in self.layers:
            x = layer(x.flatten(0, 1)).view(x.shape).transpose(1, 2)
        return x

    model = net(forward, layers=nn.ModuleList(Layer(32, 4) for _ in range(8)))
    text = words(draw(model, "f32[2,6,20,32]")).replace("\n", " ")
    assert "by turns on [12, 20, 32] and [40, 6, 32]" in text


class Residual(nn.Module):
    def __init__(self, width, slope=0.01, mode="zeros"):
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1, padding_mode=mode)
        self.act, self.second = nn.LeakyReLU(slope), nn.Conv2d(width, width, 1)

    def forward(self, x):
        return x + self.second(self.act(self.first(x)))


@pytest.mark.parametrize(
    ("other", "count"), [({}, 1), ({"slope": 0.5}, 2), ({"mode": "circular"}, 2)]
)
def test_stages_of_two_widths_have_one_pattern_only_if_their_options_agree(other, count):
    model = nn.Sequential(Residual(8), nn.Conv2d(8, 16, 1), Residual(16, **other))
    outline = draw(model, "f32[1,8,12,12]")._outline
    blocks = (block for block in outline.root.walk() if block.type == "Residual")
    assert len({*map(outline.patterns.of, blocks)}) == count
