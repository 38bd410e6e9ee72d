"""A transformer with a fault: its scores grow with depth, and its softmax lacks the usual shift."""

import haiku as hk
import jax
import jax.numpy as jnp

import modelviz

example_inputs = (modelviz.spec("i32[2,16]"),)


class Attention(hk.Module):
    def __call__(self, x):
        batch, length, width = x.shape
        q, k, v = (hk.Linear(width, name=n)(x).reshape(batch, length, 4, -1) for n in "qkv")
        scores = jnp.einsum("bthd,bshd->bhts", q, k) / 4
        scores = jnp.where(jnp.tril(jnp.ones((length, length), bool)), scores, -jnp.inf)
        weights = jnp.exp(scores)
        weights /= weights.sum(-1, keepdims=True)
        mixed = jnp.einsum("bhts,bshd->bthd", weights, v).reshape(x.shape)
        return hk.Linear(width, name="out")(mixed)


class Block(hk.Module):
    def __call__(self, x, gain):
        norm = hk.LayerNorm(-1, True, True, scale_init=hk.initializers.Constant(gain))
        x = x + Attention(name="attn")(norm(x))
        mlp = hk.nets.MLP([256, 64], activation=jax.nn.gelu)
        return x + mlp(hk.LayerNorm(-1, True, True)(x))


def fn(tokens):
    x = hk.Embed(100, 64)(tokens)
    for i in range(12):
        x = Block(name=f"block_{i}")(x, gain=0.3 * 1.5**i)
    return hk.Linear(100, name="head")(x)
