import equinox as eqx
import flax.linen as nn
import haiku as hk
import jax
import jax.numpy as jnp
import optax
import pytest
from jax.lax import stop_gradient
from jax_checks import import_nnx
from older import nnx_update

import modelviz
from modelviz.analysis.frozen import frozen_in

X = jnp.ones((3, 4))
PARAMS = {"body": jnp.ones((4, 4)), "head": jnp.ones((4, 4))}


def frozen(model, *args):
    return sorted(frozen_in(modelviz.trace(model, *args).graph))


@pytest.mark.parametrize(
    ("forward", "expected"),
    [
        (lambda x, b, h: stop_gradient(x @ b) @ h, ["params.body"]),
        (lambda x, b, h: x @ stop_gradient(b) @ h, ["params.body"]),
        (lambda x, b, h: h[jnp.argmax(x @ b, -1)], ["params.body"]),
        (lambda x, b, h: jax.nn.softmax(x @ b) @ h, []),
        (lambda x, b, h: stop_gradient(x @ b) @ b @ h, []),
        (lambda x, b, h: ((y := x @ b) + stop_gradient(y.round() - y)) @ h, []),
        (lambda x, b, h: stop_gradient(x @ b @ h), []),
        (lambda x, b, h: jnp.argmax(stop_gradient(x @ b) @ h), []),
        (lambda x, b, h: (x @ b, jnp.argmax(x @ h)), []),
        (lambda x, b, h: jax.nn.softmax(x @ h), []),
    ],
)
def test_a_weight_is_frozen_if_no_path_to_a_result_carries_a_gradient(forward, expected):
    model = lambda params, x: forward(x, params["body"], params["head"])  # noqa: E731
    assert frozen(model, PARAMS, X) == expected


def test_a_gradient_may_arrive_by_a_later_round_of_a_loop():
    def model(params, x):
        def turn(pair, _):
            return (pair[1] @ params["head"], stop_gradient(pair[0]) @ params["body"]), None

        return jax.lax.scan(turn, (x, x), length=3)[0][0]

    assert frozen(model, PARAMS, X) == []


class Linen(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(2, name="head")(stop_gradient(nn.Dense(4, name="body")(x)))


def nnx_class():
    nnx = import_nnx()

    class Nnx(nnx.Module):
        def __init__(self):
            self.body, self.head = (nnx.Linear(4, n, rngs=nnx.Rngs(0)) for n in (4, 2))

        def __call__(self, x):
            return self.head(stop_gradient(self.body(x)))

    return Nnx


class Equinox(eqx.Module):
    body: eqx.nn.Linear
    head: eqx.nn.Linear

    def __init__(self):
        self.body, self.head = (eqx.nn.Linear(4, n, key=jax.random.key(0)) for n in (4, 2))

    def __call__(self, x):
        return self.head(stop_gradient(self.body(x[0])))


def haiku(x):
    return hk.Linear(2, name="head")(stop_gradient(hk.Linear(4, name="body")(x)))


@pytest.mark.parametrize("make", [Linen, lambda: nnx_class()(), Equinox, lambda: haiku])
def test_every_jax_framework_tells_the_same(make):
    total = modelviz.trace(make(), X).summary().total
    assert (total["params"], total["trainable"]) == (30, 10)


def loss(params, x, middle=jnp.tanh):
    return (middle(x @ params["body"]) @ params["head"]).mean()


def test_an_update_by_hand_freezes_what_it_leaves_out():
    def step(params, x, names):
        grads = jax.grad(loss)(params, x)
        return params | {name: params[name] - 0.1 * grads[name] for name in names}

    assert frozen(lambda params, x: step(params, x, ["head"]), PARAMS, X) == ["params.body"]
    assert frozen(lambda params, x: step(params, x, PARAMS), PARAMS, X) == []
    assert frozen(jax.grad(loss), PARAMS, X) == []


def test_adam_does_not_train_what_gets_no_gradient():
    adam = optax.adam(0.1)

    def step(params, state, x):
        updates, state = adam.update(jax.grad(loss)(params, x, stop_gradient), state)
        return optax.apply_updates(params, updates), state

    assert frozen(step, PARAMS, adam.init(PARAMS), X) == ["params.body"]


def test_equinox_adds_the_updates_of_optax_by_itself():
    adam = optax.adamw(0.1)
    model = eqx.nn.MLP(4, 4, 4, 1, key=jax.random.key(0))
    every = jax.tree.map(eqx.is_array, model)
    last = eqx.tree_at(lambda m: (m.layers[0].weight, m.layers[0].bias), every, (False, False))

    def frozen_by(chosen):
        def step(model, state, x):
            free, rest = eqx.partition(model, chosen)
            grads = jax.grad(lambda free: eqx.combine(free, rest)(x).sum())(free)
            updates, state = adam.update(grads, state, free)
            return eqx.apply_updates(model, updates), state

        return frozen(step, model, adam.init(eqx.filter(model, chosen)), X[0])

    assert frozen_by(every) == []
    assert frozen_by(last) == ["model.layers.0.bias", "model.layers.0.weight"]


def test_an_nnx_optimizer_trains_only_what_it_is_for():
    nnx = import_nnx()
    model = nnx.LoRALinear(4, 4, lora_rank=2, rngs=nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.LoRAParam)

    def step(model, optimizer, x):
        grad = nnx.grad(lambda model: model(x).sum(), argnums=nnx.DiffState(0, nnx.LoRAParam))
        nnx_update(optimizer, model, grad(model))

    assert frozen(step, model, optimizer, X) == ["bias", "kernel"]


def test_a_gradient_of_the_input_is_no_update():
    def forces(params, x):
        return jax.grad(loss, 1)(params, x)[0] + params["bias"]

    assert frozen(forces, PARAMS | {"bias": jnp.ones(4)}, X) == []


def test_pytorch_freezes_by_flag_by_mode_and_by_detaching():
    from torch_models import X, net, torch

    def with_mode(self, x):
        with torch.no_grad():
            x = self.body(x)
        return self.head(x)

    def plain(self, x):
        return self.head(self.body(x))

    def checkpointed(self, x):
        from torch.utils.checkpoint import checkpoint

        return self.head(checkpoint(self.body, self.first(x), use_reentrant=True))

    def make(forward):
        return net(forward, body=None, head=None, first=None)

    flagged, body = make(plain), ["body.bias", "body.weight"]
    flagged.body.requires_grad_(False)
    assert frozen(flagged, X) == frozen(make(with_mode), X) == body
    assert frozen(make(lambda self, x: self.head(self.body(x).detach())), X) == body
    assert frozen(make(torch.no_grad()(plain)), X) == frozen(make(checkpointed), X) == []
    with torch.no_grad():
        assert frozen(make(plain), X) == []


def test_a_weight_that_the_model_changes_in_place_still_learns():
    from torch_models import X, net, nn, torch

    def clamped(layer):
        with torch.no_grad():
            layer.weight.clamp_(-1, 1)

    def normalized(layer):
        with torch.no_grad():
            layer.weight.copy_(nn.functional.normalize(layer.weight))

    def assigned(layer):
        layer.weight.data = layer.weight.detach() / 2

    for change in (clamped, normalized, assigned, lambda layer: layer.to(torch.float32)):

        def forward(self, x, change=change):
            change(self.body)
            return self.head(self.body(x))

        assert frozen(net(forward, body=None, head=None), X) == []


def test_a_pytorch_step_by_hand_freezes_what_it_leaves_out():
    from torch_models import X, net, torch

    model = net(lambda self, x: self.head(self.body(x)), body=None, head=None)

    def step(x):
        (loss := model(x).sum()).backward()
        with torch.no_grad():
            for weight in model.head.parameters():
                weight -= 0.1 * weight.grad
        return loss.item()

    assert [name.split(".")[-2] for name in frozen(step, X)] == ["body", "body"]


def hard(scores):
    return jax.nn.one_hot(jnp.argmax(scores, -1), 4)


by_vjp, by_jvp = jax.custom_vjp(hard), jax.custom_jvp(hard)
by_vjp.defvjp(lambda scores: (hard(scores), None), lambda _, gradient: (gradient,))
by_jvp.defjvp(lambda primals, tangents: (hard(*primals), *tangents))
swapped = jax.custom_vjp(lambda value, proxy: value)
swapped.defvjp(lambda value, proxy: (value, None), lambda _, gradient: (None, gradient))


@pytest.mark.parametrize("transform", [lambda f: f, jax.grad, lambda f: jax.grad(jax.jit(f))])
@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        (lambda x, b: by_vjp(x @ b), []),
        (lambda x, b: by_jvp(x @ b), []),
        (lambda x, b: x @ by_vjp(b), []),
        (lambda x, b: jax.custom_gradient(lambda y: (hard(y), lambda g: g))(x @ b), []),
        (lambda x, b: swapped(hard(y := x @ b), y), []),
        (lambda x, b: by_vjp(stop_gradient(x @ b)), ["params.body"]),
        (lambda x, b: x @ by_vjp(stop_gradient(b)), ["params.body"]),
        (lambda x, b: stop_gradient(by_vjp(x @ b)), ["params.body"]),
    ],
)
def test_a_custom_rule_passes_a_gradient_around_its_ops(middle, expected, transform, tmp_path):
    def loss(params, x):
        return ((middle(x, params["body"]) @ params["head"]) ** 2).sum()

    assert bool(jax.grad(loss)(PARAMS, X)["body"].any()) != bool(expected)
    modelviz.trace(transform(loss), PARAMS, X).save(tmp_path / "trace.json")
    assert sorted(frozen_in(modelviz.load(tmp_path / "trace.json").graph)) == expected


def test_an_autograd_function_passes_a_gradient_around_its_ops():
    from torch_models import X, net, nn, torch

    class Hard(torch.autograd.Function):
        @staticmethod
        def forward(_, value, proxy):
            return nn.functional.one_hot(value.detach().argmax(-1), value.shape[-1]).float()

        @staticmethod
        def backward(_, gradient):
            return None, gradient

    def frozen_with(middle):
        model = net(lambda self, x: self.head(middle(self.body(x))), body=None, head=None)
        names = frozen(model, X)
        assert len(frozen(lambda x: model(x).sum().backward(), X)) == len(names)
        return names

    apply, body = Hard.apply, ["body.bias", "body.weight"]
    assert frozen_with(lambda y: apply(y, y)) == frozen_with(lambda y: apply(y.detach(), y)) == []
    assert frozen_with(lambda y: apply(y.detach(), y.detach())) == body
    assert frozen_with(lambda y: apply(y, y).detach()) == body
    assert frozen_with(torch.no_grad()(lambda y: apply(y, y))) == body


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tx: optax.MultiSteps(tx, 2),
        lambda tx: optax.apply_if_finite(tx, 2),
        lambda tx: optax.chain(tx, optax.scale_by_schedule(lambda count: 1 / (1 + count))),
    ],
)
def test_an_update_of_zeros_stays_one_through_a_wrapper(wrap):
    params = {"body": jnp.ones((4, 4)), "head": jnp.ones((4, 2))}
    parts = {"body": optax.set_to_zero(), "head": optax.adam(0.1)}
    tx = wrap(optax.multi_transform(parts, {name: name for name in parts}))

    def step(params, opt_state, x):
        grads = jax.grad(lambda p: (x @ p["body"] @ p["head"]).sum())(params)
        updates, opt_state = tx.update(grads, opt_state, params)
        return optax.apply_updates(params, updates), opt_state

    diagram = modelviz.trace(step, params, tx.init(params), jnp.ones((3, 4)))
    assert diagram.summary().total["trainable"] == 8
