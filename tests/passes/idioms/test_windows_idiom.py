"""Attention within windows of an image."""

import pytest
from drawn import boxes, words
from families import F, draw, nn, torch
from torch_models import net

SIDE = 4


class Windowed(nn.Module):
    def __init__(self, is_spread=False, margin=0, crop=0):
        super().__init__()
        self.is_spread, self.margin, self.crop = is_spread, margin, crop
        self.norm, self.qkv, self.out = nn.LayerNorm(8), nn.Linear(8, 24), nn.Linear(8, 8)

    def forward(self, x):
        x = self.norm(x)
        x = F.pad(x, (0, 0, 0, self.margin, 0, self.margin)) if self.margin else x
        size, count = x.shape[1], x.shape[1] // SIDE
        if self.is_spread:
            x = x.view(1, SIDE, count, SIDE, count, 8).permute(0, 2, 4, 1, 3, 5)
        else:
            x = x.view(1, count, SIDE, count, SIDE, 8).permute(0, 1, 3, 2, 4, 5)
        q, k, v = self.qkv(x.reshape(-1, 1, SIDE * SIDE, 8)).chunk(3, -1)
        x = self.out(F.scaled_dot_product_attention(q, k, v)).reshape(1, size, size, 8)
        return x[:, : self.crop, : self.crop].relu() if self.crop else x


def test_a_grid_is_told_from_a_window():
    near, spread = (words(draw(Windowed(flag), "f32[1,12,12,8]")) for flag in (False, True))
    assert "window 4×4" in near and "grid" not in near
    assert "spread as a grid" in spread.replace("\n", " ")


def test_a_padding_has_no_box_if_it_is_cropped_off_again():
    assert "pad" not in boxes(draw(Windowed(margin=2, crop=10), "f32[1,10,10,8]"))
    assert "pad" in boxes(draw(Windowed(margin=2, crop=9), "f32[1,10,10,8]"))


def test_a_grid_may_be_cut_as_tiles_whose_axes_are_then_swapped():
    def forward(self, x):
        tiles = x.view(1, SIDE, 3, SIDE, 3, 8).permute(0, 1, 3, 2, 4, 5).reshape(1, SIDE**2, 9, 8)
        return self.out(
            F.scaled_dot_product_attention(*self.qkv(tiles.swapaxes(1, 2)).chunk(3, -1))
        )

    model = net(forward, qkv=nn.Linear(8, 24), out=nn.Linear(8, 8))
    assert "spread as a grid" in words(draw(model, "f32[1,12,12,8]")).replace("\n", " ")


def attending(attend):
    def forward(self, x):
        q, k, v = self.qkv(x).view(1, 24, 3, 2, 4).permute(2, 0, 3, 1, 4)
        return self.out(attend(q, k, v).reshape(1, 2, 24, 4).transpose(1, 2).flatten(2))

    model = net(forward, qkv=nn.Linear(8, 24), out=nn.Linear(8, 8))
    return words(draw(model, "f32[1,24,8]")).replace("\n", " ")


def test_a_sequence_that_is_cut_into_groups():
    def in_groups(*qkv):
        return F.scaled_dot_product_attention(*(x.reshape(1, 2, 4, 6, 4) for x in qkv))

    assert "in groups of 6 tokens" in attending(in_groups)
    assert "groups" not in attending(F.scaled_dot_product_attention)


@pytest.mark.parametrize(
    ("sizes", "said"), [([8, 8, 8], "groups of 8 tokens"), ([10, 10, 4], "groups of up to 10")]
)
def test_groups_that_attend_one_after_the_other(sizes, said):
    def in_turn(*qkv):
        groups = zip(*(x.split(sizes, 2) for x in qkv), strict=True)
        return torch.cat([F.scaled_dot_product_attention(*group) for group in groups], 2)

    assert said in attending(in_turn)
