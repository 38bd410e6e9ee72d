"""Haiku functions in every form: modules, variables, wiring and failures."""

import gc
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
import jmp
import numpy as np
import optax
import pytest
from graphs import calls, downstream, flows, modules, named, titles
from jax.sharding import PartitionSpec as P
from older import shard_map
from test_capture_jax import custom_vjp
from wiring import assert_wired_as, random_network

import modelviz
from modelviz.ir.measure import weights_of

X, KEY, ONES = modelviz.spec("f32[2,4]"), jax.random.key(0), jnp.ones((2, 4))


def trace(function, *args, **kwargs):
    return modelviz.trace(function, *args, **kwargs).graph


def linear(x, name=None, width=4):
    return hk.Linear(width, name=name)(x)


def pure(function):
    return hk.without_apply_rng(hk.transform(function))


def mlp(x):
    return hk.nets.MLP([8, 4])(x)


NET = pure(mlp)
PARAMS = NET.init(KEY, ONES)
WEIGHTS = {"mlp/~/linear_0/w": 32, "mlp/~/linear_0/b": 8}
WEIGHTS |= {"mlp/~/linear_1/w": 32, "mlp/~/linear_1/b": 4}


def assert_is_the_mlp(graph, times=1):
    paths = ["mlp", "mlp/~/linear_0", "mlp/~/linear_1"]
    assert [(m.path, m.params) for m in modules(graph)] == [
        *zip(paths, (76, 40, 36), strict=True)
    ] * times
    assert weights_of(graph) == WEIGHTS


@pytest.mark.parametrize(
    "form",
    [
        lambda f: f,
        pure,
        hk.transform,
        hk.transform_with_state,
        lambda f: hk.without_apply_rng(hk.transform_with_state(f)),
        lambda f: hk.with_empty_state(hk.transform(f)),
        lambda f: hk.without_state(hk.transform_with_state(f)),
        lambda f: pure(f)._replace(apply=jax.jit(pure(f).apply)),
    ],
)
def test_every_form_of_model_takes_its_inputs_only(form):
    graph = trace(form(mlp), X)
    assert_is_the_mlp(graph)
    assert (titles(graph, "input"), titles(graph, "output")) == (["x"], ["output"])
    assert flows(graph, "x", "output")
    first = modules(graph)[1]
    assert (first.type, first.inputs, first.outputs) == (
        "Linear",
        {"inputs": "f32[2,4]"},
        ("f32[2,8]",),
    )


@pytest.mark.parametrize("form", [lambda f: f, pure, hk.transform, hk.transform_with_state])
def test_inputs_may_have_the_names_of_haikus_own_arguments(form):
    def f(x, rng, state):
        return mlp(x) + state + jax.random.normal(rng)

    for graph in (trace(form(f), X, KEY, X), trace(form(f), X, state=X, rng=KEY)):
        assert sorted(titles(graph, "input")) == ["rng", "state", "x"]
        assert flows(graph, "state", "output")


@pytest.mark.parametrize(
    "first",
    [
        lambda x: x * hk.get_parameter("w", (), init=jnp.ones),
        lambda x: hk.dropout(hk.next_rng_key(), 0.5, x),
        lambda x: hk.remat(jnp.sin)(x),
        lambda x: hk.scan(lambda c, _: (-c, None), x, None, length=2)[0],
        lambda x: hk.vmap(jnp.sin, split_rng=False)(x),
        lambda x: x if hk.running_init() else -x,
    ],
)
def test_any_use_of_haiku_shows_that_a_function_needs_transforming(first):
    assert flows(trace(lambda x: first(x), X), "x", "output")


def test_no_weight_is_allocated():
    assert trace(lambda x: linear(linear(x, width=10**6), width=10**6), X).params > 10**12


def test_a_parameter_has_the_dtype_that_its_initializer_gives():
    def f(x):
        return x * hk.get_parameter("w", (4,), init=lambda shape, _: jnp.ones(shape, jnp.int8))

    assert [n.outputs for n in trace(f, X).all_nodes() if n.kind == "param"] == [("i8[4]",)]


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit, jax.checkpoint])
@pytest.mark.parametrize("convert", [jnp.asarray, np.asarray, lambda p: np.asarray(p, np.float64)])
def test_code_that_calls_apply_itself(wrap, convert):
    apply, params = wrap(NET.apply), jax.tree.map(convert, PARAMS)
    apply(params, ONES)
    assert_is_the_mlp(trace(lambda x: apply(params, x), X))
    assert_is_the_mlp(trace(lambda x: apply(params, apply(params, x)), X), times=2)
    assert_is_the_mlp(trace(lambda p, x: apply(p, x), params, X))
    assert titles(trace(apply, params, X), "input") == ["x"]


@pytest.mark.parametrize("inline", [False, True])
def test_a_jitted_function_called_twice_is_two_calls_of_the_same_weights(inline):
    apply = jax.jit(NET.apply, inline=inline)
    graph = trace(lambda a, b: {"c": apply(PARAMS, a), "d": apply(PARAMS, b)}, X, X)
    assert_is_the_mlp(graph, times=2)
    assert [flows(graph, i, o) for i in "ab" for o in "cd"] == [True, False, False, True]


@pytest.mark.parametrize(
    "wrap", [jax.jit, jax.checkpoint, jax.vmap, lambda f: lambda x: jax.lax.map(f, x)]
)
def test_a_compiled_function_within_another_is_seen_by_every_trace(wrap):
    apply = jax.jit(NET.apply)
    f = jax.jit(wrap(lambda x: apply(PARAMS, x)))
    f(ONES)
    for _ in range(2):
        assert_is_the_mlp(trace(f, X))


def test_an_interceptor_function_is_compiled_with_once():
    seen, apply = [], jax.jit(pure(linear).apply)

    def note(run, args, kwargs, context):
        seen.append(context.method_name)
        return run(*args, **kwargs)

    params = pure(linear).init(KEY, ONES)
    for _ in range(2):
        with modelviz.intercept(note):
            apply(params, ONES)
    assert seen == ["__init__", "__call__"]


def test_shard_map_and_pmap():
    mesh = jax.sharding.Mesh(jax.devices()[:1], "d")
    sharded = shard_map(NET.apply, mesh=mesh, in_specs=(P(), P("d")), out_specs=P("d"))
    assert_is_the_mlp(trace(lambda x: sharded(PARAMS, x), X))
    assert_is_the_mlp(trace(lambda x: jax.pmap(NET.apply, in_axes=(None, 0))(PARAMS, x[None]), X))


def test_two_networks_with_equal_names_are_both_counted():
    other = jax.tree.map(jnp.negative, PARAMS)
    assert trace(lambda x: NET.apply(other, NET.apply(PARAMS, x)), X).params == 2 * 76


def test_parameters_that_the_function_makes_itself():
    key = jax.random.PRNGKey(0)
    assert weights_of(trace(lambda x: NET.apply(NET.init(key, x), x), X)) == WEIGHTS

    def with_ones(x):
        params = jax.tree.map(lambda p: jnp.ones(p.shape), PARAMS)
        return NET.apply(params, NET.apply(params, x))

    assert_is_the_mlp(trace(with_ones, X), times=2)


def test_a_numpy_scalar_parameter_read_twice_counts_once():
    net = pure(lambda x: sum(x * hk.get_parameter("t", (), init=jnp.ones) for _ in range(2)))
    assert trace(lambda x: net.apply({"~": {"t": np.ones((), np.float32)}}, x), X).params == 1


class TrainState(NamedTuple):
    model: dict
    optimizer: tuple


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_a_train_step_finds_the_parameters_among_its_inputs(dtype):
    adam = optax.adam(0.1)

    @jax.jit
    def step(state, x):
        def loss(params):
            return NET.apply(jax.tree.map(lambda p: p.astype(dtype), params), x).sum()

        updates, optimizer = adam.update(jax.grad(loss)(state.model), state.optimizer)
        return TrainState(optax.apply_updates(state.model, updates), optimizer)

    graph = trace(step, TrainState(PARAMS, adam.init(PARAMS)), X)
    assert_is_the_mlp(graph)
    [backward] = [sub for sub in graph.subgraphs if sub.type == "backward"]
    assert {sub.title for sub in backward.walk()} == {"backward", "mlp", "linear_0", "linear_1"}
    assert flows(graph, "x", "model.mlp/~/linear_0.w")


@pytest.mark.parametrize(
    "run",
    [
        lambda p, x: jax.lax.scan(lambda x, p: (NET.apply(p, x), None), x, p)[0],
        lambda p, x: jax.vmap(NET.apply, (0, None))(p, x),
        lambda p, x: [NET.apply(jax.tree.map(lambda w, i=i: w[i], p), x) for i in range(3)],
    ],
)
def test_stacked_parameters_count_in_full(run):
    graph = trace(run, jax.tree.map(lambda p: jnp.stack([p] * 3), PARAMS), X)
    assert (graph.params, titles(graph, "input")) == (3 * 76, ["x"])


def test_weights_that_a_hypernetwork_computes_are_not_parameters():
    inner = pure(lambda x: hk.Linear(4, with_bias=False)(x))

    def f(z, x):
        return inner.apply({"linear": {"w": linear(z, "hyper", 8).reshape(4, 4)}}, x)

    graph = trace(f, X, X)
    assert (graph.params, flows(graph, "z", "output")) == (40, True)


def test_a_scan_under_grad_still_has_one_call_of_each_module():
    def loss(params, x):
        return jax.lax.scan(lambda x, _: (NET.apply(params, x), None), x, length=3)[0].sum()

    graph = trace(jax.grad(loss), PARAMS, X)
    assert (calls(graph), graph.params) == ({"MLP": 1, "Linear": 2}, 76)


def test_mixed_precision_casts_stay_inside_their_module():
    with hk.mixed_precision.push_policy(hk.nets.MLP, jmp.get_policy("p=f32,c=bf16,o=f32")):
        graph = trace(mlp, X)
    assert_is_the_mlp(graph)
    assert {node.kind for node in graph.nodes} == {"input", "output"}
    assert modules(graph)[1].outputs == ("bf16[2,8]",)


def test_state_is_read_and_written():
    def f(x, is_training):
        return hk.BatchNorm(True, True, 0.9)(x, is_training)

    training = trace(f, X, is_training=True)
    assert training.params == 8
    state = {n.id for n in training.all_nodes() if n.title == "batch_norm/~/mean_ema/average"}
    assert state & downstream(training, named(training, "x"))
    assert "batch_norm/~/mean_ema/counter" in titles(training, "state")


def test_a_model_that_needs_a_training_init_can_be_drawn_for_inference():
    graph = trace(lambda x: hk.BatchNorm(True, True, 0.9)(x, is_training=False), X)
    assert graph.params == 8
    assert titles(graph, "state")
    assert "reduce_sum" not in titles(graph)
    assert flows(graph, "x", "output")


def test_state_carries_a_value_from_one_module_to_another():
    class Cell(hk.Module):
        def put(self, x):
            hk.set_state("held", x)

        def __call__(self):
            return hk.get_state("held")

    def f(a, b):
        cell = Cell()
        cell.put(a)
        first = cell()
        cell.put(b)
        return {"c": first, "d": cell()}

    graph = trace(f, X, X)
    assert [flows(graph, i, o) for i in "ab" for o in "cd"] == [True, False, False, True]


def test_other_methods_and_scopes_get_subgraphs():
    class Coder(hk.Module):
        def encode(self, x):
            with jax.named_scope("squash"):
                return self._helper(x)

        def _helper(self, x):
            return jnp.tanh(x)

        def __call__(self, x):
            return linear(self.encode(x))

    def f(x):
        coder = Coder()
        return coder.encode(coder(x))

    assert [(sub.title, sub.kind) for sub in trace(f, X).walk()][1:] == [
        *[("coder", "module"), ("encode", "function"), ("squash", "function")],
        *[("linear", "module"), ("coder.encode", "module"), ("squash", "function")],
    ]


def test_a_module_that_passes_its_input_on_is_on_the_path():
    graph = trace(lambda a, b: (hk.Sequential([], name="empty")(a), b), X, X)
    assert flows(graph, "a", "empty")
    assert flows(graph, "empty", "output.0")
    assert not flows(graph, "empty", "output.1")


def test_a_concrete_array_stays_concrete_through_a_module():
    size = jnp.asarray(2)
    assert trace(lambda x: linear(x, width=int(hk.Sequential([])(size))), X).params == 10


def test_shared_and_unused_parameters_count_once():
    def f(x):
        hk.get_parameter("unused", (3,), init=jnp.zeros)
        layer = hk.Linear(4)
        return layer(layer(x))

    graph = trace(f, X)
    assert (graph.params, [m.params for m in modules(graph)]) == (23, [20, 20])


def test_lifted_parameters_have_their_outer_names():
    def f(x):
        for name in ("first", "second"):
            x = NET.apply(hk.lift(NET.init, name=name)(hk.next_rng_key(), x), x)
        return x

    graph = trace(f, X)
    assert set(weights_of(graph)) == {f"{n}/{w}" for n in ("first", "second") for w in WEIGHTS}
    assert [m.params for m in modules(graph) if m.type == "MLP"] == [76, 76]


def test_layer_stack_and_dynamic_unroll_have_their_body_once():
    def f(xs):
        core = hk.GRU(4)
        ys, _ = hk.dynamic_unroll(core, xs, core.initial_state(2))
        return hk.layer_stack(6)(linear)(ys)

    graph = trace(f, modelviz.spec("f32[9,2,4]"))
    scans = [sub for sub in graph.walk() if sub.type == "scan"]
    assert [(scan.repeat, calls(scan)) for scan in scans] == [(9, {"GRU": 1}), (6, {"Linear": 1})]
    assert graph.params == 108 + 6 * 20


def test_a_module_class_is_built_inside_the_transform():
    assert calls(trace(hk.Flatten, X)) == {"Flatten": 1}


class Nested(hk.Module):
    def __call__(self, x, layer):
        return {"kept": x, "made": self.inner(x, layer)}

    def inner(self, x, layer):
        return layer(x)


def lifted(transform):
    """Runs a layer as a pure function of its parameters, under one of JAX's own transforms."""

    def write(layer, x):
        inner = hk.transform(layer)
        params = hk.lift(inner.init)(hk.next_rng_key(), x)
        return transform(inner.apply)(params, hk.next_rng_key(), x)

    return write


def after_init(write):
    """Haiku creates no parameters in a while loop or a switch."""
    return lambda layer, x: layer(x) if hk.running_init() else write(layer, x)


STYLES = [
    lambda layer, x: layer(x),
    lambda layer, x: hk.remat(layer)(x),
    lambda layer, x: hk.vmap(layer, split_rng=not hk.running_init())(x),
    lambda layer, x: hk.scan(lambda c, _: (layer(c), None), x, None, length=3)[0],
    lambda layer, x: hk.map(layer, x),
    lambda layer, x: hk.fori_loop(0, 2, lambda _, c: layer(c), x),
    lambda layer, x: hk.layer_stack(1)(layer)(x),
    lambda layer, x: hk.BatchApply(layer)(x[None])[0],
    lambda layer, x: Nested()(x, layer)["made"],
    lambda layer, x: hk.Sequential([hk.Sequential([]), layer, jax.nn.gelu])(x),
    lambda layer, x: layer(x.astype(jnp.bfloat16)).astype(jnp.float32),
    after_init(lambda layer, x: hk.cond(x.sum() > 0, layer, jnp.sin, x)),
    after_init(lambda layer, x: hk.switch(x.argmax(), [jnp.sin, layer, jnp.cos], x)),
    lifted(jax.jit),
    lifted(jax.checkpoint),
    lifted(custom_vjp),
]


def written(network):
    def run(step, x):
        def layer(x):
            x = hk.Linear(4, name=hk.force_name(step.name))(x)
            return hk.dropout(hk.next_rng_key(), 0.5, x) if step.style // 100 % 2 else x

        return STYLES[step.style % len(STYLES)](layer, x)

    def f(x0, x1):
        values = {"x0": x0, "x1": x1}
        for step in network.steps:
            module = hk.to_module(lambda x, step=step: run(step, x))(name=f"step_{step.name}")
            values[step.name] = module(sum(values[source] for source in step.sources))
        return {f"out_{value}": values[value] for value in network.outputs}

    return f


@pytest.mark.parametrize("seed", range(25))
def test_random_networks_have_no_false_or_lost_edge(seed):
    network = random_network(seed)
    graph = trace(written(network), X, X)
    assert_wired_as(graph, network)
    assert calls(graph)["Linear"] == len(network.steps)
    for sub in graph.walk():  # A step with all around its layer, the random key included.
        sub.title = sub.title.removeprefix("step_")
    assert_wired_as(graph, network)


@pytest.mark.parametrize(
    "flow, branches",
    [
        (lambda x: hk.cond(x.sum() > 0, jnp.sin, jnp.cos, x), ["false", "true"]),
        (lambda x: hk.switch(x.argmax(), [jnp.sin, jnp.cos], x), ["case 0", "case 1"]),
    ],
)
def test_haikus_cond_and_switch_show_their_branches(flow, branches):
    assert [sub.title for sub in trace(flow, X).walk()][1:] == ["cond", *branches]


@pytest.mark.parametrize(
    "through",
    [
        lambda f, x: jnp.apply_along_axis(f, 1, x),
        lambda f, x: jnp.vectorize(f, signature="(n)->(n)")(x),
        lambda f, x: jnp.piecewise(x, [x > 0], [lambda v: f(v * ONES).sum()]),
        lambda f, x: jax.jacrev(f)(x),
    ],
)
def test_modules_that_a_library_function_calls_back(through):
    graph = trace(lambda x: through(lambda v: NET.apply(PARAMS, v), x), X)
    assert (calls(graph), weights_of(graph)) == ({"MLP": 1, "Linear": 2}, WEIGHTS)


def test_a_while_loop_has_its_modules():
    def f(x):
        return after_init(lambda layer, x: hk.while_loop(lambda c: c.sum() < 9, layer, x))(
            hk.Linear(4), x
        )

    [loop] = trace(f, X).subgraphs
    assert (loop.type, calls(loop), loop.params) == ("while", {"Linear": 1}, 20)


def test_two_threads_trace_at_once():
    barrier = threading.Barrier(2, timeout=60)

    def run(name):
        def wait(x):
            barrier.wait()
            return linear(x, name)

        return trace(pure(lambda x: hk.Sequential([wait, wait])(x)), X)

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, "ab")
    assert [m.title for m in modules(first)] == ["sequential", "a", "a_1"]
    assert [m.title for m in modules(second)] == ["sequential", "b", "b_1"]


def test_a_thread_that_runs_the_model_meanwhile_is_not_recorded():
    def f(x):
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(NET.apply, PARAMS, ONES).result().tolist()
        return x

    assert modules(trace(f, X)) == []


def test_tracing_leaves_nothing_behind():
    apply = jax.jit(NET.apply)
    before = apply.lower(PARAMS, ONES).as_text(), str(jax.make_jaxpr(NET.init)(KEY, ONES))
    trace(apply, PARAMS, X)
    with pytest.raises(TypeError):
        trace(lambda x: apply(PARAMS, x) @ x, X)
    assert "modelviz" not in str(jax.make_jaxpr(apply)(PARAMS, ONES))
    assert before == (apply.lower(PARAMS, ONES).as_text(), str(jax.make_jaxpr(NET.init)(KEY, ONES)))
    assert NET.init(KEY, ONES)["mlp/~/linear_0"]["w"].any()


def test_a_diagram_keeps_no_module_alive():
    made = []

    def f(x):
        layer = hk.Linear(4)
        made.append(weakref.ref(layer))
        return layer(x)

    graph = trace(f, X)
    gc.collect()
    assert graph.params
    assert not any(reference() for reference in made)


def test_the_same_model_gives_the_same_graph():
    f = written(random_network(0))
    assert trace(f, X, X) == trace(f, X, X)


class Broken(hk.Module):
    def __call__(self, x):
        return linear(x, "wide") + linear(x, "narrow", 3)


def failure(function, *args):
    with pytest.raises((TypeError, ValueError)) as raised:
        modelviz.trace(function, *args)
    graph = raised.value.diagram.graph
    [(home, node)] = [(sub, n) for sub in graph.walk() for n in sub.nodes if n.error]
    return graph, home, node


@pytest.mark.parametrize("style", range(len(STYLES)))
def test_a_failure_in_init_is_drawn_in_its_module(style):
    graph, home, node = failure(
        lambda x: STYLES[style](lambda x: Broken()(x), linear(x, "fine")), X
    )
    assert (home.title, node.title) == ("broken", "add")
    assert node.source.startswith("test_capture_haiku.py:")
    assert node.id in downstream(graph, named(graph, "fine"))
    assert calls(graph)["Broken"] == 1


@pytest.mark.parametrize("style", [0, 2, 3, 6])
def test_a_failure_has_the_layers_and_shapes_that_went_into_it(style):
    graph, _, node = failure(lambda x: STYLES[style](lambda x: Broken()(x), x), X)
    assert all(node.id in downstream(graph, named(graph, name)) for name in ("wide", "narrow"))
    assert node.settings["inputs"] in ("f32[2,4], f32[2,3]", "f32[4], f32[3]")
    assert graph.params == 35


def test_a_failure_in_haiku_blames_the_layer_and_its_input():
    def f(x):
        with jax.named_scope("stem"):
            return hk.Sequential([jnp.sin, hk.Conv2D(3, 3)])(x)

    graph, home, node = failure(f, X)
    assert (home.type, node.settings["inputs"]) == ("Conv2D", "f32[2,4]")
    assert [sub.title for sub in graph.walk()] == ["f", "stem", "sequential", "conv2_d"]
    assert node.id in downstream(graph, named(graph, "x"))


def test_a_failure_in_a_jitted_apply_leaves_earlier_scans_rolled_up():
    def f(x):
        x = hk.to_module(lambda x: STYLES[3](hk.Linear(4), x))(name="loop")(x)
        return x if hk.running_init() else hk.Reshape((3,))(x)

    net = pure(f)
    graph, home, _ = failure(jax.jit(net.apply), net.init(KEY, ONES), X)
    assert (home.type, calls(graph)["Linear"]) == ("Reshape", 1)
    assert [sub.repeat for sub in graph.walk() if sub.type == "scan"] == [3]


def test_drawing_a_haiku_model_does_not_import_optax():
    script = (
        "import sys, haiku as hk, modelviz\n"
        "modelviz.trace(lambda x: hk.Linear(2)(x), modelviz.spec('f32[1,2]')).to_svg()\n"
        "print('optax' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
