"""`modelviz.group` with JAX."""

import sys
from types import ModuleType

import equinox as eqx
import flax.linen as nn
import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from graphs import flows, titles
from jax_checks import X, graph_of

import modelviz
from modelviz.targets.tracing import trace_target

LIBRARY = """
import jax.numpy as jnp

def first(x):
    return jnp.sin(x)

def second(x):
    return jnp.cos(first(x))
"""


def boxes(graph):
    return [(g.path, titles(g)) for g in graph.walk() if g.kind == "function"]


@pytest.fixture
def library(monkeypatch):
    module = ModuleType("library")
    exec(LIBRARY, vars(module))
    monkeypatch.setitem(sys.modules, "library", module)
    return module


@pytest.mark.parametrize(
    ("decorator", "title"),
    [
        (modelviz.group, "wave"),
        (modelviz.group(), "wave"),
        (modelviz.group("a <b>"), "a <b>"),
        (modelviz.group(name="other"), "other"),
    ],
)
def test_the_decorator(decorator, title):
    @decorator
    def wave(x, *, name=1, target=1):
        """Waves."""
        return jnp.sin(x) * name * target

    graph = graph_of(lambda x: wave(wave(x), name=2), X)
    assert boxes(graph) == [(title, ["sin", "mul", "mul"])] * 2
    assert graph.subgraphs[0].inputs == {"x": "f32[2,4]"}
    assert (wave.__name__, wave.__doc__, wave(0.0)) == ("wave", "Waves.", 0)


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap, jax.checkpoint])
def test_inside_and_around_a_transform(transform):
    def wave(x):
        return jnp.sin(x)

    for function in transform(modelviz.group(wave)), modelviz.group(transform(wave)):
        function(jnp.ones((2, 4)))
        assert boxes(graph_of(function, X)) == [("wave", ["sin"])]


def test_it_leaves_the_names_of_parameters_alone():
    @modelviz.group
    def stem(layer, x):
        return layer(3)(x)

    class Net(nn.Module):
        @nn.compact
        def __call__(self, x):
            return stem(nn.Dense, x)

    for model, name in (Net(), "Dense_0/kernel"), (lambda x: stem(hk.Linear, x), "linear/w"):
        [box] = [g for g in graph_of(model, X).walk() if g.title == "stem"]
        assert name in titles(box, "param") and box.params == 15


def test_within_a_copy_of_a_module():
    wave = modelviz.group(jnp.sin, name="wave")
    model = eqx.nn.Sequential([eqx.nn.Lambda(wave)])
    graph = graph_of(eqx.filter_jit(lambda m, x: eqx.filter_jit(m)(x)), model, X)
    assert boxes(graph) == [("layers.0/wave", ["sin"])]


@pytest.mark.parametrize("by_name", [False, True])
def test_each_wrapped_function_keeps_its_name(library, by_name):
    before = dict(vars(library))
    with modelviz.group("library" if by_name else library, "first", "second"):
        assert (library.first.__name__, library.second.__name__) == ("first", "second")
        graph = graph_of(lambda x: library.second(x), X)
    assert boxes(graph) == [("second", ["cos", "sin"]), ("second/first", ["sin"])]
    assert flows(graph, "x", "first") and vars(library) == before


def test_a_wrong_name_is_refused_and_nothing_stays_wrapped(library):
    before = dict(vars(library))
    with (
        pytest.raises(modelviz.ModelvizError, match="Did you mean 'second'"),
        modelviz.group(library, "first", "secnod"),
    ):
        pass
    with pytest.raises(KeyError), modelviz.group(library, "first"):
        raise KeyError
    assert vars(library) == before


def test_a_wrong_module_is_refused(library):
    with pytest.raises(modelviz.ModelvizError, match="no module 'librery'"):
        modelviz.group("librery", "first")
    with pytest.raises(modelviz.ModelvizError, match="Name the functions"):
        modelviz.group(library)


@pytest.mark.parametrize(
    ("source", "flag"),
    [
        ("import helpers\nfn = lambda x: helpers.second(x)", "helpers:first,second"),
        ("from helpers import second\nfn = lambda x: second(x)", "helpers:first,second"),
        (LIBRARY + "fn = lambda x: second(x)", "net.py:first,second"),
        (LIBRARY + "fn = lambda x: second(x)", "net:first,second"),
    ],
    ids=["attribute", "from-import", "own-file", "own-module"],
)
def test_the_flag(tmp_path, source, flag):
    (tmp_path / "helpers.py").write_text(LIBRARY)
    (tmp_path / "net.py").write_text(source)
    graph = trace_target(f"{tmp_path}/net.py:fn", ["f32[3]"], [flag]).graph
    assert [path for path, _ in boxes(graph)] == ["second", "second/first"]


@pytest.mark.parametrize("name", ["input", "output", "backward"])
def test_a_group_may_have_the_name_of_a_part_of_the_picture(name):
    def shape(name):
        @modelviz.group(name)
        def block(x):
            return hk.Linear(4)(jnp.tanh(hk.Linear(4)(x))) + x

        diagram = modelviz.trace(lambda x: jnp.cos(block(jnp.sin(x))), X).view(depth=2)
        return sorted(node.title for node in diagram.picture.all_nodes()), diagram.picture.edges

    assert shape(name) == shape("block")
