"""TikZ files, compiled by a real pdfLaTeX, with their text read back from the PDF."""

import re
import shutil
import subprocess
import unicodedata
from collections import Counter
from xml.etree import ElementTree

import haiku as hk
import pdfplumber
import pytest
from drawn import SVG, texts
from random_graphs import random_graph
from small_diagrams import chain, named, with_panels

import modelviz

pytestmark = pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")

DOCUMENT = r"""
\documentclass{article}
\usepackage[papersize={1200bp,1200bp},margin=0pt]{geometry}
\usepackage{tikz}
%s
\pagestyle{empty}
\begin{document}\noindent %s\end{document}
"""
WIDE_FONT = r"\renewcommand\familydefault\ttdefault"


@pytest.fixture
def compiled(tmp_path):
    def compiled(source, preamble=None, body=r"\input{net}"):
        """The one page of the file alone, or with a `preamble`, of a document around it."""
        (tmp_path / "net.tex").write_bytes(source)
        (tmp_path / "paper.tex").write_text(DOCUMENT % (preamble, body))
        name = "net" if preamble is None else "paper"
        command = [
            "pdflatex",
            "-interaction=nonstopmode",
            "-halt-on-error",
            "-no-shell-escape",
            name,
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True)
        log = done.stdout.decode(errors="replace")
        assert done.returncode == 0 and "Overfull" not in log, log[-2000:]
        with pdfplumber.open(tmp_path / f"{name}.pdf") as pdf:
            [page] = pdf.pages
            return page.width, page.height, page.chars, page.curves

    return compiled


@pytest.fixture(scope="module")
def diagram():
    return with_panels()


def read(chars):
    return unicodedata.normalize("NFKC", "".join(char["text"] for char in chars))


def letters(text):
    return Counter(re.findall(r"[A-Za-z0-9_]", text))


def test_it_compiles_alone_at_its_true_size_with_all_its_text(compiled, diagram):
    others = diagram.view(page="slide", theme="dark", color_by="params")
    for one in (diagram, others, modelviz.Diagram(random_graph(1)).view(ops=True)):
        *size, chars, _ = compiled(one.to_bytes("tex"))
        svg = one.to_svg()
        true_size = [*map(float, ElementTree.fromstring(svg).get("viewBox").split()[2:])]
        assert size == pytest.approx(true_size, abs=0.1)
        assert letters(read(chars)) == letters("".join(texts(svg)))


@pytest.mark.parametrize(("preamble", "font"), [("", "CMR"), (WIDE_FONT, "CMTT")])
def test_in_a_document_it_takes_the_font_and_its_text_stays_in_its_boxes(compiled, preamble, font):
    diagram = chain(["Will_it_fit_if_little_till_it_is_illicit", "MMMM_WWWW"])
    *_, chars, curves = compiled(diagram.to_bytes("tex"), preamble)
    assert any(font in char["fontname"] for char in chars)
    for rect in ElementTree.fromstring(diagram.to_svg()).iterfind(
        f".//{SVG}g[@data-name]/{SVG}rect"
    ):
        x, y, width, height = (float(rect.get(key)) for key in ("x", "y", "width", "height"))
        [outline] = {
            (round(c["x0"]), round(c["x1"]))
            for c in curves
            if c["top"] == pytest.approx(y, abs=0.5) and c["height"] > height / 2
        }
        assert outline == pytest.approx((x, x + width), abs=1)  # The box has not grown.
        row = [char for char in chars if y < (char["top"] + char["bottom"]) / 2 < y + height]
        assert row and all(x <= char["x0"] and char["x1"] <= x + width for char in row)


def test_two_figures_leave_the_document_as_it_was(compiled, diagram):
    body = r"before \input{net}\input{net} \ifdefined\mvfit leaked\fi after"
    text = read(compiled(diagram.to_bytes("tex"), "", body)[2])
    assert text.startswith("before") and text.endswith("after") and "leaked" not in text
    assert text.count("head") == 2


@pytest.mark.parametrize("preamble", [None, ""], ids=["alone", "input"])
def test_text_stays_text(compiled, preamble):
    names = ["a_b%c&d", r"\input{x}", "<b>|</b>", "$x^2$#~", "a--b,,c", '"q"', "[1]", "}\\"]
    text = read(compiled(chain(names).view(ops=True).to_bytes("tex"), preamble)[2])
    assert [name for name in names if name not in text] == []


def test_any_script_compiles(compiled):
    text = read(compiled(named("größe σ ✗ ∇ 出\x07").to_bytes("tex"))[2])  # noqa: RUF001
    assert "∇" in text and "[U+51FA]" in text and "ße" in text


def test_a_line_follows_a_node_that_is_moved(compiled):
    source = chain(["first", "second"]).to_bytes("tex").decode()
    assert re.search(r"\\draw\[mv edge\] \(first\.south\) -- \(second\.north\);", source)
    assert re.search(r"\\node\[mv op, .*\] \(second\) at", source) and "mv op/.style" in source
    moved = re.sub(r"\(second\) at \([\d.]+", "(second) at (300", source)
    arrows = [curve for curve in compiled(moved.encode(), "")[3] if curve["width"] < 8]
    assert any(curve["x0"] == pytest.approx(300, abs=8) for curve in arrows)


def test_edits_compile_and_only_tex_is_mathematics(compiled):
    edits = [
        {"match": "first", "name": "W_Q and a name that wraps onto more lines than one"},
        {"match": "first", "tex": r"$W_Q\times\mathbb{R}$", "color": "#ff0000", "highlight": True},
        {"match": "second", "name": r"$x_1$ \input{x}", "note": "50% & more"},
    ]
    diagram = chain(["first", "second"]).view(edits={"edit": edits}, legend=True)
    *_, characters, _ = compiled(diagram.to_bytes("tex"))
    said = "".join(character["text"] for character in characters)
    assert "WQ×" in said and "wraps" not in said
    assert "$x" in said and "input{x}" in said and "50%&more" in said


def test_neither_a_documents_line_spacing_nor_a_legend_moves_or_squeezes_text(compiled):
    def places(preamble):
        characters = compiled(source, preamble)[2]
        return [round(one["top"] - characters[0]["top"], 1) for one in characters]

    source = with_panels().view(legend=True).to_bytes("tex")
    assert places(r"\linespread{1.6}") == places("")
    assert re.search(rb"anchor=west[^;]*\{linear\}", source)


def test_a_probes_bars_leave_the_text_above_them_clear(compiled):
    def loss(x):
        for _ in range(4):
            x = hk.Linear(4, name="mix")(x)
        return x.sum()

    across = modelviz.probe(loss, modelviz.spec("f32[2,4]")).view(direction="LR")
    chars = compiled(across.to_bytes("tex"))[2]
    text = "".join(char["text"] for char in chars)
    first, second = (chars[text.index(word, text.index("mix"))] for word in ("Linear", "std"))
    assert second["top"] - first["top"] > 0.9 * first["size"]
