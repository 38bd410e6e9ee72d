"""The periodic activation of audio models."""

from twins import in_both, in_torch, mentions


def snake(f, x, wave="sin", power=2):
    alpha = f.weight(8)
    return x + 1 / (alpha + 1e-9) * getattr(f, wave)(alpha * x) ** power


def test_it_is_one_activation_with_its_weights():
    assert in_both(lambda f, x: snake(f, f.linear(x, 8))) == ["Linear, 8", "Snake"]


def test_another_wave_or_power_is_none():
    assert not mentions(in_torch(lambda f, x: snake(f, f.linear(x, 8), wave="cos")), "Snake")
    assert not mentions(in_torch(lambda f, x: snake(f, f.linear(x, 8), power=3)), "Snake")
