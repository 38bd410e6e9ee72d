"""The loss, the backward pass and the optimizer of a train step."""

import pytest
from outlines import assert_true_to, read
from torch_models import nn, torch
from twins import hk, jax, jnp

import modelviz

optax = pytest.importorskip("optax")


def test_in_pytorch():
    model = nn.Linear(8, 4)
    optimizer = torch.optim.AdamW(model.parameters())

    def step(x, labels):
        loss = nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    found = read(step, "f32[2,8]", "i64[2]")
    assert found == ["Linear, 4", "cross-entropy", "backward pass", "AdamW"]


def boxes_in_jax(optimizer, loss):
    model = hk.without_apply_rng(hk.transform(lambda x: hk.Linear(4)(x)))
    params = model.init(jax.random.key(0), jnp.zeros((2, 8)))

    def step(params, state, x, y):
        grads = jax.grad(lambda params: loss(model.apply(params, x), y).mean())(params)
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state

    return read(step, params, optimizer.init(params), "f32[2,8]", "f32[2,4]")


@pytest.mark.parametrize(
    ("optimizer", "name"),
    [
        (optax.sgd(0.1), "SGD"),
        (optax.sgd(0.1, 0.9), "SGD with momentum"),
        (optax.adam(0.1), "Adam"),
        (optax.chain(optax.clip_by_global_norm(1), optax.adamw(0.1)), "clip by norm · AdamW"),
        (optax.lamb(0.1), "LAMB"),
        (optax.lars(0.1), "LARS"),
        (optax.adafactor(0.1), "Adafactor"),
        (optax.lion(0.1), "Lion"),
        (optax.adabelief(0.1), "AdaBelief"),
        (optax.adagrad(0.1), "Adagrad"),
        (optax.yogi(0.1), "yogi"),
    ],
)
def test_an_optimizer_is_named_only_if_its_ops_leave_no_doubt(optimizer, name):
    found = boxes_in_jax(optimizer, optax.softmax_cross_entropy)
    assert found == ["Linear, 4", "cross-entropy", "backward pass", name]


@pytest.mark.parametrize(
    ("loss", "said"),
    [
        (lambda x, y: -(jax.nn.log_softmax(x) * y).sum(-1), "cross-entropy"),
        (lambda x, y: (x - y) ** 2, "squared error"),
        (lambda x, y: (x - y) ** 4, "loss"),
        (lambda x, y: -jax.nn.log_softmax(x @ x.T) * jnp.eye(2), "cross-entropy of similarities"),
        (lambda x, y: optax.l2_loss(x, y) + jnp.abs(x), "loss, including squared error"),
    ],
)
def test_a_loss_is_named_if_it_has_one_term(loss, said):
    assert boxes_in_jax(optax.sgd(0.1), loss)[1] == said


@pytest.mark.parametrize(("rule", "name"), [(lambda g: -0.1 * g, "SGD"), (jnp.sign, "optimizer")])
def test_an_update_that_is_written_out(rule, name):
    own = optax.GradientTransformation(lambda _: (), lambda g, *_: (jax.tree.map(rule, g), ()))
    assert boxes_in_jax(own, optax.l2_loss)[-1] == name


def test_the_results_are_named_by_what_made_them():
    model, optimizer = hk.transform(lambda x: hk.Linear(4)(x)), optax.adam(0.1)
    params = model.init(jax.random.key(0), jnp.zeros((2, 8)))

    def step(params, state, x):
        loss, grads = jax.value_and_grad(lambda p: (model.apply(p, None, x) ** 2).mean())(params)
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, loss, grads

    traced = modelviz.trace(step, params, optimizer.init(params), modelviz.spec("f32[2,8]")).graph
    results = [step.title for step in assert_true_to(traced).nodes if step.kind == "output"]
    assert {title.split(".")[0] for title in results} == {"params", "opt_state", "loss", "output"}
