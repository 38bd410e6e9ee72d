"""What a train step's loss and update are called, also where they are not what was meant."""

import copy
from itertools import pairwise

import pytest
from drawn import labels
from jax_checks import import_nnx
from outlines import read
from torch_models import nn, torch
from truth import untruths
from twins import hk, jax, jnp

import modelviz

optax = pytest.importorskip("optax")
F = nn.functional
NOTHING = "the gradient changes no weight"


def layers(features=8, results=4):
    return nn.Sequential(nn.Linear(features, 16), nn.ReLU(), nn.Linear(16, results))


def train(loss=F.mse_loss, target="f32[2,4]", update=None):
    model = layers()

    def step(x, y):
        value = loss(model(x), y)
        value.backward()
        (update or adam)([*model.parameters()])
        return value

    *_, loss_box, _, update_box = read(step, "f32[2,8]", target)
    return loss_box, update_box


def adam(weights):
    torch.optim.Adam(weights).step()


@pytest.mark.parametrize(
    ("loss", "target", "said"),
    [
        (lambda x, y: F.nll_loss(x.log_softmax(-1), y), "i64[2]", "cross-entropy"),
        (F.nll_loss, "i64[2]", "negative log-likelihood"),
        (F.poisson_nll_loss, "f32[2,4]", "Poisson negative log-likelihood"),
        (lambda x, y: -F.cross_entropy(x, y), "i64[2]", "loss, including cross-entropy"),
        (lambda x, y: F.cross_entropy(x, y) * x.mean(), "i64[2]", "loss, including cross-entropy"),
        (lambda x, y: -(x.log_softmax(1) * y).sum(), "f32[2,4]", "cross-entropy"),
        (lambda x, y: (-y * x.log_softmax(1)).sum(), "f32[2,4]", "cross-entropy"),
        (lambda x, y: ((x - 1) ** 2 * y).sum() / y.sum(), "f32[2,4]", "squared error"),
        (lambda x, y: (x.log_softmax(1) * y).sum(), "f32[2,4]", "loss"),
        (lambda x, y: -(x.log_softmax(0) * y).sum(), "f32[2,4]", "loss"),
        (lambda x, y: -(x.log_softmax(1)[:, 0] * y).sum(), "f32[2]", "weighted cross-entropy"),
        (lambda x, y: (x - y).mean() ** 2, "f32[2,4]", "loss"),
        (lambda x, y: F.mse_loss(x[:, :1].squeeze(1), y), "f32[2]", "squared error"),
        (
            lambda x, y: ((x[:, :1] - y) ** 2).mean(),
            "f32[2]",
            "squared error, broadcast to all pairs",
        ),
    ],
)
def test_losses(loss, target, said):
    assert train(loss, target)[0] == said


def by_hand(change):
    @torch.no_grad()
    def update(weights):
        for weight in weights:
            change(weight)

    return update


def in_turn(*steps):
    return lambda weights: [step(weights) for step in steps]


def clip(weights):
    nn.utils.clip_grad_norm_(weights, 1)


@pytest.mark.parametrize(
    ("update", "said"),
    [
        (in_turn(clip, adam), "clip by norm · Adam"),
        (in_turn(adam, clip), "Adam"),
        (in_turn(lambda w: nn.utils.clip_grad_value_(w, 1), adam), "clip by value · Adam"),
        (in_turn(adam, by_hand(lambda w: w.data.clamp_(-1, 1))), "Adam · clip weights"),
        (lambda w: (torch.optim.SGD(w[:2]).step(), adam(w[2:])), "SGD and Adam"),
        (by_hand(lambda w: w.sub_(w.grad, alpha=0.1)), "SGD"),
        (by_hand(lambda w: w.mul_(0.99).add_(-0.1 * w.grad)), "SGD"),
        (in_turn(clip, by_hand(lambda w: w.sub_(0.1 * w.grad))), "clip by norm · SGD"),
        (by_hand(lambda w: w.sub_(0.1 * w.grad).clamp_(min=0)), "SGD · clip weights"),
        (lambda w: torch.optim.SGD(w, momentum=0.9).step(), "SGD with momentum"),
        (by_hand(lambda w: w.add_(0.1 * w.grad)), "gradient ascent"),
        (by_hand(lambda w: w.mul_(1 - 0.1 * w.grad)), "optimizer"),
        (by_hand(lambda w: w.sub(0.1 * w.grad)), NOTHING),
    ],
)
def test_updates_in_pytorch(update, said):
    assert train(update=update)[1] == said


def step_in_jax(optimizer, apply=optax.apply_updates):
    model = hk.without_apply_rng(hk.transform(lambda x: hk.nets.MLP([16, 4], name="m")(x)))
    params = model.init(jax.random.key(0), jnp.zeros((2, 8)))

    def step(params, state, x):
        loss, grads = jax.value_and_grad(lambda p: model.apply(p, x).mean())(params)
        updates, state = optimizer.update(grads, state, params)
        return apply(params, updates), state, loss

    return step, params, optimizer.init(params), modelviz.spec("f32[2,8]")


def matrices(params):
    return jax.tree.map(lambda weight: weight.ndim > 1, params)


@pytest.mark.parametrize(
    ("optimizer", "said"),
    [
        (optax.apply_if_finite(optax.adamw(0.1), 3), "AdamW"),
        (optax.adamw(0.1, mask=matrices), "AdamW"),
        (optax.chain(optax.adam(0.1), optax.add_decayed_weights(0.1)), "Adam"),
        (optax.chain(optax.adam(0.1), optax.clip(1)), "Adam · clip by value"),
        (
            optax.multi_transform({True: optax.adam(0.1), False: optax.sgd(0.1)}, matrices),
            "Adam and SGD",
        ),
    ],
)
def test_chains_of_optax(optimizer, said):
    assert read(*step_in_jax(optimizer))[-1] == said


def test_a_step_that_returns_the_old_weights():
    step = step_in_jax(optax.adam(0.1), lambda p, updates: (optax.apply_updates(p, updates), p)[1])
    assert read(*step)[-1] == NOTHING


def test_each_network_of_a_gan_has_its_update():
    maker, critic = layers(4, 8), layers(8, 1)
    first, second = torch.optim.RMSprop(critic.parameters()), torch.optim.Adam(maker.parameters())

    def step(z, y):
        fake = maker(z)
        for optimizer, given in ((first, fake.detach()), (second, fake)):
            optimizer.zero_grad()
            F.mse_loss(critic(given), y).backward()
            optimizer.step()

    found = read(step, "f32[2,4]", "f32[2,1]")
    assert found.count("Linear, 1") == 2
    assert [b for b, a in zip(found[1:], found, strict=False) if a == "backward pass"] == [
        "RMSprop",
        "Adam",
    ]
    summary = modelviz.trace(step, torch.zeros(2, 4), torch.zeros(2, 1)).summary()
    assert summary.total["trainable"] == summary.total["params"]


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_target_network_in_a_train_step(is_stored):
    online = layers()
    target, optimizer = copy.deepcopy(online), torch.optim.Adam(online.parameters())

    def step(x):
        F.mse_loss(online(x), target(x).detach()).backward()
        optimizer.step()
        for own, other in zip(target.parameters(), online.parameters(), strict=True):
            blend = 0.005 * other.data + 0.995 * own.data
            if is_stored:
                own.data.copy_(blend)

    assert (
        "moving average of" in str(labels(modelviz.trace(step, torch.zeros(2, 8))))
    ) == is_stored


def test_a_chain_goes_on_through_a_where():
    assert read(*step_in_jax(optax.radam(0.1)))[-1] == "radam"


def test_weights_that_nnx_is_given_count_as_changed():
    nnx = import_nnx()
    model = nnx.Linear(8, 4, rngs=nnx.Rngs(0))

    def step(model, x):
        loss, grads = nnx.value_and_grad(lambda model: model(x).mean())(model)
        nnx.update(model, jax.tree.map(lambda w, g: w - 0.1 * g, nnx.state(model), grads))
        return loss

    assert read(step, model, "f32[2,8]")[-1] == "SGD"


@pytest.mark.parametrize("wants_loss", [True, False])
def test_a_network_and_its_frozen_copy_share_their_panels(wants_loss):
    class Block(hk.Module):
        def __call__(self, x):
            return x + hk.nets.MLP([32, 8])(hk.LayerNorm(-1, True, True)(x))

    class Tower(hk.Module):
        def __call__(self, x):
            for width in (8, 16, 24):
                x = hk.Linear(8)(jax.nn.relu(hk.Linear(width)(Block()(x))))
            return x

    model = hk.without_apply_rng(hk.transform(lambda x: Tower()(x)))
    params = model.init(jax.random.key(0), jnp.zeros((2, 8)))

    def step(params, target_params, x):
        def loss(params):
            return ((model.apply(params, x) - model.apply(target_params, x)) ** 2).mean()

        value, grads = jax.value_and_grad(loss)(params)
        return jax.tree.map(lambda w, g: w - 0.1 * g, params, grads), *[value] * wants_loss

    diagram = modelviz.trace(step, params, copy.deepcopy(params), modelviz.spec("f32[2,8]"))
    outline = diagram._outline
    towers = [block for block in outline.root.walk() if block.type == "Tower"][:2]
    assert outline.patterns.of(towers[0]) == outline.patterns.of(towers[1])
    assert not [*untruths(diagram)]
    titles = [box.title for panel in diagram._view.panels[1:] for box in panel.content.boxes()]
    assert titles and "backward" not in titles


def test_a_metric_is_no_term_of_the_loss():
    model = layers()

    def step(x, y):
        result = model(x)
        loss, metric = F.l1_loss(result, y), F.mse_loss(result, y)
        loss.backward()
        return metric

    assert read(step, "f32[2,8]", "f32[2,4]")[-2] == "absolute error"


def test_a_cell_keeps_its_weights_under_a_gradient():
    def unrolled(x):
        core = hk.LSTM(4)
        return hk.dynamic_unroll(core, x, core.initial_state(2))[0]

    model = hk.without_apply_rng(hk.transform(unrolled))
    params = model.init(jax.random.key(0), jnp.zeros((6, 2, 8)))
    step = jax.value_and_grad(lambda params, x: (model.apply(params, x) ** 2).mean())
    diagram = modelviz.trace(step, params, modelviz.spec("f32[6,2,8]"))
    assert "LSTM cell 4" in str(labels(diagram)) and not [*untruths(diagram)]


def test_a_teacher_and_a_student_that_share_their_panels():
    class Classifier(nn.Module):
        def __init__(self, widths, hidden):
            super().__init__()
            stages = (
                (nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
                for a, b in pairwise(widths)
            )
            self.features = nn.Sequential(*(layer for stage in stages for layer in stage))
            first = nn.Linear(widths[-1] * (64 >> len(widths)) ** 2, hidden)
            self.head = nn.Sequential(first, nn.ReLU(), nn.Dropout(0.1), nn.Linear(hidden, 10))

        def forward(self, x):
            return self.head(self.features(x).flatten(1))

    teacher, student = Classifier([3, 128, 64, 32], 512).eval(), Classifier([3, 16, 16], 256)
    optimizer = torch.optim.Adam(student.parameters())

    def step(x):
        F.mse_loss(teacher(x).detach(), student(x)).backward()
        optimizer.step()

    said = str(labels(modelviz.trace(step, modelviz.spec("f32[8,3,32,32]"))))
    assert "optional, not in teacher" in said and "optional, not in student" in said
    assert "[8, 128, 16, 16]" not in said  # The student's next layer gets the image.
