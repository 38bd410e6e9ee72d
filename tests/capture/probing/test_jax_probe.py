"""Each number is held against one computed by hand."""

import json

import equinox as eqx
import flax.linen as nn
import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from jax_checks import import_nnx
from older import nnx_update

import modelviz
from modelviz.capture.jax.probing.reduction import stats_of

X = jax.random.normal(jax.random.key(1), (5, 4))


def probed(*args, **kwargs):
    return json.loads(modelviz.probe(*args, **kwargs).to_bytes("json"))


def row(document, path):
    [found] = [row for row in document["rows"] if row["path"] == path]
    return found


def assert_tells_of(found, array):
    array = np.asarray(array, np.float64)
    wanted = array.mean(), array.std(), array.min(), array.max(), (array == 0).mean()
    told = [found[key] for key in ("mean", "std", "min", "max", "zeros")]
    assert told == pytest.approx(wanted, rel=1e-4, abs=1e-6)
    assert found["nonfinite"] == 0
    assert found["seconds"] > 0


def norm(tree):
    return pytest.approx(float(jnp.linalg.norm(ravel_pytree(tree)[0])), rel=1e-4)


def mlp(x):
    return hk.nets.MLP([4, 4], activate_final=True)(x)


def test_haiku_starts_from_seed_zero():
    net = hk.transform(mlp)
    params, document = net.init(jax.random.PRNGKey(0), X), probed(mlp, X)
    assert [r["path"] for r in document["rows"]] == ["mlp", "mlp/~/linear_0", "mlp/~/linear_1"]
    assert_tells_of(row(document, "mlp"), net.apply(params, None, X))
    assert_tells_of(row(document, "mlp/~/linear_0"), X @ params["mlp/~/linear_0"]["w"])
    assert (document["cause"], document["made_up"]) == (None, ["(weights)"])


def test_weights_that_are_passed_are_used():
    net = hk.transform(mlp)
    params = net.init(jax.random.key(7), X)
    document = probed(jax.jit(net.apply), params, None, X)
    assert_tells_of(row(document, "mlp"), net.apply(params, None, X))
    assert document["made_up"] == []


def test_a_fresh_batch_norm_does_not_blow_up_in_inference():
    def deep(x):
        for _ in range(20):
            x = hk.BatchNorm(True, True, 0.9)(x, is_training=False)
        return x

    assert row(probed(deep, X), "batch_norm_19")["std"] == pytest.approx(1, rel=0.01)


class Linen(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(4, name="b")(nn.relu(nn.Dense(4, name="a")(x)))


def test_linen():
    model = Linen()
    variables = model.init({"params": jax.random.key(0)}, X)
    _, seen = model.apply(variables, X, capture_intermediates=True)
    for document in probed(model, X), probed(model.apply, variables, X):
        assert_tells_of(row(document, "a"), seen["intermediates"]["a"]["__call__"][0])


def nnx_class():
    nnx = import_nnx()

    class Nnx(nnx.Module):
        def __init__(self, rngs):
            self.a, self.norm = nnx.Linear(4, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs)
            self.drop = nnx.Dropout(0.5, rngs=rngs)

        def __call__(self, x):
            return self.drop(self.norm(self.a(x)))

    return Nnx


def test_an_nnx_train_step_leaves_the_model_and_its_optimizer():
    nnx, Nnx = import_nnx(), nnx_class()
    model = Nnx(nnx.Rngs(3))
    optimizer = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)

    def loss(model):
        return (model.a(X) ** 2).mean() + 0 * model(X).sum()

    def step(model, optimizer):
        nnx_update(optimizer, model, nnx.grad(loss)(model))

    def state():
        leaves = jax.tree.leaves(nnx.state((model, optimizer)))
        return [str(leaf) for leaf in leaves]

    before, document = state(), probed(step, model, optimizer)
    assert state() == before
    first = next(row for row in document["rows"] if row["path"] == "a")
    assert_tells_of(first, model.a(X))
    assert first["grad_norm"] == norm(nnx.grad(loss)(nnx.clone(model))["a"])


def test_a_class_is_built_from_a_seed():
    nnx, Nnx = import_nnx(), nnx_class()
    document = probed(Nnx, X)
    assert_tells_of(row(document, "a"), Nnx(nnx.Rngs(0)).a(X))
    assert document["made_up"] == ["(weights)"]


def test_equinox_under_vmap_tells_of_the_whole_batch():
    model = eqx.nn.MLP(4, 4, 4, 1, key=jax.random.key(2))

    def loss(model, x):
        return jax.vmap(model)(x).sum()

    wanted = eqx.filter_grad(loss)(model, X)
    for target in loss, eqx.filter_jit(eqx.filter_grad(loss)):
        found = row(probed(target, model, X), "layers.0")
        assert_tells_of(found, jax.vmap(model.layers[0])(X))
        assert found["grad_norm"] == norm(wanted.layers[0])


def layer(w, x):
    return jnp.tanh(x @ w)


def stack(params, x, reverse=False):
    x, _ = jax.lax.scan(lambda x, w: (layer(w, x), None), x, params["w"], reverse=reverse)
    return (x**2).sum()


STACK = {"w": jax.random.normal(jax.random.key(2), (3, 4, 4))}


@pytest.mark.parametrize("target", [stack, jax.grad(stack), jax.jit(jax.value_and_grad(stack))])
def test_each_round_of_a_scan_has_its_values_and_its_gradient(target):
    rows, x = probed(target, STACK, X)["rows"], X
    assert [found["round"] for found in rows] == [[0], [1], [2]]
    gradients = jax.grad(stack)(STACK, X)["w"]
    for found, w, gradient in zip(rows, STACK["w"], gradients, strict=True):
        assert_tells_of(found, x := layer(w, x))
        assert found["grad_norm"] == norm(gradient)


def test_a_scan_in_reverse_is_told_in_the_order_it_ran():
    rows = probed(stack, STACK, X, reverse=True)["rows"]
    assert [found["round"] for found in rows] == [[2], [1], [0]]
    assert_tells_of(rows[0], layer(STACK["w"][2], X))


def test_a_while_loop_under_vmap_and_a_cond_give_the_plain_results():
    def grow(x):
        return 2 * x + 1

    def net(x):
        x = jax.vmap(lambda x: jax.lax.while_loop(lambda x: x.sum() < 9, grow, abs(x)))(x)
        return jax.lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x)

    total = modelviz.probe(net, X).summary().rows[0]
    assert_tells_of(total, net(X))


def test_a_custom_rule_decides_the_gradient_and_a_stopped_weight_gets_none():
    @jax.custom_vjp
    def rounded(x):
        return jnp.round(x)

    rounded.defvjp(lambda x: (rounded(x), None), lambda _, g: (3 * g,))

    def net(x):
        fixed = jax.lax.stop_gradient(hk.Linear(4, name="fixed")(x))
        return rounded(hk.Linear(4, name="free")(fixed)).sum()

    pair = hk.transform(net)
    wanted = jax.grad(pair.apply)(pair.init(jax.random.key(0), X), None, X)
    diagram = modelviz.probe(net, X)
    document = json.loads(diagram.to_bytes("json"))
    assert row(document, "free")["grad_norm"] == norm(wanted["free"])
    assert row(document, "fixed")["grad_norm"] is None
    assert "No gradient reaches 2 of 4 weights" in diagram.summary().to_text()


def test_an_axis_that_nothing_binds_has_size_one():
    def net(x):
        return hk.BatchNorm(True, True, 0.9, cross_replica_axis="i")(x, is_training=True)

    assert probed(net, X)["rows"][0]["std"] == pytest.approx(1, rel=1e-3)


def test_a_model_that_is_too_large_is_refused_before_it_is_built():
    def huge(x):
        return hk.Linear(1 << 36)(x)

    with pytest.raises(modelviz.ModelvizError, match="MODELVIZ_MEMORY_LIMIT"):
        modelviz.probe(huge, X)


def test_a_loop_that_is_too_long_is_refused_at_once():
    def long(x):
        return jax.lax.scan(lambda x, _: (x + 1, None), x, length=10**7)[0]

    with pytest.raises(modelviz.ModelvizError, match="fewer rounds"):
        modelviz.probe(long, X)


def test_made_up_tokens_differ_and_stay_in_their_table():
    def net(tokens):
        return hk.Embed(50, 4)(tokens)

    first, again = (probed(net, modelviz.spec("i32[2,9]")) for _ in range(2))
    assert first["made_up"] == ["(weights)", "tokens"]
    assert first["cause"] is None
    assert first["rows"][0]["std"] == again["rows"][0]["std"]


@pytest.mark.parametrize(
    "array",
    [
        np.random.default_rng(0).normal(1e4, 0.1, 200_000).astype("float32"),
        np.random.default_rng(0).normal(0, 1e30, 70_000).astype("float32"),
        np.random.default_rng(0).normal(0, 1e-30, 100).astype("float32"),
        np.random.default_rng(0).normal(0, 1e300, 100),
        np.random.default_rng(0).normal(300, 50, 100).astype(jnp.bfloat16),
        np.arange(100) % 3 == 0,
    ],
)
def test_statistics_hold_for_extreme_values(array):
    exact, stats = array.astype(np.longdouble), stats_of(array)
    assert (stats.mean, stats.std) == pytest.approx((exact.mean(), exact.std()), rel=1e-3, abs=0)


def test_statistics_are_of_the_finite_values():
    stats = stats_of(np.array([1, 3, 0, np.nan, np.inf, -np.inf, -np.inf], "float32"))
    assert (stats.min, stats.max, stats.zeros) == (0, 3, 1)
    assert (stats.nans, stats.highs, stats.lows) == (1, 1, 2)


def test_an_array_is_written_over_only_when_nothing_reads_it_again():
    class Same(hk.Module):
        def __call__(self, x):
            return x

    def net(x):
        kept = x + 1
        spent = jnp.tanh(Same()(kept * 2) - 3) * 2
        twice, shared = x * 3, x * 5
        view = jax.lax.stop_gradient(shared)
        return spent + kept, Same()(twice) * twice, shared + 1, view - 1, Same()(x) + 2

    x = jax.random.normal(jax.random.key(0), (512, 512))
    diagram = modelviz.probe(net, x)
    ends = [node for node in diagram.graph.nodes if node.kind == "output"]
    told = [diagram._model.overlay.readings.runs[end.id][0].stats.std for end in ends]
    wanted = [float(y.std()) for y in hk.transform(net).apply({}, None, x)]
    assert told == pytest.approx(wanted, rel=1e-4)
    assert not x.is_deleted()
