"""A Flax train step whose model has stages and batch norms, as the ImageNet examples do."""

from typing import Any

import pytest
from drawn import labels
from truth import untruths

import modelviz

nn, optax = pytest.importorskip("flax.linen"), pytest.importorskip("optax")
jax = pytest.importorskip("jax")
train_state = pytest.importorskip("flax.training.train_state")


class Block(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x):
        y = x
        for _ in range(2):
            y = nn.relu(nn.BatchNorm(use_running_average=False)(nn.Conv(self.width, (3, 3))(y)))
        return y + (x if x.shape == y.shape else nn.Conv(self.width, (1, 1))(x))


class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        for width in (8, 8, 8, 16, 16, 16, 16):
            x = Block(width)(x)
        return x.mean((1, 2))


class State(train_state.TrainState):
    batch_stats: Any


def step(state, x):
    def loss(params):
        variables = {"params": params, "batch_stats": state.batch_stats}
        y, new = state.apply_fn(variables, x, mutable=["batch_stats"])
        return (y**2).mean(), new

    (value, new), grads = jax.value_and_grad(loss, has_aux=True)(state.params)
    return state.apply_gradients(grads=grads, **new), value


def traced(step):
    x = jax.numpy.ones((2, 8, 8, 3))
    variables = Net().init(jax.random.key(0), x)
    state = State.create(apply_fn=Net().apply, tx=optax.sgd(0.1, 0.9), **variables)
    return modelviz.trace(step, state, x)


@pytest.fixture(scope="module")
def diagram():
    return traced(step)


def test_the_returned_statistics_leave_each_layer_one_box(diagram):
    assert not [*untruths(diagram)]
    assert "Conv 3×3, C · BN · ReLU" in "\n".join(labels(diagram))
    assert any(label.startswith("state\n") for label in labels(diagram))


def test_a_stage_has_the_count_that_it_has_without_a_backward_pass(diagram):
    titles = [box.title for box in diagram._view.panels[0].content.boxes()]
    assert [title for title in titles if "Block" in title] == ["Block ×3", "Block ×4"]


def test_a_diff_still_sees_which_statistics_are_returned(diagram):
    def swapping(state, x):
        new, value = step(state, x)
        stats = new.batch_stats
        stats = stats | {"Block_1": stats["Block_2"], "Block_2": stats["Block_1"]}
        return new.replace(batch_stats=stats), value

    assert "returns" in str(modelviz.diff(diagram, traced(swapping)))
