"""What a diff's figure says of the parts that were kept, beside those that were removed."""

import haiku as hk
import jax
from drawn import folds, words

import modelviz
from modelviz.ir.measure import params_of


class Block(hk.Module):
    def __call__(self, x, has_residual, has_gate):
        y = jax.nn.gelu(hk.Linear(4, name="up")(hk.LayerNorm(-1, True, True, name="norm")(x)))
        y = hk.Linear(4, name="gate")(y) if has_gate else y
        return x + y if has_residual else y


def version(has_residual=True, has_gate=True):
    def net(x):
        for i in range(12):
            x = Block(name=f"block_{i}")(x, has_residual, has_gate)
        return hk.Linear(3, name="head")(x)

    return modelviz.trace(net, modelviz.spec("f32[2,4]"))


def test_a_layer_that_lost_a_line_keeps_its_name_and_its_fold():
    figure = modelviz.diff(version(), version(has_residual=False)).diagram
    assert "LayerNorm" in words(figure) and folds(figure) == [12]


def test_its_counts_are_the_new_versions():
    new = version(has_gate=False)
    figure = modelviz.diff(version(), new).diagram
    assert "− gate" in words(figure)
    assert params_of(figure.picture) == new.graph.params
