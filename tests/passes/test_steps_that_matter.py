"""What looks like plumbing, but changes the values or their order, keeps a box."""

import pytest
from outlines import read
from torch_models import net, nn, torch
from twins import hk, in_both, in_jax, in_torch, jax, jnp, mentions

F = nn.functional


def between(step):
    return lambda f, x: f.linear(step(f.linear(x, 8)), 4)


def test_a_shift_by_padding():
    assert in_torch(between(lambda x: F.pad(x, (0, 0, 1, -1))))[1] == "shift, by 1"
    sides = (0, 0, 0), (1, -1, 0), (0, 0, 0)
    assert in_jax(between(lambda x: jax.lax.pad(x, 0.0, sides)))[1] == "shift, by 1"
    assert len(in_torch(between(lambda x: F.pad(x, (0, 0, 0, 0))))) == 2


def test_a_threshold_whose_result_goes_on_as_numbers():
    assert in_torch(between(lambda x: (x > 0.5).float()))[1] == "threshold, > 0.5"
    assert in_jax(between(lambda x: (x > 0.5).astype(x.dtype)))[1] == "threshold, > 0.5"
    assert not mentions(in_both(lambda f, x: f.where(f.linear(x, 8) > 0.5, x, -x)), "threshold")


def test_a_permutation_by_a_list():
    order = [1, 0, 2, 5, 4, 3]
    assert in_torch(between(lambda x: x[:, order]))[1] == "gather"
    assert in_jax(between(lambda x: x[:, jnp.array(order)]))[1] == "gather"


def test_a_mosaic_is_no_upsampling():
    def boxes(step):
        model = net(lambda self, x: step(self.conv(x)), conv=nn.Conv2d(3, 8, 1))
        return read(model, "f32[2,3,12,12]")[1:]

    assert boxes(lambda x: x.repeat(1, 1, 2, 2)) == ["repeat"]
    assert mentions(boxes(lambda x: x.repeat_interleave(2, 2).repeat_interleave(2, 3)), "upsample")


def test_the_width_of_a_convolution_with_its_channels_first():
    model = hk.transform(lambda x: hk.Conv2D(32, 3, 2, data_format="NCHW")(x))
    assert read(model, "f32[2,3,40,40]") == ["Conv, 3×3, 32, stride 2"]


def test_a_transposed_convolution_that_no_module_holds():
    def model(x):
        kernel = hk.get_parameter("w", (4, 4, 6, 5), init=jnp.ones)
        return jax.lax.conv_transpose(x, kernel, (2, 2), "SAME")

    assert read(hk.transform(model), "f32[2,12,12,6]") == ["ConvTranspose, 4×4, 5, stride 2"]


@pytest.mark.parametrize(
    ("there", "back", "is_shifted"), [(-2, 2, True), (-2, -2, False), (0, 0, False)]
)
def test_only_a_roll_that_is_undone_is_a_shifted_window(there, back, is_shifted):
    def formula(f, x):
        cut = x.roll((there, there), (1, 2)).view(2, 3, 4, 3, 4, 8).transpose(2, 3)
        q, k, v = (f.linear(cut.reshape(18, 16, 8), 8) for _ in "qkv")
        y = ((q @ k.mT).softmax(-1) @ v).view(2, 3, 3, 4, 4, 8).transpose(2, 3)
        return y.reshape(x.shape).roll((back, back), (1, 2))

    found = in_torch(formula, "f32[2,12,12,8]")
    assert mentions(found, "shifted") == is_shifted != ("roll" in found)


@pytest.mark.parametrize(
    ("cut", "are_patches"),
    [
        (lambda x: x.reshape(2, 3, 4, 8, 4, 8).permute(0, 2, 4, 1, 3, 5), True),
        (lambda x: x.reshape(2, 3, 4, 4, 8, 8).permute(0, 2, 3, 1, 4, 5), False),
    ],
)
def test_strips_of_pixels_are_no_patches(cut, are_patches):
    found = in_torch(lambda f, x: f.linear(cut(x).reshape(2, 16, 192), 24), "f32[2,3,32,32]")
    assert mentions(found, "patch") == are_patches


@pytest.mark.parametrize(
    ("widths", "activations"),
    [((16, 16, 16, 32), [nn.GELU] * 4), ([16] * 4, [nn.GELU] * 3 + [nn.Tanh])],
)
def test_unlike_experts_are_not_described_by_one_of_them(widths, activations):
    def forward(self, x):
        weights, chosen = self.gate(x).softmax(-1).topk(2)
        shares = torch.zeros(32, 4).scatter(-1, chosen, weights)
        return (torch.stack([expert(x) for expert in self.experts], -1) * shares[:, None]).sum(-1)

    pairs = zip(widths, activations, strict=True)
    experts = (nn.Sequential(nn.Linear(8, n), act(), nn.Linear(n, 8)) for n, act in pairs)
    model = net(forward, gate=nn.Linear(8, 4), experts=nn.ModuleList(experts))
    assert read(model, "f32[32,8]")[-1] == "experts, ×4 · weighted sum"
