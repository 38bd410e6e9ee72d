"""PDF and PNG: their size, their text and their fonts."""

import ast
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pdfplumber
import pytest
from drawn import SVG, texts
from fontTools.ttLib import TTFont
from PIL import Image, ImageChops
from small_diagrams import chain, named, with_panels

import modelviz
from modelviz.layout.font_widths import FONTS

SIGNS = "× − → · … Δ ∇ ≥ ✗ ÷"


@pytest.fixture(scope="module")
def diagram():
    return with_panels()


def pdf_page(diagram):
    [page] = pdfplumber.open(io.BytesIO(diagram.to_bytes("pdf"))).pages
    return page


def image(diagram):
    return Image.open(io.BytesIO(diagram.to_bytes("png"))).convert("RGB")


def size_in_points(svg):
    return [*map(float, svg.get("viewBox").split()[2:])]


@pytest.mark.parametrize(
    ("name", "width", "height", "smallest"),
    [(None, 468, 648, 7), ("column", 234, 648, 7), ("slide", 960, 540, 12), ("5x4in", 360, 288, 7)],
)
def test_a_pdf_has_its_true_size_and_legible_text(diagram, name, width, height, smallest):
    view = diagram.view(page=name)
    page = pdf_page(view)
    true_size = size_in_points(ElementTree.fromstring(view.to_svg()))
    assert [page.width, page.height] == pytest.approx(true_size, abs=0.51)
    assert page.width <= width and page.height <= height
    assert min(char["size"] for char in page.chars) == pytest.approx(smallest, abs=0.01)


def test_a_figure_takes_only_the_room_that_it_needs():
    page = pdf_page(named("net"))
    assert page.width < 200 and page.height < 200


def test_a_pdf_has_all_its_text_in_an_embedded_font(diagram):
    view = diagram.view(title=SIGNS)
    page = pdf_page(view)
    selected = "".join(char["text"] for char in page.chars)
    assert selected.replace(" ", "") == "".join(texts(view.to_svg())).replace(" ", "")
    fonts = [font.resolve() for font in page.page_obj.resources["Font"].values()]
    descriptors = [font["DescendantFonts"][0].resolve()["FontDescriptor"] for font in fonts]
    assert descriptors and all("FontFile2" in one.resolve() for one in descriptors)


def test_text_in_a_pdf_stays_within_its_box():
    name = "WWW_a_long_name_MMM"
    view = chain([name])
    [found] = pdf_page(view).search(name)
    [box] = (g for g in ElementTree.fromstring(view.to_svg()).iter() if g.get("data-name") == "n1")
    left, width = (float(box.find(f"{SVG}rect").get(key)) for key in ("x", "width"))
    assert 0 < found["x0"] - left < 12 and 0 < left + width - found["x1"] < 12


def test_a_machine_with_no_fonts_draws_the_same(diagram, tmp_path):
    """Fonts are looked for where fontconfig's file says, and this one names a folder with none."""
    (tmp_path / "fonts.conf").write_text(f"<fontconfig><dir>{tmp_path}</dir></fontconfig>")
    bare = os.environ | {"FONTCONFIG_FILE": str(tmp_path / "fonts.conf"), "HOME": str(tmp_path)}
    diagram.save(tmp_path / "net.json")

    def drawn(title):
        command = [sys.executable, "-m", "modelviz", "render", "net.json", "--title", title]
        subprocess.run([*command, "-onet.pdf", "-onet.png"], cwd=tmp_path, env=bare, check=True)
        return [(tmp_path / f"net.{suffix}").read_bytes() for suffix in ("pdf", "png")]

    assert drawn(SIGNS) == [diagram.view(title=SIGNS).to_bytes(s) for s in ("pdf", "png")]
    assert drawn("出")[1] == drawn("力")[1], "The machine's own fonts were found after all."


def test_the_fonts_have_every_sign_that_the_source_writes():
    known = {chr(code) for file in FONTS.glob("*.ttf") for code in TTFont(file).getBestCmap()}
    files = Path(modelviz.__file__).parent.glob("[vpl]*/**/*.py")  # view, passes and layout
    trees = [ast.parse(file.read_text("utf-8")) for file in files if file.parent.name != "edits"]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    strings = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
    assert {sign for sign in "".join(map(str, strings)) if not sign.isascii()} <= known


def test_cjk_names_show_where_the_machine_has_a_font():
    if not shutil.which("fc-list") or not subprocess.check_output(["fc-list", ":lang=zh"]):
        pytest.skip("there is no CJK font")
    assert "注意力" in pdf_page(named("注意力")).extract_text()
    assert ImageChops.difference(image(named("注意力")), image(named("编码器"))).getbbox()


@pytest.mark.parametrize("page", ["paper", "slide"])
def test_svg_png_and_notebook_are_large_enough_for_a_screen(diagram, page):
    view = diagram.view(page=page)
    data, metadata = view._repr_mimebundle_()
    for text in (view.to_svg(), data["image/svg+xml"]):
        svg = ElementTree.fromstring(text)
        pixels = float(svg.get("width"))
        smallest = min(float(line.get("font-size")) for line in svg.iter(f"{SVG}text"))
        assert smallest * pixels / size_in_points(svg)[0] >= 11.9
    assert metadata["image/png"]["width"] == round(pixels)
    assert image(view).width >= 1.49 * pixels


def test_a_huge_picture_gets_fewer_pixels(monkeypatch):
    monkeypatch.setattr("modelviz.render.print_formats._MOST_PIXELS", 10_000)
    width, height = image(named("net")).size
    assert 9_000 < width * height < 11_000
