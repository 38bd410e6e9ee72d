"""Keras models on the back end that KERAS_BACKEND names. `test_keras.py` runs this for each."""

import keras
import numpy as np
import pytest
from graphs import calls, flows, titles
from keras import layers

import modelviz
from modelviz import ModelvizError, spec
from modelviz.targets.tracing import probe_target, trace_target

X = spec("f32[3,4]")


class Block(layers.Layer):
    def __init__(self):
        super().__init__()
        self.norm, self.attention = layers.LayerNormalization(), layers.MultiHeadAttention(2, 4)
        self.mlp = [layers.Dense(16, activation="gelu"), layers.Dense(8)]

    def call(self, x):
        normed = self.norm(x)
        x = x + self.attention(normed, normed, use_causal_mask=True)
        return x + self.mlp[1](self.mlp[0](x))


class Tagger(keras.Model):
    def __init__(self):
        super().__init__()
        self.embed, self.blocks = layers.Embedding(11, 8), [Block() for _ in range(3)]

    def call(self, tokens):
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        return x


class Wide(keras.Model):
    def __init__(self):
        super().__init__()
        self.embed, self.head = layers.Embedding(10**5, 10**5), layers.Dense(10**5)
        self.dropout = layers.Dropout(0.1)

    def call(self, tokens):
        return self.head(self.dropout(self.embed(tokens)))


def residual():
    image = keras.Input((8, 8, 3), name="image")
    x = layers.Conv2D(4, 3, strides=2, padding="same")(image)
    y = layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same", name="inner")(x))
    pooled = layers.GlobalAveragePooling2D()(layers.Dropout(0.5)(x + y))
    return keras.Model(image, layers.Dense(2)(pooled))


def mlp():
    return keras.Sequential([keras.Input((4,)), layers.Dense(8, "relu"), layers.Dense(2)])


def paths(graph):
    return [part.path for part in graph.walk() if part.kind == "module" and part.path]


def values(model):
    return [keras.ops.convert_to_numpy(variable).tolist() for variable in model.variables]


def test_layers_are_modules_whatever_was_built_before():
    first, second = (modelviz.trace(mlp(), X) for _ in range(2))
    assert paths(first.graph) == paths(second.graph) == ["dense", "dense_1"]
    assert {*titles(first.graph, "param")} >= {"dense.kernel", "dense_1.bias"}
    assert (first.graph.params, first.summary().total["flops"]) == (58, 2 * 3 * (32 + 16))
    assert not first.graph.remark and not modelviz.diff(first, second).changes


def test_training_draws_statistics_and_dropout_and_changes_nothing():
    model = residual()
    before = values(model)
    graph = modelviz.trace(model, spec("f32[2,8,8,3]"), training=True).graph
    assert graph.params == model.count_params() - 8
    assert "batch_normalization.moving_mean" in titles(graph, "state") and titles(graph, "random")
    assert flows(graph, "inputs", "inner") and flows(graph, "inner", "output")
    assert values(model) == before


def test_the_ops_within_a_layer_are_told_apart():
    model = keras.Sequential([layers.Dense(8, "relu"), layers.LayerNormalization()])
    picture = modelviz.trace(model, X).to_svg()
    assert "Linear 8" in picture and ">LayerNorm<" in picture


def test_a_frozen_layer_keeps_its_parameters():
    model = residual()
    model.trainable = False
    diagram = modelviz.trace(model, spec("f32[2,8,8,3]"))
    assert diagram.graph.params == model.count_params() - 8
    assert diagram.summary().total["trainable"] == 0


def test_a_model_that_was_never_called_is_drawn_and_stays_unbuilt():
    model = Tagger()
    diagram = modelviz.trace(model, spec("i32[2,5]"))
    assert not model.built and not model.weights and not model.blocks[0].attention.built
    assert {"blocks.2.mlp.1", "blocks.0.attention.query_dense"} <= {*paths(diagram.graph)}
    assert calls(diagram.graph)["Block"] == 3 and "×3" in diagram.to_svg()
    assert np.isfinite(keras.ops.convert_to_numpy(model(np.ones((2, 5), "int32")))).all()
    assert diagram.graph.params == model.count_params()


def test_a_shared_layer_counts_once_and_two_inputs_stay_apart():
    left, right, shared = keras.Input((4,), name="a"), keras.Input((4,), name="b"), layers.Dense(2)
    model = keras.Model({"a": left, "b": right}, [shared(left), shared(right)])
    graph = modelviz.trace(model, {"a": X, "b": X}).graph
    assert (graph.params, calls(graph)["Dense"]) == (10, 2)
    first, second = titles(graph, "output")
    assert flows(graph, "inputs.a", first) and not flows(graph, "inputs.a", second)


def test_a_mask_passes_through_a_layer_that_does_nothing():
    stack = [layers.Embedding(9, 4, mask_zero=True), layers.Dropout(0.1)]
    model = keras.Sequential([*stack, layers.GlobalAveragePooling1D()])
    graph = modelviz.trace(model, spec("i32[2,5]")).graph
    [pool] = (part for part in graph.walk() if part.type == "GlobalAveragePooling1D")
    assert pool.inputs["mask"] == "bool[2,5]"


def test_a_recurrent_layer():
    model = keras.Sequential([keras.Input((5, 4)), layers.LSTM(3)])
    graph = modelviz.trace(model, spec("f32[2,5,4]")).graph
    assert graph.params == model.count_params() and flows(graph, "inputs", "output")


def test_a_factory_needs_no_inputs():
    graph = trace_target(f"{__file__}:residual").graph
    assert [node.output() for node in graph.nodes if node.kind == "input"] == ["f32[1,8,8,3]"]
    assert graph.params == residual().count_params() - 8


def test_a_class_is_built_without_weights():
    graph = trace_target(f"{__file__}:Wide", ["i32[2,5]", "training=True"]).graph
    assert graph.params == 2 * 10**10 + 10**5 and flows(graph, "tokens", "output")
    assert titles(graph, "random") and not graph.remark


def test_a_probe_sees_the_real_values():
    model, x = mlp(), np.ones((3, 4), "float32")
    last = modelviz.probe(model, x).summary().rows[-1]
    assert last["mean"] == pytest.approx(keras.ops.convert_to_numpy(model(x)).mean(), rel=1e-4)
    assert probe_target(f"{__file__}:mlp", (), ()).graph.params == 58


def test_a_failure_names_its_layer():
    with pytest.raises(ValueError, match="incompatible") as raised:
        modelviz.trace(mlp(), spec("f32[3,5]"))
    assert any(node.error for node in raised.value.diagram.graph.all_nodes())


@pytest.mark.skipif(keras.backend.backend() != "jax", reason="only on JAX")
def test_a_function_around_a_model():
    model, unbuilt = mlp(), layers.Dense(2)
    graph = modelviz.trace(lambda x: model(x).sum(), X).graph
    assert (graph.params, paths(graph)) == (58, ["dense", "dense_1"])
    with pytest.raises(ModelvizError, match="Build its model first"):
        modelviz.trace(lambda x: unbuilt(x), X)
    assert not unbuilt.weights


def test_a_batch_norm_without_a_scale_joins_its_convolution():
    chain = [layers.Conv2D(4, 3), layers.BatchNormalization(scale=False), layers.ReLU()]
    diagram = modelviz.trace(
        keras.Sequential([keras.Input((8, 8, 3)), *chain]), spec("f32[1,8,8,3]")
    )
    assert "BN · ReLU" in diagram.to_svg()
