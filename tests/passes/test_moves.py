"""Splits and shuffles of channels get a box, and so does unpatchify; other reshapes get none."""

import pytest
from outlines import read
from torch_models import net, nn, torch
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


def last_boxes(move):
    def forward(self, x):
        return move(self.head(x)).reshape(1, 3, 8, 8)

    return read(net(forward, head=nn.Linear(5, 12)), "f32[1,16,5]")


def test_patches_that_go_back_to_their_places():
    by_einsum = last_boxes(lambda x: torch.einsum("nhwpqc->nchpwq", x.view(1, 4, 4, 2, 2, 3)))
    by_permute = last_boxes(lambda x: x.view(1, 4, 4, 2, 2, 3).permute(0, 5, 1, 3, 2, 4))
    assert by_einsum == by_permute == ["Linear, 12", "unpatchify"]


def test_a_mere_reshape_to_an_image_is_no_unpatchify():
    assert last_boxes(lambda x: x.mT) == ["Linear, 12"]


def test_nor_is_a_move_of_whole_tokens():
    assert last_boxes(lambda x: x.view(1, 2, 2, 2, 2, 12).transpose(2, 3)) == ["Linear, 12"]


def test_channels_that_become_pixels():
    def found(*axes):
        def forward(self, x):
            return self.conv(x).view(1, 3, 2, 2, 6, 5).permute(*axes).reshape(1, 3, 12, 10)

        return read(net(forward, conv=nn.Conv2d(3, 12, 1)), "f32[1,3,6,5]")

    assert found(0, 1, 4, 2, 5, 3)[1:] == ["upsample, 2×, pixel shuffle, to 12×10"]
    assert not found(0, 1, 2, 4, 3, 5)[1:]


def test_only_a_padding_of_one_pixel_before_a_join_has_no_box():
    def found(size):
        def forward(self, x, skip):
            return torch.cat([nn.functional.pad(self.conv(x), [0, size - 6] * 2), skip], 1)

        return read(
            net(forward, conv=nn.Conv2d(3, 3, 1)), "f32[1,3,6,6]", f"f32[1,3,{size},{size}]"
        )

    assert "pad" not in found(7) and "pad" in found(9)


def projected(move, width, attends=True, shape="f32[1,36,5]"):
    def forward(self, x):
        if attends:
            x = x + nn.functional.scaled_dot_product_attention(*self.qkv(x).chunk(3, -1))
        return self.last(move(self.norm(self.first(x))))

    layers = {"qkv": nn.Linear(5, 15), "first": nn.Linear(5, 4), "norm": nn.LayerNorm(4)}
    return read(net(forward, **layers, last=nn.Linear(width, 3)), shape)


def test_tokens_that_a_layer_reads_as_one():
    def squares(x):
        return x.view(1, 2, 3, 2, 3, 4).transpose(2, 3).reshape(1, 4, 36)

    assert "merge tokens, 4 to 1" in projected(lambda x: x.view(1, 9, 16), 16)
    assert "merge tokens, 9 to 1" in projected(squares, 36)


@pytest.mark.parametrize(
    ("move", "width"),
    [
        (lambda x: x.mT, 36),
        (lambda x: x.view(1, 1, 144), 144),
        (lambda x: x.transpose(1, 2).reshape(1, 2, 72), 72),
    ],
)
def test_a_transposed_or_flattened_sequence_has_no_merged_tokens(move, width):
    assert not mentions(projected(move, width), "merge")


def test_nor_have_pairs_of_examples_or_heads_that_are_joined_again():
    def forward(self, x):
        x = x + nn.functional.scaled_dot_product_attention(x.sin(), x.cos(), x)
        return self.last(self.norm(self.first(x).view(2, -1, 8)).view(2, 6, 32))

    model = net(forward, first=nn.Linear(5, 32), norm=nn.LayerNorm(8), last=nn.Linear(32, 3))
    assert not mentions(read(model, "f32[2,6,5]"), "merge")
    assert not mentions(projected(lambda x: x.view(4, 8), 8, False, "f32[8,5]"), "merge")


def test_the_pairs_of_frames_between_the_recurrences_of_a_pyramid():
    def forward(self, x):
        return self.second(self.first(x)[0].reshape(1, 6, 16))[0]

    first, second = (nn.LSTM(width, 8, batch_first=True) for width in (5, 16))
    assert "merge tokens, 2 to 1" in read(net(forward, first=first, second=second), "f32[1,12,5]")
