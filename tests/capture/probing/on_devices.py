"""Probes models on four devices. test_jax_devices.py runs it, since JAX counts them only once."""

import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import modelviz

MESH = Mesh(np.array(jax.devices()).reshape(2, 2), ("data", "model"))
X = jax.random.normal(jax.random.key(0), (8, 4))
NET = nn.Sequential([nn.Dense(6), nn.relu, nn.Dense(2)])
PARAMS = NET.init(jax.random.key(1), X)


def mapped(function, out=P("data"), **options):  # noqa: B008
    return jax.shard_map(function, mesh=MESH, in_specs=(P(), P("data")), out_specs=out, **options)


def rows(function):
    document = json.loads(modelviz.probe(function, PARAMS, X).to_bytes("json"))
    assert document["cause"] is None
    return {row["path"]: row for row in document["rows"]}


def loss(params, x):
    return (NET.apply(params, x) ** 2).mean()


def mean_loss(params, x):
    return jax.lax.pmean(loss(params, x), "data")


def values():
    for function in (
        mapped(NET.apply),
        jax.jit(mapped(NET.apply, check_vma=False)),
        mapped(NET.apply, axis_names={"data"}),
        lambda params, x: jax.pmap(NET.apply, in_axes=(None, 0))(params, x.reshape(4, 2, 4)),
    ):
        last = rows(function)["layers_2"]
        assert last["std"] == pytest.approx(float(NET.apply(PARAMS, X).std()), rel=1e-4)
        assert last["seconds"] > 0


def gradients():
    own = jax.tree.leaves(jax.grad(loss)(PARAMS, X)["params"]["layers_0"])
    wanted = pytest.approx(float(sum((part**2).sum() for part in own) ** 0.5), rel=1e-4)
    whole = mapped(mean_loss, P())
    for function in (whole, jax.grad(whole), mapped(jax.grad(mean_loss), P())):
        assert rows(function)["layers_0"]["grad_norm"] == wanted


def causes():
    def on_one_device(params, x):
        y = jnp.where(x > 9, jnp.sqrt(-1 - x * x), x)
        y = jnp.log(abs(y) * jax.lax.axis_index("data"))
        return jax.lax.psum(NET.apply(params, y), "data")

    cause = modelviz.probe(mapped(on_one_device, P()), PARAMS, X).cause
    assert (cause["op"], cause["operands"][0]["min"]) == ("log", 0)
    in_gradient = mapped(lambda params, x: jnp.sqrt(0 * mean_loss(params, x)), P())
    assert (
        "in the gradient comes from within a"
        in modelviz.probe(in_gradient, PARAMS, X).cause["text"]
    )


def control_flow():
    def ways(params, x):
        own = jax.lax.axis_index("data")
        x = jax.lax.cond(own > 0, jnp.sin, jnp.cos, x)
        x = jax.lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] * 2), (own, x))[1]
        return NET.apply(params, jax.lax.scan(lambda c, row: (c + row, c), x[0], x)[1])

    wanted = float(jax.jit(mapped(ways))(PARAMS, X).std())
    assert rows(mapped(ways))["layers_2"]["std"] == pytest.approx(wanted, rel=1e-4)


def meshes():
    explicit = jax.make_mesh((4,), ("data",), (jax.sharding.AxisType.Explicit,))
    blank = jax.ShapeDtypeStruct(X.shape, X.dtype, sharding=jax.NamedSharding(explicit, P("data")))
    negated = jax.shard_map(lambda x: jnp.log(-x), mesh=explicit, out_specs=P("data"))
    assert modelviz.probe(negated, blank).cause["op"] == "log"
    abstract = jax.shard_map(jnp.sin, mesh=MESH.abstract_mesh, in_specs=P(), out_specs=P())
    with pytest.raises(modelviz.ModelvizError, match="device_count=4"):
        modelviz.probe(abstract, X)


for check in (values, gradients, causes, control_flow, meshes):
    check()
