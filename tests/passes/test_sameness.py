"""Unequal things are never called equal, and other spellings are. See benchmarks/mutations.py."""

import jax.numpy as jnp
import mutations
import pytest
import rewrites

import modelviz
from modelviz.passes.find_repeats import Repeats
from modelviz.passes.pipeline import outlined, simplified

X = modelviz.spec("f32[2,8,8]")
STILL_REPORTED = {
    "torch": ("np.einsum('btd,de->bte', x, w)", "np.where(y < x, x, 0.0)", "x @ w.T"),
    "jax": ("np.where(y < x, x, 0.0)",),
}


@pytest.mark.parametrize(
    ("framework", "seed"), [("torch", s) for s in range(40)] + [("jax", s) for s in range(40, 52)]
)
def test_a_mutation_is_reported_and_not_folded_away(framework, seed):
    pytest.importorskip(framework)
    verdict = mutations.judge(getattr(mutations, f"in_{framework}"), seed)
    assert verdict.was_folded, verdict.report
    assert not verdict.differs or (verdict.reported and not verdict.hidden), verdict.report


@pytest.mark.parametrize("framework", STILL_REPORTED)
def test_another_spelling_is_no_change(framework):
    pytest.importorskip(framework)
    pairs = rewrites.BOTH + getattr(rewrites, framework.upper())
    reported = [pair[1] for pair in pairs if rewrites.report(framework, pair)]
    assert reported == [*STILL_REPORTED[framework]]


def copies(model, *args):
    graph = modelviz.trace(model, *args).graph
    root = outlined(simplified(graph), graph)
    return [run.copies for run in Repeats(root, {}).runs(root.items())]


def block(w, x):
    return x + jnp.tanh(x @ w)


def test_slices_of_stacked_weights_fold():
    def net(params, x):
        for i in range(5):
            x = block(params[i], x)
        return x

    assert copies(net, modelviz.spec("f32[5,8,8]"), X) == [5]


def test_writes_to_successive_places_fold():
    def net(cache, x):
        for i in range(5):
            x = jnp.tanh(x)
            cache = cache.at[i].set(x)
        return cache

    assert copies(net, modelviz.spec("f32[5,2,8,8]"), X) == [5]


@pytest.mark.parametrize(("turn", "expected"), [(0, [7]), (3, [3, 3])])
def test_a_transpose_parts_a_stack_unless_it_comes_first(turn, expected):
    def net(params, x):
        for i, w in enumerate(params):
            x = block(w, x.mT.astype("bfloat16") if i == turn else x).astype("bfloat16")
        return x

    weights = [modelviz.spec("bf16[8,8]")] * 7
    assert copies(net, weights, modelviz.spec("bf16[2,8,8]")) == expected


def test_masks_that_are_made_from_an_input_count_though_they_are_not_drawn():
    def masked(w, x, allowed):
        return x + jnp.where(allowed, x @ w, 0)

    def net(params, x, places):
        near, far = places[:, None] - places < 2, places[:, None] - places < 5
        for i, w in enumerate(params):
            x = masked(w, x, near if i < 3 else far)
        return x

    assert copies(net, [modelviz.spec("f32[8,8]")] * 7, X, modelviz.spec("i32[8]")) == [3, 4]


def test_a_weight_that_two_neighbours_share_parts_a_stack():
    def layer(w, b, x):
        return jnp.tanh(x @ w + b)

    def net(params, x):
        for i in range(7):
            x = layer(params["w"][i - (i == 4)], params["b"][i], x)
        return x

    params = {"w": [modelviz.spec("f32[8,8]")] * 7, "b": [modelviz.spec("f32[8]")] * 7}
    assert max(copies(net, params, X)) < 7
