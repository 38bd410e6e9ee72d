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


def looking_back(q, k, v):
    q, k, v = (x.reshape(1, 2, 4, 6, 4) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, *(torch.cat([x.roll(1, 2), x], 3) for x in (k, v)))


def in_chunks_of_queries(q, k, v):
    ends = (8, 16, 24)
    parts = (
        F.scaled_dot_product_attention(q[:, :, end - 8 : end], k[:, :, :end], v[:, :, :end])
        for end in ends
    )
    return torch.cat([*parts], 2)


def across_channels(q, k, v):
    return ((q.mT @ k).softmax(-1) @ v.mT).mT


def to_the_last_half(q, k, v):
    return F.scaled_dot_product_attention(q[:, :, -1:], k[:, :, -12:], v[:, :, -12:]).expand_as(q)


@pytest.mark.parametrize(
    "attend", [looking_back, in_chunks_of_queries, across_channels, to_the_last_half]
)
def test_what_is_no_group_of_tokens(attend):
    assert "groups" not in attending(attend)


def test_examples_that_attend_one_after_the_other_are_no_groups():
    def forward(self, x):
        q, k, v = self.qkv(x).view(6, 10, 3, 2, 4).permute(2, 0, 3, 1, 4)
        parts = zip(q.split(3), k.split(3), v.split(3), strict=True)
        return torch.cat([F.scaled_dot_product_attention(*part) for part in parts])

    assert "groups" not in words(draw(net(forward, qkv=nn.Linear(8, 24)), "f32[6,10,8]"))


def test_an_attention_does_not_swallow_the_concat_of_a_constant():
    def forward(self, x):
        x = F.scaled_dot_product_attention(*self.qkv(x).chunk(3, -1))
        return self.out(torch.cat([x, torch.zeros(1, 3, 8)], 1))

    model = net(forward, qkv=nn.Linear(8, 24), out=nn.Linear(8, 8))
    assert "concat" in words(draw(model, "f32[1,4,8]", depth=3))


def test_an_empty_sequence_of_keys_is_drawn():
    def forward(self, x, memory):
        keys = (torch.cat([part, memory], 1) for part in self.kv(x[:, :0]).chunk(2, -1))
        return F.scaled_dot_product_attention(x, *keys)

    model = net(forward, kv=nn.Linear(8, 16))
    assert "attention" in words(draw(model, "f32[1,4,8]", "f32[1,6,8]"))


@pytest.mark.parametrize(
    ("sides", "said"), [((2, 4, 4), "2×4×4"), ((2, 8), "2×8"), ((4, 4), "4×4")]
)
@pytest.mark.parametrize("is_shifted", [False, True])
def test_windows_have_any_sides_and_need_no_batch(sides, said, is_shifted):
    count, axes = len(sides), tuple(range(len(sides)))

    def forward(self, x):
        y = self.norm(x).roll((-1,) * count, axes) if is_shifted else self.norm(x)
        y = y.view(*(n for side in sides for n in (3, side)), 8)
        y = y.permute(*range(0, 2 * count, 2), *range(1, 2 * count, 2), -1)
        q, k, v = self.qkv(y.reshape(3**count, 1, -1, 8)).chunk(3, -1)
        y = self.out(F.scaled_dot_product_attention(q, k, v)).reshape(x.shape)
        return y.roll((1,) * count, axes) if is_shifted else y

    model = net(forward, norm=nn.LayerNorm(8), qkv=nn.Linear(8, 24), out=nn.Linear(8, 8))
    shown = words(draw(model, f"f32[{','.join(str(3 * side) for side in sides)},8]"))
    assert f"window {said}" in shown and ("shifted" in shown) == is_shifted


def test_axes_that_only_change_places_are_no_window():
    def forward(self, x):
        views = self.norm(x).permute(0, 2, 1, 3, 4).reshape(10, 1, 28, 8)
        return F.scaled_dot_product_attention(*self.qkv(views).chunk(3, -1))

    model = net(forward, norm=nn.LayerNorm(8), qkv=nn.Linear(8, 24))
    assert "window" not in words(draw(model, "f32[2,4,5,7,8]"))
