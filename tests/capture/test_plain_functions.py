"""In a model without modules, the user's functions are its modules."""

import cProfile
import functools
import sys
from pathlib import Path

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fixtures import functional_models
from graphs import flows, titles

import modelviz
from modelviz import spec

X = spec("f32[3,4]")
OLDER = Path(functional_models.__file__).with_name("functional")


def boxes(model, *args):
    return [g.path for g in modelviz.trace(model, *args).graph.walk() if g.kind == "function"]


def dense(p, x):
    return x @ p["w"] + p["b"]


def layers(count):
    return [{"w": spec("f32[4,4]"), "b": spec("f32[4]")} for _ in range(count)]


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit, jax.checkpoint, functools.partial])
def test_each_call_has_a_subgraph_with_its_weights_and_shapes(wrap):
    @wrap
    def block(p, x):
        return x + jnp.tanh(dense(p, x))

    def net(params, x):
        for p in params:
            x = block(p, x)
        return x

    graph = modelviz.trace(net, layers(2), X).graph
    assert [g.path for g in graph.walk()][1:] == ["block", "block/dense"] * 2
    for call in graph.subgraphs:
        assert (call.kind, call.type, call.params) == ("function", "block", 20)
        assert (call.inputs, call.outputs) == ({"x": X}, (X,))
        assert call.source.startswith("test_plain_functions.py:")
    assert (graph.params, titles(graph, "input")) == (40, ["x"])
    assert flows(graph, "x", "output")


def test_lambdas_comprehensions_loop_bodies_and_the_target_have_none():
    def body(carry, row):
        return carry + row, None

    @jax.jit
    def net(x):
        parts = [(lambda y: y * 2)(x) for _ in range(2)]
        return jax.lax.scan(body, parts[0][0], sum(part for part in parts))[0]

    assert boxes(net, X) == []


def test_a_function_within_a_scan_has_one():
    def net(params, x):
        return jax.lax.scan(lambda x, p: (dense(p, x), None), x, params)[0]

    graph = modelviz.trace(net, {"w": spec("f32[5,4,4]"), "b": spec("f32[5,4]")}, X).graph
    [scan] = graph.subgraphs
    assert [(g.title, g.params) for g in scan.subgraphs] == [("dense", 100)]


def test_among_modules_only_a_jitted_function_outside_them_has_one():
    @jax.jit
    def mix(x):
        return x @ x.T @ x

    class Layer(hk.Module):
        def __call__(self, x):
            return mix(x)

    assert boxes(lambda x: Layer()(x), X) == []
    assert boxes(lambda x: Layer()(mix(x)), X) == ["mix"]


def test_a_failure_is_drawn_in_the_function_that_raised():
    def net(params, x):
        return dense(params, x.T)

    with pytest.raises(TypeError) as caught:
        modelviz.trace(net, layers(1)[0], X)
    graph = caught.value.diagram.graph
    assert [g.path for g in graph.walk() for node in g.nodes if node.error] == ["dense"]


def test_the_hooks_of_a_profiler_and_a_debugger_are_left_as_they_were():
    before = sys.getprofile(), sys.gettrace()
    with cProfile.Profile():
        running = sys.getprofile()
        assert boxes(lambda p, x: dense(p, x), layers(1)[0], X) == ["dense"]
        assert sys.getprofile() is running
    assert (sys.getprofile(), sys.gettrace()) == before


@pytest.mark.parametrize(
    ("name", "is_weights"), [("p", True), ("theta", True), ("model", True), ("grads", False)]
)
def test_weights_are_known_by_the_name_of_their_container_or_of_their_keys(name, is_weights):
    def net(x, **named):
        return dense(named[name], x)

    graph = modelviz.trace(net, X, **{name: layers(1)[0]}).graph
    assert graph.params == 20 * is_weights


def test_a_batch_is_no_weights():
    batch = {"image": X, "weight": X, "label": X}
    assert modelviz.trace(lambda batch: sum(batch.values()), batch).graph.params == 0


def test_weights_that_a_function_closes_over_are_parameters_and_a_table_is_not():
    weights, table = {"w": jnp.ones((4, 4)), "b": np.ones(4, "f")}, jnp.ones((3, 4))
    graph = modelviz.trace(lambda x: dense(weights, x) + table, X).graph
    assert sorted(titles(graph, "param")) == ["weights.b", "weights.w"]


@pytest.mark.parametrize(
    ("name", "keys", "added"),
    [
        ("lora_params", {"a": (4, 2), "b": (2, 4)}, 16),
        ("lora", {"down": (4, 2), "up": (2, 4)}, 16),
        ("adapter", {"w": (4, 3), "b": (3,), "alpha": ()}, 15),
        ("target_params", {"w": (4, 3), "b": (3,)}, 0),
        ("camera_params", {"proj": (3, 3)}, 0),
        ("env_params", {"g": (), "mass": ()}, 0),
    ],
)
@pytest.mark.parametrize("bound", [(), ("other",), ("params", "other")])
def test_weights_beside_the_declared_ones(name, keys, added, bound):
    def net(x, **named):
        return dense(named["params"], x) + sum(array.sum() for array in named[name].values())

    given = {
        "params": {"w": jnp.ones((4, 4)), "b": jnp.ones(4)},
        name: {key: jnp.ones(shape) for key, shape in keys.items()},
    }
    closed = {key: given.pop(key) for key in (name if k == "other" else k for k in bound)}
    assert modelviz.trace(functools.partial(net, **closed), X, **given).graph.params == 20 + added


def test_an_adapter_is_given_and_its_base_is_closed_over():
    params, lora = {"w": jnp.ones((4, 4)), "b": jnp.ones(4)}, [spec("f32[4,2]"), spec("f32[2,4]")]
    graph = modelviz.trace(lambda lora, x: dense(params, x) + x @ lora[0] @ lora[1], lora, X).graph
    assert graph.params == 36


def test_what_a_module_gets_from_an_adapter_is_an_input():
    graph = modelviz.trace(lambda x, adapter: hk.Linear(4)(x) + adapter[0], X, [X]).graph
    assert graph.params == 20


def test_shapes_that_a_function_only_reads_are_no_weights():
    expected = {"w": jax.ShapeDtypeStruct((4, 4), "float32")}

    def net(params, x):
        assert isinstance(expected["w"], jax.ShapeDtypeStruct)
        return dense(params, x)

    assert modelviz.trace(net, layers(1)[0], X).graph.params == 20


def test_a_table_that_is_closed_over_beside_given_weights_is_none():
    schedule = {"beta": jnp.ones(4)}
    graph = modelviz.trace(lambda p, x: dense(p, x) * schedule["beta"], layers(1)[0], X).graph
    assert graph.params == 20


def test_weights_that_a_function_closes_over_need_no_values():
    params = jax.eval_shape(lambda: [{"w": jnp.ones((4, 4)), "b": jnp.ones(4)} for _ in "ab"])
    graph = modelviz.trace(lambda x: dense(params[1], dense(params[0], x)), X).graph
    assert graph.params == 40 and "params.0.w" in titles(graph, "param")


def test_pytorch_functions_have_subgraphs_too():
    torch = pytest.importorskip("torch")

    def net(weights, x):
        return dense(weights[1], dense(weights[0], x).relu())

    weights = [{"w": torch.ones(4, 4), "b": torch.ones(4)} for _ in range(2)]
    graph = modelviz.trace(net, weights, torch.ones(3, 4)).graph
    assert [(g.title, g.params, g.outputs) for g in graph.subgraphs] == [("dense", 20, (X,))] * 2
    assert titles(graph, "input") == ["x"]


@pytest.mark.parametrize("model", functional_models.MODELS)
def test_a_trace_from_before_functions_had_subgraphs_equals_its_model(model):
    older, fresh = OLDER / f"{model.__name__}.json", model()
    assert any(part.kind == "function" for part in fresh.graph.walk())
    assert modelviz.diff(older, fresh).changes == ()
    assert modelviz.diff(fresh, older).changes == ()


def test_such_a_trace_still_shows_a_change():
    changes = modelviz.diff(OLDER / "declared.json", functional_models.declared(jnp.sin)).changes
    assert {(d.before, d.after) for c in changes for d in c.details} == {("tanh", "sin")}


def test_a_function_that_uses_one_op_twice_is_one_call():
    def twice(p, x):
        return x @ p[0]["w"] @ p[1]["w"]

    assert boxes(lambda params, x: jnp.tanh(twice(params, x)), layers(2), X) == ["twice"]
