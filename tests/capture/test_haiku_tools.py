"""The drop-in tools, against the installed Haiku's own."""

import inspect
import re

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from graphs import downstream
from haiku_catalogue import CATALOGUE, QUICK

import modelviz

X = jnp.ones((2, 4))


def mlp(x):
    return hk.nets.MLP([300, 2])(x)


def facts(invocations):
    """Everything but the modules themselves, which each run builds anew."""

    def details(entry):
        return entry.module.module_name, entry.method_name, entry.params, entry.state

    return [
        (
            type(call),
            details(call.module_details),
            [details(entry) for entry in call.call_stack],
            (call.args_spec, call.kwargs_spec, repr(call.output_spec)),
            (call.context.method_name, call.context.orig_class.__name__),
            call.context.module is call.module_details.module,
        )
        for call in invocations
    ]


def assert_as_in_haiku(f, *args, **kwargs):
    ours = modelviz.eval_summary(f)(*args, **kwargs)
    assert ours
    assert facts(ours) == facts(hk.experimental.eval_summary(f)(*args, **kwargs))
    assert table(modelviz, f, *args, **kwargs) == table(hk.experimental, f, *args, **kwargs)


def table(library, f, *args, **kwargs):
    return re.sub("0x[0-9a-f]+", "", library.tabulate(f, filters=())(*args, **kwargs))


def test_the_catalogue_has_all_that_haiku_ships():
    shipped = {
        prefix + name
        for prefix, package in (("", hk), ("nets.", hk.nets))
        for name, value in vars(package).items()
        if inspect.isclass(value) and issubclass(value, hk.Module)
    }
    assert shipped - set(CATALOGUE) == {"Module", "RNNCore"}


@pytest.mark.parametrize("name", QUICK)
def test_catalogue_summaries_and_tables_are_haikus(name):
    assert_as_in_haiku(CATALOGUE[name].function, *CATALOGUE[name].inputs)


@pytest.mark.parametrize("name", QUICK)
def test_catalogue_traces_whole(name):
    entry = CATALOGUE[name]
    graph = modelviz.trace(entry.function, *entry.inputs).graph
    assert graph.params == entry.params()
    outputs = {node.id for node in graph.nodes if node.kind == "output"}
    sources = [node for node in graph.all_nodes() if node.kind in ("input", "param")]
    assert [node.title for node in sources if not downstream(graph, [node.id]) & outputs] == []


@pytest.mark.parametrize("transform", [hk.transform, hk.transform_with_state])
@pytest.mark.parametrize(
    "part", [lambda t: t, lambda t: t.init, lambda t: t.apply, lambda t: jax.jit(t.apply)]
)
def test_every_form_of_function(transform, part):
    assert_as_in_haiku(part(transform(mlp)), X)


def test_a_train_step_that_is_already_compiled():
    net = hk.without_apply_rng(hk.transform(mlp))
    params = net.init(jax.random.key(0), X)
    step = jax.jit(lambda params, x: jax.grad(lambda p: net.apply(p, x).sum())(params))
    step(params, X)
    assert_as_in_haiku(step, params, x=X)


def test_scopes_methods_sharing_and_lifts():
    class Net(hk.Module):
        def __init__(self):
            super().__init__()
            self.shared = hk.Linear(4)
            self.start = self.shared(X)

        @hk.name_like("__call__")
        def encode(self, x, *, scale, offset):
            with hk.name_scope("inner"):
                x = self.shared(hk.Linear(4)(x))
            return self.shared(x) * hk.get_parameter("gain", (), init=jnp.ones) * scale + offset

        def nothing(self):
            pass

        def __call__(self, x):
            self.nothing()
            inner = hk.transform(mlp)
            params = hk.lift(inner.init)(hk.next_rng_key(), x)
            return {"b": inner.apply(params, None, x), "a": self.encode(x, scale=2, offset=x)}

    assert_as_in_haiku(lambda x: Net()(x), X)
    assert "Net.nothing" not in modelviz.tabulate(lambda x: Net()(x))(X)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"columns": None, "filters": None},
        {"columns": ["output", "module"]},
        {"filters": ["has_params", "has_output"]},
        {"tabulate_kwargs": {"tablefmt": "html"}},
        {"tabulate_kwargs": {}},
    ],
)
def test_options(options):
    def f(x):
        return hk.Flatten()(mlp(x))

    assert modelviz.tabulate(f, **options)(X) == hk.experimental.tabulate(f, **options)(X)


@pytest.mark.parametrize("size", [0, 999, 1000, 1005, 1015, 999_999, 10**9, 2 * 10**15])
def test_bytes_round_as_in_haiku(size):
    class Blob(hk.Module):
        def __call__(self):
            shape = (size // 10**9, 10**9) if size > 10**9 else (size,)
            return hk.get_parameter("blob", shape, jnp.int8, jnp.zeros).size

    assert_as_in_haiku(lambda: Blob()())


def test_no_rows():
    assert modelviz.tabulate(jnp.sin)(X) == hk.experimental.tabulate(jnp.sin)(X)


@pytest.mark.parametrize("options", [{"columns": ["module", "nope"]}, {"filters": ["nope"]}])
def test_unknown_names_raise_haikus_error(options):
    with pytest.raises(ValueError) as theirs:
        hk.experimental.tabulate(mlp, **options)
    with pytest.raises(ValueError) as ours:
        modelviz.tabulate(mlp, **options)
    assert str(ours.value) == str(theirs.value)


def test_flags_stay_python_values_and_specs_are_arrays():
    def f(x, is_training, state):
        return hk.BatchNorm(True, True, 0.9)(x + state, is_training=is_training)

    call, *_ = modelviz.eval_summary(f)(modelviz.spec("f32[2,4]"), is_training=True, state=X)
    assert call.kwargs_spec["is_training"] is True
    assert str(call.args_spec[0]) == "f32[2,4]"


def test_a_call_that_raised_and_was_caught_is_left_out():
    def f(x):
        with pytest.raises(ValueError):
            hk.Conv2D(1, 1)(x)
        return hk.Linear(1)(x)

    assert [call.context.module.name for call in modelviz.eval_summary(f)(X)] == ["linear"]


@pytest.mark.parametrize("name", ["to_dot", "abstract_to_dot"])
def test_dot_has_every_op_clustered_by_module(name):
    net = hk.transform(lambda x, scale=1.0: hk.nets.MLP([3, 3, 3, 3, 2])(x) * scale)
    params = jax.eval_shape(net.init, jax.random.key(0), X)
    dot = getattr(modelviz, name)(net.apply)(params, None, X, scale=2.0)
    assert dot.lstrip().startswith("digraph")
    assert dot.count("subgraph cluster") + dot.count('subgraph "cluster') >= 6
    assert all(f"linear_{i}" in dot for i in range(5))
    assert dot.count("dot_general") >= 5
    assert "mul" in dot


def test_dot_of_an_init_and_of_a_pair():
    net = hk.transform(mlp)
    assert "linear_1" in modelviz.to_dot(net.init)(jax.random.key(0), X)
    assert modelviz.to_dot(net)(X) == modelviz.abstract_to_dot(mlp)(X)
