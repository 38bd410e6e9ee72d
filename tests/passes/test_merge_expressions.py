"""A step is named after the work that the user asked for."""

import jax
import jax.numpy as jnp
from flax import linen
from jax_checks import import_nnx

import modelviz
from modelviz.passes.pipeline import simplified

X = modelviz.spec("f32[3,4]")


def steps(model, *args):
    return list(simplified(modelviz.trace(model, *args).graph).all_nodes())


def test_what_a_gradient_saves_is_no_part_of_the_forward_op():
    found = steps(jax.value_and_grad(lambda x: (jnp.sin(x) ** 3).sum()), X)
    assert next(s.settings for s in found if s.title.startswith("pow")) == {"right": "3"}


def test_a_helper_that_normalises_is_no_reshape():
    assert "rsqrt" in [step.title for step in steps(linen.LayerNorm(), X)]


def test_random_numbers_that_nothing_uses_vanish():
    nnx = import_nnx()
    assert "random" not in [s.kind for s in steps(nnx.bridge.to_linen(nnx.Linear, 4, 8), X)]


def test_random_numbers_that_are_returned_stay():
    found = steps(lambda x: (x, jax.random.normal(jax.random.key(0), (4,))), X)
    assert "random" in [step.kind for step in found]
