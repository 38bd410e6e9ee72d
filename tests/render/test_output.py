"""Files: every format, with either Graphviz, whole or not at all."""

import errno
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from drawn import SVG, texts
from random_graphs import random_graph

import modelviz
from modelviz.capture.builder import Builder, Port
from modelviz.escape import printable
from modelviz.ir.graph import Graph
from modelviz.ir.specs import Spec
from modelviz.layout.run_graphviz import run_graphviz
from modelviz.render.theme import BUILT_IN, load_theme

DOT = shutil.which("dot")
AWKWARD = [
    '<b>&amp; "x" \\N \\G \\',
    "<lambda>",
    "a:b->c{d|e}",
    "größe → 出力",
    "]]></table>",
    "'\\n",
]


def named(text, depth=1):
    """A small graph in which every name is `text`."""
    builder, specs = Builder(text), (Spec.parse(text),)
    graph, port = (
        builder.root,
        Port(builder.node(builder.root, text, kind="input", outputs=specs)),
    )
    for _ in range(depth):
        like = Graph(
            text, kind="module", path=text, type=text, source=text, inputs={text: specs[0]}
        )
        graph = builder.subgraph(graph, like)
    weight = builder.node(graph, text, kind="param", outputs=specs, weights={text: 3})
    op = builder.node(graph, text, [port, Port(weight)], outputs=specs, settings={"kernel": text})
    builder.node(builder.root, text, [Port(op)], kind="output", outputs=specs)
    return modelviz.Diagram(builder.finish())


@pytest.fixture(params=["system", "wheel"])
def graphviz(request, monkeypatch, tmp_path):
    if request.param == "wheel":
        monkeypatch.setenv("PATH", str(tmp_path))
    elif not DOT:
        pytest.skip("there is no dot on PATH")


@pytest.fixture
def fake_dot(monkeypatch, tmp_path):
    def install(script):
        program = tmp_path / "bin" / "dot"
        program.parent.mkdir()
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")

    return install


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("svg", b"<svg"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph"), ("json", b"{")],
)
def test_the_same_model_gives_the_same_bytes(graphviz, tmp_path, suffix, start):
    first, second = tmp_path / f"first.{suffix}", tmp_path / "new folder" / f"second.{suffix}"
    modelviz.Diagram(random_graph(1)).save(first)
    modelviz.Diagram(random_graph(1)).save(second)
    assert first.read_bytes().startswith(start)
    assert first.read_bytes() == second.read_bytes()
    assert b"CreationDate" not in first.read_bytes()


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text(graphviz, text):
    diagram = named(text).view(ops=True)
    svg = diagram.to_svg()
    assert [line.replace("\xa0", " ") for line in texts(svg)].count(text) >= 5
    tips = [title.text for title in ElementTree.fromstring(svg).iter(f"{SVG}title")]
    assert all(text in tip for tip in tips)
    assert text in texts(run_graphviz([diagram.to_dot()], "svg"))


def test_arbitrary_unicode_gives_valid_output(graphviz):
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
    assert not re.search(r"href|url\(|<script|<image|@import|<!DOCTYPE", svg)
    rules = re.findall(r"([^{}]+)\{(?:fill|stroke):", root.find(f"{SVG}style").text)
    assert rules
    assert all(rule.startswith(f"#{root.get('id')} ") for rule in rules)


def test_wide_characters_get_wide_boxes():
    width = float(ElementTree.fromstring(named("出" * 30).to_svg()).get("viewBox").split()[2])
    assert width > 30 * 11


def test_modules_nested_200_deep(tmp_path):
    diagram = named("deep", depth=200)
    diagram.save(tmp_path / "net.json")
    again = modelviz.load(tmp_path / "net.json")
    assert "deep" in texts(again.to_svg())
    assert again.view(ops=True).to_dot().count("subgraph") == 200


def luminance(color):
    parts = [byte / 255 for byte in bytes.fromhex(color[1:])]
    linear = [p / 12.92 if p < 0.04045 else ((p + 0.055) / 1.055) ** 2.4 for p in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("name", BUILT_IN)
def test_text_is_legible_on_every_fill(name):
    colors = load_theme(name).colors
    for fill in (color for key, color in colors.items() if key.endswith((".fill", "background"))):
        for ink in (colors["text"], colors["detail"]):
            dark, light = sorted(map(luminance, (fill, ink)))
            assert (light + 0.05) / (dark + 0.05) >= 4.5


def test_a_theme_file_amends_a_built_in_one(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text('base = "Dark"\r\nfont = "Inter"\r\n[data]\r\nfill = "#F0A"\r\n', "utf-8-sig")
    svg = named("net").view(theme=file).to_svg()
    assert 'fill="#ff00aa"' in svg
    assert f'fill="{load_theme("dark").colors["background"]}"' in svg
    assert 'font-family="Inter, ' in svg


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('linear.fil = "#fff"', "Did you mean 'linear.fill'"),
        ('text = "red\\" image=\\"x"', "Give a colour"),
        ('font = "a\\"b"', "not a font's name"),
        ('base = "blue"', "light, dark, print"),
        ("text = ", "TOML"),
    ],
)
def test_a_bad_theme_is_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(modelviz.ModelvizError, match=message):
        named("net").view(theme=tmp_path / "mine.toml")


@pytest.mark.skipif(not DOT, reason="there is no dot on PATH")
def test_a_crash_is_retried_with_cheaper_settings(fake_dot):
    fake_dot(f'[ "$1" = -Tjson0 ] && kill -SEGV $$\nexec {DOT} "$@"')
    assert "net" in texts(named("net").to_svg())


def test_a_killed_dot_leaves_the_earlier_file(fake_dot, tmp_path):
    fake_dot("echo '<svg'; kill -KILL $$")
    (tmp_path / "net.svg").write_text("earlier")
    with pytest.raises(modelviz.ModelvizError, match="killed by signal 9"):
        named("net").save(tmp_path / "net.svg")
    assert (tmp_path / "net.svg").read_text() == "earlier"


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def is_gone(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return not status.strip() or status.strip().startswith("Z")


def test_a_hanging_dot_is_ended_and_the_view_refused(fake_dot, tmp_path, monkeypatch):
    fake_dot(f"sleep 600 & echo $! >> {tmp_path}/pids; wait")
    monkeypatch.setenv("MODELVIZ_LAYOUT_SECONDS", "0.5")
    with pytest.raises(modelviz.ModelvizError, match=r"(?s)not finish in 0.5 s.*Leave out --ops"):
        named("net").view(ops=True).to_svg()
    assert wait_until(lambda: all(map(is_gone, (tmp_path / "pids").read_text().split())))


# A shell that starts the tests in the background makes them ignore Ctrl-C.
INTERRUPTIBLE = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
import modelviz.__main__
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_ends_the_layout(fake_dot, tmp_path, stop):
    pids = tmp_path / "pids"
    fake_dot(f"sleep 600 & echo $! > {pids}; wait")
    named("net").save(tmp_path / "net.json")
    (tmp_path / "net.svg").write_text("earlier")
    process = subprocess.Popen(
        [sys.executable, "-c", INTERRUPTIBLE, "render", "net.json"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
    )
    assert wait_until(lambda: pids.exists() and pids.read_text().strip())
    process.send_signal(stop)
    assert process.communicate(timeout=60)[1] == b"Interrupted.\n"
    assert process.returncode == 130
    assert wait_until(lambda: is_gone(pids.read_text().strip()))
    assert (tmp_path / "net.svg").read_text() == "earlier"


def test_too_many_boxes_are_refused_without_running_graphviz(fake_dot):
    fake_dot("exit 1")
    builder = Builder("wide")
    for i in range(6001):
        builder.node(builder.root, f"x{i}", kind="input")
    with pytest.raises(modelviz.ModelvizError, match=r"(?s)6,001 boxes.*limit is 6,000.*--focus"):
        modelviz.Diagram(builder.finish()).view(ops=True).to_svg()


def test_without_any_graphviz_the_message_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('libglib-2.0.so.0: no such file')")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(modelviz.ModelvizError, match=r"(?s)libglib-2.0.so.0.*apt install graphviz"):
        named("net").to_svg()
    assert named("net").to_dot().startswith("digraph")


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


def test_a_huge_picture_gets_fewer_pixels(graphviz, monkeypatch):
    monkeypatch.setattr("modelviz.emit.drawing._MOST_PIXELS", 10_000)
    header = named("net").to_bytes("png")
    assert 9_000 < int.from_bytes(header[16:20]) * int.from_bytes(header[20:24]) < 11_000
