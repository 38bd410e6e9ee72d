"""FLOPs of JAX traces, against XLA's own count where both count the same thing.

XLA also counts elementwise ops, so the sizes here make those negligible. It leaves out the
products with padding, and counts a loop's body once.
"""

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.experimental import pallas
from older import needs

import modelviz
from modelviz.ir.measure import Flops, flops_of


def array(*shape, dtype=jnp.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def ours(function, *args):
    return flops_of(modelviz.trace(function, *args).graph)


def xla(function, *args):
    return jax.jit(function).lower(*args).cost_analysis()["flops"]


def assert_as_in_xla(function, *args):
    assert ours(function, *args) == (pytest.approx(xla(function, *args), rel=0.02), True)


def with_gradients(function):
    def run(*args):
        result, back = jax.vjp(function, *args)
        return result, back(result)

    return run


M, ONE = array(256, 256), 2 * 256**3
ORDER = ("NHWC", "HWIO", "NHWC")


def conv(strides=(1, 1), padding="VALID", **options):
    options = {"dimension_numbers": ORDER} | options
    return lambda x, w: lax.conv_general_dilated(x, w, strides, padding, **options)


def transposed(stride, **options):
    return lambda x, w: lax.conv_transpose(x, w, (stride, stride), "VALID", **options)


IMAGE, KERNEL = array(2, 17, 21, 12), array(3, 3, 12, 8)
CASES = {
    "matmul": (jnp.matmul, array(3, 5, 7), array(7, 11)),
    "vector": (jnp.dot, array(5, 7), array(7)),
    "batched": (
        lambda a, b: jnp.einsum("bijk,bkjl->bil", a, b),
        array(2, 3, 4, 5),
        array(2, 5, 4, 6),
    ),
    "vmap": (jax.vmap(jnp.matmul), array(3, 5, 7), array(3, 7, 11)),
    "conv": (conv(), IMAGE, KERNEL),
    "strided": (conv((2, 3)), IMAGE, KERNEL),
    "dilated": (conv(rhs_dilation=(2, 3)), IMAGE, KERNEL),
    "strided and dilated": (conv((2, 2), rhs_dilation=(2, 3)), IMAGE, KERNEL),
    "grouped": (conv(feature_group_count=4), IMAGE, array(3, 3, 3, 8)),
    "depthwise": (conv(feature_group_count=12), IMAGE, array(3, 3, 1, 24)),
    "channels first": (conv((2,), dimension_numbers=None), array(2, 3, 19), array(5, 3, 4)),
    "3d": (conv((1, 2, 1), dimension_numbers=None), array(2, 3, 5, 7, 6), array(5, 3, 2, 3, 2)),
    "transposed": (transposed(2), IMAGE, KERNEL),
    "transposed, stride 1": (transposed(1), IMAGE, KERNEL),
    "transposed, wide stride": (transposed(4), IMAGE, KERNEL),
    "transposed and dilated": (transposed(2, rhs_dilation=(2, 2)), IMAGE, KERNEL),
    "attention": (jax.nn.dot_product_attention, *[array(1, 64, 2, 256)] * 3),
    "grouped attention": (
        jax.nn.dot_product_attention,
        array(1, 64, 4, 256),
        *[array(1, 64, 2, 256)] * 2,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_forward_and_backward_as_in_xla(name):
    function, *args = CASES[name]
    assert_as_in_xla(function, *args)
    assert_as_in_xla(with_gradients(function), *args)


def test_same_padding_counts_every_place_of_the_kernel():
    assert ours(conv(padding="SAME"), IMAGE, KERNEL).known == 2 * (2 * 17 * 21) * (3 * 3 * 12 * 8)
    assert_as_in_xla(conv(padding="SAME"), array(1, 128, 128, 12), KERNEL)


def test_a_ragged_matmul_multiplies_each_row_by_one_expert():
    args = array(10, 4), array(3, 4, 5), array(3, dtype=jnp.int32)
    assert ours(lax.ragged_dot, *args) == Flops(2 * 10 * 4 * 5, True)


@needs("jax", "0.6")  # Earlier versions multiply each row by every expert.
def test_the_gradients_of_a_ragged_matmul_cost_as_much():
    args = array(10, 4), array(3, 4, 5), array(3, dtype=jnp.int32)

    def step(x, w, sizes):
        return with_gradients(lambda x, w: lax.ragged_dot(x, w, sizes))(x, w)

    assert ours(step, *args) == Flops(3 * 2 * 10 * 4 * 5, True)


def rounds(length, unroll=1):
    def run(x, w):
        return lax.scan(lambda x, _: (x @ w, None), x, length=length, unroll=unroll)[0]

    return run


def test_a_scan_counts_every_round():
    assert ours(rounds(5), M, M) == Flops(5 * ONE, True)
    assert ours(with_gradients(rounds(5)), M, M) == Flops(15 * ONE, True)
    assert_as_in_xla(rounds(5, unroll=True), M, M)
    nested = ours(lambda x, w: lax.fori_loop(0, 3, lambda _, x: rounds(5)(x, w), x), M, M)
    assert nested == Flops(15 * ONE, True)


def test_a_recurrent_net_counts_as_its_unrolled_form():
    def rnn(unroll):
        def run(xs):
            core = hk.LSTM(256)
            return unroll(core, xs, core.initial_state(2))

        return hk.without_apply_rng(hk.transform(run))

    xs, unrolled = array(6, 2, 256), rnn(hk.static_unroll)
    expected = xla(unrolled.apply, jax.eval_shape(unrolled.init, jax.random.key(0), xs), xs)
    assert ours(rnn(hk.dynamic_unroll), xs) == (pytest.approx(expected, rel=0.02), True)


def test_remat_counts_what_it_computes_again():
    def f(x, w):
        return jnp.tanh(x @ w)

    assert ours(with_gradients(f), M, M).known == 3 * ONE
    assert ours(with_gradients(jax.checkpoint(f)), M, M).known == 4 * ONE


def test_a_cond_counts_its_dearest_branch():
    assert ours(lambda x: lax.cond(x[0, 0] > 0, lambda: x @ x @ x, lambda: x @ x), M) == (
        2 * ONE,
        True,
    )


def test_a_while_loop_counts_one_trip_and_is_marked():
    def loop(body):
        return lambda x: lax.while_loop(lambda x: x[0, 0] > 0, body, x @ x)

    assert ours(loop(lambda x: x @ x), M) == Flops(2 * ONE, False)
    assert ours(loop(jnp.sin), M) == Flops(ONE, True)


def kernel(x, out):
    out[...] = x[...] @ x[...]


def own_primitive(x):
    primitive = jax.extend.core.Primitive("fused")
    primitive.def_abstract_eval(lambda x: x)
    return primitive.bind(x)


@pytest.mark.parametrize(
    "opaque",
    [
        lambda x: pallas.pallas_call(kernel, out_shape=M)(x),
        pytest.param(lambda x: jax.ffi.ffi_call("kernel", M)(x), marks=needs("jax", "0.5")),
        lambda x: jax.pure_callback(abs, M, x),
        lambda x: jnp.linalg.solve(x, x),
        jnp.linalg.cholesky,
        own_primitive,
    ],
)
def test_a_kernel_that_cannot_be_counted_is_marked(opaque):
    assert ours(lambda x: opaque(x @ x), M) == Flops(ONE, False)


def test_a_pallas_kernel_has_the_cost_that_it_declares():
    cost = pallas.CostEstimate(flops=1234, transcendentals=0, bytes_accessed=0)
    assert ours(pallas.pallas_call(kernel, out_shape=M, cost_estimate=cost), M) == (1234, True)


def test_resnet_50():
    net = hk.transform_with_state(lambda images: hk.nets.ResNet50(1000)(images, is_training=True))
    assert ours(net, array(1, 224, 224, 3)) == (pytest.approx(8.2e9, rel=0.005), True)


def test_a_decomposition_is_not_free():
    graph = modelviz.trace(jax.scipy.linalg.schur, modelviz.spec("f32[4,4]")).graph
    assert any(node.flops is None for node in graph.all_nodes())
