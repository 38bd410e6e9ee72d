"""Blocks of different widths share a panel only if their numbers agree, or follow the widths."""

import haiku as hk
import jax
import jax.numpy as jnp
import pytest

import modelviz

WIDTHS = (16, 64, 256, 100)
ROOTS = tuple(width**-0.5 for width in WIDTHS)


def last_is_like_first(diagram):
    outline = diagram._outline
    first, *_, last = (b for b in outline.root.walk() if b.type == "Block")
    return outline.patterns.of(first) == outline.patterns.of(last)


def in_haiku(mix, numbers):
    class Block(hk.Module):
        def __call__(self, x, width, number):
            x = hk.LayerNorm(-1, True, True)(hk.Linear(width)(x))
            return x + mix(*(hk.Linear(width)(x) for _ in "qkv"), number)

    def net(x):
        for width, number in zip(WIDTHS, numbers, strict=True):
            x = Block()(x, width, number)
        return x

    return modelviz.trace(net, modelviz.spec("f32[5,1,8]"))


def in_pytorch(mix, numbers):
    nn = pytest.importorskip("torch").nn

    class Block(nn.Module):
        def __init__(self, given, width, number):
            super().__init__()
            self.widen, self.number = nn.Linear(given, width), number
            self.q, self.k, self.v = (nn.Linear(width, width) for _ in "qkv")

        def forward(self, x):
            x = self.widen(x)
            return x + mix(self.q(x), self.k(x), self.v(x), self.number)

    model = nn.Sequential(*map(Block, (8, *WIDTHS), WIDTHS, numbers))
    return modelviz.trace(model, modelviz.spec("f32[1,5,8]"))


def fused(q, k, v, scale):
    import torch

    return torch.nn.functional.scaled_dot_product_attention(q, k, v, scale=scale)


CASES = {
    "written out": (in_pytorch, lambda q, k, v, c: (q @ k.mT * c).softmax(-1) @ v, ROOTS),
    "fused": (in_pytorch, fused, ROOTS),
    "threshold": (in_pytorch, lambda q, k, v, c: k.where(q > c, v), (0.3,) * 4),
    "jax call": (in_haiku, lambda *a: jax.nn.dot_product_attention(*a[:3], scale=a[3]), ROOTS),
    "jax root": (in_haiku, lambda q, k, v, c: q * k * v / jnp.sqrt(float(c)), WIDTHS),
    "jax threshold": (in_haiku, lambda q, k, v, c: jnp.where(q > c, k, v), (0.3,) * 4),
}


@pytest.mark.parametrize("case", CASES)
def test_a_block_with_a_number_of_its_own_is_told_apart(case):
    traced, mix, numbers = CASES[case]
    assert last_is_like_first(traced(mix, numbers))
    assert not last_is_like_first(traced(mix, (*numbers[:-1], 3.0)))


def test_a_fixed_scale_that_suits_one_width_by_chance_parts_no_blocks():
    traced, mix, _ = CASES["written out"]
    assert last_is_like_first(traced(mix, (ROOTS[0],) * 4))


def test_a_scale_that_suits_only_another_blocks_width_is_told_apart():
    traced, mix, _ = CASES["written out"]
    assert not last_is_like_first(traced(mix, (*ROOTS[:-1], ROOTS[1])))
