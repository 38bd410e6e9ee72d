"""Activations are told by their values."""

import pytest
from twins import TOKENS, in_both, in_jax


@pytest.mark.parametrize(
    ("formula", "name"),
    [
        (lambda f, x: f.gelu(x), "GELU"),
        (lambda f, x: 0.5 * x * (1 + f.tanh(0.79788456 * (x + 0.044715 * x**3))), "GELU"),
        (lambda f, x: x * f.sigmoid(1.702 * x), "QuickGELU"),
        (lambda f, x: x / (1 + f.exp(-x)), "SiLU"),
        (lambda f, x: (e := f.exp(x)) / e.sum(-1)[..., None], "Softmax"),
    ],
)
def test_a_formula_gets_its_name(formula, name):
    assert in_both(formula) == [name]


def test_a_gate_from_another_array_is_no_silu():
    assert in_both(lambda f, x, y: x * f.sigmoid(y), TOKENS, TOKENS) == ["Sigmoid", "mul"]


def test_another_slope_is_no_silu():
    assert in_both(lambda f, x: x * f.sigmoid(3 * x)) == ["mul", "Sigmoid", "mul"]


def test_a_factor_that_is_computed():
    def formula(f, x):
        return 0.5 * x * (1 + f.tanh(f.sqrt(2 / f.pi) * (x + 0.044715 * x**3)))

    assert in_jax(formula) == ["GELU"]


@pytest.mark.parametrize(("most", "is_relu6"), [(6, True), (5, False)])
def test_a_clip_to_six(most, is_relu6):
    assert ("ReLU6" in in_both(lambda f, x: f.linear(x, 8).clip(0, most))) == is_relu6


def test_a_clip_of_indices_is_no_activation():
    assert "ReLU6" not in in_both(lambda f, ids: f.weight(7, 8)[ids.clip(0, 6)], "i32[2,6]")
