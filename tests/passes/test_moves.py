"""Splits and shuffles of channels get a box; other reshapes get none."""

from outlines import read
from torch_models import nn, torch
from twins import mentions


class Unit(nn.Module):
    def __init__(self, axes):
        super().__init__()
        self.axes, self.conv = axes, nn.Conv2d(4, 4, 1)

    def forward(self, x):
        kept, changed = x.chunk(2, 1)
        x = torch.cat([kept, self.conv(changed)], 1)
        return x.view(1, 2, 4, 6, 6).transpose(*self.axes).reshape(x.shape)


def boxes(axes):
    return read(nn.Sequential(nn.Conv2d(3, 8, 1), Unit(axes)), "f32[1,3,6,6]")


def test_a_unit_that_splits_and_shuffles():
    assert boxes((1, 2))[1:] == ["channel split, in 2", "Conv, 1×1, 4", "concat", "channel shuffle"]


def test_a_swap_of_other_axes_is_no_shuffle():
    assert not mentions(boxes((3, 4)), "shuffle") and not mentions(boxes((2, 3)), "shuffle")
