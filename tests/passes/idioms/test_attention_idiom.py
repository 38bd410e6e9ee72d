"""Attention, with its projections."""

from functools import partial

import pytest
from outlines import assert_true_to, read
from torch_models import net, nn, torch
from twins import TOKENS, hk, in_both, in_jax, in_torch, jax, jnp, mentions

import modelviz


def attend(f, x, memory=None, mask=None, squash=None):
    source = x if memory is None else memory
    q, k, v = (f.linear(y, 8).reshape(2, -1, 4, 2) for y in (x, source, source))
    scores = f.einsum("bqhd,bkhd->bhqk", q, k) / 2**0.5
    scores = scores if mask is None else f.where(mask, scores, -1e9)
    weights = squash(scores) if squash else f.softmax(scores, -1)
    return f.linear(f.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape), 8)


def test_written_out():
    projections = ["Linear, 8"] * 3
    assert in_both(attend) == [
        "self-attention, 4 heads:",
        *projections,
        "attention, 4 heads",
        "Linear, 8",
    ]


@pytest.mark.parametrize("is_fused", [False, True])
def test_keys_are_latent_if_they_alone_come_through_a_narrow_layer(is_fused):
    def formula(f, x):
        wide = f.linear(f.linear(x, 2), 24)
        q, k, v = (wide[..., start : start + 8] for start in (0, 8, 16))
        q, k, v = (y.reshape(2, 6, 4, 2) for y in (q if is_fused else f.linear(x, 8), k, v))
        weights = f.softmax(f.einsum("bqhd,bkhd->bhqk", q, k), -1)
        return f.einsum("bhqk,bkhd->bqhd", weights, v)

    assert bool(mentions(in_jax(formula), "low-rank latents")) != is_fused


def test_causal():
    found = in_both(lambda f, x: attend(f, x, mask=f.tril(f.ones((6, 6))) > 0))
    assert found[0] == "self-attention, causal, 4 heads:"


def test_a_mask_that_looks_ahead_is_not_causal():
    found = in_both(lambda f, x: attend(f, x, mask=f.triu(f.ones((6, 6))) > 0))
    assert found[0] == "self-attention, 4 heads:"


def test_cross_attention_between_sequences_of_one_length():
    assert in_both(attend, TOKENS, TOKENS)[0] == "cross-attention, 4 heads:"


def test_with_a_softmax_written_out():
    def formula(f, x):
        return attend(f, x, squash=lambda s: (e := f.exp(s)) / e.sum(-1)[..., None])

    assert "attention, 4 heads" in in_both(formula)


def test_weights_that_are_no_softmax():
    assert not mentions(in_both(lambda f, x: attend(f, x, squash=f.sigmoid)), "attention")


@pytest.mark.parametrize("tokens", [6, 4096])
@pytest.mark.parametrize(("window", "said"), [(0, ""), (3, ", window 3")])
def test_with_the_heads_between_queries_and_keys(tokens, window, said):
    def formula(f, x):
        q, k, v = (f.linear(x, 2 * n).reshape(2, tokens, n, 2) for n in (4, 1, 1))
        mask = jnp.tril(jnp.ones((tokens, tokens), bool))
        mask = jnp.triu(mask, 1 - window) if window else mask
        scores = jnp.einsum("btnh,bsnh->btns", q, jnp.repeat(k, 4, 2))
        weights = f.softmax(jnp.where(mask[:, None], scores, -1e30), -1)
        return f.linear(
            jnp.einsum("btns,bsnh->btnh", weights, jnp.repeat(v, 4, 2)).reshape(x.shape), 8
        )

    found = in_jax(formula, f"f32[2,{tokens},8]")
    assert f"attention, causal, 4 heads, 1 key/value{said}" in found


@pytest.mark.parametrize(("axis", "divides"), [(-1, True), (-1, False), (-2, True)])
def test_with_the_softmax_divided_after_the_values(axis, divides):
    def formula(f, x):
        q, k, v = (f.linear(x, 8).reshape(2, 6, 4, 2) for _ in "qkv")
        weights = f.exp(f.einsum("bqhd,bkhd->bhqk", q, k))
        mixed, total = f.einsum("bhqk,bkhd->bhqd", weights, v), weights.sum(axis)[..., None]
        return mixed / total if divides else mixed * total

    assert ("attention, 4 heads" in in_both(formula)) == (divides and axis == -1)


def test_queries_that_are_repeated_are_no_shared_keys():
    def formula(f, x):
        q, k, v = (f.linear(x, 2 * n).view(2, 6, n, 2).transpose(1, 2) for n in (2, 4, 4))
        return (q.repeat_interleave(2, 1) @ k.mT).softmax(-1) @ v

    assert "attention, 4 heads" in in_torch(formula)


def test_keys_that_are_repeated_before_they_are_turned():
    def turned(y):
        angles = torch.arange(6.0)[:, None] * torch.ones(4)
        return y * angles.cos() + torch.cat((-y[..., 2:], y[..., :2]), -1) * angles.sin()

    def formula(f, x):
        q, k, v = (f.linear(x, 4 * n).view(2, 6, n, 4).transpose(1, 2) for n in (4, 2, 2))
        k, v = (y.repeat_interleave(2, 1) for y in (k, v))
        return nn.functional.scaled_dot_product_attention(turned(q), turned(k), v)

    assert "attention, 4 heads, 2 key/value" in in_torch(formula)


def test_fused_with_fewer_heads_for_keys():
    def formula(f, x):
        q, k, v = (f.linear(x, 2 * n).view(2, 6, n, 2).transpose(1, 2) for n in (4, 2, 2))
        k, v = (y.repeat_interleave(2, 1) for y in (k, v))
        return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    assert "attention, causal, 4 heads, 2 key/value" in in_torch(formula)


def test_the_layers_of_the_libraries():
    linen, nnx, eqx = map(pytest.importorskip, ("flax.linen", "flax.nnx", "equinox"))
    models = [
        (linen.MultiHeadDotProductAttention(4), [TOKENS]),
        (nnx.MultiHeadAttention(4, 8, decode=False, rngs=nnx.Rngs(0)), [TOKENS]),
        (hk.transform(lambda x: hk.MultiHeadAttention(4, 2, w_init=jnp.zeros)(x, x, x)), [TOKENS]),
        (net(lambda self, x: self.mix(x, x, x)[0], mix=nn.MultiheadAttention(8, 4)), [TOKENS]),
    ]
    for model, given in models:
        assert read(model, *given)[0].startswith("self-attention, 4 heads")
    model = eqx.nn.MultiheadAttention(4, 8, key=jax.random.key(0))
    assert read(model, "f32[3,8]", "f32[6,8]", "f32[6,8]")[0] == "cross-attention, 4 heads:"


@pytest.mark.parametrize("batch_first", [False, True])
def test_learned_queries_attend_across(batch_first):
    def forward(self, x):
        return self.mix(self.queries[0], x, x)[0]

    mix = nn.MultiheadAttention(8, 4, batch_first=batch_first)
    model = net(forward, mix=mix, queries=nn.ParameterList([torch.ones(1, 1, 8)]))
    found = read(model, "f32[1,5,8]" if batch_first else "f32[5,1,8]")
    assert "cross-attention, 4 heads" in [text.rstrip(":") for text in found]


def test_a_model_that_holds_an_attention_is_not_called_one():
    found = in_both(lambda f, x: f.linear(f.relu(attend(f, f.tanh(f.linear(x, 8)))), 3))
    assert found[:3] == ["Linear, 8", "Tanh", "self-attention, 4 heads:"]


def test_additive():
    def formula(f, state, memory):
        scores = f.linear(f.tanh(f.linear(state, 5) + f.linear(memory, 5)), 1)
        return f.softmax(scores[:, 0], -1) @ memory

    assert in_both(formula, "f32[8]", "f32[6,8]")[0] == "additive attention:"


def test_the_function_of_jax_with_fewer_heads_for_keys():
    def formula(f, x):
        q, k, v = (f.linear(x, 2 * n).reshape(2, 6, n, 2) for n in (4, 2, 2))
        return f.dot_product_attention(q, k, v)

    assert "attention, 4 heads, 2 key/value" in in_jax(formula)


def test_two_sequences_that_attend_jointly():
    def formula(f, x, y):
        q, k, v = (f.concatenate([f.linear(x, 8), f.linear(y, 8)], 1) for _ in range(3))
        both = f.softmax(q @ k.swapaxes(1, 2), -1) @ v
        return f.linear(both[:, :6], 8), f.linear(both[:, 6:], 8)

    assert in_both(formula, TOKENS, "f32[2,3,8]")[0] == "joint attention:"


def test_sequences_that_are_joined_first_attend_to_themselves():
    found = in_jax(lambda f, x, y: attend(f, f.concatenate([x, y], 1)), TOKENS, TOKENS)
    assert found[:2] == ["concat", "self-attention, 4 heads:"]


def head(f, q, k, v):
    return f.softmax(q @ k.swapaxes(1, 2), -1) @ v


def test_heads_that_are_computed_one_by_one():
    def formula(f, x):
        parts = zip(*(f.split(f.linear(x, 8), 4) for _ in range(3)), strict=True)
        return f.linear(f.concatenate([head(f, *part) for part in parts], -1), 8)

    found = in_both(formula)
    assert (found[0], found[4]) == ("self-attention, 4 heads:", "attention, 4 heads")


def test_heads_that_are_modules():
    def one(self, x):
        return head(torch, self.q(x), self.k(x), self.v(x))

    heads = nn.ModuleList(net(one, q=None, k=None, v=None) for _ in range(3))
    model = net(lambda self, x: torch.cat([h(x) for h in self.heads], -1), heads=heads)
    assert read(model, "f32[2,6,4]")[0] == "self-attention, 3 heads:"


def test_one_query_that_attends_to_two_memories_has_no_heads():
    def formula(f, q, x, y):
        return f.concatenate([head(f, q, x, x), head(f, q, y, y)], -1)

    assert not mentions(in_both(formula, TOKENS, TOKENS, TOKENS), "heads")


def biased(f, x, bias):
    q, k, v = (f.linear(x, 8).reshape(2, 6, 4, 2).swapaxes(1, 2) for _ in range(3))
    return f.softmax(q @ k.swapaxes(2, 3) + bias(q), -1) @ v


def test_alibi_has_a_slope_for_each_head():
    def alibi(f, x):
        return biased(f, x, lambda _: 0.5 ** f.arange(4.0)[:, None, None] * f.arange(6.0))

    assert in_both(alibi)[0] == "self-attention, 4 heads, ALiBi:"
    squares = in_both(lambda f, x: biased(f, x, lambda _: f.arange(24.0).reshape(4, 1, 6) ** 2))
    assert squares[0] == "self-attention, 4 heads:"


def test_products_of_the_queries_with_a_table_of_distances():
    def formula(f, x):
        table = f.weight(11, 2)[f.arange(6)[:, None] - f.arange(6) + 5]
        return biased(f, x, lambda q: f.einsum("bhqd,qkd->bhqk", q, table))

    assert "relative position bias" in in_both(formula)


def test_a_learned_temperature_is_no_position_bias():
    def formula(f, x):
        q, k, v = (f.linear(x, 8).reshape(2, 6, 4, 2).swapaxes(1, 2) for _ in range(3))
        return f.softmax(q @ k.swapaxes(2, 3) * f.exp(f.weight(4, 1, 1)), -1) @ v

    assert in_both(formula)[4:] == ["attention, 4 heads"]


def test_a_residual_sum_is_not_hidden_in_the_attention():
    def forward(self, x):
        return x + self.o(head(torch, self.q(x), self.k(x), self.v(x)))

    model = net(forward, q=None, k=None, v=None, o=None)
    outline = assert_true_to(modelviz.trace(model, modelviz.spec("f32[2,6,4]")).graph)
    attention, total = outline.subgraphs[0].items()
    assert (attention.idiom.name, total.title) == ("self-attention", "add")


def test_projections_that_are_convolutions_of_one_pixel():
    def found(kernel):
        def forward(self, x):
            q, k, v = self.qkv(x).reshape(4, 6, 25).mT.chunk(3, -1)
            return self.out(head(torch, q, k, v).mT.reshape(x.shape))

        convs = [nn.Conv2d(8, width, kernel, padding="same") for width in (24, 8)]
        return read(net(forward, qkv=convs[0], out=convs[1]), "f32[1,8,5,5]")

    assert found(1)[0] == "self-attention, 4 heads:"
    assert not mentions(found(3), "self-attention")


def test_groups_of_heads_in_one_einsum():
    def formula(f, x):
        q = f.linear(x, 8).reshape(2, 6, 2, 2, 2)
        k, v = (f.linear(x, 4).reshape(2, 6, 2, 2) for _ in range(2))
        weights = f.softmax(f.einsum("btkgh,bskh->btkgs", q, k).reshape(2, 6, 4, 6), -1)
        mixed = f.einsum("btkgs,bskh->btkgh", weights.reshape(2, 6, 2, 2, 6), v)
        return f.linear(mixed.reshape(2, 6, 8), 8)

    assert in_both(formula)[0] == "self-attention, 4 heads, 2 key/value:"


def test_linear_attention_reads_one_sequence():
    def formula(f, x, y=None):
        q, k, v = f.linear(x if y is None else y, 8), f.linear(x, 8), f.linear(x, 8)
        return f.softplus(q) @ (f.softplus(k).swapaxes(1, 2) @ v)

    assert in_both(formula)[0] == "linear attention, Softplus features:"
    assert not mentions(in_both(formula, TOKENS, TOKENS), "attention")


def test_earlier_keys_are_a_cache_if_they_are_handed_back():
    def formula(f, x, past):
        keys = f.concatenate([past, f.linear(x, 8)], 1)
        return head(f, f.linear(x, 8), keys, keys), keys

    assert "key/value cache" in in_both(formula, TOKENS, TOKENS)
    assert "concat" in in_both(lambda *given: formula(*given)[0], TOKENS, TOKENS)


def test_a_bias_for_each_head_is_not_the_keys_of_a_fused_layer():
    def forward(self, x):
        return self.mix(x, x, x, attn_mask=self.gate(x).reshape(8, 6, 6))[0]

    model = net(forward, mix=nn.MultiheadAttention(8, 4), gate=nn.Linear(8, 24))
    assert mentions(read(model, "f32[6,2,8]"), "self-attention, 4 heads")


def test_one_projection_for_queries_keys_and_values():
    found = in_both(lambda f, x: head(f, *f.split(f.linear(x, 24), 3)))
    assert found[1] == "Linear, 24, split into q, k, v"
    found = in_both(lambda f, x, y: head(f, x, f.linear(y, 8), y), TOKENS, TOKENS)
    assert not mentions(found, "split")


def test_keys_that_are_pooled_first():
    def forward(self, x):
        few = self.reduce(x.mT).mT
        return head(torch, self.q(x), self.k(few), self.v(few))

    model = net(forward, reduce=nn.Conv1d(4, 4, 3, 3), q=None, k=None, v=None)
    assert read(model, "f32[2,6,4]")[0] == "self-attention, 3× fewer keys:"


@pytest.mark.parametrize("is_learned", [True, False])
def test_a_learned_column_of_scores_is_a_sink(is_learned):
    def formula(f, x):
        def squash(scores):
            sinks = f.weight(2, 4, 6, 1) if is_learned else f.zeros((2, 4, 6, 1))
            return f.softmax(f.concatenate([scores, sinks], -1), -1)[..., :-1]

        return attend(f, x, squash=squash)

    assert in_both(formula)[0] == f"self-attention, 4 heads{', learned sinks' * is_learned}:"


def test_attention_to_a_cache_that_it_writes_is_self_attention():
    def formula(f, x, keys, values, place):
        q, k, v = (f.linear(x, 8).reshape(2, -1, 4, 2) for _ in range(3))
        k, v = (
            jax.lax.dynamic_update_slice(cache, new, (0, place, 0, 0))
            for cache, new in ((keys, k), (values, v))
        )
        weights = f.softmax(f.einsum("bqhd,bkhd->bhqk", q, k), -1)
        return f.linear(f.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape), 8), k, v

    found = in_jax(formula, "f32[2,1,8]", "f32[2,9,4,2]", "f32[2,9,4,2]", "i32[]")
    assert found[0] == "self-attention, 4 heads:"


def test_keys_of_a_context_joined_to_the_queries_make_cross_attention():
    def formula(f, x, context):
        return attend(f, x := f.linear(x, 8), f.concatenate([f.linear(context, 8), x], 1))

    for read_in in (in_torch, in_jax):
        assert mentions(read_in(formula, TOKENS, "f32[2,7,8]"), "cross-attention")


def test_a_causal_mask_that_is_combined_with_one_of_padding():
    def formula(f, x, ids):
        return attend(f, x, mask=(ids > 0)[:, None, None] & jnp.tril(jnp.ones((5, 5), bool)))

    assert mentions(in_jax(formula, "f32[2,5,8]", "i32[2,5]"), "causal")


@pytest.mark.parametrize(
    ("cut", "said"),
    [
        (lambda ones: jnp.triu(jnp.tril(ones), -99), "causal, 4 heads, window 100"),
        (jnp.tril, "causal, 4 heads"),
        (lambda ones: jnp.triu(ones).T, "causal, 4 heads"),
        (lambda ones: jnp.tril(ones) | (jnp.arange(4096) < 8), "custom mask, 4 heads"),
        (lambda ones: jnp.tril(ones) | jnp.triu(ones, -99), "custom mask, 4 heads"),
        (lambda ones: jnp.tril(ones, 5), "4 heads"),
    ],
)
def test_a_large_mask_of_triangles(cut, said):
    def formula(f, x):
        return attend(f, x, mask=cut(jnp.ones((4096, 4096), bool)))

    assert in_jax(formula, "f32[2,4096,8]")[0] == f"self-attention, {said}:"


def test_keys_joined_to_their_own_mean_are_still_self_attention():
    def formula(f, x):
        h = f.linear(x, 8)
        return attend(f, h, f.concatenate([h.mean(1)[:, None], h], 1))

    assert not mentions(in_torch(formula), "cross") and not mentions(in_jax(formula), "cross")


def positions(size=4096):
    return jnp.arange(size)[:, None], jnp.arange(size)[None]


@pytest.mark.parametrize(
    ("allowed", "said"),
    [
        (lambda i, j: (i >= j) & (i - j < 1024), "causal, 4 heads, window 1024"),
        (lambda i, j: abs(j - i) <= 8, "4 heads, window 17"),
        (lambda i, j: i <= j, "4 heads"),
        (lambda i, j: (i >= j) & ((i - j < 8) | (j < 2)), "4 heads"),
        (lambda i, j: (i >= j) & (i - j != 5), "4 heads"),
        (lambda i, j: i * 2 >= j, "4 heads"),
    ],
)
def test_a_large_mask_is_computed_by_its_diagonals(allowed, said):
    found = in_jax(lambda f, x: attend(f, x, mask=allowed(*positions())), "f32[2,4096,8]")
    assert found[0] == f"self-attention, {said}:"


def test_a_learned_probe_that_pools_a_batch_attends_across():
    def forward(self, x):
        x = self.embed(x)
        return self.pool(self.probe.repeat(len(x), 1, 1), x, x, need_weights=False)[0]

    pool, probe = nn.MultiheadAttention(8, 2, batch_first=True), nn.Parameter(torch.zeros(1, 1, 8))
    model = net(forward, embed=nn.Linear(8, 8), pool=pool, probe=probe)
    assert mentions(read(model, modelviz.spec("f32[4,6,8]")), "cross-attention")


def test_a_band_around_a_given_mask_is_a_window():
    """It is wider than the sequence, so the mask's values do not show it."""

    def banded(f, x, mask, reach):
        ones = f.ones_like(mask)
        mask = f.triu(ones, -reach) & f.tril(ones, 20) & mask
        q, k, v = (f.linear(x, 8) for _ in range(3))
        scores = f.where(mask, q @ k.swapaxes(-1, -2), -1e9)
        return f.linear(f.softmax(scores, -1) @ v, 8)

    for reach, is_told in ((20, True), (40, False)):
        found = in_both(partial(banded, reach=reach), "f32[2,6,8]", "bool[2,6,6]")
        assert mentions(found, "window ±20") == is_told


def test_attention_window_by_window_keeps_its_heads():
    def formula(f, x):
        q, k, v = (f.linear(x, 32).reshape(1, 12, 4, 8).swapaxes(1, 2) for _ in range(3))
        parts = zip(*(t.split(6, 2) for t in (q, k, v)), strict=True)
        results = [torch.nn.functional.scaled_dot_product_attention(*part) for part in parts]
        return f.linear(torch.cat(results, 2).swapaxes(1, 2).reshape(1, 12, 32), 32)

    found = in_torch(formula, "f32[1,12,32]")
    assert mentions(found, "4 heads") and not mentions(found, "8 heads")


def test_a_key_that_is_written_in_two_halves_has_all_the_heads():
    def formula(f, x):
        q, own, v = (f.linear(x, 4 * n).view(2, 6, 4, n).transpose(1, 2) for n in (4, 2, 4))
        k = own.new_empty(2, 4, 6, 4)
        k[..., :2].copy_(own)
        k[..., 2:].copy_(f.linear(x, 2)[:, None].expand(-1, 4, -1, -1))
        return nn.functional.scaled_dot_product_attention(q, k, v)

    assert mentions(in_torch(formula), "4 heads") and not mentions(in_torch(formula), "key/value")


def test_keys_that_are_mixed_with_their_neighbours_are_of_the_same_sequence():
    def forward(self, x):
        k = self.k(x)
        k = k + self.mix(k.mT).mT
        return nn.functional.scaled_dot_product_attention(self.q(x), k, self.v(x))

    layers = {name: nn.Linear(8, 8) for name in "qkv"}
    found = read(net(forward, mix=nn.Conv1d(8, 8, 3, padding=1, groups=8), **layers), TOKENS)
    assert mentions(found, "attention") and not mentions(found, "cross")


def test_a_layer_for_keys_and_values_is_not_said_to_give_the_queries():
    def formula(f, x):
        k, v = f.split(f.linear(x, 16), 2)
        k = f.concatenate([k[..., 4:], -k[..., :4]], -1)
        return nn.functional.scaled_dot_product_attention(f.tanh(x), k, v)

    assert not mentions(in_torch(formula), "q, k, v")


def test_linear_attention_tells_its_heads_and_its_features():
    def formula(f, x):
        q, k, v = (f.linear(x, 8).reshape(2, 6, 4, 2).swapaxes(1, 2) for _ in "qkv")
        return f.relu(q) @ (f.relu(k).mT @ v)

    assert "linear attention, 4 heads, ReLU features" in in_both(formula)


def test_scores_that_align_two_sequences_both_ways_are_no_attention():
    def formula(f, a, b):
        a, b = f.linear(a, 8), f.linear(b, 8)
        scores = a @ b.mT
        return f.softmax(scores, -1) @ b, f.softmax(scores.mT, -1) @ a

    found = in_both(formula, "f32[2,6,8]", "f32[2,5,8]")
    assert found.count("weighted sum") == 2 and not mentions(found, "attention")
