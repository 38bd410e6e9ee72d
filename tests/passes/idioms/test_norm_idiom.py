"""Norms that are written out."""

import pytest
from drawn import words
from outlines import read
from torch_models import net, torch
from twins import TOKENS, hk, in_both, in_jax, in_torch, jax, jnp, mentions

import modelviz


def mean(x):
    return x.mean(-1)[..., None]


def test_rms_norm():
    assert in_both(lambda f, x: f.weight(8) * x * f.rsqrt(mean(x * x) + 1e-6)) == ["RMSNorm"]


def test_layer_norm():
    def formula(f, x):
        centred = x - mean(x)
        return centred / f.sqrt(mean(centred**2) + 1e-5) * f.weight(8) + f.weight(8)

    assert in_both(formula) == ["LayerNorm"]


def test_l2_norm():
    assert in_both(lambda f, x: x / f.sqrt((x**2).sum(-1)[..., None])) == ["L2 normalize"]


def test_a_frozen_batch_norm():
    model = net(lambda self, x: x * (self.scale * (self.variance + 1e-5).rsqrt()) + self.shift)
    for name in ("scale", "variance", "shift"):
        model.register_buffer(name, torch.ones(8))
    assert read(model, TOKENS) == ["BatchNorm"]


@pytest.mark.parametrize(
    "formula",
    [
        lambda f, x, y: x * f.rsqrt(mean(y * y)),
        lambda f, x, y: x * f.sqrt(mean(x * x)) + y,
        lambda f, x, y: x * f.rsqrt(mean(f.exp(x))) + y,
    ],
)
def test_other_arithmetic_with_a_root_is_no_norm(formula):
    assert not mentions(in_both(formula, TOKENS, TOKENS), "orm")


def test_a_reciprocal_of_the_root():
    found = in_both(lambda f, x: x * f.reciprocal(f.sqrt(mean(x * x))) * (1 + f.weight(8)))
    assert found == ["RMSNorm"]


def test_standardizing_is_a_layer_norm_only_along_the_features():
    assert in_jax(lambda f, x: f.standardize(x)) == ["LayerNorm"]
    assert in_jax(lambda f, x: f.standardize(x, 1)) == ["standardize"]


def test_a_fixed_mean_and_spread_of_the_input():
    def formula(f, x):
        return (x - f.arange(8.0)) / f.exp(f.arange(8.0))

    assert in_both(formula) == ["normalize input"]
    assert not mentions(in_both(lambda f, x: formula(f, f.linear(x, 8))), "normalize")


@pytest.mark.parametrize("scales_itself", [True, False])
def test_global_response_norm(scales_itself):
    def formula(f, x):
        length = f.linalg.norm(x, axis=(1, 2), keepdims=True)
        share = length / (mean(length) + 1e-6)
        return f.weight(8) * ((x if scales_itself else f.sin(x)) * share) + f.weight(8) + x

    assert (in_both(formula, "f32[2,4,4,8]") == ["global response norm"]) == scales_itself


def test_lengths_that_compete_across_a_batch_are_no_response_norm():
    def formula(f, x):
        length = f.linalg.norm(x, axis=(1, 2), keepdims=True)
        return x * (length / (length.mean(0)[None] + 1e-6))

    assert not mentions(in_both(formula, "f32[2,4,4,8]"), "response")


@pytest.mark.parametrize(("factor", "is_rms"), [(8**0.5, True), (5, False)])
def test_a_unit_length_with_a_gain_and_the_root_of_the_width(factor, is_rms):
    def formula(f, x):
        return torch.nn.functional.normalize(x, dim=1) * f.weight(1, 8, 1, 1) * factor

    assert (in_torch(formula, "f32[2,8,4,4]") == ["RMSNorm"]) == is_rms


def test_the_batch_norm_of_equinox_in_training():
    eqx = pytest.importorskip("equinox")

    class Stem(eqx.Module):
        conv: eqx.nn.Conv2d
        norm: eqx.nn.BatchNorm

        def __init__(self):
            self.conv = eqx.nn.Conv2d(3, 8, 3, key=jax.random.key(0))
            self.norm = eqx.nn.BatchNorm(8, "batch", mode="batch")

        def __call__(self, x, state):
            return self.norm(self.conv(x), state)

    said = words(modelviz.trace(Stem(), modelviz.spec("f32[3,10,10]")))
    assert "BN" in said and "[8, 8, 8]" in said and "[1, 8, 8, 8]" not in said


@pytest.mark.parametrize("options", [{"p": 1, "dim": 1}, {"dim": (1, 2)}])
def test_another_length_than_that_of_the_features_is_no_rms_norm(options):
    def formula(f, x):
        return torch.nn.functional.normalize(x, **options) * f.weight(1, 8, 1, 1) * 8**0.5

    found = in_torch(formula, "f32[2,8,4,4]")
    assert not mentions(found, "RMS") and mentions(found, "L2") == ("p" not in options)


def test_the_norm_of_learned_queries():
    def model(x):
        latents = hk.get_parameter("latents", (4, 8), init=jnp.zeros)
        latents = jnp.broadcast_to(latents, (2, 4, 8))
        norm = hk.LayerNorm(-1, True, True, use_fast_variance=True)
        return latents + hk.MultiHeadAttention(2, 4, w_init=jnp.zeros)(norm(latents), x, x)

    assert read(hk.transform(model), "f32[2,6,8]").count("LayerNorm") == 1
