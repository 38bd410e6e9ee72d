"""Convolutions, with what follows them in the same box."""

import pytest
from drawn import words
from outlines import read
from torch_models import net, nn, torch
from twins import hk, in_jax, jax

import modelviz

IMAGE = "f32[1,4,8,8]"


def test_conv_norm_and_activation_are_one_box_in_every_framework():
    linen, nnx, eqx = map(pytest.importorskip, ("flax.linen", "flax.nnx", "equinox"))
    key, rngs, last = jax.random.key(0), nnx.Rngs(0), "f32[1,8,8,4]"
    layers = eqx.nn.Conv2d(4, 6, 3, 2, key=key), eqx.nn.GroupNorm(2, 6), eqx.nn.Lambda(jax.nn.relu)
    models = [
        (nn.Sequential(nn.Conv2d(4, 6, 3, 2), nn.GroupNorm(2, 6), nn.ReLU()), IMAGE),
        (hk.transform(lambda x: jax.nn.relu(hk.GroupNorm(2)(hk.Conv2D(6, 3, 2)(x)))), last),
        (linen.Sequential([linen.Conv(6, (3, 3), 2), linen.GroupNorm(2), linen.relu]), last),
        (
            nnx.Sequential(
                nnx.Conv(4, 6, (3, 3), 2, rngs=rngs), nnx.GroupNorm(6, 2, rngs=rngs), nnx.relu
            ),
            last,
        ),
        (eqx.nn.Sequential(layers), "f32[4,8,8]"),
    ]
    for model, given in models:
        assert read(model, given) == ["Conv, 3×3, 6, stride 2 · GN · ReLU"]


@pytest.mark.parametrize("is_training", [False, True])
def test_haikus_batch_norm_keeps_its_scale(is_training):
    def forward(x):
        norm = hk.BatchNorm(create_scale=True, create_offset=True, decay_rate=0.9)
        return jax.nn.relu(norm(hk.Conv2D(6, 3)(x), is_training or hk.running_init()))

    assert read(hk.transform_with_state(forward), "f32[1,8,8,4]") == ["Conv, 3×3, 6 · BN · ReLU"]


@pytest.mark.parametrize(
    ("layer", "given", "said"),
    [
        (nn.Conv2d(4, 4, 5, groups=4), IMAGE, "Conv, 5×5, 4, depthwise"),
        (nn.Conv2d(4, 4, (1, 3), groups=2), IMAGE, "Conv, 1×3, 4, 2 groups"),
        (nn.ConvTranspose2d(4, 3, 2, 2), IMAGE, "ConvTranspose, 2×2, 3, stride 2"),
        (nn.Conv1d(4, 5, 3, dilation=2), "f32[1,4,9]", "Conv1d, 5, kernel 3, dilation 2"),
        (nn.Conv3d(4, 5, 3), "f32[1,4,5,5,5]", "Conv3d, 3×3×3, 5"),
    ],
)
def test_a_convolution_says_its_settings(layer, given, said):
    assert read(layer, given) == [said]


def test_padding_that_is_cut_from_the_end_makes_it_causal():
    model = net(lambda self, x: self.conv(x)[..., :9], conv=nn.Conv1d(4, 5, 3, padding=2))
    assert read(model, "f32[1,4,9]") == ["Conv1d, 5, kernel 3, causal"]


def test_an_activation_stays_apart_if_its_input_is_read_again():
    model = net(lambda self, x: (y := self.conv(x)).relu() + y, conv=nn.Conv2d(4, 6, 3))
    assert read(model, IMAGE) == ["Conv, 3×3, 6", "ReLU", "add"]


def test_a_norm_and_an_activation_that_come_first():
    def layers():
        return nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 4, 3)

    assert read(nn.Sequential(*layers(), *layers()), IMAGE) == ["BN · ReLU · Conv, 3×3, 4"] * 2


@pytest.mark.parametrize(("sides", "said"), [((4, 0), ", causal"), ((2, 2), "")])
def test_padding_on_the_left_alone_makes_it_causal(sides, said):
    model = nn.Sequential(nn.ConstantPad1d(sides, 0), nn.Conv1d(4, 5, 3, dilation=2))
    assert read(model, "f32[1,4,9]") == ["Conv1d, 5, kernel 3, dilation 2" + said]


def test_a_norm_joins_the_convolution_after_it_only_if_that_downsamples():
    def found(stride):
        return read(nn.Sequential(nn.GroupNorm(2, 4), nn.Conv2d(4, 6, 2, stride)), IMAGE)

    assert found(2) == ["GN · Conv, 2×2, 6, stride 2"]
    assert found(1) == ["GroupNorm", "Conv, 2×2, 6"]


def test_a_spectral_norm_is_part_of_its_layer():
    assert read(nn.utils.spectral_norm(nn.Conv2d(4, 6, 3)).eval(), IMAGE) == ["Conv, 3×3, 6"]


def test_a_causal_convolution_of_one_example():
    import equinox as eqx
    import jax

    def found(padding, cut):
        layer = eqx.nn.Conv1d(4, 4, 3, padding=padding, key=jax.random.key(0))
        return read(eqx.nn.Sequential([layer, eqx.nn.Lambda(cut)]), "f32[4,9]")

    assert found(2, lambda x: x[:, :9]) == found([(2, 0)], lambda x: x)
    assert found([(2, 0)], lambda x: x) == ["Conv1d, 4, kernel 3, causal"]
    assert found([(0, 2)], lambda x: x) == ["Conv1d, 4, kernel 3"]


def test_dropout_between_an_activation_and_its_convolution():
    layers = nn.GroupNorm(2, 4), nn.SiLU(), nn.Dropout(0.1), nn.Conv2d(4, 6, 3)
    assert read(nn.Sequential(*layers), IMAGE) == [
        "GN · SiLU · Dropout · Conv, 3×3, 6, drop rate 0.1"
    ]


def test_a_batch_that_is_folded_into_groups_is_not_counted_as_channels():
    def forward(self, x, style):
        kernels = self.weight[None] * style[:, None, :, None, None]
        return nn.functional.conv2d(x.view(1, 12, 8, 8), kernels.view(18, 4, 3, 3), groups=3)

    model = net(forward, weight=nn.Parameter(nn.Conv2d(4, 6, 3).weight.detach()))
    assert read(model, "f32[3,4,8,8]", "f32[3,4]")[-1] == "Conv, 3×3, 6"
    assert read(model, "f32[1,12,8,8]", "f32[3,4]")[-1] == "Conv, 3×3, 18, 3 groups"


def modulated(is_demodulated, widths=(8,), has_style=True):
    class Styled(nn.Module):
        def __init__(self, given, made):
            super().__init__()
            self.weight = nn.Parameter(torch.zeros(1, made, given, 3, 3))
            self.affine = nn.Linear(16, given) if has_style else lambda w: w[:, :given].sin()

        def forward(self, x, w):
            batch, given, *size = x.shape
            kernel = (given * 9) ** -0.5 * self.weight * self.affine(w).view(batch, 1, -1, 1, 1)
            if is_demodulated:
                kernel = kernel * torch.rsqrt(kernel.pow(2).sum([2, 3, 4], keepdim=True) + 1e-8)
            x, kernel = x.reshape(1, -1, *size), kernel.view(-1, given, 3, 3)
            return nn.functional.conv2d(x, kernel, padding=1, groups=batch).view(batch, -1, *size)

    def forward(self, x, w):
        for layer in self.layers:
            x = layer(x, w)
        return x

    model = net(forward, layers=nn.ModuleList(map(Styled, (4, *widths), widths)))
    return words(modelviz.trace(model, *map(modelviz.spec, ("f32[2,4,6,6]", "f32[2,16]"))))


def test_a_kernel_that_a_style_scales():
    assert "modulated Conv 3×3, 8, demodulated" in modulated(True).replace("\n", " ")
    assert "modulated Conv 3×3, 8" in (plain := modulated(False)) and "demodulated" not in plain
    assert "[1, 16, 6, 6]" not in plain
    assert "modulated" not in modulated(True, has_style=False)


def test_a_scale_by_the_fan_in_makes_no_other_pattern():
    assert modulated(True, range(8, 48, 4)).count("modulated Conv") == 1


def test_a_module_of_a_depthwise_and_a_pointwise_convolution_is_separable():
    def found(*between):
        pair = nn.Sequential(nn.Conv2d(4, 4, 3, 2, groups=4), *between, nn.Conv2d(4, 8, 1))
        return words(modelviz.trace(nn.Sequential(pair, nn.ReLU()), modelviz.spec("f32[1,4,8,8]")))

    assert "separable Conv 3×3, 8, stride 2" in found()
    assert "separable" not in found(nn.BatchNorm2d(4))


def test_patches_are_no_depthwise_convolution():
    def formula(f, x):
        return f.linear(jax.lax.conv_general_dilated_patches(x, (3, 3), (2, 2), "SAME"), 8)

    assert in_jax(formula, "f32[1,3,8,8]")[0] == "patches, 3×3, stride 2"


@pytest.mark.parametrize(("sides", "count"), [((2, 0), 2), ((1, 1), 0)])
def test_one_padding_on_the_left_for_two_convolutions(sides, count):
    from twins import hk, in_jax, jnp

    def formula(f, x):
        padded = jnp.pad(x, ((0, 0), sides, (0, 0)))
        return hk.Conv1D(4, 3, padding="VALID")(padded) * hk.Conv1D(4, 3, padding="VALID")(padded)

    assert sum("causal" in box for box in in_jax(formula, "f32[2,6,5]")) == count
