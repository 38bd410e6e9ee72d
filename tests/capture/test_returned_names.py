"""The members of a returned tuple are drawn by the names that the code gives them."""

import jax.numpy as jnp
import pytest
from drawn import words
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
