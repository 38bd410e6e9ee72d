"""Rotary and sinusoidal positions."""

import pytest
from outlines import read
from torch_models import net, nn, torch
from twins import in_both, in_jax, mentions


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

    assert in_both(formula) == ["Linear, 12", "rotary embedding, on 8 of 12 dims"]
    assert in_both(lambda f, x: formula(f, x, x))[-1] == "concat"


@pytest.mark.parametrize("width", [16, 8])
def test_a_stored_table_that_holds_both_waves_and_spares_the_class_token(width):
    def forward(self, x):
        x = self.first(x)
        rest, sin, cos = x[:, 1:], self.table[:, :8], self.table[:, -8:]
        swapped = torch.stack([-rest[..., 1::2], rest[..., ::2]], -1).flatten(-2)
        return torch.cat([x[:, :1], rest * cos + swapped * sin], 1)

    model = net(forward, first=nn.Linear(8, 8))
    model.register_buffer("table", torch.rand(5, width))
    found = read(model, "f32[2,6,8]")
    assert (found == ["Linear, 8", "rotary embedding, on 5 of 6 tokens"]) == (width == 16)


def test_some_heads_that_are_turned_are_not_called_tokens():
    def formula(f, x):
        x = f.linear(x, 8)
        (a, b), (cos, sin) = f.split(x[:, :, :2], 2), waves(f, f.arange(5))
        cos, sin = cos[:, None], sin[:, None]
        turned = f.concatenate([a * cos - b * sin, a * sin + b * cos], -1)
        return f.concatenate([turned, x[:, :, 2:]], 2)

    assert in_both(formula, "f32[1,5,6,8]") == ["Linear, 8", "rotary embedding, on a part"]


def test_tables_that_are_made_from_a_position_for_each_product():
    def formula(f, x, place):
        angle, (a, b) = place * f.arange(4), f.split(f.linear(x, 8), 2)
        turned = a * f.cos(angle) - b * f.sin(angle), b * f.cos(angle) + a * f.sin(angle)
        return f.concatenate(turned, -1)

    assert in_both(formula, "f32[2,1,8]", "f32[]") == ["Linear, 8", "rotary embedding"]


def test_the_rows_of_a_stored_table_are_the_positions():
    def formula(f, x, places):
        table = f.cos(f.arange(160.0)).reshape(20, 2, 4)[places]
        cos, sin = table[:, 0], table[:, 1]
        halves = [f.split(f.linear(x, 8), 2) for _ in "qk"]
        return [f.concatenate([a * cos - b * sin, b * cos + a * sin], -1) for a, b in halves]

    assert "rotary positions" in in_jax(formula, "f32[2,6,8]", "i32[6]")


@pytest.mark.parametrize("are_waves", [True, False])
def test_learned_tables_turn_only_if_they_are_the_waves_of_angles(are_waves):
    def formula(f, x):
        q, angles = f.linear(x, 8), f.weight(6, 8)
        cos, sin = (f.cos(angles), f.sin(angles)) if are_waves else (f.tanh(angles), f.exp(angles))
        return q * cos + f.concatenate([-q[..., 4:], q[..., :4]], -1) * sin

    assert bool(mentions(in_both(formula), "rotary embedding")) == are_waves


def test_angles_that_a_layer_makes_are_no_positions():
    def formula(f, x):
        q, angles = f.linear(x, 8), f.linear(x, 8)
        return q * f.cos(angles) + f.concatenate([-q[..., 4:], q[..., :4]], -1) * f.sin(angles)

    assert not mentions(in_both(formula), "rotary")


def test_both_halves_and_the_rest_in_one_join():
    def formula(f, x):
        (a, b, c), (cos, sin) = f.split(f.linear(x, 12), 3), waves(f, f.arange(6))
        return f.concatenate([a * cos - b * sin, a * sin + b * cos, c], -1)

    assert in_both(formula) == ["Linear, 12", "rotary embedding, on 8 of 12 dims"]


def test_a_table_of_waves_that_is_joined():
    def formula(f, x):
        table = f.concatenate(waves(f, f.arange(6)), -1)
        return f.linear(f.concatenate([x, f.broadcast_to(table, (2, 6, 8))], -1), 3)

    assert in_both(formula) == ["sinusoidal positions", "concat", "Linear, 3"]
