"""Saves the traces of models in which no two blocks are equal: `python wiring.py NAME...`."""

import sys

import haiku as hk
import jax
import jax.numpy as jnp

import modelviz


class DenseLayer(hk.Module):
    def __call__(self, earlier):
        x = jnp.concatenate(earlier, -1)
        for width, kernel in ((128, 1), (32, 3)):
            x = hk.Conv2D(width, kernel, with_bias=False)(jax.nn.relu(_norm(x)))
        return x


class DenseBlock(hk.Module):
    def __call__(self, x, layers):
        earlier = [x]
        for _ in range(layers):
            earlier.append(DenseLayer()(earlier))
        return jnp.concatenate(earlier, -1)


def _norm(x):
    return hk.BatchNorm(True, True, 0.9)(x, is_training=True)


def densenet121(x):
    x = hk.Conv2D(64, 7, 2, with_bias=False)(x)
    x = hk.max_pool(jax.nn.relu(_norm(x)), (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    for layers in (6, 12, 24):
        x = jax.nn.relu(_norm(DenseBlock()(x, layers)))
        x = hk.Conv2D(x.shape[-1] // 2, 1, with_bias=False)(x)
        x = hk.avg_pool(x, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return hk.Linear(1000)(jax.nn.relu(_norm(DenseBlock()(x, 16))).mean((1, 2)))


def dense(x, layers):
    earlier = [x]
    for _ in range(layers):
        earlier.append(jax.nn.relu(hk.Linear(8)(jnp.concatenate(earlier, -1))))
    return jnp.concatenate(earlier, -1)


def unequal(x):
    for width in range(16, 1016):
        x = x + hk.nets.MLP([width, 8])(x)
    return x


VECTORS, IMAGES = modelviz.spec("f32[2,8]"), modelviz.spec("f32[1,224,224,3]")
MODELS = {
    "dense20": (dense, VECTORS, 20),
    "dense200": (dense, VECTORS, 200),
    "densenet121": (densenet121, IMAGES),
    "unequal": (unequal, VECTORS),
}

if __name__ == "__main__":
    for name in sys.argv[1:]:
        modelviz.trace(*MODELS[name]).save(f"{name}.json")
