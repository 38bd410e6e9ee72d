import haiku as hk
import jax
import jax.numpy as jnp
import pytest

import modelviz


class Block(hk.Module):
    def __call__(self, x, gain):
        return x + jnp.exp(hk.Linear(4, w_init=hk.initializers.Identity(gain), name="mix")(x))


def _net(x, gains):
    unused = hk.Linear(4, name="idle")(x)
    for number, gain in enumerate(gains):
        x = Block(name=f"block_{number}")(x, gain)
    return (hk.Linear(4, name="head")(x) + jax.lax.stop_gradient(unused)).mean()


@pytest.fixture(scope="session")
def healthy():
    return modelviz.probe(lambda x: _net(x, [0.1] * 6), modelviz.spec("f32[2,4]"))


@pytest.fixture(scope="session")
def broken():
    """The fourth of six blocks overflows."""
    return modelviz.probe(lambda x: _net(x, [0.1, 0.2, 0.3, 99, 1, 1]), modelviz.spec("f32[2,4]"))
