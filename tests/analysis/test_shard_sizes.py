import jax
import pytest
from jax.sharding import NamedSharding, PartitionSpec
from older import needs

import modelviz
from modelviz.analysis.peak_memory import peak_memory

pytestmark = needs("jax", "0.6")


def placed(shape, *axes):
    auto = (jax.sharding.AxisType.Auto,) * 2  # The newest JAX has explicit axes by default.
    mesh = jax.sharding.AbstractMesh((2, 4), ("data", "model"), axis_types=auto)
    return jax.ShapeDtypeStruct(
        shape, "float32", sharding=NamedSharding(mesh, PartitionSpec(*axes))
    )


@pytest.mark.parametrize(
    ("function", "of_x", "of_w", "parts", "gathered"),
    [
        (lambda w, x: x @ w, ["data"], [], 2, 0),
        (lambda w, x: x @ w, ["data"], [None, "model"], 8, 0),
        (lambda w, x: x @ w, [("data", "model")], [], 8, 0),
        (lambda w, x: x @ w, ["data"], [None, "data"], 2, 64 * 64),
        (lambda w, x: x @ w, ["data"], ["data", "model"], 8, 64 * 16),
        (lambda w, x: x @ w, [None, "model"], ["model"], 1, 0),
        (lambda w, x: (x @ w).reshape(32, 8, 8).transpose(1, 0, 2) * 2, [], [None, "model"], 4, 0),
    ],
)
def test_a_result_is_split_as_its_operands_and_the_rest_is_gathered(
    function, of_x, of_w, parts, gathered
):
    diagram = modelviz.trace(function, placed((64, 64), *of_w), placed((32, 64), *of_x))
    memory = peak_memory(diagram.graph)
    assert memory.is_per_device and memory.activations == 4 * (32 * 64 // parts + gathered)


def test_a_scan_gathers_one_slice_of_its_weights_at_a_time():
    def net(params, x):
        return jax.lax.scan(lambda x, w: (x @ w, None), x, params["w"])[0]

    def activations(*axes):
        weights = {"w": placed((12, 64, 64), *axes)}
        return peak_memory(modelviz.trace(net, weights, placed((32, 64), "data")).graph).activations

    assert activations(None, None, "data") - activations() == 4 * 64 * 64
