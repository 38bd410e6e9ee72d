"""Run by test_pmap.py, in a process with four devices."""

import haiku as hk
import jax
import jax.numpy as jnp
from drawn import labels

import modelviz

x = jnp.ones((4, 2, 3))


def replicated(tree):
    return jax.tree.map(lambda array: jnp.stack([array] * 4), tree)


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
assert mapped.graph.params == alone.graph.params == 70
assert {n.title: n.outputs for n in mapped.graph.all_nodes() if n.weights} == {
    n.title: n.outputs for n in alone.graph.all_nodes() if n.weights
}
said = "\n".join(labels(mapped))
assert (
    said.count("BN · ReLU") + said.count("BatchNorm") == 2
    and "running statistics" in said
    and "_internal" not in said
), said

plain = jax.pmap(lambda params, x: x @ params["w"] + params["b"])
weights = replicated({"w": jnp.ones((3, 5)), "b": jnp.ones(5)})
assert modelviz.trace(lambda params, x: plain(params, x), weights, x).graph.params == 20

ensemble = jax.vmap(lambda params, x: x @ params["w"] + params["b"])
assert modelviz.trace(lambda params, x: ensemble(params, x), weights, x).graph.params == 80
