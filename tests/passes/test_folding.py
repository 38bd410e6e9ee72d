"""Repeats fold, and only repeats."""

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from drawn import boxes, exact_folds, folds, labels, words

import modelviz

X = modelviz.spec("f32[2,8]")


class Block(hk.Module):
    def __init__(self, hidden=16, activation=jax.nn.relu, scale=0.5, skip=True, name=None):
        super().__init__(name=name)
        self.hidden, self.activation, self.scale, self.skip = hidden, activation, scale, skip

    def __call__(self, x, mask=None):
        y = hk.Linear(8, name="down")(self.activation(hk.Linear(self.hidden, name="up")(x)))
        y = y * self.scale if mask is None else y * mask
        return y + (x if self.skip else y)


def stack(settings):
    def net(x):
        for i, setting in enumerate(settings):
            x = Block(**setting, name=f"block_{i}")(x)
        return x

    return modelviz.trace(net, X)


def test_equal_blocks_are_drawn_once_open_with_the_residual_inside():
    diagram = stack([{}] * 12)
    [frame] = diagram.picture.subgraphs
    assert (frame.repeat, frame.params) == (12, 280)
    titles = {node.id: node.title for node in diagram.picture.all_nodes()}
    read = {titles[edge.target] for edge in diagram.picture.edges if titles[edge.source] == "x"}
    assert len(read) == 2
    assert "add" in read
    assert "block ×12\n280 each" in labels(diagram)


@pytest.mark.parametrize(
    "odd", [{"hidden": 32}, {"activation": jax.nn.gelu}, {"scale": 0.25}, {"skip": False}]
)
def test_one_odd_block_splits_the_run(odd):
    assert exact_folds(stack([{}] * 6 + [odd] + [{}] * 5)) == [6, 5]


@pytest.mark.parametrize(
    ("odd", "word"),
    [({"hidden": 32}, "32"), ({"activation": jax.nn.gelu}, "gelu"), ({"scale": 0.25}, "0.25")],
)
def test_a_stage_says_how_its_odd_block_differs(odd, word):
    said = "\n".join(labels(stack([{}] * 6 + [odd] + [{}] * 5))).lower()
    assert word in said
    assert word not in "\n".join(labels(stack([{}] * 12))).lower()


def residuals(usual, odd, at):
    def net(x):
        for i in range(12):
            x = (odd if i == at else usual)(x, hk.Linear(8)(x))
        return x

    return modelviz.trace(net, X)


@pytest.mark.parametrize(("at", "expected"), [(0, [11]), (6, [6, 5]), (11, [11])])
@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (lambda x, y: x - y, lambda x, y: y - x),
        (lambda x, y: jnp.stack([x, y]).prod(0), lambda x, y: jnp.stack([y, x]).prod(0)),
        (lambda x, y: x * y[:, :1], lambda x, y: x * y[:, -1:]),
    ],
)
def test_swapped_operands_or_another_slice_split_the_run(usual, odd, at, expected):
    assert folds(residuals(usual, odd, at)) == expected


def test_the_order_of_a_sum_does_not_split_the_run():
    assert folds(residuals(lambda x, y: x + y, lambda x, y: y + x, 6)) == [12]


def test_a_longer_period():
    assert exact_folds(stack([{}, {"hidden": 32}] * 4)) == [4]


def test_a_run_within_a_period():
    assert exact_folds(stack([{}, {}, {}, {"hidden": 32}] * 5)) == [5, 3]


def test_a_loop_with_no_module_around_it():
    def net(x):
        x = x + hk.Linear(8, name="first")(jnp.sin(x))
        for _ in range(7):
            x = x + hk.Linear(8)(jnp.tanh(x))
        return x

    diagram = modelviz.trace(net, X)
    [frame] = diagram.picture.subgraphs
    assert frame.repeat == 7
    assert [node.title.lower() for node in frame.items()] == ["tanh", "linear", "add"]


def test_unrolled_steps_fold_from_the_first_and_are_shared():
    def net(xs):
        core = hk.GRU(4)
        return hk.static_unroll(core, xs, core.initial_state(2))[0]

    diagram = modelviz.trace(net, modelviz.spec("f32[9,2,8]"))
    assert folds(diagram) == [9]
    assert "shared" in words(diagram)


def test_copies_shared_calls_and_a_scan_look_different():
    def shared(x):
        block = Block()
        for _ in range(12):
            x = block(x)
        return x

    def stacked(x):
        return hk.layer_stack(12)(lambda h: Block()(h))(x)

    def scanned(x):
        block = Block()
        return hk.scan(lambda h, _: (block(h), None), x, None, length=12)[0]

    again, scan = modelviz.trace(shared, X), modelviz.trace(scanned, X)
    assert 'class="cluster copies"' in stack([{}] * 12).to_svg()
    assert "280 each" in words(modelviz.trace(stacked, X))
    assert 'class="cluster shared"' in again.to_svg()
    assert "block ×12" in words(again)
    assert 'class="cluster loop"' in scan.to_svg()
    assert any("scan" in text and "×12" in text for text in labels(scan))


def test_blocks_that_read_different_masks_are_not_equal():
    def net(x, near, far):
        for i in range(8):
            x = Block()(x, far if i % 2 else near)
        return x

    assert folds(modelviz.trace(net, X, X, X)) == [4]


def test_a_skip_from_the_middle_splits_the_run():
    def net(x):
        for i in range(9):
            x = Block()(x)
            if i == 3:
                kept = x
        return x * kept

    assert folds(modelviz.trace(net, X)) == [4, 5]


def test_equal_heads_fold_side_by_side_only_if_they_end_together():
    def joined(x):
        return jnp.concatenate([hk.Linear(3)(x) for _ in range(6)], -1)

    def separate(x):
        return [hk.Linear(3)(x) for _ in range(4)]

    assert "in parallel" in words(modelviz.trace(joined, X))
    assert folds(modelviz.trace(separate, X)) == []


def test_no_fold_shows_every_block():
    diagram = stack([{}] * 4).view(fold=False, depth=1)
    assert boxes(diagram) == ["x", "block_0", "block_1", "block_2", "block_3", "output"]


def test_a_sum_of_equal_branches_folds_whole_and_shows_what_goes_round():
    diagram = modelviz.trace(lambda x: sum(hk.Linear(3)(x) for _ in range(3)), X)
    assert folds(diagram) == [3]
    assert [link.is_implied for link in diagram._view.panels[0].links if link.loop] == [False]


def test_an_unrolled_cell_folds_though_its_last_state_goes_unread():
    def net(xs):
        core = hk.LSTM(4)
        return hk.static_unroll(core, xs, core.initial_state(2))[0]

    assert folds(modelviz.trace(net, modelviz.spec("f32[9,2,8]"))) == [9]


@pytest.mark.parametrize("odd", [{"swap": True}, {"batch_first": False}], ids=str)
def test_a_closed_layer_that_is_fed_or_set_otherwise_splits_the_run(odd):
    nn = pytest.importorskip("torch").nn

    class Layer(nn.Module):
        def __init__(self, swap=False, batch_first=True):
            super().__init__()
            self.swap, self.lstm = swap, nn.LSTM(8, 8, batch_first=batch_first)
            self.attend = nn.MultiheadAttention(8, 2, batch_first=True)

        def forward(self, x):
            h = self.lstm(x)[0]
            return x + self.attend(h, *((h, x) if self.swap else (x, h)))[0]

    def has_two_kinds(third):
        model = nn.Sequential(*[Layer(**third if i == 2 else {}) for i in range(6)])
        return words(modelviz.trace(model, modelviz.spec("f32[2,5,8]"))).count("LSTM 8") == 2

    assert has_two_kinds(odd) and not has_two_kinds({})


def test_another_slope_shows_among_blocks_of_growing_width():
    def drawn(third):
        slopes = 0.1, 0.1, third, 0.1, 0.1, 0.1
        activations = [lambda x, slope=slope: jax.nn.leaky_relu(x, slope) for slope in slopes]
        return stack([{"hidden": 16 * n, "activation": f} for n, f in enumerate(activations, 1)])

    assert words(drawn(0.1)) != words(drawn(0.2))


def test_a_fold_shows_what_goes_round_if_only_its_first_copy_gets_one_array_twice():
    def net(x):
        normed = x
        for _ in range(4):
            x = x + hk.Linear(8)(normed)
            normed = hk.LayerNorm(-1, True, True)(x)
        return x, normed

    diagram = modelviz.trace(net, X)
    assert folds(diagram) == [4] and "dashed: next copy" in words(diagram)


def test_a_pair_does_not_take_the_start_of_a_longer_block():
    def step(layer, x, context):
        return jnp.tanh(jnp.concatenate([x, context], -1) @ layer["a"]) @ layer["b"]

    def decode(params, x, context):
        for place, layer in enumerate(params["layers"]):
            y = step(layer, jnp.sin(x), context)
            x = x + y if place else y
        return x

    layers = [{"a": jnp.ones((8, 4)), "b": jnp.ones((4, 4))} for _ in range(7)]
    x = jnp.ones((2, 4))
    assert folds(modelviz.trace(decode, {"layers": layers}, x, x + 1)) == [6]


def test_a_copy_has_the_weights_of_one_entry_even_if_the_first_differs():
    def model(params, x):
        for layer in params["layers"]:
            x = x.astype("float32") + jnp.sin(x @ layer["first"]) @ layer["second"]
            x = x + jnp.tanh(x @ layer["third"]) @ layer["fourth"]
        return x

    names = "first", "second", "third", "fourth"
    layers = [{name: jnp.ones((4, 4), "bfloat16") for name in names} for _ in range(5)]
    diagram = modelviz.trace(model, {"layers": layers}, jnp.ones((2, 4), "bfloat16"))
    [frame] = (frame for frame in diagram._view.panels[0].content.frames() if frame.copies > 1)
    assert (frame.copies, next(frame.boxes()).title) == (4, "first")
