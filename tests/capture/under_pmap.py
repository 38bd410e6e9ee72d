"""Run by test_pmap.py, in a process with four devices."""

import re

import haiku as hk
import jax
import jax.numpy as jnp
from drawn import labels

import modelviz

x = jnp.ones((4, 2, 3))


def replicated(tree):
    return jax.tree.map(lambda array: jnp.stack([array] * 4), tree)


def shown(diagram):
    """The parameters that its figure's heading gives."""
    return re.search(r"(\d+) parameters", labels(diagram)[0])[1]


def forward(x):
    for _ in range(2):
        x = jax.nn.relu(hk.BatchNorm(True, True, 0.9)(hk.Linear(5)(x), True))
    return x


net = hk.without_apply_rng(hk.transform_with_state(forward))
params, state = net.init(jax.random.key(0), x[0])
alone = modelviz.trace(net.apply, params, state, x[0])
mapped = modelviz.trace(
    lambda params, state, x: jax.pmap(net.apply)(params, state, x), *replicated((params, state)), x
)
assert shown(mapped) == shown(alone) == "70" and mapped.graph.params == 280
assert mapped.view(page="slide").graph is mapped.graph
assert re.search(r"\b70\b", str(mapped.summary())), mapped.summary()
said = "\n".join(labels(mapped))
assert (
    said.count("BN · ReLU") + said.count("BatchNorm") == 2
    and "running statistics" in said
    and "_internal" not in said
), said

plain = jax.pmap(lambda params, x: x @ params["w"] + params["b"])
weights = replicated({"w": jnp.ones((3, 5)), "b": jnp.ones(5)})
assert shown(modelviz.trace(lambda params, x: plain(params, x), weights, x)) == "20"

parted = jax.pmap(lambda params, x: x @ params["w"] + params["b"], in_axes=(0, None))
assert shown(modelviz.trace(lambda params, x: parted(params, x), weights, x[0])) == "80"

ensemble = jax.vmap(lambda params, x: x @ params["w"] + params["b"])
assert shown(modelviz.trace(lambda params, x: ensemble(params, x), weights, x)) == "80"
