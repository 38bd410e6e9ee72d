"""Pins each thing that modelviz reads of JAX and Haiku without a promise that it will stay."""

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from jax.ad_checkpoint import checkpoint_name
from older import needs

import modelviz
from modelviz.capture.adapters import haiku
from modelviz.capture.jax import internals, versions
from modelviz.capture.jax.call_sites import site_of

X = jnp.ones(3)


def equations(function, *args):
    return jax.make_jaxpr(function)(*args).eqns


def test_forgetting_traces_keeps_compiled_code():
    runs = []
    f = jax.jit(lambda x: runs.append(1) or jnp.sin(x))
    f(X)
    internals.forget_traces()
    f(X)
    assert runs == [1]


@needs("jax", "0.10")
def test_a_hundred_traces_do_not_pile_up_in_jaxs_cache():
    sizes = []
    for _ in range(100):
        modelviz.trace(jnp.sin, X)
        sizes.append(versions.trace_cache().cache_info().currsize)
    assert 0 < max(sizes[68:]) <= max(sizes[32:68])


def test_grad_calls_the_vjp_of_its_home(monkeypatch):
    (home, name), seen = internals.home_of_vjp(), []
    vjp = getattr(home, name)
    monkeypatch.setattr(home, name, lambda f, *xs, **how: seen.append(xs) or vjp(f, *xs, **how))
    assert jax.grad(jnp.sum)(X).tolist() == [1, 1, 1]
    assert seen == [(X,)]


def test_an_equation_runs_by_itself():
    one, several = equations(lambda x: jax.lax.top_k(-x, 1), X)
    assert [a.tolist() for a in internals.function_of(one)(X)] == [[-1, -1, -1]]
    assert [a.tolist() for a in internals.function_of(several)(jnp.arange(3.0))] == [[2], [2]]


def test_an_equation_refers_to_the_very_scopes_that_were_open():
    opened = []

    def f(x):
        with jax.named_scope("same"):
            opened.append(internals.current_scopes()[-1])
            return jnp.sin(x)

    first, second = equations(lambda x: f(f(x)), X)
    assert internals.scopes_of(first)[-1] is opened[0]
    assert internals.scopes_of(second)[-1] is opened[1] is not opened[0]
    assert (opened[0].name, internals.is_transform(opened[0])) == ("same", False)


def test_the_backward_pass_is_under_one_transpose():
    last = equations(jax.grad(lambda x: jnp.sin(jnp.sin(x)).sum()), X)[-2:]
    first, second = (internals.scopes_of(equation)[0] for equation in last)
    assert first is second
    assert (first.name, internals.is_transform(first)) == ("transpose", True)


def test_frames_run_from_the_innermost():
    def inner(x):
        return jnp.sin(x)

    def outer(x):
        return inner(x)

    codes, offsets = internals.frames_of(equations(outer, X)[0])
    assert codes.index(inner.__code__) + 1 == codes.index(outer.__code__)
    assert len(codes) == len(offsets)


def test_an_inlined_function_leaves_copies():
    early = jax.Inline.JAX_EARLY if hasattr(jax, "Inline") else True
    f = jax.jit(lambda x: jnp.cos(jnp.sin(x)), inline=early)
    first, *others = equations(lambda x: f(f(x)), X)
    assert [internals.is_copy(first, other) for other in others] == [False, True, False]


def test_scan_counts():
    def f(w, a, b, xs):
        return jax.lax.scan(lambda c, x: ((c[0] * w, c[1] + x), None), (a, b), xs)

    assert internals.scan_counts(equations(f, X, X, X, X)[0]) == (1, 2)


@needs("jax", "0.7")
def test_shards_are_those_of_the_manual_axes():
    mesh = jax.sharding.AbstractMesh((3, 2), ("a", "b"), (jax.sharding.AxisType.Auto,) * 2)
    f = jax.shard_map(
        jnp.sin, mesh=mesh, in_specs=jax.P("a"), out_specs=jax.P("a"), axis_names={"a"}
    )
    assert internals.manual_axes(equations(f, X)[-1]) == {"a": 3}
    assert internals.manual_axes(equations(jax.jit(jnp.sin), X)[0]) == {}


def test_checkpoint_names():
    found = equations(lambda x: jax.jit(lambda x: x + 1)(checkpoint_name(x, "note")), X)
    assert [internals.checkpoint_name_of(equation) for equation in found] == ["note", ""]


@needs("jax", "0.8")
@pytest.mark.parametrize(
    "wrap", [lambda f: f, jax.jit, lambda f: lambda *refs: jax.lax.cond(X[0] > 0, f, f, *refs)]
)
def test_writes_name_the_ref_that_is_written(wrap):
    def copy(source, target):
        target[...] = source[...]

    jaxpr = jax.make_jaxpr(wrap(copy))(jax.new_ref(X), jax.new_ref(X))
    written = [
        operand
        for equation in jaxpr.eqns
        for position, operand in enumerate(equation.invars)
        if internals.writes(equation, position, operand)
    ]
    assert written == jaxpr.jaxpr.invars[1:]
    assert [internals.is_ref(aval) for aval in (jaxpr.in_avals[0], jax.typeof(X))] == [True, False]


@pytest.mark.parametrize("transform", [jax.vmap, jax.grad, jax.jit])
def test_which_tracers_may_still_be_used(transform):
    def f(x):
        inner = []

        def g(y):
            assert internals.is_live(x)
            assert internals.is_live(y)
            inner.append(y)
            return y.sum()

        transform(g)(x)
        assert internals.is_lost(inner[0])
        assert internals.outside(inner[0]) is (inner[0] if transform is jax.jit else x)

    equations(f, X)
    assert not internals.is_live(X)
    assert not internals.is_lost(X)


def test_frames_show_haikus_key_sequence_and_a_users_own_primitive():
    found = equations(lambda key: next(hk.PRNGSequence(key)), jax.random.key(0))
    assert {site_of(equation).splits_key for equation in found} == {True}
    found = equations(lambda x: jnp.cos(jax.lax.sin_p.bind(x, accuracy=None)), X)
    assert [site_of(equation).is_custom for equation in found] == [True, False]


def test_haiku_keeps_the_function_that_it_transformed():
    def f(x):
        return x

    for pair in (hk.transform_with_state(f), hk.without_apply_rng(hk.transform(f))):
        for model in (pair, pair.init, pair.apply, jax.jit(pair.apply), f):
            assert haiku.untransformed(model) is f


def test_haiku_lists_its_open_methods():
    class Inner(hk.Module):
        def look(self):
            return [(module.module_name, method) for module, method in haiku.open_methods()]

    found = hk.transform(lambda: hk.Sequential([lambda _: Inner().look()])(X)).apply({}, None)
    assert found == [("sequential/inner", "look"), ("sequential", "__call__")]
