"""A shortcut that widens its input by zeros."""

import pytest
from drawn import labels, words
from families import F, conv, draw, nn
from outlines import read
from truth import untruths
from twins import hk, jnp, mentions


class Block(nn.Module):
    def __init__(self, given, width, **options):
        super().__init__()
        self.more, self.options = width - given, options
        self.first = conv(given, width, stride=1 + bool(self.more))
        self.second = nn.Conv2d(width, width, 3, 1, 1)

    def forward(self, x):
        y = self.second(self.first(x))
        if self.more:
            x = F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 0, self.more), **self.options)
        return F.relu(y + x)


def test_it_is_one_box_with_its_stride():
    assert "zero-pad, to 8, stride 2" in read(Block(4, 8), "f32[1,4,8,8]")
    assert not mentions(read(Block(4, 8, value=1.0), "f32[1,4,8,8]"), "zero")


@pytest.mark.parametrize("value", [0, 1])
def test_in_jax(value):
    def block(x):
        wide = jnp.pad(x[:, ::2, ::2], [(0, 0)] * 3 + [(2, 2)], constant_values=value)
        return hk.Conv2D(8, 3, 2)(x) + wide

    found = read(hk.transform(block), "f32[1,8,8,4]")
    assert ("zero-pad, to 8, stride 2" in found) == (value == 0)


def test_a_resnet_of_such_blocks_has_a_panel_for_each_shortcut():
    def stage(given, width):
        return nn.Sequential(Block(given, width), *(Block(width, width) for _ in range(4)))

    model = nn.Sequential(conv(3, 16), stage(16, 16), stage(16, 32), stage(32, 64))
    diagram = draw(model, "f32[1,3,32,32]")
    headings = [text for text in labels(diagram) if text.startswith("Block\n")]
    assert sorted(headings) == ["Block\nwith identity shortcut", "Block\nwith zero-pad"]
    assert "projection" not in words(diagram) and not [*untruths(diagram)]
