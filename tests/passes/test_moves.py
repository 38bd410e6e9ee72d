"""Splits and shuffles of channels get a box, and so does unpatchify; other reshapes get none."""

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


def projected(move, width):
    def forward(self, x):
        return self.last(move(self.first(x).tanh()))

    return read(net(forward, first=nn.Linear(5, 4), last=nn.Linear(width, 3)), "f32[1,36,5]")


def test_tokens_that_are_read_as_one():
    def squares(x):
        return x.view(1, 2, 3, 2, 3, 4).transpose(2, 3).reshape(1, 4, 36).relu()

    assert mentions(projected(lambda x: x.view(1, 9, 16), 16), "merges 4 tokens")
    assert not mentions(projected(squares, 36), "merge")  # No layer reads them so.


def test_tokens_that_a_lone_layer_reads_as_one_get_a_box():
    def forward(self, x):
        return self.last(self.norm(x).view(1, 9, 20))

    model = net(forward, norm=nn.LayerNorm(5), last=nn.Linear(20, 3))
    assert read(model, "f32[1,36,5]") == ["LayerNorm", "merge tokens, 4 to 1", "Linear, 3"]


def test_a_transposed_or_flattened_sequence_has_no_merged_tokens():
    assert not mentions(projected(lambda x: x.mT, 36), "merge")
    assert not mentions(projected(lambda x: x.view(1, 1, 144), 144), "merge")
