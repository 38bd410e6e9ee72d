"""Where a line of text is broken."""

import pytest

from modelviz.layout.text import Line, Paragraph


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
