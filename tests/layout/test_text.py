"""Where a line of text is broken."""

import pytest

from modelviz.layout.placing.cells import Style
from modelviz.layout.text import Line, Paragraph
from modelviz.view.records import Box


@pytest.mark.parametrize(
    ("text", "most", "rows"),
    [
        ("Conv 1×7, C · BN · ReLU", 62, ["Conv 1×7, C", "BN · ReLU"]),
        ("Conv 3×3, 32, stride 2 · BN · ReLU", 52, ["Conv 3×3, 32,", "stride 2", "BN · ReLU"]),
        ("Linear 4096 · 16.8M", 45, ["Linear 4096", "16.8M"]),
    ],
)
def test_a_norm_stays_with_its_activation(text, most, rows):
    assert [line.text for line in Paragraph.of([Line(text)], most)] == rows


def test_a_list_of_letters_stays_on_one_line():
    rows = Paragraph.of([Line("Linear 4224, split into q, k, v")], 78)
    assert [line.text for line in rows] == ["Linear 4224,", "split into q, k, v"]


def test_a_box_that_is_widened_to_its_neighbours_takes_longer_lines():
    box = Box("a", "conv_out", ("GN · SiLU · Conv 3×3, 4 · 12.2k",))
    style = Style(50, is_sideways=False)
    own, wide = style.look(box), style.look_within(box, 140)
    assert wide.height < own.height and own.width < wide.width <= 140
    assert style.look_within(box, own.width) is own
