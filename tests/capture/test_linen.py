import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
import pytest
from drawn import words
from flax.training.train_state import TrainState
from graphs import calls, flows, modules, titles
from jax_checks import X, failure_of, graph_of, own_params, paths, written
from truth import untruths
from wiring import INPUTS, assert_wired_as, random_network

import modelviz

KEY, ONES = jax.random.key(0), jnp.ones((2, 4))


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        return x + nn.Dense(4)(x)


class Net(nn.Module):
    def setup(self):
        self.blocks = [Block(), Block()]
        self.head = nn.Dense(3)

    def encode(self, x):
        return self.blocks[1](self.blocks[0](x))

    def __call__(self, x):
        return self.head(self.encode(x))


class Noisy(nn.Module):
    @nn.compact
    def __call__(self, x, train=False):
        x = nn.BatchNorm(use_running_average=not train)(x)
        self.sow("intermediates", "normed", x)
        return nn.Dropout(0.5, deterministic=not train, rng_collection="noise")(x)


NET_PARAMS = {
    path: {f"{path}/kernel", f"{path}/bias"}
    for path in ("blocks_0/Dense_0", "blocks_1/Dense_0", "head")
}
VARIABLES = Net().init(KEY, ONES)


def compact(body):
    class Model(nn.Module):
        @nn.compact
        def __call__(self, *args):
            return body(self, *args)

    return Model()


@pytest.mark.parametrize("model", [Net, Net(), Net().bind(VARIABLES)], ids=["class", "", "bound"])
def test_modules_have_linens_paths(model):
    graph = graph_of(model, X)
    assert [(m.path, m.title) for m in modules(graph)][:3] == [
        ("", "Net"),
        ("blocks_0", "blocks_0"),
        ("blocks_0/Dense_0", "Dense_0"),
    ]
    assert own_params(graph) == NET_PARAMS
    assert graph.params == 55
    assert [g.title for g in graph.walk() if g.kind == "function"] == ["encode"]
    assert titles(graph, "input") == ["x"]


def test_a_method_is_a_target():
    graph = graph_of(Net().encode, X)
    assert (modules(graph)[0].title, graph.params) == ("Net.encode", 40)


def test_a_module_without_call_lists_its_methods():
    class Coder(nn.Module):
        def encode(self, x):
            return x

    with pytest.raises(modelviz.ModelvizError, match="methods: encode"):
        modelviz.trace(Coder(), X)


@pytest.mark.parametrize(
    ("model", "args"),
    [
        (functools.partial(Net().apply, VARIABLES), (X,)),
        (Net().apply, (VARIABLES, X)),
        (jax.jit(Net().apply), (VARIABLES, X)),
        (lambda x: Net().apply(VARIABLES, x), (X,)),
        (lambda w, x: Net().apply({"params": w}, x), (VARIABLES["params"], X)),
        (lambda v, x: Net().apply(v, x), (jax.eval_shape(Net().init, KEY, ONES), X)),
        (lambda x: Net().apply(Net().init(KEY, x), x), (X,)),
    ],
)
def test_functions_that_apply_a_module(model, args):
    graph = graph_of(model, *args)
    assert own_params(graph) == NET_PARAMS
    assert graph.params == 55
    assert len(titles(graph, "input")) == 1


def test_a_partial_apply_keeps_the_names_of_inputs():
    graph = graph_of(functools.partial(Net().apply, VARIABLES, method="encode"), X)
    assert (titles(graph, "input"), graph.params) == (["x"], 55)


def test_a_train_step():
    state = TrainState.create(apply_fn=Net().apply, params=VARIABLES["params"], tx=optax.adam(0.1))

    @jax.jit
    def step(state, x):
        grads = jax.grad(lambda p: state.apply_fn({"params": p}, x).sum())(state.params)
        return state.apply_gradients(grads=grads)

    graph = graph_of(step, state, X)
    assert (graph.params, titles(graph, "input")) == (55, ["x"])
    assert own_params(graph) == NET_PARAMS
    assert flows(graph, "head", "backward")


def test_state_and_streams_of_any_name():
    graph = graph_of(Noisy(), X, train=True)
    assert written(graph) == {"BatchNorm_0/mean", "BatchNorm_0/var"}
    assert titles(graph, "random") and titles(graph, "input") == ["x"]
    still = graph_of(functools.partial(Noisy(), train=False), X)
    assert not written(still) and not titles(still, "random")
    assert set(titles(still, "state")) == {"BatchNorm_0/mean", "BatchNorm_0/var"}


def test_every_keyword_is_the_models():
    class Picky(nn.Module):
        def __call__(self, *, method, rngs, mutable, module):
            return method + rngs + mutable + module

    names = ["method", "rngs", "mutable", "module"]
    assert titles(graph_of(Picky(), **dict.fromkeys(names, X)), "input") == names


def test_a_lifted_scan_is_drawn_once():
    class Step(nn.Module):
        @nn.compact
        def __call__(self, x, _):
            return Block()(x), None

    scan = nn.scan(Step, variable_axes={"params": 0}, split_rngs={"params": True}, length=6)
    graph = graph_of(compact(lambda _, x: scan(name="stack")(x, None)[0]), X)
    assert calls(graph) == {"Model": 1, "Step": 1, "Block": 1, "Dense": 1}
    assert [g.repeat for g in graph.walk() if g.type == "scan"] == [6]
    assert graph.params == 120
    assert list(own_params(graph)) == ["stack/Block_0/Dense_0"]


LIFTS = [
    lambda cls: cls,
    nn.remat,
    nn.jit,
    lambda cls: nn.vmap(cls, variable_axes={"params": None}, split_rngs={"params": False}),
]


@pytest.mark.parametrize("lift", LIFTS)
def test_each_use_of_a_lifted_class_has_its_own_names(lift):
    lifted = lift(Block)
    graph = graph_of(compact(lambda _, x: lifted(name="b")(lifted(name="a")(x))), X)
    assert paths(graph) == ["", "a", "a/Dense_0", "b", "b/Dense_0"]
    assert calls(graph)["Block"] == 2
    assert own_params(graph)["b/Dense_0"] == {"b/Dense_0/kernel", "b/Dense_0/bias"}


def test_a_lifted_method_is_part_of_its_module():
    class Model(nn.Module):
        @nn.remat
        def inner(self, x):
            return Block()(x)

        @nn.compact
        def __call__(self, x):
            return self.inner(x)

    assert calls(graph_of(Model(), X)) == {"Model": 1, "Block": 1, "Dense": 1}


def test_rnn():
    graph = graph_of(nn.RNN(nn.GRUCell(3)), modelviz.spec("f32[2,5,4]"))
    [cell] = [m for m in modules(graph) if m.type == "GRUCell" and not m.method]
    assert (cell.path, cell.params, graph.params) == ("cell", 75, 75)


def test_weight_norm():
    graph = graph_of(compact(lambda _, x: nn.WeightNorm(nn.Dense(3))(x)), X)
    assert calls(graph) == {"Model": 1, "WeightNorm": 1, "Dense": 1}
    assert graph.params == 18


def test_partitioned_parameters():
    init = nn.with_partitioning(nn.initializers.ones, (None, None))
    model = nn.Dense(3, kernel_init=init)
    for graph in graph_of(model, X), graph_of(model.apply, model.init(KEY, ONES), X):
        assert own_params(graph) == {"": {"kernel", "bias"}}


def test_no_weights_are_allocated():
    assert graph_of(nn.Dense(2**20), modelviz.spec(f"f32[1,{2**20}]")).params == 2**40 + 2**20


def test_without_named_calls():
    with nn.override_named_call(False):
        graph = graph_of(Net(), X)
    assert own_params(graph) == NET_PARAMS and flows(graph, "blocks_0", "head")


@pytest.mark.parametrize("lift", LIFTS)
def test_a_failure_during_init_still_draws(lift):
    class Bad(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(5)(x) @ jnp.ones((3, 3))

    before = dict(vars(nn.Module)), dict(vars(nn.module.Scope))
    graph, node, path = failure_of(compact(lambda _, x: lift(Bad)(name="bad")(Block()(x))), X)
    assert path == "bad" and "f32[3,3]" in node.settings["inputs"]
    assert own_params(graph)["Block_0/Dense_0"] == {
        "Block_0/Dense_0/kernel",
        "Block_0/Dense_0/bias",
    }
    assert not titles(graph, "random")
    assert before == (dict(vars(nn.Module)), dict(vars(nn.module.Scope)))


@pytest.mark.parametrize("seed", range(8))
def test_random_wiring(seed):
    network = random_network(seed)

    class Model(nn.Module):
        @nn.compact
        def __call__(self, x0, x1):
            values = dict(zip(INPUTS, (x0, x1), strict=True))
            for name, sources, style in network.steps:
                layer = LIFTS[style % len(LIFTS)](nn.Dense)(4, name=name)
                values[name] = layer(sum(values[source] for source in sources))
            return {f"out_{name}": values[name] for name in network.outputs}

    assert_wired_as(graph_of(Model(), X, X), network)


def test_momentum_is_no_parameter_but_a_target_network_is():
    net, x = nn.Dense(3), jnp.ones((2, 4))
    variables = jax.eval_shape(net.init, jax.random.key(0), x)

    def step(momentum, params, x):
        gradients = jax.grad(lambda p: net.apply(p, x).sum())(params)
        return jax.tree.map(jnp.add, momentum, gradients)

    def error(online, target, x):
        return net.apply(online, x) - net.apply(target, x)

    counts = [modelviz.trace(f, variables, dict(variables), x).graph.params for f in (step, error)]
    assert counts == [15, 30]


def test_the_input_of_a_jitted_apply_is_not_named_after_its_weights():
    variables = Block().init(KEY, ONES)
    plain, jitted = (graph_of(f, variables, ONES) for f in (Block().apply, jax.jit(Block().apply)))
    assert titles(jitted, "input") == titles(plain, "input") == ["input"]


class WithStatistics(TrainState):
    batch_stats: dict


def test_a_train_step_counts_running_averages_once_and_keeps_its_batch_norm():
    model = nn.Sequential([nn.Dense(8), nn.BatchNorm(use_running_average=False), nn.Dense(2)])
    state = WithStatistics.create(apply_fn=model.apply, tx=optax.sgd(0.1), **model.init(KEY, ONES))

    def step(state, x):
        def loss(params):
            variables = {"params": params, "batch_stats": state.batch_stats}
            y, new = state.apply_fn(variables, x, mutable="batch_stats")
            return (y**2).mean(), new

        grads, new = jax.grad(loss, has_aux=True)(state.params)
        return state.apply_gradients(grads=grads, **new)

    diagram = modelviz.trace(step, state, ONES)
    assert diagram.summary().total["state"] == 16
    assert "BatchNorm" in words(diagram) and "rsqrt" not in words(diagram)
    assert not [*untruths(diagram)]


def test_a_sown_value_makes_no_large_weight(monkeypatch):
    class Sowing(nn.Module):
        @nn.compact
        def __call__(self, x):
            y = nn.Dense(4096)(x)
            self.sow("losses", "size", y.sum())
            return y

    monkeypatch.setattr("modelviz.capture.jax.buffers.jax.jit", lambda f: pytest.fail("It ran."))
    assert modelviz.trace(Sowing(), modelviz.spec("f32[2,4096]")).graph.params == 4097 * 4096
