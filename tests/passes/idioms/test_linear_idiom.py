"""A product with a weight is a linear layer, however it is written."""

import haiku as hk
import pytest
from drawn import label
from outlines import read
from torch_models import net, nn, torch
from twins import in_both, in_torch

import modelviz


@pytest.mark.parametrize(
    "formula",
    [
        lambda f, x: f.linear(x, 5),
        lambda f, x: x @ f.weight(8, 5) + f.weight(5),
        lambda f, x: f.einsum("btd,fd->btf", x, f.weight(5, 8)),
    ],
)
def test_a_linear_layer_says_its_width(formula):
    assert in_both(formula) == ["Linear, 5"]


def test_a_product_of_two_activations_is_no_layer():
    assert in_both(lambda f, x: x @ (x + 1).mT) == ["add", "matmul"]
    assert in_both(lambda f, x: x @ x.mT) == ["pairwise dot products"]
    assert in_both(lambda f, x: x @ x.reshape(2, 8, 6))[1:] == ["matmul"]


def test_a_table_of_positions_is_no_bias():
    found = in_torch(lambda f, x: x @ f.weight(8, 5) + f.weight(6, 5))
    assert found == ["Linear, 5", "made.1", "add"]


def test_a_layer_says_how_its_features_are_split():
    def formula(f, x):
        y = f.linear(x, 6)
        return f.tanh(y[..., :4]), f.exp(y[..., 4:])

    assert in_both(formula)[0] == "Linear, 6, split 4 + 2"


def test_a_split_of_the_rows_is_not_the_layer_s():
    def formula(f, x):
        y = f.linear(x, 4)
        return f.tanh(y[:, :4]), f.exp(y[:, 4:])

    assert in_both(formula)[0] == "Linear, 4"


def test_a_layer_after_a_scan_has_the_width_of_its_weight():
    def net(x):
        cell = hk.GRU(6)
        return hk.Linear(5)(hk.dynamic_unroll(cell, x, cell.initial_state(2))[0])

    assert "5" in label(modelviz.trace(net, modelviz.spec("f32[7,2,4]")), "linear").split()


def test_the_width_of_a_layer_under_a_vmap():
    model = net(lambda self, x: torch.vmap(self.layer)(x), layer=nn.Linear(7, 16))
    assert read(model, "f32[5,7]") == ["Linear, 16"]


def test_a_split_after_the_activation():
    def formula(f, x):
        u, v = f.split(f.gelu(f.linear(x, 16)), 2)
        return u * f.linear(v, 8)

    assert "GELU · split in 2" in in_both(formula)
