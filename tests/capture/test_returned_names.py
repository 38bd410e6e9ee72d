"""The members of a returned tuple are drawn by the names that the code gives them."""

from functools import partial

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from drawn import words
from flax import linen
from torch_models import net, torch

import modelviz
from modelviz.capture.objects.returned_names import returned_names

X = modelviz.spec("f32[2,4]")


def scored(x):
    logits = jnp.tanh(x)
    cache = {"keys": x * 2}
    return logits, cache, logits.sum()


def renamed(x):
    scores = jnp.tanh(x)
    state = {"keys": x * 2}
    return scores, state, scores.sum()


def test_in_jax_and_after_a_round_trip(tmp_path):
    modelviz.trace(scored, X).save(tmp_path / "net.json")
    diagram = modelviz.load(tmp_path / "net.json")
    assert {"logits", "cache.keys", "output.2"} <= {*words(diagram).splitlines()}
    outputs = [node.title for node in diagram.graph.nodes if node.kind == "output"]
    assert outputs == ["output.0", "output.1.keys", "output.2"]


def test_in_pytorch():
    def forward(self, x):
        mean, spread = self.layer(x).chunk(2, -1)
        return mean, spread

    said = words(modelviz.trace(net(forward, layer=None), torch.zeros(2, 4)))
    assert "mean" in said and "spread" in said and "output" not in said


def test_another_name_is_no_change():
    assert not modelviz.diff(modelviz.trace(scored, X), modelviz.trace(renamed, X)).changes


def loss_of(params, x):
    logits = x @ params["w"]
    loss = logits.sum()
    return loss, logits


@pytest.mark.parametrize(
    ("transform", "is_named"), [(jax.jit, True), (partial(jax.grad, has_aux=True), False)]
)
def test_only_a_wrapper_that_hands_the_result_on_keeps_the_names(transform, is_named):
    said = words(modelviz.trace(transform(loss_of), {"w": jnp.ones((4, 3))}, X)).splitlines()
    assert ("logits" in said) == is_named


def test_the_wrappers_of_the_frameworks_methods_are_known():
    def pair(self, x):
        mean, spread = x + 1, x * 2
        return mean, spread

    in_haiku = type("Pair", (hk.Module,), {"__call__": pair})
    in_linen = type("Pair", (linen.Module,), {"__call__": linen.compact(pair)})
    for function in (in_haiku.__call__, in_linen().__call__, torch.no_grad()(pair)):
        assert len(returned_names(function, (1, 2))) == 2


def test_a_hook_may_have_replaced_the_result():
    def forward(self, x):
        mean, spread = self.layer(x).chunk(2, -1)
        return mean, spread

    model = net(forward, layer=None)
    model.register_forward_hook(lambda module, given, result: result[::-1])
    assert "spread" not in words(modelviz.trace(model, torch.zeros(2, 4)))


def either(a, b, c):
    def inner():
        return c, c

    return (a, b) if inner else (b, a)


def partly(a, b, c):
    if a:
        return a, b
    if b:
        return a, b, c
    return a, c


def starred(a, rest):
    return *rest, a


@pytest.mark.parametrize(
    ("function", "names"), [(either, []), (partly, ["output.0"]), (starred, []), (divmod, [])]
)
def test_a_name_that_is_in_doubt_is_not_given(function, names):
    assert [*returned_names(function, (1, 2))] == names
