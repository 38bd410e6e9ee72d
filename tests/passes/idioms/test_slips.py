"""Mistakes that keep the shapes and most of the wiring. None may look like what was meant."""

import pytest
from outlines import assert_true_to, boxes, read
from torch_models import net, nn, torch
from twins import hk, in_both, in_jax, in_torch, jax, mentions

import modelviz

RESHAPED = "reshape, without a transpose"


def attention(f, x, cut, join):
    q, k, v = (cut(f.linear(x, 8)) for _ in "qkv")
    return f.linear(join(f.softmax(q @ k.mT, -1) @ v).reshape(2, 6, 8), 8)


@pytest.mark.parametrize(("cuts_right", "joins_right", "count"), [(1, 1, 0), (0, 1, 3), (1, 0, 1)])
def test_heads_without_their_transpose(cuts_right, joins_right, count):
    def cut(x):
        return x.reshape(2, 6, 4, 2).swapaxes(1, 2) if cuts_right else x.reshape(2, 4, 6, 2)

    def join(x):
        return x.swapaxes(1, 2) if joins_right else x

    assert in_both(lambda f, x: attention(f, x, cut, join)).count(RESHAPED) == count


@pytest.mark.parametrize(
    ("shape", "is_shown"),
    [((2, 8, 6), True), ((6, 2, 8), False), ((12, 2, 4), False), ((2, 6, 2, 4), False)],
)
def test_a_reshape_in_the_place_of_a_transpose(shape, is_shown):
    found = in_both(lambda f, x: f.linear(f.linear(x, 8).reshape(shape), 3))
    assert (RESHAPED in found) == is_shown


@pytest.mark.parametrize(("equation", "attends"), [("bqk,bkd->bqd", True), ("bqk,bvd->bqd", False)])
def test_an_einsum_that_does_not_pair_weights_with_values(equation, attends):
    def forward(self, x):
        weights = self.drop((self.q(x) @ self.k(x).mT).softmax(-1))
        return torch.einsum(equation, weights, self.v(x))

    layers = {name: nn.Linear(8, 8) for name in "qkv"}
    found = read(net(forward, drop=nn.Dropout(), **layers).eval(), "f32[2,6,8]")
    assert (mentions(found, "attention") or mentions(found, "weighted sum")) == attends


@pytest.mark.parametrize(
    ("norm", "is_norm"),
    [
        (lambda f, x, v: x * f.rsqrt(v), True),
        (lambda f, x, v: x / f.sqrt(v), True),
        (lambda f, x, v: x * (1 / f.sqrt(v)), True),
        (lambda f, x, v: x / f.rsqrt(v), False),
        (lambda f, x, v: f.sqrt(v) / x, False),
    ],
)
def test_a_norm_divides_by_the_root(norm, is_norm):
    def formula(f, x):
        return norm(f, x, (x * x).mean(-1, keepdims=True) + 1e-6)

    assert mentions(in_torch(formula), "RMSNorm") == mentions(in_jax(formula), "RMSNorm") == is_norm


@pytest.mark.parametrize("by_slices", [False, True])
@pytest.mark.parametrize(
    ("swap", "turns"),
    [
        (lambda a, b: [-b, a], True),
        (lambda a, b: [b, -a], True),
        (lambda a, b: [b, a], False),
        (lambda a, b: [-a, b], False),
        (lambda a, b: [-b, -a], False),
    ],
)
def test_a_rotation_swaps_the_halves_and_negates_one(swap, turns, by_slices):
    def formula(f, x):
        q, angles = f.linear(x, 8), f.arange(6.0)[:, None] * f.arange(8.0)
        halves = (q[..., :4], q[..., 4:]) if by_slices else f.split(q, 2)
        return q * f.cos(angles) + f.concatenate(swap(*halves), -1) * f.sin(angles)

    assert mentions(in_torch(formula), "rotary") == mentions(in_jax(formula), "rotary") == turns


@pytest.mark.parametrize(
    ("halves", "turns"),
    [
        (lambda a, b, cos, sin: [a * cos + b * sin, -a * sin + b * cos], True),
        (lambda a, b, cos, sin: [a * cos + b * sin, a * -sin + b * cos], True),
        (lambda a, b, cos, sin: [a * cos + b * sin, a * sin + b * cos], False),
        (lambda a, b, cos, sin: [a * cos - b * sin, a * sin - b * cos], False),
    ],
)
def test_one_of_a_rotations_four_products_is_taken_away(halves, turns):
    def formula(f, x):
        angles = f.arange(6.0)[:, None] * f.arange(4.0)
        return f.concatenate(halves(*f.split(f.linear(x, 8), 2), f.cos(angles), f.sin(angles)), -1)

    assert mentions(in_torch(formula), "rotary") == mentions(in_jax(formula), "rotary") == turns


def experts_box(experts, adds):
    def forward(self, x):
        weights, chosen = self.gate(x).softmax(-1).topk(2)
        result = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            rows, ranks = torch.where(chosen == number)
            made = expert(x[rows]) * weights[rows, ranks, None]
            result[rows] = result[rows] + made if adds else made
        return result

    torch.manual_seed(0)
    model = net(forward, gate=nn.Linear(8, 4), experts=nn.ModuleList(experts))
    return boxes(assert_true_to(modelviz.trace(model, torch.randn(32, 8)).graph))[-1]


def expert():
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))


@pytest.mark.parametrize("adds", [True, False])
def test_experts_that_overwrite_make_no_sum(adds):
    box = experts_box([expert() for _ in range(4)], adds)
    assert box.endswith("weighted sum" if adds else "each overwrites the last")
    assert "same weights" not in box


def test_one_expert_four_times():
    assert "all with the same weights" in experts_box([expert()] * 4, True)


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        (lambda f, x: f.add(x, f.linear(x, 8), alpha=-1), "add, with alpha -1"),
        (lambda f, x: f.div(f.linear(x, 8), 2, rounding_mode="floor"), "÷ 2, and floor"),
    ],
)
def test_the_options_of_a_sum_and_a_quotient(formula, said):
    assert in_torch(formula)[-1] == said


def between(step, spec="f32[2,6,8]"):
    """The boxes of a step between two layers, in training."""
    layers = {"first": nn.Linear(8, 8), "last": nn.Linear(8, 3)}
    return read(net(lambda self, x: self.last(step(self.first(x))), **layers), spec)[1:-1]


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (lambda h: h * (torch.rand_like(h) > 0.1) / 0.9, "Dropout, 0.1"),
        (lambda h: h.masked_fill(torch.rand_like(h) < 0.1, 0) / 0.9, "Dropout, 0.1"),
        (lambda h: h * torch.empty(2, 1, 8).bernoulli_(0.9) / 0.9, "Dropout, 0.1, shared mask"),
        (lambda h: h / 0.9 * (0.9 + torch.rand(2, 1, 1)).floor(), "DropPath, 0.1"),
        (lambda h: nn.functional.dropout1d(h, 0.1), "Dropout1d, 0.1"),
        (lambda h: h * (torch.rand_like(h) < 0.1) / 0.9, None),
        (lambda h: h * torch.bernoulli(torch.full_like(h, 0.1)) / 0.9, None),
        (lambda h: h / 0.9 * (0.1 + torch.rand(2, 1, 1)).floor(), None),
    ],
)
def test_dropout_keeps_the_share_that_it_divides_by(step, said):
    assert [box for box in between(step) if "Drop" in box] == [said] * bool(said)


@pytest.mark.parametrize(
    ("share", "keeps_true", "drops"), [(0.9, 1, 1), (0.1, 0, 1), (0.1, 1, 0), (0.9, 0, 0)]
)
def test_the_side_of_a_where_that_dropout_keeps(share, keeps_true, drops):
    def formula(f, x):
        x = f.linear(x, 8)
        mask = jax.random.bernoulli(hk.next_rng_key(), share, x.shape)
        return f.where(mask, x / 0.9, 0) if keeps_true else f.where(mask, 0, x / 0.9)

    assert mentions(in_jax(formula), "Dropout") == drops


@pytest.mark.parametrize(
    ("mix", "is_gru"),
    [
        (lambda z, n, h: (1 - z) * n + z * h, True),
        (lambda z, n, h: h + z * (n - h), True),
        (lambda z, n, h: (z - 1) * n + z * h, False),
        (lambda z, n, h: (1 - z) * n + z * n, False),
        (lambda z, n, h: n + z * (n - h), False),
    ],
)
def test_a_gru_mixes_its_candidate_and_its_state(mix, is_gru):
    def formula(f, x, h):
        z, r = (f.sigmoid(f.linear(x, 4) + f.linear(h, 4)) for _ in "zr")
        return mix(z, f.tanh(f.linear(x, 4) + r * f.linear(h, 4)), h)

    assert mentions(in_torch(formula, "f32[2,8]", "f32[2,4]"), "GRU") == is_gru


@pytest.mark.parametrize("forgets_by", [0, 1])
def test_an_lstm_has_four_gates(forgets_by):
    def formula(f, x, c):
        *gates, g = f.split(f.linear(x, 16), 4)
        i, forget, o = (f.sigmoid(gates[n]) for n in (0, 1, 2))
        return o * f.tanh([i, forget][forgets_by] * c + i * f.tanh(g))

    assert mentions(in_torch(formula, "f32[2,8]", "f32[2,4]"), "LSTM") == forgets_by


@pytest.mark.parametrize(
    ("layer", "said"),
    [
        (nn.LSTM(8, 32, proj_size=12), "LSTM, 32, projected to 12"),
        (nn.GRU(8, 4, 2, dropout=0.5), "GRU, 4, 2 layers, dropout 0.5"),
        (nn.RNN(8, 4, nonlinearity="relu"), "RNN, 4, ReLU"),
    ],
)
def test_the_options_of_a_fused_recurrence(layer, said):
    assert read(net(lambda self, x: self.layer(x)[0], layer=layer), "f32[6,2,8]") == [said]


def test_a_cap_is_not_lost_in_an_activation():
    assert in_jax(lambda f, x: f.minimum(f.relu(x), 20)) == ["ReLU", "min"]


@pytest.mark.parametrize("is_last", [False, True])
def test_where_a_class_token_is(is_last):
    def formula(f, x):
        parts = [f.broadcast_to(f.weight(1, 1, 8), (2, 1, 8)), f.linear(x, 8)]
        return f.concatenate(parts[::-1] if is_last else parts, 1)

    assert in_both(formula)[-1] == "concat class token" + ", at the end" * is_last


def test_a_learned_prompt_is_no_table_of_positions():
    def forward(self, ids):
        return torch.cat([self.prompt(torch.arange(4)).expand(2, -1, -1), self.words(ids)], 1)

    model = net(forward, prompt=nn.Embedding(4, 8), words=nn.Embedding(50, 8))
    assert not mentions(read(model, "i64[2,6]"), "position")


@pytest.mark.parametrize(
    ("passing", "said"),
    [
        (lambda z, h, a, b: z.index_add(0, b, h[a]), ["message passing"]),
        (lambda z, h, a, b: z.index_add(0, b, h[a].relu()), ["message passing, ReLU on each edge"]),
        (lambda z, h, a, b: z.index_reduce(0, b, h[a], "amax"), ["message passing, by max"]),
        (lambda z, h, a, b: z.index_add(0, a, h[a]), []),
    ],
)
def test_what_becomes_of_messages(passing, said):
    def formula(f, x, edges):
        return passing(torch.zeros(5, 4), f.linear(x, 4), edges[0], edges[1])

    assert [box for box in in_torch(formula, "f32[5,8]", "i64[2,12]") if "message" in box] == said


@pytest.mark.parametrize(
    ("spread", "said"),
    [(lambda v: (v / 2).exp(), ""), (torch.exp, ", by log std"), (lambda v: v, ", by std")],
)
def test_what_a_gaussians_spread_is_made_from(spread, said):
    found = in_torch(lambda f, x: f.linear(x, 4) + f.normal((2, 6, 4)) * spread(f.linear(x, 4)))
    assert found[-1] == "sample from a Gaussian" + said


@pytest.mark.parametrize(
    ("choose", "quantizes"),
    [
        (lambda d: d.argmin(1), True),
        (lambda d: (-d).argmax(1), True),
        (lambda d: d.argmax(1), False),
        (lambda d: d.argmin(0), False),
    ],
)
def test_quantization_takes_the_nearest_code(choose, quantizes):
    def forward(self, x):
        return self.codes(choose(torch.cdist(self.first(x), self.codes.weight)))

    model = net(forward, first=nn.Linear(8, 4), codes=nn.Embedding(32, 4))
    assert mentions(read(model, "f32[6,8]"), "quantization") == quantizes


def test_a_half_that_gates_itself_is_no_gated_mlp():
    def formula(f, x):
        half, _ = f.split(f.linear(x, 32), 2)
        return f.linear(f.silu(half) * half, 8)

    assert not mentions(in_torch(formula), "gated")


@pytest.mark.parametrize(
    ("spec", "move"),
    [
        ("f32[6,2,8]", lambda x: x.reshape(6, 8, 2).swapaxes(0, 1)),
        ("f32[1,32,8]", lambda x: x.reshape(1, 8, 32)),
    ],
)
def test_sizes_that_are_equal_by_chance_make_no_false_turn(spec, move):
    assert RESHAPED not in in_both(lambda f, x: f.linear(move(f.linear(x, 8)), 3), spec)
