"""A scale and a shift from a condition."""

from twins import TOKENS, in_both


def modulated(f, x, condition):
    scale, shift = f.split(f.linear(condition, 16), 2)
    return x * (1 + scale) + shift


def test_with_a_norm_and_without():
    def formula(f, x, condition):
        return f.tanh(modulated(f, x * f.rsqrt((x**2).mean(-1)[..., None]), condition))

    assert in_both(formula, TOKENS, "f32[2,1,3]") == [
        "Linear, 16",
        "adaptive RMSNorm, (scale, shift)",
        "Tanh",
    ]
    assert in_both(modulated, TOKENS, "f32[2,1,3]") == ["Linear, 16", "modulation"]


def test_a_scale_for_each_position_is_none():
    assert in_both(modulated, TOKENS, TOKENS) == ["Linear, 16", "add", "mul", "add"]
