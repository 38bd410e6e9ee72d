"""What the tests of linen, NNX and Equinox share."""

import pytest
from graphs import downstream, modules

import modelviz

X = modelviz.spec("f32[2,4]")


def import_nnx():
    """NNX imports private names of JAX, so it may not load beside a JAX that is newer than it."""
    return pytest.importorskip("flax.nnx", exc_type=ImportError)


def graph_of(model, /, *args, **kwargs):
    """The model's graph, checked for leftover placeholders."""
    graph = modelviz.trace(model, *args, **kwargs).graph
    texts = [text for g in graph.walk() for text in (g.path, g.title)]
    assert "\0" not in "".join(texts + [node.title for node in graph.all_nodes()])
    return graph


def paths(graph):
    return [module.path for module in modules(graph)]


def own_params(graph):
    """By module path: the parameters that it reads itself."""
    found = {}
    for module in modules(graph):
        if names := {node.title for node in module.nodes if node.kind == "param"}:
            found.setdefault(module.path, set()).update(names)
    return found


def written(graph):
    """The state that gets a new value."""
    targets = {edge.target for edge in graph.all_edges()}
    return {n.title for n in graph.all_nodes() if n.kind == "state" and n.id in targets}


def failure_of(model, *args):
    """The partial graph, its failing node, and the path of the call around that."""
    with pytest.raises(TypeError) as caught:
        modelviz.trace(model, *args)
    graph = caught.value.diagram.graph
    [(node, path)] = [(n, g.path) for g in graph.walk() for n in g.nodes if n.error]
    inputs = {n.id for n in graph.nodes if n.kind == "input"}
    assert node.id in downstream(graph, inputs)
    assert node.source.startswith("test_")
    return graph, node, path
