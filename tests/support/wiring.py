"""Random networks of known wiring, for each framework to build in its own way.

A network takes the arrays `x0` and `x1`, both f32[2,4]. Each step adds up its sources and puts
the sum through a 4-to-4 linear module that has the step's name. It returns a dict that has the
value `v` under the key `out_v`, for each of its `outputs`.
"""

import random
from typing import NamedTuple

from graphs import downstream, named

INPUTS = ("x0", "x1")


class Step(NamedTuple):
    name: str
    sources: tuple[str, ...]
    style: int
    """A random number, to choose how the step is written: under which transform, say."""


class Network(NamedTuple):
    steps: list[Step]
    outputs: list[str]


def random_network(seed):
    rng = random.Random(seed)
    values, steps = list(INPUTS), []
    for i in range(rng.randint(3, 9)):
        sources = rng.sample(values[-5:], rng.choice([1, 1, 2]))
        steps.append(Step(f"layer_{i}", tuple(sources), rng.randrange(1 << 30)))
        values.append(steps[-1].name)
    return Network(steps, sorted({values[-1], *rng.sample(values, 2)}))


def assert_wired_as(graph, network):
    """No path is false and none is lost, among the inputs, layers and outputs."""
    upstream = {name: set() for name in INPUTS}
    links = [(step.name, step.sources) for step in network.steps]
    for name, sources in links + [(f"out_{value}", [value]) for value in network.outputs]:
        upstream[name] = set(sources).union(*(upstream[source] for source in sources))
    nodes = {name: named(graph, name) for name in upstream}
    for first in upstream:
        reached = downstream(graph, nodes[first])
        found = {name for name in upstream if name != first and reached & nodes[name]}
        assert found == {name for name in upstream if first in upstream[name]}, first
    assert graph.params == 20 * len(network.steps)
