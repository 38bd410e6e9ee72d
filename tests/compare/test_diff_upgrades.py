"""Traces of one model are the same, whichever release of JAX or of modelviz made them."""

from dataclasses import replace

import jax
import pytest
from fixtures import exec_models
from fixtures.upgrade_models import MODELS, TRACES, X

import modelviz


@pytest.mark.parametrize("model", MODELS)
def test_a_trace_from_each_release_equals_a_fresh_one(model):
    saved, fresh = sorted(TRACES.glob(f"*/{model.__name__}.json")), model()
    assert len(saved) > 1
    for path in saved:
        assert modelviz.diff(path, fresh).changes == (), path
        assert modelviz.diff(fresh, path).changes == (), path
        assert modelviz.diff(saved[0], path).changes == (), path


@pytest.mark.parametrize("name", exec_models.NAMES)
def test_an_older_trace_of_code_without_a_file_equals_its_model(name):
    older, fresh = exec_models.TRACES / f"{name}.json", exec_models.traced(name)
    assert modelviz.diff(older, fresh).changes == ()
    assert modelviz.diff(fresh, older).changes == ()


@pytest.mark.parametrize(
    ("edited", "said"),
    [("jnp.tanh(y)", "relu → tanh"), ("jax.nn.relu(jax.nn.relu(y))", "+ added   relu")],
)
def test_such_a_trace_still_shows_a_change(edited, said):
    fresh = exec_models.traced("modules", exec_models.CODE.replace("jax.nn.relu(y)", edited))
    changes = modelviz.diff(exec_models.TRACES / "modules.json", fresh)
    assert len(changes.changes) == 1 and said in str(changes)


def test_a_softmax_of_other_primitives_is_no_change():
    def net(x):
        return jax.nn.softmax(x) * 2

    old, new = modelviz.trace(net, X), modelviz.trace(net, X)
    new.graph.nodes = [
        replace(node, title="exp2", settings=node.settings | {"right": "1.443"}, flops=7)
        if node.title == "exp"
        else node
        for node in new.graph.nodes
    ]
    new.graph.made_with = "jax 9.0.0"
    assert not modelviz.diff(old, new)
    assert "jax 9.0.0" in str(modelviz.diff(old, new))


def test_other_source_lines_are_no_change():
    old = modelviz.trace(lambda x: jax.nn.relu(x) + x, X)
    new = modelviz.trace(lambda x: jax.nn.relu(x) + x, X)
    assert old.graph != new.graph
    assert not modelviz.diff(old, new)
