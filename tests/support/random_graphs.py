"""Random traces, with nested modules, repeats, loops, plumbing, constants and tied weights."""

import random

from modelviz import spec
from modelviz.capture.builder import Builder, Port
from modelviz.ir.graph import Graph

SPEC = (spec("f32[2,4]"),)
REAL_OPS = ("add", "mul", "tanh", "dot_general", "concatenate", "permute", "transpose")
PLUMBING_OPS = ("broadcast_in_dim", "convert_element_type", "identity")


def random_graph(seed):
    rng = random.Random(seed)
    builder = Builder("net")
    root = builder.root
    count = rng.choice([1, 2, 3, 8])
    values = [Port(builder.node(root, f"x.{i}", kind="input", outputs=SPEC)) for i in range(count)]
    values.append(Port(builder.node(root, "iota", outputs=SPEC)))
    rng.shuffle(values)
    _fill(builder, root, values, rng, depth=3, steps=rng.choice([2, 4, 8, 30]))
    for i, value in enumerate([values[-1], *rng.choices(values, k=rng.choice([0, 1, 7]))]):
        builder.node(root, f"output.{i}", [value], kind="output", outputs=SPEC)
    builder.node(root, "unused", kind="param", outputs=SPEC, weights={"unused": 8}).order = 0
    return builder.finish()


def _fill(builder, graph, values, rng, depth, steps):
    """Adds to `values`. Equal seeds give equal structure, which is what makes repeats."""
    for step in range(steps):
        form = rng.choice(
            ["op", "op", "plumbing", "layer", *["block", "run", "scan"] * bool(depth)]
        )
        given = [values[-1], *rng.choices(values[-4:], k=rng.randint(0, 2))]
        name = f"{graph.path}/{form}{step}_".lstrip("/")
        if form == "plumbing":
            values.append(
                Port(builder.node(graph, rng.choice(PLUMBING_OPS), given[:1], outputs=SPEC))
            )
        elif form == "op":
            call_id = f"{graph.id}-{len(graph.nodes)}"
            for _ in range(rng.choice([1, 1, 3])):
                op = builder.node(graph, rng.choice(REAL_OPS), given, outputs=SPEC, call_id=call_id)
                given = [Port(op), *given[1:]]
            values.append(given[0])
        elif form == "layer":
            layer = _module(builder, graph, name, "Linear")
            weight = "tied" if rng.random() < 0.15 else f"{name}/w"
            param = builder.node(layer, weight, kind="param", outputs=SPEC, weights={weight: 8})
            values.append(
                Port(builder.node(layer, "dot_general", [*given, Port(param)], outputs=SPEC))
            )
        elif form == "scan":
            body = builder.subgraph(graph, Graph("scan", kind="transform", type="scan", repeat=5))
            body.path = name
            carry = builder.node(body, "carry", given[:1], outputs=SPEC)
            inner = [*given[1:], Port(carry)]
            _fill(builder, body, inner, rng, depth - 1, 2)
            builder.link(inner[-1], carry, 0, loop=body.id)
            values.append(inner[-1])
        else:
            seed, is_loose, is_shared = rng.random(), rng.random() < 0.3, rng.random() < 0.2
            for copy in range(rng.randint(2, 5) if form == "run" else 1):
                path = f"{name}{0 if is_shared else copy}"
                block = graph if is_loose else _module(builder, graph, path, "Block")
                inner = [*given[1:], values[-1]]
                _fill(builder, block, inner, random.Random(seed), depth - 1, 3)
                values.append(inner[-1])


def _module(builder, graph, path, kind):
    like = Graph(path.rpartition("/")[2], kind="module", path=path, type=kind, outputs=SPEC)
    return builder.subgraph(graph, like)
