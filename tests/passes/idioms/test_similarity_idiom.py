"""Cosine similarity."""

import pytest
from torch_models import nn
from twins import in_both, in_torch


def unit(f, x):
    return x / f.sqrt((x**2).sum(-1)[:, None])


def test_with_its_temperature():
    found = in_both(
        lambda f, a, b: unit(f, a) @ unit(f, b).T * f.exp(f.weight(1)), "f32[3,8]", "f32[3,8]"
    )
    assert found == ["L2 normalize", "L2 normalize", "scaled cosine similarity"]


def test_with_one_side_not_normalised_it_is_a_product():
    assert in_both(lambda f, a, b: unit(f, a) @ b.T, "f32[3,8]", "f32[3,8]")[-1] == "matmul"


def test_a_bias_is_told():
    found = in_both(lambda f, a, b: unit(f, a) @ unit(f, b).T + f.weight(1), "f32[3,8]", "f32[3,8]")
    assert found[-1] == "cosine similarity + bias"


def test_of_each_vector_with_its_partner():
    def found(axis):
        return in_both(lambda f, a, b: (unit(f, a) * unit(f, b)).sum(axis), "f32[3,8]", "f32[3,8]")

    assert found(-1)[2:] == ["cosine similarity"] and found(0)[2:] == ["mul", "sum"]


@pytest.mark.parametrize(
    ("axes", "pick", "said"),
    [
        ((0, 1), "diag", "symmetric contrastive loss"),
        ((1,), "diag", "contrastive loss"),
        ((1,), "abs", None),
    ],
)
def test_a_cross_entropy_whose_answers_lie_on_the_diagonal(axes, pick, said):
    def formula(f, a, b):
        scores = unit(f, f.linear(a, 4)) @ unit(f, f.linear(b, 4)).T
        first, *rest = (getattr(f, pick)(f.log_softmax(scores, axis)) for axis in axes)
        return -sum(rest, first).mean()

    found = in_both(formula, "f32[3,8]", "f32[3,8]")
    assert [box for box in found if "contrastive" in box] == [said] * bool(said)


def test_the_librarys_cross_entropy_with_counted_labels():
    def formula(f, a, b):
        scores = unit(f, f.linear(a, 4)) @ unit(f, f.linear(b, 4)).T
        losses = [nn.functional.cross_entropy(s, f.arange(3)) for s in (scores, scores.T)]
        return (losses[0] + losses[1]) / 2

    assert in_torch(formula, "f32[3,8]", "f32[3,8]")[-1] == "symmetric contrastive loss"
