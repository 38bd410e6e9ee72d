"""What the layers of a model of plain functions are called, and what they count."""

import jax
import jax.numpy as jnp
from drawn import labels, words

import modelviz

X = modelviz.spec("f32[2,6,16]")


def dense(weights, x):
    return x @ weights["w"] + weights["b"]


def soft_cap(x):
    return jnp.tanh(x / 30) * 30


def layer(*shape):
    return {"w": jnp.ones(shape), "b": jnp.ones(shape[-1])}


def test_the_layers_of_one_helper_have_the_keys_of_their_weights():
    def model(params, x):
        return dense(params["head"], jnp.sin(dense(params["stem"], x)))

    said = words(modelviz.trace(model, {"stem": layer(16, 8), "head": layer(8, 3)}, X))
    assert "stem" in said and "head" in said and "dense" not in said


def test_an_attention_is_not_named_after_a_helper_in_it():
    def model(params, x):
        q, k, v = (dense(params[name], x) for name in "qkv")
        return dense(params["o"], jax.nn.softmax(soft_cap(q @ k.mT)) @ v)

    said = words(modelviz.trace(model, {name: layer(16, 16) for name in "qkvo"}, X))
    assert "soft cap 30" in said and "soft_cap" not in said


def test_layers_that_take_slices_of_one_weight_do_not_each_claim_it_all():
    def model(params, x):
        return jax.nn.gelu(x @ params["gating"][0]) * (x @ params["gating"][1])

    found = labels(modelviz.trace(model, {"gating": jnp.ones((2, 16, 64))}, X))
    assert sum("part of 2k" in label for label in found) == 2


def test_a_scan_over_layers_has_the_key_of_its_weights():
    def model(params, x):
        def body(x, own):
            return x + jnp.tanh(x @ own["up"]) @ own["down"], None

        return jax.lax.scan(body, x @ params["stem"], params["layers"])[0]

    stack = {"up": jnp.ones((5, 16, 32)), "down": jnp.ones((5, 32, 16))}
    assert "layers ×5" in words(
        modelviz.trace(model, {"stem": jnp.ones((16, 16)), "layers": stack}, X)
    )


def test_layers_that_are_stacked_along_the_second_axis_are_no_recurrence():
    def model(params, x):
        def body(x, own):
            return x + jnp.tanh(x @ own["up"]) @ own["down"], None

        return jax.lax.scan(body, x, jax.tree.map(lambda w: w.swapaxes(0, 1), params["layers"]))[0]

    stack = {"up": jnp.ones((16, 5, 32)), "down": jnp.ones((32, 5, 16))}
    said = words(modelviz.trace(model, {"layers": stack}, X))
    assert "1k each" in said and "next step" not in said


def test_the_states_in_a_returned_tuple_are_one_box():
    def model(params, x):
        logits = dense(params["head"], x)
        state = [jnp.sin(x + shift) for shift in range(4)]
        return logits, state

    assert "state\n4 arrays" in labels(modelviz.trace(model, {"head": layer(16, 3)}, X))


def test_shared_weights_with_as_many_heads_as_rounds_are_no_stack():
    def model(params, x):
        def body(x, _):
            return jnp.tanh(jnp.einsum("btd,dhe->bthe", x, params["w"])).reshape(x.shape), None

        return jax.lax.scan(body, x, length=4)[0]

    assert "each" not in words(modelviz.trace(model, {"w": jnp.ones((16, 4, 4))}, X))
