"""The steps of an idiom along another axis, or with other numbers, do not get its word."""

import pytest
from outlines import read
from torch_models import net, nn, torch
from twins import TOKENS, hk, in_both, in_jax, in_torch, mentions

F = nn.functional
IMAGE = "f32[2,16,10,10]"


def after(layer, formula, *specs):
    """The boxes of a formula on the result of a layer."""
    model = net(lambda self, x, *more: formula(self.layer(x), *more), layer=layer)
    return read(model.eval(), *specs)


def on_image(formula):
    return after(nn.Conv2d(16, 16, 1), formula, IMAGE)


def standardized(x, axis):
    centred = x - x.mean(axis, keepdims=True)
    return centred / ((centred**2).mean(axis, keepdims=True) + 1e-5) ** 0.5


@pytest.mark.parametrize(
    ("axis", "name"), [(2, "LayerNorm"), (1, "InstanceNorm"), (0, "standardize")]
)
def test_a_norm_is_named_by_its_axis(axis, name):
    assert in_both(lambda f, x: standardized(f.linear(x, 16), axis))[1:] == [name]


def test_a_scale_for_each_entry_makes_a_layer_norm_after_a_layer_across_tokens():
    def formula(f, x):
        return standardized(f.linear(x.mT, 6).mT, -1) * f.weight(8)

    assert in_both(formula)[1:] == ["LayerNorm"]


def test_the_norms_of_flattened_pixels():
    assert on_image(lambda x: standardized(x.flatten(2), 2)) == ["Conv, 1×1, 16 · IN"]
    assert on_image(lambda x: standardized(x.view(2, 4, -1), 2)) == ["Conv, 1×1, 16 · GN"]


def test_haikus_instance_norm_of_a_sequence():
    model = hk.transform(lambda x: hk.InstanceNorm(True, True)(hk.Conv1D(16, 3)(x)))
    assert read(model, TOKENS) == ["Conv1d, 16, kernel 3 · IN"]


def test_a_root_mean_square_of_tokens_is_no_rms_norm():
    def formula(f, x):
        x = f.linear(x, 16)
        return x * f.rsqrt((x**2).mean(1, keepdims=True) + 1e-6)

    assert not mentions(in_torch(formula) + in_jax(formula), "RMSNorm")


def squashed(x):
    square = (x**2).sum(-1, keepdim=True)
    return square / (1 + square) * x / square.sqrt()


@pytest.mark.parametrize(
    "formula",
    [
        squashed,
        lambda x: x / x.norm(p=1, dim=-1, keepdim=True),
        lambda x: x / x.norm(dim=-1, keepdim=True).clamp(min=1),
        lambda x: torch.linalg.vector_norm(x, ord=1, dim=-1),
    ],
)
def test_what_gives_no_unit_vectors(formula):
    assert not mentions(after(nn.Linear(8, 16), formula, TOKENS), "L2")


def test_a_length_over_the_root_of_the_width_is_a_root_mean_square():
    found = after(nn.Linear(8, 16), lambda x: x / (x.norm(dim=-1, keepdim=True) * 0.25), TOKENS)
    assert found[1:] == ["RMSNorm"]


@pytest.mark.parametrize(("axis", "is_cosine"), [(-1, True), (1, False)])
def test_a_cosine_needs_unit_vectors_along_the_axis_that_is_summed(axis, is_cosine):
    def formula(x, y):
        return F.normalize(x, dim=axis) @ F.normalize(y, dim=axis).mT

    assert mentions(after(nn.Linear(8, 8), formula, TOKENS, TOKENS), "cosine") == is_cosine


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        (lambda x: x.mean((2, 3)), "global average pool"),
        (lambda x: x.mean((1, 2)), "mean"),
        (lambda x: F.avg_pool2d(x, 10), "global average pool"),
        (lambda x: F.avg_pool2d(x, 7), "AvgPool, 7×7, stride 7"),
        (lambda x: F.max_pool2d(x, 3, 1, dilation=3), "MaxPool, 3×3"),
        (lambda x: F.interpolate(x, (20, 5)), "resize, nearest, to 20×5"),
    ],
)
def test_pools(formula, said):
    assert on_image(formula)[1:] == [said]


def test_features_are_no_tokens():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    assert after(layer, lambda x: x[:, 0], TOKENS)[-1] == "first token"
    assert not mentions(after(layer, lambda x: x.mT[:, 0], TOKENS), "token")
    assert not mentions(after(layer, lambda x: x.mT.mean(1), TOKENS), "token")


@pytest.mark.parametrize(("axis", "attends"), [(-1, True), (-2, False)])
def test_a_softmax_over_the_queries_is_no_attention(axis, attends):
    def by_matmul(f, x):
        q, k, v = (f.linear(x, 8) for _ in "qkv")
        return f.softmax(q @ k.mT, axis) @ v

    def by_einsum(f, x):
        q, k, v = (f.linear(x, 8) for _ in "qkv")
        return f.einsum("bqk,bkd->bqd", f.softmax(f.einsum("bqd,bkd->bqk", q, k), axis), v)

    for formula in (by_matmul, by_einsum):
        assert mentions(in_torch(formula), "attention") == attends
        assert mentions(in_jax(formula), "attention") == attends


def test_a_fused_attention_that_takes_the_tokens_for_heads_says_so():
    def formula(f, x):
        q, k, v = (f.linear(x, 8).reshape(2, 6, 4, 2) for _ in "qkv")
        return f.linear(F.scaled_dot_product_attention(q, k, v).reshape(2, 6, 8), 8)

    assert in_torch(formula)[0] == "self-attention, 6 heads:"


@pytest.mark.parametrize(
    ("operands", "name"),
    [
        (lambda x, places: (x + places, x + places, x), "self-attention"),
        (lambda x, places: (y := x + places, y, x), "self-attention"),
        (lambda x, places: (x[:, :3], y := x[:, 3:], y), "cross-attention"),
    ],
)
def test_what_an_attention_attends_to(operands, name):
    def forward(self, x, places):
        return self.attn(*operands(self.first(x), places))[0]

    model = net(forward, first=nn.Linear(8, 8), attn=nn.MultiheadAttention(8, 2, batch_first=True))
    assert read(model, TOKENS, TOKENS)[-1] == f"{name}, 2 heads"


def test_chunks_of_tokens_are_no_heads_of_a_linear_attention():
    def formula(f, x):
        q, k, v = (f.linear(x, 8).reshape(2, 2, 3, 8) for _ in "qkv")
        return f.relu(q) @ (f.relu(k).mT @ v)

    assert "linear attention, ReLU features" in in_both(formula)


def test_experts_that_choose_their_tokens_have_no_router_of_the_top_k():
    def formula(f, x):
        weights, rows = f.linear(x, 4).softmax(-1).topk(3, dim=0)
        results = (f.linear(f.gelu(f.linear(x[rows[:, e]], 16)), 8) for e in range(4))
        return sum(result * weights[:, e, None] for e, result in enumerate(results))

    assert not mentions(in_torch(formula, "f32[20,8]"), "router")


def test_a_branch_that_sees_more_than_its_base_is_no_lora():
    def forward(self, x):
        return self.base(x) + self.up(self.down(x))

    def boxes(kernel):
        up = nn.Conv2d(4, 16, kernel, padding=kernel // 2)
        return read(net(forward, base=nn.Conv2d(16, 16, 1), down=nn.Conv2d(16, 4, 1), up=up), IMAGE)

    assert mentions(boxes(1), "LoRA") and not mentions(boxes(3), "LoRA")


def test_a_blend_with_the_token_before_is_no_rotation():
    def formula(x):
        return x * torch.linspace(0, 1, 8) + x.roll(1, 1) * torch.linspace(1, 0, 8)

    assert not mentions(after(nn.Linear(8, 8), formula, TOKENS), "rotary")


def test_one_gate_makes_no_gru():
    def formula(f, x, state):
        gate = f.sigmoid(f.linear(x, 8) + f.linear(state, 8))
        return (1 - gate) * state + gate * f.tanh(f.linear(x, 8) + f.linear(gate * state, 8))

    assert not mentions(in_torch(formula, "f32[2,8]", "f32[2,8]"), "GRU")


@pytest.mark.parametrize(
    ("mode", "padding", "is_causal"),
    [("constant", 0, True), ("circular", 0, False), ("constant", 1, False)],
)
def test_a_convolution_that_reads_later_inputs_is_not_causal(mode, padding, is_causal):
    def forward(self, x):
        return self.conv(F.pad(x, (2, 0), mode))

    model = net(forward, conv=nn.Conv1d(6, 6, 3, padding=padding))
    assert mentions(read(model, TOKENS), "causal") == is_causal


def test_a_size_that_only_equals_a_width_is_not_taken_for_the_features():
    def gated(x):
        first, second = x.chunk(2, 1)
        return (first * second).mean((2, 3))

    assert after(nn.Conv2d(16, 10, 1), gated, IMAGE)[-1] == "global average pool"

    def mixed(f, x):
        return standardized(f.linear(x.mT, 6).mT, -1)

    assert in_both(mixed)[1:] == ["LayerNorm"]


def test_a_norm_of_channels_that_come_first_under_vmap():
    eqx, jax = pytest.importorskip("equinox"), pytest.importorskip("jax")

    class Model(eqx.Module):
        conv: eqx.nn.Conv2d
        norm: eqx.nn.LayerNorm

        def __call__(self, x):
            return jax.vmap(jax.vmap(self.norm, 1, 1), 2, 2)(self.conv(x))

    model = Model(eqx.nn.Conv2d(3, 8, 1, key=jax.random.key(0)), eqx.nn.LayerNorm(8))
    assert mentions(read(model, "f32[3,5,6]"), "LN")


def test_a_sum_of_two_streams_attends_across():
    def forward(self, x, y):
        other = self.second(y)
        return self.attn(self.first(x) + other, other, other)[0]

    layers = {"first": nn.Linear(8, 8), "second": nn.Linear(8, 8)}
    model = net(forward, attn=nn.MultiheadAttention(8, 2, batch_first=True), **layers)
    assert read(model, TOKENS, TOKENS)[-1] == "cross-attention, 2 heads"
