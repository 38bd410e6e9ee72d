"""Unequal things are never called equal, and other spellings are. See benchmarks/mutations.py."""

import equinox as eqx
import haiku as hk
import jax
import jax.numpy as jnp
import mutations
import pytest
import rewrites

import modelviz
from modelviz.passes.equality.find_repeats import Repeats
from modelviz.passes.pipeline import recognised, simplified

X = modelviz.spec("f32[2,8,8]")
STILL_REPORTED = {"torch": 6, "jax": 3}
"""So many of the rewrites use other ops for the same function, which counts as a change."""


@pytest.mark.parametrize(
    ("framework", "seed"), [("torch", s) for s in range(40)] + [("jax", s) for s in range(40, 52)]
)
def test_a_mutation_is_reported_and_not_folded_away(framework, seed):
    pytest.importorskip(framework)
    verdict = mutations.judge(getattr(mutations, f"in_{framework}"), seed)
    is_lost = verdict.hidden or verdict.unseen
    assert verdict.was_folded, verdict.report
    assert not verdict.differs or (verdict.reported and not is_lost), verdict.report


@pytest.mark.parametrize("framework", STILL_REPORTED)
def test_another_spelling_is_no_change(framework):
    pytest.importorskip(framework)
    pairs = rewrites.BOTH + getattr(rewrites, framework.upper())
    reported = [pair[1] for pair in pairs if rewrites.report(framework, pair)]
    assert len(reported) == STILL_REPORTED[framework], reported


@pytest.mark.parametrize(
    ("framework", "pair"),
    [
        ("torch", ("np.where(x > 0, x, y)", "np.where(x > 0, other=y, input=x)")),
        ("torch", ("np.maximum(x, y)", "np.max(x, y)")),
        ("jax", ("np.maximum(x, 0)", "np.maximum(0, x)")),
    ],
)
def test_keywords_and_numbers_may_come_in_any_order(framework, pair):
    pytest.importorskip(framework)
    assert not rewrites.report(framework, pair)


def copies(model, *args):
    graph = modelviz.trace(model, *args).graph
    root = recognised(simplified(graph), graph)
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


def is_change(before, after, *args):
    first, again, other = (modelviz.trace(model, *args) for model in (before, before, after))
    assert not modelviz.diff(first, again)
    return bool(modelviz.diff(first, other))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("np.add(x, y, alpha=2)", "np.add(y, x, alpha=2)"),
        ("x.clamp_min(y)", "x.clamp_max(y)"),
        ("x * (np.arange(8) / 2).float()", "x * (np.arange(8) / 2).long().float()"),
        ("np.sub(input=x, other=y)", "np.sub(other=x, input=y)"),
        ("x.half() + y", "x + y.half()"),
        ("np.vmap(np.softmax, (0, None))(y, 0)", "np.vmap(np.softmax, (1, None))(y, 0)"),
        ("x @ params[0] @ params[1] @ params[0]", "x @ params[0] @ params[1] @ params[1]"),
    ],
)
def test_hard_edits_in_pytorch(before, after):
    torch = pytest.importorskip("torch")
    models = (eval(f"lambda params, x, y: {text}", {"np": torch}) for text in (before, after))
    assert is_change(*models, [torch.ones(8, 8), torch.ones(8, 8)], *torch.ones(2, 8, 8, 8))


def test_the_function_that_a_scatter_applies_counts():
    assert is_change(lambda x: x.at[0].apply(jnp.sin), lambda x: x.at[0].apply(jnp.cos), X)


def test_a_diff_says_that_it_cannot_see_into_a_callback():
    diagram = modelviz.trace(lambda x: jax.pure_callback(abs, x, x), X)
    assert "behind pure_callback cannot be seen" in str(modelviz.diff(diagram, diagram))


def test_the_momentum_of_a_running_mean_counts():
    def norm(decay):
        return hk.transform_with_state(lambda x: hk.BatchNorm(True, True, decay)(x, True))

    assert is_change(norm(0.9), norm(0.99), X)


@pytest.mark.parametrize(("use", "counts"), [(jax.lax.stop_gradient, True), (jnp.sin, False)])
def test_an_equinox_array_without_a_gradient_is_a_buffer(use, counts):
    class Net(eqx.Module):
        table: jax.Array

        def __init__(self, step):
            self.table = jnp.arange(8.0) * step

        def __call__(self, x):
            return x * use(self.table)

    class Built(Net):
        def __init__(self):
            super().__init__(2)

    assert is_change(Net(1), Net(2), X) == counts
    assert not modelviz.diff(modelviz.trace(Net(2), X), modelviz.trace(Built, X))
