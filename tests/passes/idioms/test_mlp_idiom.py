"""MLPs, and squeeze-and-excite."""

import pytest
from outlines import assert_true_to, boxes
from torch_models import graph_of, net, torch
from twins import TOKENS, in_both, in_torch, mentions


def test_plain():
    found = in_both(lambda f, x: f.linear(f.gelu(f.linear(x, 32)), 8))
    assert found == ["MLP, width 32, GELU:", "Linear, 32", "GELU", "Linear, 8"]


def test_gated_by_one_layer_or_by_two():
    def halves(f, x):
        gate, value = f.split(f.linear(x, 32), 2)
        return f.linear(f.silu(gate) * value, 8)

    for formula in halves, lambda f, x: f.linear(f.silu(f.linear(x, 16)) * f.linear(x, 16), 8):
        assert in_both(formula)[0] == "gated MLP, width 16, SiLU:"


def test_a_gate_from_another_input_is_no_gated_mlp():
    def formula(f, x, y):
        return f.linear(f.silu(f.linear(y, 16)) * f.linear(x, 16), 8)

    assert not mentions(in_both(formula, TOKENS, TOKENS), "MLP")


def excite(f, x, pooled):
    gate = f.sigmoid(f.linear(f.relu(f.linear(pooled.mean((1, 2)), 2)), 8))
    return x * gate[:, None, None]


def test_squeeze_and_excite():
    found = in_both(lambda f, x: excite(f, y := f.linear(x, 8), y), "f32[1,4,4,3]")
    assert found[1:3] == ["squeeze-and-excite:", "global average pool"]


def test_a_gate_from_another_image_is_no_squeeze_and_excite():
    assert not mentions(in_both(excite, "f32[1,4,4,8]", "f32[1,4,4,8]"), "squeeze")


def split_over_modules(end):
    first = net(lambda self, x: self.dense(x).relu(), dense=None)
    second = net(lambda self, h, x: end(self.dense(h), x), dense=None)
    return graph_of(net(lambda self, x: self.b(self.a(x), x), a=first, b=second))


def test_modules_give_way_to_an_mlp_that_ends_in_the_one_with_the_residual_sum():
    traced = split_over_modules(torch.add)
    assert boxes(assert_true_to(traced))[0] == "MLP, width 4, ReLU:"
    assert not mentions(boxes(assert_true_to(traced, cuts_calls=False)), "MLP")


def test_a_module_that_does_more_than_end_a_block_stays():
    assert not mentions(boxes(assert_true_to(split_over_modules(torch.mul))), "MLP")


def test_an_mlp_mixes_tokens_if_they_have_changed_places_with_the_features():
    def mixer(move):
        def formula(f, x):
            x = x * f.rsqrt((x * x).mean(-1)[..., None] + 1e-6) * f.weight(8)
            return f.linear(f.gelu(f.linear(move(x), 32)), 6).cumsum(0)

        return in_both(formula)

    assert "MLP, across tokens, width 32, GELU:" in mixer(lambda x: x.swapaxes(1, 2))
    assert "MLP, width 32, GELU:" in mixer(lambda x: x.reshape(2, 8, 6))


def test_a_linear_layer_with_a_sigmoid_gate_of_its_input():
    def formula(f, x, mask):
        return mask * f.sigmoid(f.linear(x, 4)) * f.linear(x, 4)

    assert in_both(formula, "f32[2,6,8]", "f32[2,6,1]") == ["Linear, 4 · sigmoid gate"]


def test_a_gate_of_another_input_stays_apart():
    found = in_both(lambda f, x: f.sigmoid(f.linear(f.tanh(x), 4)) * f.linear(x, 4))
    assert "Sigmoid" in found


@pytest.mark.parametrize(
    "product",
    [
        lambda h, gate, x: h * (2 * gate),
        lambda h, gate, x: h * h * gate,
        lambda h, gate, x: h[:, :, None] * gate[..., None],
    ],
)
def test_a_gated_linear_hides_no_other_factor(product):
    found = in_torch(lambda f, x: product(f.linear(x, 8), f.sigmoid(f.linear(x, 8)), x))
    assert "Sigmoid" in found
