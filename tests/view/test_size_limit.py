"""A view that is too large is refused before any work is spent on it."""

import math

import pytest

import modelviz
from modelviz.capture.builder import Builder, Port


def dense(layers):
    """Each layer takes the concatenation of all earlier outputs."""
    builder, shape = Builder("net"), (modelviz.spec("f32[2,4]"),)
    earlier = [Port(builder.node(builder.root, "x", kind="input", outputs=shape))]
    for _ in range(layers):
        joined = builder.node(builder.root, "concat", earlier, outputs=shape)
        earlier.append(Port(builder.node(builder.root, "tanh", [Port(joined)], outputs=shape)))
    builder.node(builder.root, "y", earlier[-1:], kind="output", outputs=shape)
    return modelviz.Diagram(builder.finish()).view(fold=False)


def test_too_many_lines_are_refused_before_any_box_is_worded(monkeypatch):
    monkeypatch.setattr("modelviz.view.building.build.make_panel", math.nan)
    with pytest.raises(modelviz.ModelvizError, match=r"6,216 lines.*6,000\.\nLeave out .*--ops"):
        dense(110).view(ops=True).to_svg()


def test_tangled_lines_are_refused_before_they_are_routed_but_not_in_dot(monkeypatch):
    monkeypatch.setattr("modelviz.layout.page_layout.Layout.scene", math.nan)
    diagram = dense(56).view(depth=2)
    assert diagram.to_dot().count("->") > 1200
    with pytest.raises(modelviz.ModelvizError, match=r"densely connected.*\nLeave out .*--depth"):
        diagram.to_svg()


@pytest.mark.parametrize(("layers", "lines"), [(6, 28), (20, 231)])
def test_a_smaller_dense_block_is_drawn(layers, lines):
    assert dense(layers).view(ops=True).to_svg().count('class="edge"') == lines
