"""Diagrams that are built by hand, for tests of how they are written."""

import modelviz
from modelviz.capture.builder import Builder, Port
from modelviz.ir.graph import Graph
from modelviz.ir.specs import Spec


def named(text, depth=1):
    """A module with a weight and an op, in which every name is `text`."""
    builder, specs = Builder(text), (Spec.parse("f32[3]"),)
    graph, given = builder.root, builder.node(builder.root, text, kind="input", outputs=specs)
    for _ in range(depth):
        names = {"path": text, "type": text, "source": text, "inputs": {text: specs[0]}}
        graph = builder.subgraph(graph, Graph(text, kind="module", **names))
    weight = builder.node(graph, text, kind="param", outputs=specs, weights={text: 3})
    sources = [Port(given), Port(weight)]
    op = builder.node(graph, text, sources, outputs=specs, settings={"kernel": text})
    builder.node(builder.root, text, [Port(op)], kind="output", outputs=specs)
    return modelviz.Diagram(builder.finish())


def chain(titles):
    """An input, then an op of each title, then an output."""
    builder, specs = Builder("net"), (Spec.parse("f32[2]"),)
    last = builder.node(builder.root, "x", kind="input", outputs=specs)
    for title in titles:
        last = builder.node(builder.root, title, [Port(last)], outputs=specs)
    builder.node(builder.root, "y", [Port(last)], kind="output", outputs=specs)
    return modelviz.Diagram(builder.finish())


def with_panels():
    """Residual blocks that differ in width, so that they share a lettered panel."""
    import haiku as hk
    import jax

    class Block(hk.Module):
        def __call__(self, x):
            width, y = x.shape[-1], x
            for name in ("first", "second"):
                y = jax.nn.relu(hk.Linear(4 * width, name=name)(y))
            return jax.numpy.tanh(x + hk.Linear(width, name="down")(y) * jax.nn.sigmoid(x))

    def net(x):
        for width in (16, 24, 32):
            x = hk.Linear(width, name=f"widen_{width}")(x)
            for i in range(3):
                x = Block(name=f"block_{width}_{i}")(x)
        return hk.Linear(3, name="head")(x)

    return modelviz.trace(net, modelviz.spec("f32[2,8]"))
