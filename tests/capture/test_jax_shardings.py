"""Where the weights of each JAX framework lie. The mesh is abstract, so one device serves."""

import equinox as eqx
import flax.linen as nn
import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jax_checks import import_nnx
from older import skip_before

import modelviz
from modelviz.capture import adapters
from modelviz.ir.graph import Sharding

skip_before("jax", "0.10")
AxisType, use_abstract_mesh = jax.sharding.AxisType, jax.sharding.use_abstract_mesh

AXES = {"data": 2, "model": 4}
MESH = AbstractMesh((2, 4), ("data", "model"), (AxisType.Auto,) * 2)
EXPLICIT = AbstractMesh((2, 4), ("data", "model"), (AxisType.Explicit,) * 2)
COLUMNS = NamedSharding(MESH, P(None, "model"))
BY_COLUMNS = Sharding(AXES, "P(None, 'model')", modelviz.spec("f32[16,4]"))
ZEROS = nn.initializers.zeros


def struct(*shape, sharding=None):
    return jax.ShapeDtypeStruct(shape, "float32", sharding=sharding)


X, W = struct(8, 16), struct(16, 16)


def shardings(model, *args, kind="param"):
    nodes = modelviz.trace(model, *args).graph.all_nodes()
    return [node.sharding for node in nodes if node.kind == kind and node.sharding]


def product(params, x):
    return x @ params["w"]


def constrained(w):
    return jax.lax.with_sharding_constraint(w, COLUMNS)


@pytest.mark.parametrize(
    "model",
    [
        jax.jit(product, in_shardings=(COLUMNS, None)),
        jax.shard_map(product, mesh=MESH, in_specs=(COLUMNS.spec, P()), out_specs=COLUMNS.spec),
        lambda params, x: x @ constrained(params["w"]),
        lambda params, x: x @ constrained(params["w"].astype("bfloat16")),
    ],
)
def test_a_weight_lies_where_the_function_first_puts_it(model):
    assert shardings(model, {"w": W}, X) == [BY_COLUMNS]


def test_its_own_sharding_comes_first_and_that_of_a_result_is_not_its():
    given = {"w": struct(16, 16, sharding=NamedSharding(MESH, P(("data", "model"))))}
    [found] = shardings(lambda params, x: x @ constrained(params["w"]), given, X)
    assert (found.placement, found.shard) == ("P(('data', 'model'), None)", "f32[2,16]")
    assert shardings(lambda params, x: x @ constrained(params["w"].T), {"w": W}, X) == []


def test_explicit_axes():
    def model(params, x):
        return x @ jax.sharding.reshard(params["w"], COLUMNS.spec)

    with use_abstract_mesh(EXPLICIT):
        assert shardings(model, {"w": W}, X) == [BY_COLUMNS]


def test_real_arrays_given_closed_over_or_put():
    named = NamedSharding(jax.sharding.Mesh(jax.devices()[:1], "d"), P("d"))
    plain = jnp.ones((16, 16))
    params = {"w": jax.device_put(plain, named)}
    expected = [Sharding({"d": 1}, "P('d', None)", modelviz.spec("f32[16,16]"))]
    assert shardings(product, params, X) == shardings(lambda x: product(params, x), X) == expected
    assert shardings(lambda x: jax.device_put(x, named) * 2, plain, kind="input") == expected
    assert shardings(product, {"w": plain}, X) == []


def test_the_largest_shard_of_a_slice_of_a_stack():
    def model(params, x):
        return jax.lax.scan(lambda x, w: ((x @ constrained(w))[:, :16], None), x, params["w"])[0]

    [found] = shardings(model, {"w": struct(3, 16, 18)}, X)
    assert (found.placement, found.shard) == ("P(None, None, 'model')", "f32[3,16,5]")


def test_linen_names_find_their_mesh():
    model = nn.Dense(16, kernel_init=nn.with_partitioning(ZEROS, (None, "model")))
    with use_abstract_mesh(MESH):
        assert shardings(model, X) == [BY_COLUMNS]
    assert shardings(model, struct(8, 16, sharding=NamedSharding(MESH, P("data")))) == [BY_COLUMNS]
    assert shardings(model, X) == [Sharding({}, "P(None, 'model')", modelviz.spec("f32[16,16]"))]


def test_linen_logical_names_follow_their_rules():
    model = nn.Dense(16, kernel_init=nn.with_logical_partitioning(ZEROS, ("embed", "mlp")))
    with use_abstract_mesh(MESH), nn.logical_axis_rules([("mlp", "model")]):
        assert shardings(model, X) == [BY_COLUMNS]


def built(make):
    """As the command builds a class or a factory: on shapes alone."""
    return adapters.build(make)


def test_nnx_with_a_mesh_only_while_it_is_built():
    nnx = import_nnx()

    def make():
        init = nnx.with_partitioning(ZEROS, (None, "model"))
        with use_abstract_mesh(MESH):
            return nnx.Linear(16, 16, kernel_init=init, rngs=nnx.Rngs(0))

    assert shardings(built(make), X) == [BY_COLUMNS]


def test_a_factory_that_sets_a_mesh_of_real_devices():
    nnx = import_nnx()

    def make():
        init = nnx.with_partitioning(ZEROS, (None, "model"))
        with jax.set_mesh(jax.make_mesh((1,), ("model",), (AxisType.Auto,))):
            return nnx.Linear(16, 16, use_bias=False, kernel_init=init, rngs=nnx.Rngs(0))

    assert [found.placement for found in shardings(built(make), X)] == ["P(None, 'model')"]


def test_nnx_names_that_are_not_yet_applied():
    nnx = import_nnx()
    init = nnx.with_metadata(ZEROS, out_sharding=(None, "model"), eager_sharding=False)
    model = nnx.Linear(16, 16, kernel_init=init, rngs=nnx.Rngs(0))
    with use_abstract_mesh(MESH):
        assert shardings(model, X) == [BY_COLUMNS]


def test_equinox_from_a_factory_that_shards():
    def make():
        layer = eqx.nn.Linear(16, 16, use_bias=False, key=jax.random.key(0))
        return jax.jit(lambda layer: eqx.filter_shard(layer, COLUMNS))(layer)

    assert shardings(built(make), struct(16)) == [BY_COLUMNS]


def test_haiku_with_an_initializer_that_shards():
    def net(x):
        return hk.Linear(16, w_init=lambda *args: constrained(jnp.zeros(*args)))(x)

    assert shardings(net, X) == [BY_COLUMNS]


@pytest.mark.parametrize(
    ("exchange", "kind", "axes"),
    [
        (lambda x: jax.lax.psum(x, ("data", "model")), "all-reduce", AXES),
        (lambda x: jax.lax.pmax(x, "data"), "all-reduce", {"data": 2}),
        (lambda x: jax.lax.all_gather(x, "model", tiled=True), "all-gather", {"model": 4}),
        (lambda x: jax.lax.psum_scatter(x, "model", tiled=True), "reduce-scatter", {"model": 4}),
        (lambda x: jax.lax.all_to_all(x, "model", 0, 1, tiled=True), "all-to-all", {"model": 4}),
        (lambda x: jax.lax.ppermute(x, "data", [(0, 1), (1, 0)]), "permute", {"data": 2}),
    ],
)
def test_a_collective_has_its_kind_and_its_devices(exchange, kind, axes):
    spec = P("data", "model")
    model = jax.shard_map(exchange, mesh=MESH, in_specs=spec, out_specs=spec)
    nodes = modelviz.trace(model, X).graph.all_nodes()
    assert [(n.collective, n.sharding.mesh) for n in nodes if n.collective] == [(kind, axes)]


def test_a_sum_over_the_axis_of_a_vmap_is_no_collective():
    model = jax.vmap(lambda x: x - jax.lax.pmean(x, "batch"), axis_name="batch")
    assert not any(node.collective for node in modelviz.trace(model, X).graph.all_nodes())
