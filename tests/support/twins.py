"""One formula, traced in PyTorch and in JAX, for the tests of idioms."""

import pytest
from outlines import read
from torch_models import net, torch

import modelviz

hk = pytest.importorskip("haiku")
jax = pytest.importorskip("jax")
jnp = jax.numpy

TOKENS = "f32[2,6,8]"


class InTorch:
    """The functions that a formula may use. Each call of `linear` or `weight` makes a new one."""

    def __init__(self):
        self.made = torch.nn.ParameterList()
        self.count = 0

    def weight(self, *shape):
        self.count += 1
        if self.count > len(self.made):
            self.made.append(torch.zeros(shape))
        return self.made[self.count - 1]

    def linear(self, x, width):
        return torch.nn.functional.linear(x, self.weight(width, x.shape[-1]), self.weight(width))

    def split(self, x, parts):
        return x.chunk(parts, -1)

    def normal(self, shape):
        return torch.randn(shape)

    def top_k(self, x, k):
        return x.topk(k)

    def segment_sum(self, x, index, count):
        return torch.zeros(count, x.shape[1]).index_add(0, index, x)

    def __getattr__(self, name):
        functional = name in ("gelu", "silu", "one_hot", "softplus")
        return getattr(torch.nn.functional if functional else torch, name)


class InJax:
    def __init__(self):
        self.count = 0
        self.top_k, self.rsqrt = jax.lax.top_k, jax.lax.rsqrt
        self.segment_sum = jax.ops.segment_sum

    def weight(self, *shape):
        self.count += 1
        return hk.get_parameter(f"w{self.count}", shape, init=jnp.zeros)

    def linear(self, x, width):
        return hk.Linear(width)(x)

    def split(self, x, parts):
        return jnp.split(x, parts, -1)

    def normal(self, shape):
        return jax.random.normal(hk.next_rng_key(), shape)

    def __getattr__(self, name):
        return getattr(jnp, name, None) or getattr(jax.nn, name)


def in_torch(formula, *specs):
    """The boxes of `formula(functions, *arrays)` as a PyTorch module."""
    functions, specs = InTorch(), [modelviz.spec(text) for text in specs or [TOKENS]]
    formula(functions, *(torch.zeros(s.shape, dtype=getattr(torch, s.dtype)) for s in specs))

    def forward(self, *arrays):
        functions.count = 0
        return formula(functions, *arrays)

    return read(net(forward, made=functions.made), *specs)


def in_jax(formula, *specs):
    specs = [text.replace("i64", "i32") for text in specs or [TOKENS]]
    return read(hk.transform(lambda *arrays: formula(InJax(), *arrays)), *specs)


def in_both(formula, *specs):
    """The boxes, which must be the same in both frameworks."""
    found = in_torch(formula, *specs)
    assert (twin := in_jax(formula, *specs)) == found, (twin, found)
    return found


def mentions(boxes, word):
    return any(word in box for box in boxes)
