"""Layers as some authors write them, each beside a near miss."""

import pytest
from drawn import labels, words
from outlines import read
from torch_models import net, nn, torch
from twins import hk, in_both, in_jax, in_torch, jax, jnp, mentions

import modelviz

F = nn.functional


@pytest.mark.parametrize(("sign", "is_causal"), [(1, True), (-1, False)])
def test_a_mask_that_is_subtracted(sign, is_causal):
    def formula(f, x):
        q, k, v = f.split(f.linear(x, 24), 3)
        hidden = (f.arange(6)[None] > f.arange(6)[:, None]) * (sign * 1e10)
        return f.softmax(q @ k.mT - hidden, -1) @ v

    assert mentions(in_both(formula), "causal") == is_causal


def test_one_query_with_no_batch():
    def formula(f, state, memory):
        return f.softmax(f.linear(memory, 5) @ f.linear(state, 5), -1) @ memory

    assert mentions(in_both(formula, "f32[3]", "f32[7,8]"), "cross-attention")


@pytest.mark.parametrize(
    ("kernel", "is_said"),
    [
        (lambda w, mean, spread: (w - mean) / (spread + 1e-5).sqrt(), True),
        (lambda w, mean, spread: w / (spread + 1e-5).sqrt(), False),
        (lambda w, mean, spread: (w - mean).sign() * spread, False),
    ],
)
def test_standardized_weights(kernel, is_said):
    def forward(self, x):
        w = self.conv.weight
        return F.conv2d(x, kernel(w, w.mean((1, 2, 3), True), w.var((1, 2, 3), keepdim=True)))

    [box] = read(net(forward, conv=nn.Conv2d(3, 4, 3, bias=False)), "f32[1,3,8,8]")
    assert ("WS" in box) == is_said


def test_a_layer_whose_weight_has_an_axis_for_its_parts():
    def formula(f, x):
        both = f.einsum("btd,dch->btch", x, f.weight(8, 3, 5))
        return f.sin(both[:, :, 0]), f.cos(both[:, :, 1]), f.exp(both[:, :, 2])

    def of_examples(f, x):
        both = f.einsum("btd,dch->btch", x, f.weight(8, 3, 5))
        return f.sin(both[0]), f.cos(both[1]), f.exp(both[2])

    assert "split in 3" in in_both(formula)[0]
    assert "split in" not in in_both(of_examples, "f32[3,6,8]")[0]


def test_a_cut_along_the_examples_is_no_split_of_the_features():
    def formula(f, x):
        first, second = f.linear(x, 2).chunk(2)
        return first.sin(), second.cos()

    assert "split in" not in in_torch(formula, "f32[6,8]")[0]


@pytest.mark.parametrize(
    ("index", "said"),
    [
        (lambda ids: ids.argmax(-1), "end token (the highest id)"),
        (lambda ids: ids.argmax(-1) - 1, "one token"),
        (lambda ids: (torch.arange(6) * (ids > 0)).argmax(-1), "one token"),
    ],
)
def test_the_token_with_the_highest_id(index, said):
    def formula(f, ids):
        x = F.embedding(ids, f.weight(9, 8))
        q, k, v = f.split(f.linear(x, 24), 3)
        x = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x[torch.arange(2), index(ids)]

    assert in_torch(formula, "i64[2,6]")[-1] == said


def test_biases_that_are_joined_for_a_fused_attention_have_no_box():
    def forward(self, x):
        bias = torch.cat([layer.bias for layer in self.qkv])
        q, k, v = (layer.weight for layer in self.qkv)
        given = x, x, x, 8, 2, None, bias, None, None, False, 0.0, self.out.weight, self.out.bias
        weights = {"q_proj_weight": q, "k_proj_weight": k, "v_proj_weight": v}
        return F.multi_head_attention_forward(*given, use_separate_proj_weight=True, **weights)[0]

    layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))
    model = net(forward, qkv=layers, out=nn.Linear(8, 8))
    assert read(model, "f32[6,2,8]") == ["self-attention, 2 heads"]


def test_a_bias_after_the_residual_of_a_scan_over_layers_is_no_position():
    def model(ids):
        def layer(x, weights):
            return x + x @ weights[0] + weights[1], None

        shapes = {"table": (9, 8), "w": (4, 8, 8), "b": (4, 8)}
        table, *weights = (hk.get_parameter(*pair, init=jnp.zeros) for pair in shapes.items())
        return jax.lax.scan(layer, table[ids], weights)[0]

    shown = words(modelviz.trace(model, modelviz.spec("i32[2,6]")))
    assert "learned bias" in shown and "position" not in shown


def test_a_recurrence_that_runs_backwards_says_so():
    def model(x):
        cells = hk.LSTM(4), hk.LSTM(4)
        both = (
            hk.dynamic_unroll(cell, x, cell.initial_state(2), reverse=bool(place))[0]
            for place, cell in enumerate(cells)
        )
        return jnp.concatenate([*both], -1)

    found = labels(modelviz.trace(model, modelviz.spec("f32[6,2,8]")))
    assert ["backwards" in text for text in found if "steps" in text] == [False, True]


@pytest.mark.parametrize(("words", "said"), [(20_000, "÷, √64"), (100, "div")])
def test_logits_that_are_scaled_by_the_width_before_them(words, said):
    assert in_both(lambda f, x: f.linear(x, words) / 8, "f32[2,6,64]")[-1] == said


def test_heads_that_talk_are_one_attention():
    def attend(f, x, width=2):
        q, k, v = (f.linear(x, 8).reshape(2, 6, 2, 4) for _ in range(3))
        scores = f.linear(f.einsum("bnhd,bmhd->bnmh", q, k), width)
        weights = f.linear(f.softmax(scores, 2), 2)
        return f.linear(f.einsum("bnmh,bmhd->bnhd", weights, v).reshape(2, 6, 8), 8)

    assert in_both(attend)[0].startswith("self-attention, 2 heads, talking heads")
    assert not mentions(in_both(lambda f, x: attend(f, x, width=3)), "talking")


def test_additive_attention_may_score_with_a_vector():
    def attend(f, x):
        both = f.linear(x, 4)[:, :, None] + f.linear(x, 4)[:, None]
        return f.softmax(f.tanh(both) @ f.weight(4), 2) @ x

    assert in_both(attend)[0].startswith("additive attention")


def test_queries_times_projected_positions_are_no_layer():
    def attend(f, x):
        q, k, v = (f.linear(x, 8).reshape(2, 6, 2, 4) for _ in range(3))
        positions = f.linear(f.sin(f.ones((6, 8))), 8).reshape(6, 2, 4)
        scores = f.einsum("bthd,bshd->bhts", q, k) + f.einsum("bthd,shd->bhts", q, positions)
        return f.einsum("bhts,bshd->bthd", f.softmax(scores, -1), v)

    assert not mentions(in_jax(attend), "Linear, 6")
