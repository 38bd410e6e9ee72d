"""A momentum encoder is told in words, and drawn like the encoder that it follows."""

import copy

import pytest
from drawn import labels, words
from torch_models import net, nn, torch
from truth import untruths

import modelviz
from modelviz.analysis.frozen import frozen_in
from modelviz.analysis.moving_averages import moving_averages


def assigned(key, query):
    key.data = key.data * 0.99 + query.data * (1 - 0.99)


UPDATES = [
    assigned,
    lambda key, query: key.data.mul_(0.99).add_(query.data, alpha=0.01),
    lambda key, query: key.mul_(0.99).add_(0.01 * query.detach()),
    lambda key, query: key.lerp_(query, 1e-5),
    lambda key, query: key.copy_(key * 0.99 + query * 0.01),
    lambda key, query: key.sub_(0.01 * (key - query)),
]


def pair(update):
    def forward(self, x):
        y = self.query(x)
        with torch.no_grad():
            for key, query in zip(self.key.parameters(), self.query.parameters(), strict=True):
                update(key, query)
        return y - self.key(x)

    query = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 4))
    model = net(forward, query=query, key=copy.deepcopy(query).requires_grad_(False))
    return modelviz.trace(model, modelviz.spec("f32[2,4]"))


@pytest.mark.parametrize("update", UPDATES)
def test_an_update_has_a_word_and_no_boxes(update):
    diagram = pair(update)
    assert [text.split()[0] for text in labels(diagram) if "moving average of query" in text] == [
        "key"
    ]
    assert "×" not in words(diagram) and not [*untruths(diagram)]
    assert len([*diagram.view(ops=True)._view.boxes()]) > 20


def test_a_sum_that_is_no_average_stays_as_it_is():
    graph = pair(lambda key, query: key.add_(query, alpha=0.01)).graph
    assert moving_averages(graph, frozen_in(graph)).graph is graph


def test_a_blend_that_takes_no_weights_place_stays_as_it_is():
    def forward(self, x):
        with torch.no_grad():
            blend = 0.9 * self.a.weight + 0.1 * self.b.weight
        return x @ blend

    graph = modelviz.trace(net(forward, a=None, b=None), modelviz.spec("f32[2,4]")).graph
    assert not moving_averages(graph, frozen_in(graph)).sources


def test_the_frozen_weight_is_the_average_whatever_the_momentum():
    diagram = pair(lambda key, query: key.lerp_(query, 0.7))
    assert "moving average of query" in " ".join(labels(diagram))
    assert "26%" in words(diagram.view(color_by="params"))


def test_a_layer_that_blends_its_own_weights_keeps_both():
    def forward(self, x):
        return nn.functional.linear(x, 0.9 * self.a + 0.1 * self.b)

    weights = {"a": nn.Parameter(torch.zeros(4, 4), False), "b": nn.Parameter(torch.zeros(4, 4))}
    model = nn.Sequential(nn.Linear(4, 4), net(forward, **weights))
    text = words(modelviz.trace(model, modelviz.spec("f32[2,4]")))
    assert "52 parameters" in text and "average" not in text


@pytest.mark.parametrize(
    ("share", "of_new", "returns_new"),
    [(0.01, True, True), (0.01, False, True), (0.5, True, True), (0.01, True, False)],
)
def test_a_jax_step_returns_the_average_of_its_target_network(share, of_new, returns_new):
    jax, linen, optax = map(pytest.importorskip, ("jax", "flax.linen", "optax"))

    class Critic(linen.Module):
        @linen.compact
        def __call__(self, x):
            return linen.Dense(2)(linen.relu(linen.Dense(8)(x)))

    def step(params, target_params, x):
        def loss(params):
            return ((Critic().apply(params, x) - Critic().apply(target_params, x)) ** 2).mean()

        optimizer = optax.sgd(0.1)
        updates, _ = optimizer.update(jax.grad(loss)(params), optimizer.init(params))
        new = optax.apply_updates(params, updates)
        followed = new if of_new else params
        blend = jax.tree.map(lambda t, p: 0.99 * t + share * p, target_params, followed)
        return (new, blend) if returns_new else blend  # Alone, it is the new trained weights.

    x = jax.numpy.ones((3, 4))
    weights = [Critic().init(jax.random.key(seed), x) for seed in (0, 1)]
    said = " ".join(labels(modelviz.trace(step, *weights, x)))
    is_average = share == 0.01 and returns_new
    assert ("moving average of the trained Critic" in said) == is_average
    assert ("SGD · moving average" in said) == is_average
