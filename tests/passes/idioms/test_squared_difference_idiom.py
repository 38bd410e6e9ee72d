"""The squared difference of two arrays."""

from twins import in_both

ROWS = "f32[3,8]"


def test_with_its_mean_and_without():
    assert in_both(lambda f, a, b: ((a - b) ** 2).mean(-1), ROWS, ROWS) == [
        "mean squared difference"
    ]
    assert in_both(lambda f, a, b: (a - b) ** 2, ROWS, ROWS) == ["squared difference"]


def test_a_difference_that_is_not_squared_is_none():
    assert in_both(lambda f, a, b: f.tanh(a - b), ROWS, ROWS) == ["sub", "Tanh"]
