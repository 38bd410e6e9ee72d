"""Rotary and sinusoidal positions."""

from twins import in_both, mentions


def waves(f, positions):
    angles = positions[:, None] * f.exp(-1.0 * f.arange(4))
    return f.cos(angles), f.sin(angles)


def test_halves_that_are_turned():
    def formula(f, x):
        (a, b), (cos, sin) = f.split(f.linear(x, 8), 2), waves(f, f.arange(6))
        return f.concatenate([a * cos - b * sin, a * sin + b * cos], -1)

    assert in_both(formula) == ["Linear, 8", "rotary embedding"]


def test_a_mix_of_two_arrays_is_no_rotation():
    def formula(f, x):
        cos, sin = waves(f, f.arange(6))
        return f.linear(x, 4) * cos + f.linear(x, 4) * sin

    assert not mentions(in_both(formula), "rotary")


def test_the_waves_of_a_timestep():
    found = in_both(lambda f, t: f.linear(f.concatenate(waves(f, t), -1), 3), "f32[2]")
    assert found == ["sinusoidal embedding", "Linear, 3"]


def test_a_table_of_waves_that_is_added():
    found = in_both(lambda f, x: f.linear(x, 8) + f.concatenate(waves(f, f.arange(6)), -1))
    assert found == ["Linear, 8", "sinusoidal positions", "add"]


def test_a_sine_and_a_cosine_of_data_are_no_embedding():
    assert in_both(lambda f, x: f.sin(x) + f.cos(x)) == ["sin", "cos", "add"]


def test_only_some_channels_are_turned():
    def formula(f, x, rest=None):
        (a, b, c), (cos, sin) = f.split(f.linear(x, 12), 3), waves(f, f.arange(6))
        turned = f.concatenate([a * cos - b * sin, a * sin + b * cos], -1)
        return f.concatenate([turned, c if rest is None else rest], -1)

    assert in_both(formula) == ["Linear, 12", "rotary embedding, on 8 of 12"]
    assert in_both(lambda f, x: formula(f, x, x))[-1] == "concat"
