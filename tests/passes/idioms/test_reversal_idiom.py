"""A recurrence between two flips."""

import pytest
from drawn import words
from truth import untruths

import modelviz

hk = pytest.importorskip("haiku")
linen = pytest.importorskip("flax.linen")


def text_of(model):
    diagram = modelviz.trace(model, modelviz.spec("f32[2,7,8]"))
    assert not [*untruths(diagram)]
    return words(diagram)


def test_linens_two_directions():
    class Model(linen.Module):
        @linen.compact
        def __call__(self, x):
            return linen.Bidirectional(*(linen.RNN(linen.GRUCell(4)) for _ in "ab"))(x)

    text = text_of(Model())
    assert text.count("backwards") == 1 and "flip" not in text


def test_a_loop_of_two_cells_turns_once():
    def model(x):
        cells = hk.DeepRNN([hk.GRU(4), hk.GRU(4)])
        y, _ = hk.dynamic_unroll(cells, x[:, ::-1], cells.initial_state(2), time_major=False)
        return y[:, ::-1]

    assert "backwards" in text_of(hk.transform(model))


@pytest.mark.parametrize(
    ("before", "after", "is_backwards"),
    [(1, 1, True), (1, None, False), (1, 0, False), (2, 2, False)],
)
def test_both_flips_must_be_of_time(before, after, is_backwards):
    import jax.numpy as jnp

    def model(x):
        cell, x = hk.GRU(4), jnp.flip(hk.Linear(8)(x), before)
        y, _ = hk.dynamic_unroll(cell, x, cell.initial_state(2), time_major=False)
        return y if after is None else jnp.flip(y, after)

    text = text_of(hk.transform(model))
    assert ("backwards" in text) == is_backwards == ("flip" not in text)


def test_a_flip_that_is_written_as_a_slice_has_a_box():
    assert "flip" in text_of(hk.transform(lambda x: hk.Linear(3)(hk.Linear(4)(x)[:, ::-1])))
