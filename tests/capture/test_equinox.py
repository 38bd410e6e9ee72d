import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
import pytest
from graphs import calls, flows, modules, titles
from jax_checks import X, failure_of, graph_of, own_params, paths, written
from older import if_known
from wiring import INPUTS, assert_wired_as, random_network

import modelviz
from modelviz.targets.tracing import trace_target

KEY, V = jax.random.key(0), modelviz.spec("f32[4]")


def call(module, x):
    return module(x)


class Block(eqx.Module):
    up: eqx.nn.Linear
    before: eqx.nn.Identity
    after: eqx.nn.Identity

    def __init__(self, key):
        self.up = eqx.nn.Linear(4, 4, key=key)
        self.before, self.after = eqx.nn.Identity(), eqx.nn.Identity()

    def __call__(self, x):
        return x + self.after(self.up(self.before(x)))


class Net(eqx.Module):
    blocks: list
    head: eqx.nn.Linear
    run: object = eqx.field(static=True)
    activation: object = jax.nn.gelu

    def __init__(self, key, run=call, block=Block):
        self.blocks, self.run = [block(key), block(key)], run
        self.head, self.activation = eqx.nn.Linear(4, 3, key=key), jax.nn.gelu

    def encode(self, x):
        for block in self.blocks:
            x = self.run(block, x)
        return x

    def __call__(self, x):
        return self.head(self.activation(self.encode(x)))


NET = Net(KEY)
BLOCK_PATHS = [f"blocks.{i}{part}" for i in (0, 1) for part in ("", ".before", ".up", ".after")]
NET_PARAMS = {p: {f"{p}.weight", f"{p}.bias"} for p in ("blocks.0.up", "blocks.1.up", "head")}


def assert_is_net(graph):
    assert paths(graph) == ["", *BLOCK_PATHS, "head"]
    assert own_params(graph) == NET_PARAMS
    assert (graph.params, len(titles(graph, "input"))) == (55, 1)


@pytest.mark.parametrize("model", [NET, Net, eqx.filter_eval_shape(Net, KEY)])
def test_a_model_its_class_or_its_shapes(model):
    graph = graph_of(model, V)
    assert_is_net(graph)
    assert [m.title for m in modules(graph)][:3] == ["Net", "blocks.0", "before"]
    assert titles(graph, "input") == ["x"]


def test_a_bound_method():
    graph = graph_of(NET.encode, V)
    assert (modules(graph)[0].title, paths(graph)[1:]) == ("Net.encode", BLOCK_PATHS)


@pytest.mark.parametrize(
    ("model", "args"),
    [
        (lambda x: NET(x), [V]),
        (functools.partial(call, NET), [V]),
        (eqx.Partial(call, NET), [V]),
        (call, [NET, V]),
        (eqx.filter_jit(call), [NET, V]),
        (eqx.filter_jit(NET), [V]),
        (jax.jit(lambda x: NET(x)), [V]),
        (jax.vmap(NET), [X]),
        (eqx.filter_vmap(NET), [X]),
        (lambda x: eqx.filter_jit(NET)(x), [V]),
        (lambda x: eqx.combine(*eqx.partition(NET, eqx.is_array))(x), [V]),
        (lambda x: eval("NET")(x), [V]),
    ],
)
def test_functions_of_a_model(model, args):
    assert_is_net(graph_of(model, *args))


def test_parts_called_on_a_copy():
    @eqx.filter_jit
    def parts(model, x):
        return model.head(model.blocks[1].after(x))

    assert paths(graph_of(lambda x: parts(NET, x), V)) == ["blocks.1.after", "head"]


def test_a_train_step():
    optimizer = optax.adam(0.1)

    @eqx.filter_jit
    def step(model, state, x):
        grads = eqx.filter_grad(lambda model: jax.vmap(model)(x).sum())(model)
        updates, state = optimizer.update(grads, state)
        return eqx.apply_updates(model, updates), state

    state = optimizer.init(eqx.filter(NET, eqx.is_array))
    for graph in graph_of(step, NET, state, X), graph_of(lambda x: step(NET, state, x), X):
        assert_is_net(graph)
        assert flows(graph, "head", "backward")
        assert "state.0.mu.head.weight" in titles(graph, "state")


STYLES = [call, eqx.filter_jit(call), eqx.filter_checkpoint(call), jax.jit(call)]


@pytest.mark.parametrize("run", STYLES[1:])
def test_copies_keep_their_paths(run):
    assert_is_net(graph_of(Net(KEY, run), V))


@pytest.mark.parametrize("transform", [eqx.filter_jit, eqx.filter_checkpoint, jax.jit])
def test_a_transformed_method(transform):
    class Fast(Block):
        def mix(self, x):
            return x + self.after(self.up(self.before(x)))

        @transform
        def __call__(self, x):
            return self.mix(x)

    assert_is_net(graph_of(Net(KEY, block=Fast), V))
    assert titles(graph_of(Fast(KEY), V), "input") == ["x"]


def test_a_scan_over_stacked_layers():
    class Stack(eqx.Module):
        layers: Block

        def __init__(self, key):
            self.layers = eqx.filter_vmap(Block)(jax.random.split(key, 5))

        def __call__(self, x):
            return jax.lax.scan(lambda x, layer: (layer(x), None), x, self.layers)[0]

    graph = graph_of(Stack, V)
    assert paths(graph) == ["", "layers", "layers.before", "layers.up", "layers.after"]
    assert own_params(graph) == {"layers.up": {"layers.up.weight", "layers.up.bias"}}
    assert graph.params == 100


def test_nested_copies_of_one_class():
    inner = eqx.nn.Sequential([eqx.nn.Linear(4, 4, key=KEY)])
    model = eqx.nn.Sequential([eqx.nn.Sequential([inner]), inner])
    graph = graph_of(lambda x: STYLES[1](model.layers[0], x), V)
    assert paths(graph) == ["layers.0", "layers.0.layers.0", "layers.0.layers.0.layers.0"]


def stateful():
    norm = eqx.nn.BatchNorm(4, "batch", **if_known(eqx.nn.BatchNorm.__init__, mode="batch"))
    return eqx.nn.Sequential([eqx.nn.Linear(4, 4, key=KEY), norm, eqx.nn.Dropout()])


def test_state_and_a_key_are_supplied():
    graph = graph_of(stateful(), V)
    assert written(graph) and all(name.startswith("layers.1.") for name in titles(graph, "state"))
    assert titles(graph, "random") and graph.params == 28
    assert (titles(graph, "input"), titles(graph, "output")) == (["x"], ["output"])


def test_state_as_an_argument():
    model, state = eqx.nn.make_with_state(stateful)()

    def batch(state, x):
        run = functools.partial(model, key=KEY)
        return jax.vmap(run, (0, None), (0, None), axis_name="batch")(x, state)

    graph = graph_of(batch, state, X)
    assert written(graph) == written(graph_of(stateful(), V))
    assert titles(graph, "input") == ["x"]
    assert "identity" not in titles(graph)
    assert jax.tree.leaves(state), "the live state was not used up"


def test_a_model_that_has_given_its_state_away():
    model, state = eqx.nn.make_with_state(stateful)()
    with pytest.raises(modelviz.ModelvizError, match="Pass that as `state`"):
        modelviz.trace(model, V)
    assert written(graph_of(functools.partial(model, state=state), V))


def test_attention_gets_a_random_key_beside_its_own():
    graph = graph_of(eqx.nn.MultiheadAttention(2, 4, dropout_p=0.5, key=KEY), X, X, X)
    assert titles(graph, "input") == ["query", "key_", "value"] and titles(graph, "random")


def test_an_array_in_a_closure_of_the_constructor():
    class Scaled(eqx.Module):
        layers: eqx.nn.Sequential

        def __init__(self, key):
            table = jnp.arange(4.0) * 2
            self.layers = eqx.nn.Sequential([eqx.nn.Lambda(lambda x: x * table)])

        def __call__(self, x):
            return self.layers(x)

    assert titles(graph_of(Scaled, V)) == ["mul"]


def test_a_module_of_data_is_an_input():
    class Batch(eqx.Module):
        x: jax.Array

    graph = graph_of(lambda batch: NET(batch.x), Batch(jnp.ones(4)))
    assert (titles(graph, "input"), graph.params) == (["batch.x"], 55)


def test_shared_weights_count_once():
    class Tied(eqx.Module):
        shared: eqx.nn.Shared

        def __call__(self, x):
            first, second = self.shared()
            return second(first(x))

    pair = eqx.nn.Linear(4, 4, key=KEY), eqx.nn.Linear(4, 4, key=KEY)
    graph = graph_of(Tied(eqx.nn.Shared(pair, lambda p: p[1].weight, lambda p: p[0].weight)), V)
    assert graph.params == 24
    assert paths(graph) == ["", "shared.pytree.0", "shared.pytree.1"]


SOURCE = """
import equinox as eqx, jax

def make(key):
    return eqx.nn.Linear(2**20, 2**20, key=key)

class Net(eqx.Module):
    layer: eqx.nn.Linear
    calls: eqx.nn.StateIndex

    def __init__(self, key):
        self.layer, self.calls = make(key), eqx.nn.StateIndex(jax.numpy.zeros(()))

    @eqx.filter_jit
    def encode(self, x):
        return self.layer(x)

    def __call__(self, x, state, key):
        return self.layer(x), state.set(self.calls, state.get(self.calls) + 1)

def pair(key):
    return eqx.nn.make_with_state(Net)(key)
"""


@pytest.mark.parametrize("name", ["make", "Net", "Net.encode", "pair"])
def test_factories_allocate_no_weights(name, tmp_path):
    (tmp_path / "huge.py").write_text(SOURCE)
    graph = trace_target(f"{tmp_path}/huge.py:{name}", [f"f32[{2**20}]"]).graph
    assert (graph.params, paths(graph)[0]) == (2**40 + 2**20, "")
    assert written(graph) == ({"calls"} if name in ("Net", "pair") else set())


@pytest.mark.parametrize("run", STYLES[:2])
def test_a_failing_model_still_draws(run):
    net = eqx.tree_at(lambda n: n.blocks[1].up, Net(KEY, run), eqx.nn.Linear(5, 4, key=KEY))
    classes = Block, eqx.nn.Linear, eqx.Module, eqx.nn.State
    before = [dict(vars(cls)) for cls in classes]
    graph, node, path = failure_of(net, V)
    assert path == "blocks.1.up" and "f32[4,5]" in node.settings["inputs"]
    assert calls(graph)["Block"] == 2
    assert before == [vars(cls) for cls in classes]


@pytest.mark.parametrize("seed", range(8))
def test_random_wiring(seed):
    network = random_network(seed)

    class Model(eqx.Module):
        layers: dict

        def __init__(self, key):
            self.layers = {step.name: eqx.nn.Linear(4, 4, key=key) for step in network.steps}

        def __call__(self, x0, x1):
            values = dict(zip(INPUTS, (x0, x1), strict=True))
            for name, sources, style in network.steps:
                run = jax.vmap(STYLES[style % len(STYLES)], (None, 0))
                values[name] = run(self.layers[name], sum(values[source] for source in sources))
            return {f"out_{name}": values[name] for name in network.outputs}

    assert_wired_as(graph_of(Model, X, X), network)


def test_under_vmap_a_call_returns_the_mapped_axes_first():
    model = jax.vmap(jax.vmap(eqx.nn.Linear(4, 7, key=jax.random.key(0))))
    graph = modelviz.trace(lambda x: model(x), modelviz.spec("f32[2,3,4]")).graph
    assert [part.outputs for part in graph.walk() if part.type == "Linear"] == [("f32[2,3,7]",)]
