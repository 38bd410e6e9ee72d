"""The interactions of all pairs of features."""

from twins import in_both, mentions


def machine(f, x, axis):
    v = f.linear(x, 4)
    return 0.5 * (v.sum(1) ** 2 - (v**2).sum(axis)).sum(1)


def test_the_square_of_a_sum_less_the_sum_of_squares():
    assert in_both(lambda f, x: machine(f, x, 1), "f32[2,4,8]")[1:] == ["factorization machine"]


def test_sums_along_two_axes_are_none():
    assert not mentions(in_both(lambda f, x: machine(f, x, 2), "f32[2,4,8]"), "factorization")
