"""Rectifiers with a slope that are written as a choice."""

from twins import in_both, mentions


def test_a_learned_slope_makes_a_prelu_and_a_fixed_one_a_leaky_relu():
    assert in_both(lambda f, x: f.where(x >= 0, x, f.weight(8) * x)) == ["PReLU"]
    assert in_both(lambda f, x: f.where(x > 0, x, 0.2 * x)) == ["LeakyReLU"]


def test_other_choices_are_no_rectifiers():
    for formula in (
        lambda f, x: f.where(x > 0, 0.2 * x, x),
        lambda f, x: f.where(x[:, :2] > 0, x[:, :2], 0.2 * x[:, :2].swapaxes(0, 1)),
        lambda f, x: f.where(x > 1, x, 0.2 * x),
        lambda f, x: f.where(x > 0, x, 3 * x),
        lambda f, x: f.where(f.linear(x, 8) > 0, x, 0.2 * x),
    ):
        assert not mentions(in_both(formula), "ReLU")
