import jax
import pytest
from jax.sharding import NamedSharding, PartitionSpec
from older import needs

import modelviz
from modelviz.ir.peak_memory import peak_memory

pytestmark = needs("jax", "0.6")


def placed(shape, *axes):
    auto = (jax.sharding.AxisType.Auto,) * 2  # The newest JAX has explicit axes by default.
    mesh = jax.sharding.AbstractMesh((2, 4), ("data", "model"), axis_types=auto)
    return jax.ShapeDtypeStruct(
        shape, "float32", sharding=NamedSharding(mesh, PartitionSpec(*axes))
    )


@pytest.mark.parametrize(
    ("function", "of_x", "of_w", "parts"),
    [
        (lambda w, x: x @ w, ["data"], [], 2),
        (lambda w, x: x @ w, ["data"], [None, "model"], 8),
        (lambda w, x: x @ w, [("data", "model")], [], 8),
        (lambda w, x: x @ w, ["data"], [None, "data"], 2),
        (lambda w, x: x @ w, [None, "model"], ["model"], 1),
        (lambda w, x: (x @ w).reshape(32, 8, 8).transpose(1, 0, 2) * 2, [], [None, "model"], 4),
    ],
)
def test_a_result_is_split_as_the_axes_that_it_takes_over(function, of_x, of_w, parts):
    diagram = modelviz.trace(function, placed((64, 64), *of_w), placed((32, 64), *of_x))
    memory = peak_memory(diagram.graph)
    assert memory.is_per_device and memory.activations == 4 * 32 * 64 // parts
