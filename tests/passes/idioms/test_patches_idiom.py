"""Patch embedding and patch merging."""

import pytest
from outlines import read
from torch_models import net, nn
from twins import in_both


def tokens(self, image):
    return self.head(self.conv(image).flatten(2).mT)


@pytest.mark.parametrize(
    ("stride", "said"), [(4, "patch embedding, 4×4, 6"), (2, "Conv, 4×4, 6, stride 2")]
)
def test_a_convolution_embeds_patches_if_they_do_not_overlap(stride, said):
    model = net(tokens, conv=nn.Conv2d(3, 6, 4, stride), head=nn.Linear(6, 2))
    assert read(model, "f32[1,3,8,8]")[0] == said


def test_patches_that_are_cut_by_a_transposition():
    def formula(f, image):
        squares = image.reshape(1, 2, 4, 2, 4, 3).swapaxes(2, 3)
        return f.linear(squares.reshape(1, 4, 48), 6)

    assert in_both(formula, "f32[1,8,8,3]") == ["patch embedding, 4×4, 6"]


@pytest.mark.parametrize(
    ("shape", "cut", "equation"),
    [
        ("1,3,8,8", (1, 3, 2, 4, 2, 4), "nchpwq,pqcd->nhwd"),
        ("1,8,8,3", (1, 2, 4, 2, 4, 3), "nhpwqc,pqcd->nhwd"),
    ],
)
def test_patches_that_are_summed_where_they_lie(shape, cut, equation):
    def formula(f, image):
        return f.einsum(equation, image.reshape(cut), f.weight(4, 4, 3, 6))

    assert in_both(formula, f"f32[{shape}]") == ["patch embedding, 4×4, 6"]


def test_patches_that_are_normalised_first():
    def forward(self, image):
        return self.layers(image.reshape(1, 2, 4, 2, 4, 3).swapaxes(2, 3).reshape(1, 4, 48))

    model = net(forward, layers=nn.Sequential(nn.LayerNorm(48), nn.Linear(48, 6)))
    assert read(model, "f32[1,8,8,3]") == ["patch embedding, 4×4, 6"]


def test_merging():
    def formula(f, x):
        return f.linear(f.concatenate([x[:, i::2, j::2] for i in (0, 1) for j in (0, 1)], -1), 6)

    assert in_both(formula, "f32[1,8,8,3]") == ["patch merging, 2×2, 6"]


def test_quarters_of_an_image_are_no_merging():
    def formula(f, x):
        quarters = [x[:, i : i + 4, j : j + 4] for i in (0, 4) for j in (0, 4)]
        return f.linear(f.concatenate(quarters, -1), 6)

    assert in_both(formula, "f32[1,8,8,3]") == ["concat", "Linear, 6"]


@pytest.mark.parametrize(("side", "said"), [(2, "patch merging, 2×2, 6"), (4, "Linear, 6")])
def test_features_that_are_merged_by_a_transposition(side, said):
    def formula(f, image):
        count = 8 // side
        squares = f.linear(image, 5).reshape(1, count, side, count, side, 5).swapaxes(2, 3)
        return f.linear(squares.reshape(1, count, count, -1), 6)

    assert in_both(formula, "f32[1,8,8,3]") == ["Linear, 5", said]


def test_merging_takes_in_no_second_linear_layer():
    def formula(f, x):
        squares = f.linear(x, 5).reshape(1, 4, 2, 4, 2, 5).swapaxes(2, 3)
        return f.linear(f.linear(squares.reshape(1, 16, 20), 6), 3)

    assert in_both(formula, "f32[1,8,8,3]")[1:] == ["patch merging, 2×2, 6", "Linear, 3"]


def test_pixels_from_four_quadrants_are_no_merging():
    def forward(self, x):
        far = self.first(x).reshape(1, 2, 4, 2, 4, 5).permute(0, 2, 4, 1, 3, 5)
        return self.second(far.reshape(1, 16, 20))

    model = net(forward, first=nn.Linear(3, 5), second=nn.Linear(20, 6))
    assert read(model, "f32[1,8,8,3]") == ["Linear, 5", "Linear, 6"]
