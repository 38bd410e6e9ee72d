"""Cosine similarity."""

from twins import in_both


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
