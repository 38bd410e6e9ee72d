"""What the default figure opens, and how it tells the uses of a panel apart."""

from functools import cache

import haiku as hk
import jax
import pytest
from drawn import label, labels
from families import FAMILIES

import modelviz
from modelviz.view.records import Calling, Form, FrameForm


@cache
def family(name):
    return FAMILIES[name]()


def headings(diagram):
    return [(panel.content.title, *panel.content.lines) for panel in diagram._view.panels[1:]]


def overview(diagram):
    return list(diagram._view.panels[0].content.boxes())


def test_stages_share_a_panel_for_each_kind_of_block():
    diagram = family("resnet")
    assert headings(diagram) == [("Bottleneck", "with Conv projection"), ("Bottleneck",)]
    stages = [box for box in overview(diagram) if box.calls]
    assert [[call.times for call in box.calls] for box in stages] == [[1, 2], [1, 3], [1, 1]]
    said = [box.lines[0].partition(" · ")[0] for box in stages]
    assert said == ["C = 16, s = 1", "C = 32, s = 2", "C = 64, s = 2"]
    assert {"Conv 3×3, C, stride s · BN · ReLU", "Conv 1×1, 4C"} <= {*labels(diagram)}


def test_two_towers_of_one_pattern_have_one_panel_and_their_own_values():
    diagram = family("towers")
    first, second = (box for box in overview(diagram) if box.calls)
    assert first.calls == second.calls
    assert "4 heads, C = 32" in first.lines[0] and "8 heads, C = 64" in second.lines[0]


def test_outputs_from_along_the_way_stand_beside_their_sources():
    forms = {box.title: box.form for box in overview(family("towers"))}
    assert [forms[name] for name in ("scores", "asked", "found")] == [Form.END, *[Form.STUB] * 2]


def test_containers_with_no_room_to_open_all_list_their_blocks():
    levels = [box for box in overview(family("denoiser")) if box.calling == Calling.HELD]
    assert len(levels) == 7
    assert {box.details()[-1 - bool(box.shape)] for box in levels} == {"2 blocks (a)"}


def test_a_block_of_many_sublayers_keeps_their_names():
    said = "\n".join(labels(family("streams")))
    assert all(name in said for name in ("rows", "columns", "outgoing", "ending"))


@pytest.mark.parametrize("page", ["paper", "column", "slide"])
def test_the_stack_is_shown_inside_on_every_page(page):
    said = "\n".join(labels(family("translator").view(page=page)))
    assert said.count("×4") >= 2 and "cross-attention" in said


def test_a_scan_over_layers_is_a_stack_and_counts_one_layer():
    def net(x):
        return hk.layer_stack(6)(lambda x: x + jax.nn.relu(hk.Linear(16, name="mix")(x)))(x)

    diagram = modelviz.trace(net, modelviz.spec("f32[4,16]"))
    [frame] = list(diagram._view.panels[0].content.frames())[1:]
    assert frame.form == FrameForm.COPIES and "272 each" in frame.lines[0]
    assert "272" in label(diagram, "mix")


def test_a_recurrence_as_long_as_it_is_wide_is_no_stack():
    def net(xs):
        layer = hk.Linear(8)
        return hk.scan(lambda h, x: (jax.nn.relu(layer(h)) + x, None), layer(xs[0]), xs)[0]

    diagram = modelviz.trace(net, modelviz.spec("f32[8,8]"))
    forms = [frame.form for frame in diagram._view.panels[0].content.frames()]
    assert FrameForm.LOOP in forms and FrameForm.COPIES not in forms
