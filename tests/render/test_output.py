"""Every format: the same bytes each time, with users' text as text, whole or not at all."""

import errno
import os
import random
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pygraphviz
import pytest
from drawn import SVG, texts
from random_graphs import random_graph
from small_diagrams import named, with_panels

import modelviz
from modelviz.escape import printable
from modelviz.formats import FORMATS

AWKWARD = [
    '<b>&amp; "x" \\N \\G \\',
    "<lambda>",
    "a:b->c{d|e}",
    "größe → 出力",
    "]]></table>",
    "'\\n",
]


def test_the_same_model_gives_the_same_bytes_in_another_process(tmp_path):
    with_panels().save(tmp_path / "net.json")
    for seed in "12":
        outs = [f"--out=new folder {seed}/net.{suffix}" for suffix in FORMATS]
        command = [sys.executable, "-m", "modelviz", "render", "net.json", *outs]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
    for suffix in FORMATS:
        first, second = (tmp_path / f"new folder {seed}/net.{suffix}" for seed in "12")
        assert first.read_bytes() == second.read_bytes(), suffix
        assert b"CreationDate" not in first.read_bytes()


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("svg", b"<svg"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph"), ("json", b"{")],
)
def test_the_suffix_chooses_the_format(tmp_path, suffix, start):
    modelviz.Diagram(random_graph(1)).save(file := tmp_path / f"net.{suffix}")
    assert file.read_bytes().startswith(start)


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text(text):
    diagram = named(text).view(ops=True)
    svg = diagram.to_svg()
    assert texts(svg).count(text) >= 4
    tips = ElementTree.fromstring(svg).findall(f".//{SVG}g[@data-name='n0']/{SVG}title")
    assert [text in tip.text for tip in tips] == [True]
    drawn = pygraphviz.AGraph(string=diagram.to_dot()).draw(format="svg", prog="dot")
    assert text in [line.replace("\xa0", " ") for line in texts(drawn)]


def test_dot_has_every_box_and_line_of_the_overview_and_the_panels():
    diagram = with_panels()
    svg, dot = diagram.to_svg(), pygraphviz.AGraph(string=diagram.to_dot())
    assert set(dot.nodes()) == set(re.findall(r'data-name="(n\d+)"', svg))
    assert set(dot.edges()) == set(re.findall(r'data-name="(n\d+)-&gt;(n\d+)"', svg))
    assert "(a) " in diagram.to_dot()


def test_arbitrary_unicode_gives_valid_output():
    rng = random.Random(0)
    pool = [*range(0x180), 0x202E, 0x2028, 0xD800, 0xFFFE, 0xFEFF, 0x4E2D, 0x1F600, 0x10FFFF, 0x301]
    for length in (0, 1, 1, 2, 5, 9, 30, 3000):
        text = "".join(map(chr, rng.choices(pool, k=length)))
        diagram = named(text)
        assert ElementTree.fromstring(diagram.to_svg()).find(f"{SVG}title") is not None
        assert diagram.view(ops=True).to_bytes("png").startswith(b"\x89PNG")
        assert diagram.to_bytes("mmd").decode() == printable(diagram.to_bytes("mmd").decode())


def test_the_svg_is_accessible_and_loads_nothing():
    svg = named("net").view(theme="auto").to_svg()
    root = ElementTree.fromstring(svg)
    assert (root.get("role"), root.get("aria-label")) == ("img", "Architecture of net")
    assert not re.search(r"href|url\((?!data:font/woff2;)|<script|<image|@import|<!DOCTYPE", svg)
    rules = re.findall(r"([^{}]+)\{(?:fill|stroke):", root.find(f"{SVG}style").text)
    assert rules
    assert all(rule.startswith(f"#{root.get('id')} ") for rule in rules)


def test_wide_characters_get_wide_boxes():
    width = float(ElementTree.fromstring(named("出" * 30).to_svg()).get("viewBox").split()[2])
    assert width > 30 * 8


def test_modules_nested_200_deep(tmp_path):
    diagram = named("deep", depth=200)
    diagram.save(tmp_path / "net.json")
    again = modelviz.load(tmp_path / "net.json")
    assert "deep" in texts(again.to_svg())
    assert again.view(ops=True).to_dot().count("subgraph") == 200


@pytest.mark.parametrize("problem", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_leaves_the_earlier_file(tmp_path, monkeypatch, problem):
    def fail(path, data):
        if problem == errno.ENOSPC:
            path.write_text("half")
        raise OSError(problem, os.strerror(problem))

    (tmp_path / "net.json").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", fail)
    with pytest.raises(modelviz.ModelvizError, match=os.strerror(problem)):
        named("net").save(tmp_path / "net.json")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("net.json", "earlier")
    ]


def test_fragments_embed_the_image():
    diagram = named('a "b" [c]')
    assert re.fullmatch(r'<img src="data:image/svg[^"]+" alt="[^"]+&quot;[^>]+>', diagram.to_html())
    assert diagram.to_markdown().startswith('![Architecture of a "b" \\[c\\]](data:image/svg+xml;')


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "net.json")
    reader = os.open(tmp_path / "net.json", os.O_RDONLY | os.O_NONBLOCK)
    named("net").save(tmp_path / "net.json")
    assert os.read(reader, 1 << 16) == named("net").to_bytes("json")
    os.close(reader)
