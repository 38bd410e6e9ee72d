"""Mistakes that keep the shapes and most of the wiring. None may look like what was meant."""

import pytest
from outlines import assert_true_to, boxes, read
from torch_models import net, nn, torch
from twins import in_both, in_jax, in_torch, mentions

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
    [((2, 8, 6), True), ((6, 2, 8), True), ((12, 2, 4), False), ((2, 6, 2, 4), False)],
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
