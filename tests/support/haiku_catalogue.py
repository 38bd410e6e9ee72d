"""Every module and net that Haiku ships, each called on small inputs."""

from collections.abc import Callable
from typing import NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp


class Entry(NamedTuple):
    function: Callable
    inputs: tuple
    large: bool = False
    """Too slow for the quick tests, and made of the same parts as another entry."""

    def params(self):
        """Haiku's own count."""
        init = hk.transform_with_state(self.function).init
        params, _ = jax.eval_shape(init, jax.random.key(0), *self.inputs)
        return hk.data_structures.tree_size(params)


def array(*shape, dtype=jnp.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def layer(make, *inputs, large=False, **keywords):
    return Entry(lambda *args: make()(*args, **keywords), inputs, large)


def unrolled(make, sequence, unroll=hk.dynamic_unroll):
    def function(xs):
        core = make()
        return unroll(core, xs, core.initial_state(jax.tree.leaves(xs)[0].shape[1]))

    return Entry(function, (sequence,))


def linear(name=None):
    return hk.Linear(4, name=name)


def grid(rank):
    return array(2, *[6] * rank, 3)


ROWS, STEPS, IMAGES = array(2, 4), array(3, 2, 4), array(1, 32, 32, 3)
TREE = {"linear": {"w": array(4, 4), "b": array(4)}}
TRAINING = {"is_training": True}

CATALOGUE = {
    "AvgPool": layer(lambda: hk.AvgPool((1, 2, 2, 1), (1, 2, 2, 1), "SAME"), grid(2)),
    "BatchApply": layer(lambda: hk.BatchApply(linear()), STEPS),
    "BatchNorm": layer(lambda: hk.BatchNorm(True, True, 0.9), ROWS, **TRAINING),
    "Bias": layer(hk.Bias, ROWS),
    "ConvND": layer(lambda: hk.ConvND(2, 6, 3, rate=2, feature_group_count=3), grid(2)),
    "ConvNDTranspose": layer(lambda: hk.ConvNDTranspose(2, 4, 3, 2), grid(2)),
    "DeepRNN": unrolled(lambda: hk.DeepRNN([hk.LSTM(4), jax.nn.relu, hk.GRU(4)]), STEPS),
    "deep_rnn_with_skip_connections": unrolled(
        lambda: hk.deep_rnn_with_skip_connections([hk.LSTM(4), hk.GRU(4)]), STEPS
    ),
    "Deferred": layer(lambda: hk.Deferred(linear), ROWS),
    "EMAParamsTree": layer(lambda: hk.EMAParamsTree(0.9), TREE),
    "Embed": layer(lambda: hk.Embed(10, 4), array(2, 3, dtype=jnp.int32)),
    "ExponentialMovingAverage": layer(lambda: hk.ExponentialMovingAverage(0.9), ROWS),
    "Flatten": layer(hk.Flatten, grid(2)),
    "GRU": unrolled(lambda: hk.GRU(4), STEPS),
    "GroupNorm": layer(lambda: hk.GroupNorm(3), grid(2)),
    "IdentityCore": unrolled(hk.IdentityCore, STEPS),
    "InstanceNorm": layer(lambda: hk.InstanceNorm(True, True), grid(2)),
    "LSTM": unrolled(lambda: hk.LSTM(4), STEPS, hk.static_unroll),
    "LayerNorm": layer(lambda: hk.LayerNorm(-1, True, True), ROWS),
    "layer_stack": layer(lambda: hk.layer_stack(3)(lambda x: linear()(x)), ROWS),
    "Linear": layer(linear, ROWS),
    "MaxPool": layer(lambda: hk.MaxPool((1, 2, 2, 1), (1, 2, 2, 1), "VALID"), grid(2)),
    "MultiHeadAttention": layer(
        lambda: hk.MultiHeadAttention(2, 4, w_init=hk.initializers.VarianceScaling()),
        *[STEPS] * 3,
        array(3, 1, 2, 2, dtype=bool),
    ),
    "RMSNorm": layer(lambda: hk.RMSNorm(-1), ROWS),
    "ResetCore": unrolled(lambda: hk.ResetCore(hk.LSTM(4)), (STEPS, array(3, 2, dtype=bool))),
    "Reshape": layer(lambda: hk.Reshape((2, 2)), ROWS),
    "SNParamsTree": layer(lambda: hk.SNParamsTree(ignore_regex=".*/b"), TREE),
    "SeparableDepthwiseConv2D": layer(lambda: hk.SeparableDepthwiseConv2D(2, 3), grid(2)),
    "Sequential": layer(lambda: hk.Sequential([linear(), jax.nn.relu, linear()]), ROWS),
    "SpectralNorm": layer(hk.SpectralNorm, ROWS),
    "to_module": layer(lambda: hk.to_module(lambda x: linear()(x))(name="wrapped"), ROWS),
    "VanillaRNN": unrolled(lambda: hk.VanillaRNN(4, double_bias=True), STEPS),
    "nets.MLP": Entry(lambda x: hk.nets.MLP([8, 8, 2])(x, 0.1, hk.next_rng_key()), (ROWS,)),
    "nets.MobileNetV1": layer(lambda: hk.nets.MobileNetV1((1, 2), (8, 16), 10), IMAGES, **TRAINING),
    "nets.ResNet": layer(
        lambda: hk.nets.ResNet((1, 1, 1, 1), 10, resnet_v2=True, channels_per_group=(8, 8, 8, 8)),
        IMAGES,
        **TRAINING,
    ),
    "nets.VectorQuantizer": layer(lambda: hk.nets.VectorQuantizer(4, 8, 0.25), ROWS, **TRAINING),
    "nets.VectorQuantizerEMA": layer(
        lambda: hk.nets.VectorQuantizerEMA(4, 8, 0.25, 0.9), ROWS, **TRAINING
    ),
}


def _add_convolutions(rank):
    for name in (f"Conv{rank}D", f"Conv{rank}DTranspose", f"DepthwiseConv{rank}D"):
        CATALOGUE[name] = layer(lambda name=name: getattr(hk, name)(2, 3), grid(rank))
    core, shape = getattr(hk, f"Conv{rank}DLSTM"), grid(rank).shape
    CATALOGUE[core.__name__] = unrolled(lambda: core(shape[1:-1], 4, 3), array(2, *shape))


def _add_resnet(depth):
    net = getattr(hk.nets, f"ResNet{depth}")
    CATALOGUE[f"nets.ResNet{depth}"] = layer(lambda: net(10), IMAGES, large=True, **TRAINING)


for _rank in (1, 2, 3):
    _add_convolutions(_rank)
for _depth in (18, 34, 50, 101, 152, 200):
    _add_resnet(_depth)

QUICK = [name for name, entry in CATALOGUE.items() if not entry.large]
