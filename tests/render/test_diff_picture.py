"""What a diff's figure says of the parts that were kept, beside those that were removed."""

import haiku as hk
import jax
from drawn import folds, words
from geometry import lines_in, misdrawn

import modelviz
from modelviz.ir.measure import params_of
from modelviz.view.records import Frame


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


def test_a_removed_residual_keeps_to_its_frame_and_off_the_lines_that_stay():
    def blocks(lost):
        def net(x):
            for i in range(12):
                x = Block(name=f"block_{i}")(x, i != lost, True)
            return x

        return modelviz.trace(net, modelviz.spec("f32[2,4]"))

    figure = modelviz.diff(blocks(None), blocks(7)).diagram
    scene = figure._figure.scene
    [frame] = (g.marks[0].rect for g in scene.groups if isinstance(g.subject, Frame))
    removed, kept = ([p for k, p in lines_in(scene) if k.tone == t] for t in ("removed", None))
    assert len(removed) == 3 and not [*misdrawn(figure)]
    assert all(frame.left < x < frame.right for points in removed for x, _ in points)
    [spine] = {x for points in kept for x, _ in points}
    xs = [x for points in removed for x, _ in points]
    assert min(xs) > spine or max(xs) < spine
