import functools
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from graphs import calls, flows, modules, titles
from jax_checks import X, failure_of, graph_of, import_nnx, own_params, paths, written
from older import if_known, needs, nnx_list, nnx_update
from wiring import INPUTS, assert_wired_as, random_network

import modelviz
from modelviz.targets.tracing import trace_target

nnx = import_nnx()


class Block(nnx.Module):
    def __init__(self, rngs):
        self.up = nnx.Linear(4, 4, rngs=rngs)
        self.drop = nnx.Dropout(0.1, rngs=rngs)
        self.skip = nnx.Dropout(0.2, rngs=rngs)

    def __call__(self, x):
        return self.skip(x) + self.drop(self.up(x))


class Net(nnx.Module):
    def __init__(self, rngs, run=None, block=Block):
        self.blocks = nnx_list([block(rngs), block(rngs)])
        self.norm = nnx.BatchNorm(4, rngs=rngs)
        self.run = run or call

    def encode(self, x):
        for block in self.blocks:
            x = self.run(block, x)
        return x

    def __call__(self, x):
        return self.norm(self.encode(x))


def call(module, x):
    return module(x)


BLOCK_PATHS = [f"blocks.{i}{part}" for i in (0, 1) for part in ("", ".skip", ".up", ".drop")]
NET_PATHS = ["", *BLOCK_PATHS, "norm"]
NET_PARAMS = {f"blocks.{i}.up": {f"blocks.{i}.up.kernel", f"blocks.{i}.up.bias"} for i in (0, 1)}
NET_PARAMS["norm"] = {"norm.scale", "norm.bias"}


def snapshot(*objects):
    return [id(leaf) for leaf in jax.tree.leaves(nnx.state(objects))]


@pytest.fixture(scope="module")
def net():
    net = Net(nnx.Rngs(0))
    before = snapshot(net)
    yield net
    assert snapshot(net) == before
    assert net(jnp.ones((2, 4))).shape == (2, 4)


def assert_is_net(graph):
    assert paths(graph) == NET_PATHS
    assert own_params(graph) == NET_PARAMS
    assert (graph.params, len(titles(graph, "input"))) == (48, 1)


def test_a_live_model(net):
    graph = graph_of(net, X)
    assert_is_net(graph)
    assert [m.title for m in modules(graph)][:3] == ["Net", "blocks.0", "skip"]
    assert written(graph) == set(titles(graph, "state")) == {"norm.mean", "norm.var"}
    assert len(titles(graph, "random")) == 4


def test_a_class_gets_its_rngs():
    assert_is_net(graph_of(Net, X))


def test_a_bound_method(net):
    graph = graph_of(net.encode, X)
    assert (modules(graph)[0].title, paths(graph)[1:]) == ("Net.encode", BLOCK_PATHS)


class Trainer:
    def __init__(self, model):
        self.model = model

    def predict(self, x):
        return self.model(x)


class Hidden:
    """Keeps a model where only running the code finds it."""

    __slots__ = ("model",)


def hidden(net):
    box = Hidden()
    box.model = net
    return lambda x: box.model(x)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda net: lambda x: net(x),
        lambda net: lambda x, model=net: model(x),
        lambda net: functools.partial(call, net),
        lambda net: functools.partial(nnx.jit(call), net),
        lambda net: lambda x: nnx.jit(call)(net, x),
        lambda net: lambda x: nnx.remat(call)(net, x),
        lambda net: lambda x: nnx.merge(*nnx.split(net))(x),
        lambda net: Trainer(net).predict,
        hidden,
    ],
)
def test_functions_that_close_over_a_model(net, wrap):
    assert_is_net(graph_of(wrap(net), X))


def test_a_model_in_another_file(net):
    scope = {"zoo": ModuleType("zoo"), "run": nnx.jit(call)}
    scope["zoo"].net = net
    assert_is_net(graph_of(eval("lambda x: run(zoo.net, x)", scope), X))


def test_a_transform_cannot_change_a_model_that_is_out_of_reach(net):
    box = Hidden()
    box.model = net
    with pytest.raises(modelviz.ModelvizError, match="as an argument"):
        modelviz.trace(lambda x: nnx.jit(call, **if_known(nnx.jit, graph=True))(box.model, x), X)


def test_a_train_state(net):
    graphdef, params, rest = nnx.split(net, nnx.Param, ...)
    state = nnx.TrainState.create(graphdef, params=params, tx=optax.adam(0.1))

    def step(state, x):
        def loss(params):
            return nnx.merge(graphdef, params, rest, **if_known(nnx.merge, copy=True))(x).sum()

        return state.apply_gradients(jax.grad(loss)(state.params))

    graph = graph_of(step, state, X)
    assert (graph.params, own_params(graph)) == (48, NET_PARAMS)


@needs("flax", "0.12.4")
@pytest.mark.parametrize("mode", ["ref", "hijax"])
def test_variables_that_are_mutable(mode):
    with nnx.var_defaults(**{mode: True}):
        net = Net(nnx.Rngs(0))
    assert_is_net(graph_of(net, X))
    assert not net.norm.mean[...].any()


@needs("flax", "0.12")
def test_a_model_that_is_no_pytree_and_reads_numpy_values():
    class Model(nnx.Module, pytree=False):
        def __init__(self, rngs):
            self.layers, self.sizes = [nnx.Linear(4, 4, rngs=rngs)], np.arange(4)
            self.table = jnp.ones(4)

        def __call__(self, x):
            return self.layers[0](x + self.table)[:, : self.sizes[2]]

    assert modules(graph_of(Model, X))[0].outputs == ("f32[2,2]",)


def test_a_model_as_an_argument(net):
    assert_is_net(graph_of(nnx.jit(call), net, X))


def test_a_split_model_as_an_argument(net):
    graphdef, params, rest = nnx.split(net, nnx.Param, ...)
    assert_is_net(graph_of(lambda p, s, x: nnx.merge(graphdef, p, s)(x), params, rest, X))


def test_two_models_go_by_their_names():
    teacher, student = (nnx.Linear(4, 4, rngs=nnx.Rngs(i)) for i in range(2))
    graph = graph_of(lambda x: teacher(x) - student(x), X)
    assert own_params(graph) == {n: {f"{n}.kernel", f"{n}.bias"} for n in ("teacher", "student")}


@pytest.mark.parametrize("closed", [False, True])
def test_a_train_step(net, closed):
    optimizer = nnx.Optimizer(net, optax.adam(0.1), wrt=nnx.Param)
    before = snapshot(net, optimizer)

    @nnx.jit
    def step(model, optimizer, x):
        loss, grads = nnx.value_and_grad(lambda model: model(x).sum())(model)
        nnx_update(optimizer, model, grads)
        return loss

    if closed:
        graph = graph_of(lambda x: step(net, optimizer, x), X)
    else:
        graph = graph_of(step, net, optimizer, X)
    assert paths(graph) == [*NET_PATHS, "optimizer"]
    assert (graph.params, titles(graph, "input")) == (48, ["x"])
    assert {"blocks.1.up.kernel", "optimizer.step", "norm.mean"} <= written(graph)
    assert flows(graph, "backward", "optimizer.update")
    assert snapshot(net, optimizer) == before


@pytest.mark.parametrize("transform", [nnx.jit, nnx.remat])
def test_copies_keep_their_paths(transform):
    assert_is_net(graph_of(Net(nnx.Rngs(0), transform(call)), X))


@pytest.mark.parametrize("transform", [nnx.jit, nnx.remat])
def test_a_transformed_method(transform):
    class Fast(Block):
        def mix(self, x):
            return self.skip(x) + self.drop(self.up(x))

        @transform
        def __call__(self, x):
            return self.mix(x)

    assert_is_net(graph_of(Net(nnx.Rngs(0), block=Fast), X))


def test_a_scan_over_stacked_layers():
    class Stack(nnx.Module):
        def __init__(self, rngs):
            self.layers = nnx.vmap(lambda key: Block(nnx.Rngs(key)))(jax.random.split(rngs(), 5))

        def __call__(self, x):
            return nnx.scan(call, in_axes=(0, nnx.Carry), out_axes=nnx.Carry)(self.layers, x)

    graph = graph_of(Stack, X)
    assert paths(graph) == ["", "layers", "layers.skip", "layers.up", "layers.drop"]
    assert own_params(graph)["layers.up"] == {"layers.up.kernel", "layers.up.bias"}
    assert (graph.params, [g.repeat for g in graph.walk() if g.type == "scan"]) == (100, [5])


def test_rnns():
    rngs = nnx.Rngs(0)
    model = nnx.Bidirectional(*(nnx.RNN(nnx.GRUCell(4, 3, rngs=rngs)) for _ in range(2)))
    graph = graph_of(model, modelviz.spec("f32[2,5,4]"))
    assert set(own_params(graph)) == {
        f"{way}_rnn.cell.dense_{part}" for way in ("forward", "backward") for part in "ih"
    }


@needs("flax", "0.11")
def test_custom_variables_and_shared_ones():
    class Gain(nnx.Param): ...

    class Count(nnx.Variable): ...

    class Model(nnx.Module):
        def __init__(self):
            self.gain, self.count = Gain(jnp.ones(4)), Count(jnp.zeros(()))
            self.a, self.b = (nnx.Linear(4, 4, rngs=nnx.Rngs(0)) for _ in range(2))
            self.b.kernel = self.a.kernel
            self.spare = nnx.Param(jnp.ones(7))

        def __call__(self, x):
            self.count[...] += 1
            self.seen = nnx.Intermediate(x)
            return self.b(self.a(x * self.gain))

    live = Model()
    for graph in graph_of(live, X), graph_of(Model, X):
        assert graph.params == 4 + 16 + 8 + 7
        assert "count" in written(graph)
        assert own_params(graph)["b"] == {"a.kernel", "b.bias"}
    assert live.count[...] == 0 and not hasattr(live, "seen")


def test_a_call_gets_rngs_if_it_needs_them():
    graph = graph_of(functools.partial(nnx.Dropout(0.5), deterministic=False), X)
    assert titles(graph, "random") and titles(graph, "input") == ["inputs"]


def test_one_stream_of_keys_does_not_join_its_users():
    class Model(nnx.Module):
        def __init__(self):
            self.a, self.b = nnx.Dropout(0.5), nnx.Dropout(0.5)

        def __call__(self, x, rngs):
            return self.a(x, rngs=rngs), self.b(x, rngs=rngs)

    for graph in graph_of(Model, X), graph_of(Model(), X, nnx.Rngs(0)):
        assert titles(graph, "input") == ["x"] and not titles(graph, "state")
        assert not flows(graph, "a", "b")


def test_a_constructor_may_read_its_values():
    class Model(nnx.Module):
        def __init__(self, rngs):
            self.drop = nnx.Dropout(float(jnp.linspace(0, 0.5, 3)[1]), rngs=rngs)

        def __call__(self, x):
            return self.drop(x)

    assert modules(graph_of(Model, X))[1].settings["rate"] == "0.25"


SOURCE = """
from flax import nnx

shared = nnx.Rngs(0)

class Net(nnx.Module):
    def __init__(self, width=2**20, *, rngs):
        self.layer = nnx.Linear(width, 2**20, rngs=rngs)

    def encode(self, x):
        return self.layer(x)

    __call__ = encode

def make(rngs):
    return Net(rngs=rngs)

def from_shared():
    return Net(rngs=shared)

def closure():
    net = make(nnx.Rngs(0))
    return lambda x: net(x)
"""


@pytest.mark.parametrize(
    "name", ["Net", "Net(width=1048576)", "Net.encode", "make", "make()", "from_shared", "closure"]
)
def test_factories_allocate_no_weights(name, tmp_path):
    (tmp_path / "huge.py").write_text(SOURCE)
    graph = trace_target(f"{tmp_path}/huge.py:{name}", [f"f32[1,{2**20}]"]).graph
    assert (graph.params, paths(graph)) == (2**40 + 2**20, ["", "layer"])


@pytest.mark.parametrize("transform", [lambda f: f, nnx.jit])
def test_a_failing_model_still_draws(transform):
    net = Net(nnx.Rngs(0), transform(call))
    net.blocks[1].up = nnx.Linear(5, 4, rngs=nnx.Rngs(0))
    before = snapshot(net), dict(vars(Block)), dict(vars(nnx.Linear)), dict(vars(nnx.Module))
    graph, node, path = failure_of(net, X)
    assert path == "blocks.1.up" and "f32[5,4]" in node.settings["inputs"]
    assert calls(graph)["Block"] == 2
    assert before == (snapshot(net), vars(Block), vars(nnx.Linear), vars(nnx.Module))


STYLES = [call, nnx.jit(call), nnx.remat(call), nnx.vmap(call, in_axes=(None, 0))]


@pytest.mark.parametrize("seed", range(8))
def test_random_wiring(seed):
    network = random_network(seed)

    class Model(nnx.Module):
        def __init__(self, rngs):
            for step in network.steps:
                setattr(self, step.name, nnx.Linear(4, 4, rngs=rngs))

        def __call__(self, x0, x1):
            values = dict(zip(INPUTS, (x0, x1), strict=True))
            for name, sources, style in network.steps:
                x = sum(values[source] for source in sources)
                values[name] = STYLES[style % len(STYLES)](getattr(self, name), x)
            return {f"out_{name}": values[name] for name in network.outputs}

    assert_wired_as(graph_of(Model, X, X), network)


def test_a_layer_in_a_list_of_lists_keeps_the_name_of_the_list():
    class Net(nnx.Module):
        def __init__(self):
            self.stages = nnx_list([nnx_list([nnx.Linear(4, 4, rngs=nnx.Rngs(0))])])

        def __call__(self, x):
            return self.stages[0][0](x)

    assert [part.title for part in graph_of(Net, X).walk()][-1] == "stages.0.0"
