"""Text in a real browser that has only a font much wider than the one that was measured."""

import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from browser import chromium, visit
from drawn import SVG
from small_diagrams import chain, with_panels

from modelviz.layout.text import width_of
from modelviz.render.web_font import CARRIED

INK = 2.5
"""A browser rounds the box around the glyphs outwards."""
WIDTHS = """async (selector) => {
  await document.fonts.ready;
  return [...document.querySelectorAll(selector)].map((text) => [
    text.textContent, +text.getAttribute("font-size"), text.hasAttribute("font-weight"),
    text.getBBox().width,
  ]);
}"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    asked = ["fc-list", "--format=%{file}\n", "DejaVu Sans"]
    files = subprocess.check_output(asked, text=True).split() if shutil.which("fc-list") else []
    if not files:
        pytest.skip("there is no DejaVu Sans")
    folder = tmp_path_factory.mktemp("fonts")
    for file in files:
        shutil.copy(file, folder)
    settings = f"<fontconfig><dir>{folder}</dir><cachedir>{folder}</cachedir></fontconfig>"
    (folder / "fonts.conf").write_text(settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FONTCONFIG_FILE", str(folder / "fonts.conf"))
        with chromium() as browser:
            yield browser


def too_wide(browser, file, selector="text"):
    with visit(browser, file) as page:
        page.wait_for_selector(selector)
        lines = page.evaluate(WIDTHS, selector)
    return [text for text, size, bold, width in lines if width > width_of(text, size, bold) + INK]


def test_an_svg_has_the_measured_widths_only_thanks_to_its_font(browser, tmp_path):
    svg, file = with_panels().to_svg(), tmp_path / "figure.svg"
    file.write_text(svg, "utf-8")
    assert not too_wide(browser, file)
    file.write_text(svg.replace("@font-face", "@none"), "utf-8")
    assert too_wide(browser, file)


def test_every_character_keeps_its_width_whether_it_is_carried_or_not(browser, tmp_path):
    titles = [f"a{sign * 12}b" for sign in sorted(CARRIED - {" "})] + ["свёртка_входа_модели"]
    chain(titles).view(page="none").save(file := tmp_path / "figure.svg")
    assert not too_wide(browser, file)


def test_the_explorer_has_the_measured_widths(browser, tmp_path):
    with_panels().save(file := tmp_path / "page.html")
    assert not too_wide(browser, file, "#sheet text")


def test_text_that_the_font_carries_is_free_to_be_edited():
    svg = ElementTree.fromstring(chain(["a × b", "свёртка"]).to_svg())
    held = [text.text for text in svg.iter(f"{SVG}text") if text.get("textLength")]
    assert held == ["свёртка"]
