"""Edits that leave every shape as it was, or that come together with one which changes them all."""

import jax
import jax.numpy as jnp
import pytest
from torch_models import net, nn, torch

import modelviz
from modelviz import spec, trace

F = nn.functional
X = spec("f32[2,8,8]")


def said(old, new):
    return [str(d) for change in modelviz.diff(old, new).changes for d in change.details]


def after_layer(width, step):
    return trace(net(lambda self, x: step(self.first(x)), first=nn.Linear(8, width)), X)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (lambda h: h[:, 0], lambda h: h[:, -1], "part [:,0] → [:,-1]"),
        (F.normalize, lambda h: F.normalize(h, p=1), "p default → 1"),
        (
            lambda h: h.masked_fill(h > 0, 0),
            lambda h: h.masked_fill(h > 0, -1e4),
            "fill 0 → -10000",
        ),
    ],
)
def test_a_wider_layer_hides_no_option(old, new, expected):
    assert expected in said(after_layer(16, old), after_layer(32, new))


@pytest.mark.parametrize(
    "step",
    [
        lambda h: h * h.shape[-1] ** -0.5,
        lambda h: h[..., h.shape[-1] // 2 :],
        lambda h: h[..., h.shape[-1] // 2],
        lambda h: h.roll(h.shape[-1] // 2, -1),
    ],
)
def test_a_number_that_follows_from_the_width_is_no_edit(step):
    changes = modelviz.diff(after_layer(16, step), after_layer(32, step)).changes
    assert not {detail.what for change in changes for detail in change.details} & {"part", "shifts"}


def scanned(start, reverse=False):
    def model(x):
        return jax.lax.scan(
            lambda h, row: (jnp.tanh(h + row.sum()), None), start(x), x, reverse=reverse
        )[0]

    return trace(model, X)


def test_a_scans_direction_and_start():
    assert said(scanned(jnp.sum), scanned(jnp.sum, True)) == ["runs forwards → backwards"]
    assert said(scanned(lambda _: 0.0), scanned(lambda _: 1.0)) == ["constant 0 → 1"]


def test_the_axis_of_a_varying_index():
    def taken(starts):
        return trace(lambda x, i: jax.lax.dynamic_slice(x, starts(i), (2, 4, 4)), X, spec("i32[]"))

    assert modelviz.diff(taken(lambda i: (0, i, 0)), taken(lambda i: (0, 0, i)))


def test_a_mask_of_floats_is_added_and_hides_nothing():
    def attention(cast):
        def model(x, mask):
            return F.scaled_dot_product_attention(x, x, x, cast(mask))

        return trace(model, torch.zeros(2, 8, 8), torch.ones(2, 8, 8, dtype=torch.bool))

    assert modelviz.diff(attention(torch.Tensor.bool), attention(torch.Tensor.float))


def with_two_weights(forward):
    weights = {name: nn.Parameter(torch.zeros(8, 8)) for name in "ab"}
    return trace(net(forward, **weights), X)


def test_weights_that_change_places():
    old = with_two_weights(lambda self, x: x @ (self.a @ self.b))
    assert said(old, with_two_weights(lambda self, x: x @ (self.b @ self.a))) == [
        "reads a, b → b, a"
    ]
    old = with_two_weights(lambda self, x: x * self.a + self.b)
    changes = modelviz.diff(old, with_two_weights(lambda self, x: x * self.b + self.a)).changes
    assert {change.kind for change in changes} == {"changed"}


def test_tying_a_layer_leaves_it_its_bias():
    def model(is_tied):
        layers = nn.Sequential(nn.Embedding(100, 8), nn.Linear(8, 100))
        layers[1].weight = layers[0].weight if is_tied else layers[1].weight
        return trace(layers, spec("i64[2,6]"))

    assert [change.params for change in modelviz.diff(model(False), model(True)).changes] == [-800]


def test_sizes_that_follow_from_values_are_no_change():
    def model(seed, scale=2):
        def forward(self, x):
            h = self.first(x)
            return self.last(h[h[:, 0] > 0]).sum(0) * scale

        torch.manual_seed(seed)
        return trace(net(forward, first=nn.Linear(8, 8), last=nn.Linear(8, 4)), torch.randn(64, 8))

    diff = modelviz.diff(model(0), model(1))
    assert not diff.changes and "depends on values" in str(diff)
    assert said(model(0), model(1, 3)) == ["constant 2 → 3"]


def test_a_mask_that_hides_its_diagonal_is_still_a_mask():
    def attention(diagonal):
        def model(x):
            future = torch.ones(8, 8, dtype=torch.bool).triu(diagonal)
            return (x @ x.mT).masked_fill(future, -1e9).softmax(-1) @ x

        return trace(model, torch.zeros(2, 8, 8))

    assert said(attention(1), attention(0)) == ["attention mask causal → another triangle"]
