"""A random edit to a random network is reported, and nothing else is."""

import random
from collections import Counter
from dataclasses import dataclass, replace

import haiku as hk
import jax
import pytest
from wiring import INPUTS, random_network

import modelviz
from modelviz.passes.pipeline import simplified
from modelviz.view.overlay import Tone

X = modelviz.spec("f32[2,4]")
ACTIVATIONS = ("relu", "gelu", "silu", "elu")


@dataclass(frozen=True)
class Layer:
    """The sum of its sources, then a linear layer, then perhaps an activation."""

    key: str
    sources: tuple[str, ...]
    activation: str = ""
    bias: bool = True
    name: str = ""


def network(seed):
    """Its outputs are a dict from names to keys. Most layers are alike, to make matching hard."""
    rng, plan = random.Random(seed), random_network(seed)
    layers = [
        Layer(step.name, step.sources, rng.choice(("", "relu", "relu", "gelu")), name=step.name)
        for step in plan.steps
    ]
    read = {source for layer in layers for source in layer.sources}
    ends = sorted({*plan.outputs, *(layer.key for layer in layers if layer.key not in read)})
    return layers, {f"out_{key}": key for key in ends}


def run(layers, outputs, values, linear, functions):
    for layer in layers:
        first, *rest = (values[source] for source in layer.sources)
        value = linear(layer)(sum(rest, first))
        values[layer.key] = (
            getattr(functions, layer.activation)(value) if layer.activation else value
        )
    return {name: values[key] for name, key in outputs.items()}


def haiku_trace(layers, outputs, named=True):
    def linear(layer):
        return hk.Linear(4, with_bias=layer.bias, name=layer.name if named else None)

    def net(x0, x1):
        return run(layers, outputs, {"x0": x0, "x1": x1}, linear, jax.nn)

    return modelviz.trace(hk.transform(net), X, X)


def numbered_trace(layers, outputs):
    return haiku_trace(layers, outputs, named=False)


def torch_trace(layers, outputs):
    nn = pytest.importorskip("torch").nn

    class Net(nn.ModuleDict):
        def forward(self, x0, x1):
            values = {"x0": x0, "x1": x1}
            return run(layers, outputs, values, lambda layer: self[layer.name], nn.functional)

    return modelviz.trace(Net({it.name: nn.Linear(4, 4, it.bias) for it in layers}), X, X)


def edited(layers, rng):
    """The new layers; and the one change to expect: its kind, type, details and layer."""
    at = rng.randrange(len(layers))
    layer, earlier = layers[at], [*INPUTS, *(other.key for other in layers[:at])]
    unread = [key for key in earlier if key not in layer.sources]

    def having(**fields):
        return [*layers[:at], replace(layer, **fields), *layers[at + 1 :]]

    edit = rng.choice(["insert", "activation", "bias", "rename", "rewire", "join"])
    if edit == "insert":
        new = having(sources=("extra", *layer.sources[1:]))
        new.insert(at, Layer("extra", layer.sources[:1], name="extra"))
        return new, ("added", "Linear", None, "extra")
    if edit == "activation":
        new = having(activation=rng.choice([a for a in ACTIVATIONS if a != layer.activation]))
        return new, ("changed", "", "activation", "") if layer.activation else (
            "added",
            "",
            None,
            "",
        )
    if edit == "rename":
        return having(name="better"), ("renamed", "Linear", "name", "better")
    if edit == "rewire" and unread:
        new = having(sources=(rng.choice(unread), *layer.sources[1:]))
        subject = ("", "reads", "") if layer.sources[1:] else ("Linear", "reads", layer.name)
        return new, ("changed", *subject)
    if edit == "join" and unread:
        return having(sources=(*layer.sources, rng.choice(unread))), ("added", "", None, "")
    return having(bias=False), ("changed", "Linear", "parameters", layer.name)


def wires(graph, removed=()):
    """How often each kind of step feeds each other kind, but for the edges in `removed`."""
    title = {node.id: node.title for node in graph.all_nodes()}
    ends = [(edge.source, edge.target) for edge in graph.edges]
    return Counter((title[a], title[b]) for a, b in ends if (a, b) not in removed)


@pytest.mark.parametrize("trace", [haiku_trace, numbered_trace, torch_trace])
@pytest.mark.parametrize("seed", range(24))
def test_a_random_edit_is_reported_and_nothing_else(trace, seed):
    layers, outputs = network(seed)
    changed, (kind, type, what, name) = edited(layers, random.Random(-seed - 1))
    old, new = trace(layers, outputs), trace(changed, outputs)
    if trace is numbered_trace and kind == "renamed":
        assert not modelviz.diff(old, new)
        return
    back = {"added": "removed"}.get(kind, kind)
    for first, second, expected in ((old, new, kind), (new, old, back)):
        diff = modelviz.diff(first, second)
        [change] = diff.changes
        assert (change.kind, change.type.replace("residual connection", "")) == (expected, type)
        assert (change.details[0].what if change.details else None) == what
        assert (change.count, len(change.paths)) == (1, 1)
        assert change.params == second.graph.params - first.graph.params
        if name and second is new and trace is not numbered_trace:
            assert change.paths == (name,)
        boxes = diff.diagram.view(depth=1, fold=False)._view.boxes()
        assert sum(bool(box.tone) for box in boxes) == 1
        both = diff.diagram._model
        removed = {ends for ends, tone in both.overlay.edges.items() if tone == Tone.REMOVED}
        assert wires(both.simple, removed) == wires(simplified(second.graph))


@pytest.mark.parametrize("trace", [haiku_trace, numbered_trace, torch_trace])
@pytest.mark.parametrize("seed", range(8))
def test_independent_lines_in_another_order_are_no_change(trace, seed):
    layers, outputs = network(seed)
    rng, done, waiting, shuffled = random.Random(seed), set(INPUTS), list(layers), []
    while waiting:
        shuffled.append(rng.choice([it for it in waiting if done.issuperset(it.sources)]))
        waiting.remove(shuffled[-1])
        done.add(shuffled[-1].key)
    assert modelviz.diff(trace(layers, outputs), trace(shuffled, outputs)).changes == ()
