import haiku as hk
import jax
import jax.numpy as jnp
import pytest

import modelviz


def under(rows, name):
    """The row of that name, and those directly under it."""
    start = next(place for place, row in enumerate(rows) if row["name"] == name)
    return rows[start], [r for r in rows[start:] if r["nesting"] == rows[start]["nesting"] + 1]


def jax_step():
    def step(params, x):
        grads = jax.grad(lambda p: ((jnp.tanh(x @ p["w"]) @ p["v"]) ** 2).mean())(params)
        return jax.tree.map(lambda p, g: p - 0.1 * g, params, grads)

    return step, {"w": jnp.eye(4), "v": jnp.eye(4)}, jnp.ones((2, 4))


def torch_step():
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.Adam(model.parameters())

    def step(x):
        model(x).square().mean().backward()
        optimizer.step()

    return step, torch.ones(2, 4)


@pytest.mark.parametrize("make", [jax_step, torch_step])
def test_the_times_of_a_train_steps_phases_add_up(make):
    whole, phases = under(modelviz.probe(*make()).summary().rows, "step")
    assert [row["name"] for row in phases] == ["forward", "loss", "backward", "update"]
    assert all(row["seconds"] > 0 for row in phases)
    assert sum(row["seconds"] for row in phases) == pytest.approx(whole["seconds"])


def test_a_fold_has_the_time_of_all_the_calls_and_ops_in_its_copies():
    def net(x):
        for _ in range(4):
            x = jnp.tanh(hk.LayerNorm(-1, True, True)(hk.Linear(4)(x)))
        return x

    whole, [fold] = under(modelviz.probe(net, jnp.ones((2, 4))).summary().rows, "net")
    assert fold["repeat"] == 4
    assert fold["seconds"] == pytest.approx(whole["seconds"])


def test_a_frozen_layer_is_not_said_to_lack_a_gradient():
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Linear(4, 3).requires_grad_(False), torch.nn.Linear(3, 1))
    text = modelviz.probe(lambda x: model(x).sum(), torch.ones(2, 4)).summary().to_markdown()
    assert "Gradient" in text and "frozen" in text and "none" not in text
