"""A JAX trace leaves the user's objects as they were, and finds the arrays in them."""

import functools
import random
from types import SimpleNamespace

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import flows, titles

import modelviz

X = jnp.ones((2, 4))
WRAPS = [lambda f: f, hk.transform]


class Box:
    def __init__(self, **parts):
        vars(self).update(parts)


@pytest.mark.parametrize("wrap", WRAPS)
def test_counters_caches_and_keys(wrap):
    state, keys = Box(calls=0, table=None, log=[]), hk.PRNGSequence(0)
    ramp = functools.cache(lambda size: jnp.arange(size) * 2)

    def model(x):
        state.calls += 1
        if state.table is None:
            state.table = jnp.arange(4.0) + 1
        state.log.append(x)
        return x * state.table * ramp(4) + jax.random.normal(next(keys), (4,))

    modelviz.trace(wrap(model), X)
    assert vars(state) == {"calls": 0, "table": None, "log": []}
    assert ramp(4).tolist() == [0, 2, 4, 6]
    assert (next(keys) == next(hk.PRNGSequence(0))).all()


def test_the_global_generators_are_seeded_and_put_back():
    def model(x):
        return x * np.random.rand() * random.random()

    before = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    first = modelviz.trace(model, X)
    assert before == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    )
    random.random()
    assert not modelviz.diff(first, modelviz.trace(model, X))


def test_an_iterator_is_refused_only_if_the_call_can_read_it():
    class Trainer:
        def __init__(self):
            self.batches = iter([X])

        def fetch(self):
            return next(self.batches)

        def step(self, x):
            return self.predict(x) + self.fetch()

        def predict(self, x):
            return jnp.tanh(x)

    trainer = Trainer()
    modelviz.trace(trainer.predict, X)
    with pytest.raises(modelviz.ModelvizError, match="iterator 'batches'"):
        modelviz.trace(trainer.step, X)
    assert len(list(trainer.batches)) == 1


@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize("holder", [Box, SimpleNamespace])
def test_arrays_in_plain_objects_are_inputs_and_outputs(wrap, holder):
    model = wrap(lambda batch: holder(y=jnp.tanh(batch.a), z=batch.b * 2, given=X))
    graph = modelviz.trace(model, holder(a=X + 1, b=jnp.ones(3))).graph
    assert (titles(graph, "input"), titles(graph, "output")) == (["batch.a", "batch.b"], ["y", "z"])
    assert flows(graph, "batch.a", "y") and not flows(graph, "batch.a", "z")


def test_a_result_that_hides_its_arrays_gets_a_remark():
    assert "generator" in modelviz.trace(lambda x: (row * 2 for row in x), X).graph.remark
