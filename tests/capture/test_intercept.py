"""`modelviz.intercept` in each JAX-based framework."""

import threading

import equinox as eqx
import flax.linen as nn
import haiku as hk
import jax
import jax.numpy as jnp
import jmp
import numpy as np
import pytest
from graphs import calls
from jax_checks import import_nnx

import modelviz

X = jnp.arange(3.0)


# Each Outer computes 2 * x + 1, where its Inner does the doubling.
def haiku_model():
    class Inner(hk.Module):
        def __call__(self, x, module=0, fn=0):
            return 2 * x + module + fn

    class Outer(hk.Module):
        def shift(self, x):
            return x + 1

        def __call__(self, x, **kwargs):
            return self.shift(Inner()(x, **kwargs))

    apply = hk.transform(lambda x, **kwargs: Outer()(x, **kwargs)).apply
    return lambda x, **kwargs: apply({}, None, x, **kwargs)


def linen_model():
    class Inner(nn.Module):
        def __call__(self, x, module=0, fn=0):
            return 2 * x + module + fn

    class Outer(nn.Module):
        def shift(self, x):
            return x + 1

        @nn.compact
        def __call__(self, x, **kwargs):
            return self.shift(Inner()(x, **kwargs))

    return lambda x, **kwargs: Outer().apply({}, x, method=lambda m, x: m(x, **kwargs))


def object_model(base):
    class Inner(base):
        def __call__(self, x, module=0, fn=0):
            return 2 * x + module + fn

    class Shifts:
        def shift(self, x):
            return x + 1

    class Outer(base, Shifts):
        inner: Inner

        def __init__(self):
            self.inner = Inner()

        def __call__(self, x, **kwargs):
            return self.shift(self.inner(x, **kwargs))

    return Outer()


MAKERS = {
    "haiku": haiku_model,
    "linen": linen_model,
    "nnx": lambda: object_model(import_nnx().Module),
    "equinox": lambda: object_model(eqx.Module),
}
CALLS = ["Outer.__call__", "Inner.__call__", "Outer.shift"]


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


@pytest.fixture
def model(make):
    return make()


def logger(log):
    def interceptor(next_fn, args, kwargs, context):
        if context.method_name not in ("__init__", "setup"):
            log.append(f"{type(context.module).__name__}.{context.method_name}")
        return next_fn(*args, **kwargs)

    return interceptor


def on_inner(action):
    def interceptor(next_fn, args, kwargs, context):
        if (type(context.module).__name__, context.method_name) == ("Inner", "__call__"):
            return action(next_fn, args, kwargs, context)
        return next_fn(*args, **kwargs)

    return modelviz.intercept(interceptor)


def plus(amount):
    return on_inner(lambda run, args, kwargs, _: run(*args, **kwargs) + amount)


def test_it_sees_every_method_until_its_block_ends(model):
    with modelviz.intercept(logger(log := [])):
        np.testing.assert_allclose(model(X), 2 * X + 1)
    model(X)
    assert log == CALLS


def test_it_sees_classes_defined_in_its_block(make):
    with modelviz.intercept(logger(log := [])):
        model = make()
        model(X)
    with modelviz.intercept(logger(log)):
        model(X)
    assert log == CALLS * 2


def test_it_changes_arguments_and_results(model):
    with on_inner(lambda run, args, kwargs, _: -run(args[0] + 1, **kwargs)):
        np.testing.assert_allclose(model(X), -2 * (X + 1) + 1)


def test_it_need_not_call_the_method(model):
    with on_inner(lambda run, args, kwargs, _: args[0]):
        np.testing.assert_allclose(model(X), X + 1)


def test_the_last_entered_is_closest_to_the_method(model):
    with on_inner(lambda run, args, kwargs, _: 10 * run(*args)), plus(3):
        np.testing.assert_allclose(model(X), 10 * (2 * X + 3) + 1)


def test_orig_method_skips_later_interceptors(model):
    with on_inner(lambda run, args, kwargs, context: context.orig_method(*args)), plus(3):
        np.testing.assert_allclose(model(X), 2 * X + 1)


def test_keywords_named_module_and_fn(model):
    with on_inner(lambda run, args, kwargs, _: run(*args, **kwargs) + kwargs["module"]), plus(0):
        np.testing.assert_allclose(model(X, module=10, fn=100), 2 * X + 121)


def test_under_vmap_and_scan(model):
    with plus(1):
        np.testing.assert_allclose(jax.vmap(lambda x: model(x))(X), 2 * X + 2)
        last, _ = jax.lax.scan(lambda x, _: (model(x), None), X, length=2)
    np.testing.assert_allclose(last, 4 * X + 6)


def test_a_jitted_function_follows_the_block(model):
    warm, cold = jax.jit(lambda x: model(x)), jax.jit(lambda x: model(x))
    warm(X)
    with plus(5):
        np.testing.assert_allclose([warm(X), cold(X)], [2 * X + 6] * 2)
    np.testing.assert_allclose([warm(X), cold(X)], [2 * X + 1] * 2)


def test_the_gradient_of_an_intermediate_activation(model):
    def loss(nudge):
        with plus(nudge):
            return (model(X) ** 2).sum()

    np.testing.assert_allclose(jax.grad(loss)(jnp.zeros(3)), 2 * (2 * X + 1))


def test_threads_do_not_see_each_others_interceptors(model):
    entered, left, results = threading.Event(), threading.Event(), []

    def other():
        results.append(model(X))
        with plus(100):
            entered.set()
            left.wait(30)
            results.append(model(X))

    thread = threading.Thread(target=other)
    with plus(10):
        thread.start()
        entered.wait(30)
        mine = model(X)
    left.set()
    thread.join()
    np.testing.assert_allclose([mine, *results], [2 * X + 11, 2 * X + 1, 2 * X + 101])


def test_classes_are_restored_after_an_error(model):
    classes = [*type(model).__mro__, eqx.nn.Linear, nn.module]
    before = [dict(vars(cls)) for cls in classes]
    with pytest.raises(ZeroDivisionError), on_inner(lambda *_: 1 / 0):
        model(X)
    assert before == [vars(cls) for cls in classes]
    np.testing.assert_allclose(model(X), 2 * X + 1)


def test_a_trace_draws_what_the_interceptor_does(model):
    with on_inner(lambda run, args, kwargs, _: jnp.sin(args[0])):
        graph = modelviz.trace(model, X).graph
    assert [node.title for node in graph.all_nodes() if node.kind == "op"] == ["sin", "add"]
    assert calls(graph)["Outer"] == 1


def test_beside_haikus_mixed_precision():
    seen = []

    def interceptor(next_fn, args, kwargs, context):
        result = next_fn(*args, **kwargs)
        if context.method_name == "__call__":
            seen.append((args[0].dtype, result.dtype))
        return result

    net = hk.transform(lambda x: hk.Linear(2)(x))
    with hk.mixed_precision.push_policy(hk.Linear, jmp.get_policy("p=f32,c=bf16,o=f16")):
        params = net.init(jax.random.key(0), X)
        with modelviz.intercept(interceptor):
            assert net.apply(params, None, X).dtype == jnp.float16
    assert seen == [(jnp.bfloat16, jnp.bfloat16)]  # The policy was there first, so it is outside.


def test_beside_haikus_name_like():
    class Coder(hk.Module):
        @hk.name_like("__call__")
        def encode(self, x):
            return hk.Linear(2)(x)

    with modelviz.intercept(logger(log := [])):
        params = hk.transform(lambda x: Coder().encode(x)).init(jax.random.key(0), X)
    assert (list(params), log) == (["coder/linear"], ["Coder.encode", "Linear.__call__"])


def test_a_function_in_a_field_is_no_method():
    class Layer(eqx.Module):
        activation: object = jnp.abs
        scale: object = lambda x: 2 * x

        def __call__(self, x):
            return self.scale(self.activation(x))

    with modelviz.intercept(logger(log := [])):
        np.testing.assert_allclose(Layer()(-X), 2 * X)
    assert log == ["Layer.__call__"]
