"""Text is measured by the widths in the bundled fonts."""

import pytest
from font_widths import widths_in

from modelviz.layout.text import FONTS, width_of


@pytest.mark.parametrize("weight", ["Regular", "Bold"])
def test_every_character_has_the_width_that_its_font_gives_it(weight):
    font = widths_in(FONTS / f"LiberationSans-{weight}.ttf")
    measured = {text: width_of(text, font["em"], weight == "Bold") for text in font["advances"]}
    assert len(measured) > 2000
    assert measured == font["advances"]
