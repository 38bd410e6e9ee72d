"""A JAX function that returns its running statistics is drawn like one that keeps them."""

import pytest
from drawn import label, labels
from truth import untruths
from twins import hk, jax, jnp

import modelviz

IMAGE = jnp.ones((2, 8, 8, 3))
TOLD = "running statistics\nof each norm"


class Block(hk.Module):
    def __call__(self, x):
        y = x
        for _ in range(2):
            y = jax.nn.relu(hk.BatchNorm(True, True, 0.9)(hk.Conv2D(8, 3)(y), True))
        return x + y


class Encoder(hk.Module):
    def __call__(self, x):
        x = hk.Conv2D(8, 3)(x)
        for _ in range(4):
            x = Block()(x)
        return x.mean((1, 2))


def applied(forward, *images, pick=lambda results: results):
    model = hk.without_apply_rng(hk.transform_with_state(forward))
    params, state = jax.eval_shape(model.init, jax.random.key(0), *images)
    return modelviz.trace(
        lambda params, state, x: pick(model.apply(params, state, *x)), params, state, images
    )


def test_its_layers_stay_whole_and_its_ends_say_what_they_hold():
    diagram = applied(lambda x: Encoder()(x), IMAGE)
    said = labels(diagram)
    assert not [*untruths(diagram)] and "Conv 3×3, 8 · BN · ReLU" in "\n".join(said)
    assert sum(text.endswith(TOLD) for text in said) == 2
    assert not any("not read" in text for text in said)


def test_with_a_depth_they_have_their_lines():
    diagram = applied(lambda x: Encoder()(x), IMAGE).view(depth=2)
    assert not [*untruths(diagram)]
    assert not any(text.startswith("output") and TOLD in text for text in labels(diagram))


def test_they_keep_their_lines_if_nothing_else_is_returned():
    diagram = applied(lambda x: Encoder()(x), IMAGE, pick=lambda results: results[1])
    overview = diagram._view.panels[0]
    outputs = {box.id for box in overview.content.boxes() if box.uses[0].kind == "output"}
    assert outputs and outputs <= {link.target for link in overview.links}


def test_two_calls_of_one_encoder_are_alike_and_not_linked():
    def forward(first, second):
        encoder = Encoder()
        return encoder(first) * encoder(second)

    diagram = applied(forward, IMAGE, IMAGE)
    calls = [block for block in diagram._outline.root.walk() if block.type == "Encoder"]
    first, second = map(diagram._outline.span, calls)
    assert not any(source in first for n in second for source, _ in diagram._outline.entering[n])
    assert len({diagram._outline.patterns.of(call) for call in calls}) == 1
    assert not [*untruths(diagram)]


@pytest.mark.parametrize("is_training", [True, False])
def test_a_later_call_that_normalises_by_them_keeps_its_line(is_training):
    def forward(first, second):
        norm = hk.BatchNorm(True, True, 0.9)
        norm(first, True), norm(first, True)
        return norm(second, is_training)

    outline = applied(forward, IMAGE, IMAGE)._outline
    todo = [n for n, step in enumerate(outline.steps) if step.title == "output.0"]
    for number in todo:
        todo += {source for source, _ in outline.entering[number]} - {*todo}
    assert (sum(outline.steps[n].kind == "input" for n in todo) > 1) != is_training


def test_updates_keep_their_lines_if_a_later_call_normalises_by_what_they_stored():
    def forward(first, second, third):
        norm = hk.BatchNorm(True, True, 0.9)
        norm(hk.Linear(3, name="early")(first), True), norm(second, True)
        return norm(third, False)

    assert "leads to no output" not in label(applied(forward, IMAGE, IMAGE, IMAGE), "early")


def test_a_state_that_is_only_called_a_mean_keeps_its_line():
    def forward(x):
        old = hk.get_state("mean", (3,), init=jnp.zeros)
        hk.set_state("mean", 0.9 * old + 0.1 * hk.Linear(3, name="teacher")(x).mean((0, 1, 2)))
        return hk.Linear(3)(x)

    said = "\n".join(labels(applied(forward, IMAGE)))
    assert TOLD not in said and "leads to no output" not in said


def test_an_unread_input_that_is_called_a_variance():
    batch = {"x": IMAGE, "log_var": IMAGE}
    said = "\n".join(labels(modelviz.trace(hk.transform(lambda b: hk.Linear(3)(b["x"])), batch)))
    assert "not read" in said and TOLD not in said
