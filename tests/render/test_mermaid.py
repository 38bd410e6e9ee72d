"""Mermaid output, drawn in Chromium by Mermaid 11 and by the newest."""

from pathlib import Path

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from browser import chromium, visit
from small_diagrams import chain, named, with_panels

import modelviz
from modelviz.render import mermaid

LIBRARIES = Path(__file__).parents[1] / "javascript" / "node_modules"
AWKWARD = [
    '<b>x</b> & "q"',
    "a direction LR b",
    "`tick` **b** __init__",
    '%%{init: {"theme":"dark"}}%%',
    "fa:fa-car $$x^2$$",
    "1. one",
    "#35; &lt; \\n",
    "end",
    "größe → 出力",
    "\ufb02°lt¶ß",
    "style x:#f;",
    '"] --> n0["',
    "<img src=x onerror=alert(1)>",
]
DRAW = r"""async (text) => {
  mermaid.initialize({ startOnLoad: false });
  document.body.innerHTML = (await mermaid.render("chart", text)).svg;
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const name = (element) => (element.dataset.id ?? element.id).match(/n\d+|cluster_\d+/)[0];
  const isNotes = (node) => (node.dataset.id ?? node.id).includes("notes");
  const nodes = all("g.node").filter((node) => !isNotes(node));
  const holds = (frame) => {
    const outer = frame.querySelector("rect").getBoundingClientRect();
    return nodes.filter((node) => {
      const { x, y, width, height } = node.getBoundingClientRect();
      const [across, down] = [x + width / 2 - outer.x, y + height / 2 - outer.y];
      return across > 0 && across < outer.width && down > 0 && down < outer.height;
    });
  };
  return {
    nodes: Object.fromEntries(nodes.map((node) => [name(node), node.textContent])),
    frames: Object.fromEntries(all("g.cluster").map((f) => [name(f), holds(f).map(name)])),
    heading: [...all("svg > text"), ...all("g.node").filter(isNotes)].map((e) => e.textContent),
    titles: all("g.cluster").map((frame) => frame.textContent),
    edges: all(".flowchart-link").map((e) => (e.dataset.id ?? e.id).match(/n\d+/g)),
    strokes: all(".flowchart-link").map((e) => e.getAttribute("class")),
    foreign: all("img, a, script, math, i, em", document.body).length,
    limits: mermaid.mermaidAPI?.defaultConfig,
  };
}"""


@pytest.fixture(scope="module", params=["mermaid-11", "mermaid-newest"])
def draw(request, tmp_path_factory):
    if not (library := LIBRARIES / request.param / "dist" / "mermaid.min.js").exists():
        pytest.skip("needs: npm install --prefix tests/javascript --ignore-scripts")
    (file := tmp_path_factory.mktemp("mermaid") / "blank.html").write_text("<!doctype html><body>")
    with chromium() as browser, visit(browser, file) as page:
        page.add_script_tag(path=library)
        yield lambda diagram: page.evaluate(DRAW, diagram.to_bytes("mmd").decode())


def net(xs):
    core = hk.GRU(8)
    x, _ = hk.dynamic_unroll(core, xs, core.initial_state(2))
    for i in range(4):
        x = x + hk.nets.MLP([8, 8], name=f"block_{i}")(x)
    return jax.nn.softmax(x)


def squeezed(text):
    """Mermaid breaks lines where it likes."""
    return "".join(text.replace("\u2060", "").split())


def test_every_box_frame_and_line_of_each_view_is_drawn(draw):
    diagram = modelviz.trace(net, modelviz.spec("f32[5,2,3]"))
    views = [{}, {"ops": True}, {"fold": False, "depth": 2}, {"direction": "LR", "theme": "dark"}]
    views += [{"color_by": "flops"}, {"focus": "block_1"}]
    for one in (with_panels(), *(diagram.view(**view) for view in views)):
        chart, view, names = draw(one), one._view, one._view.names()
        assert {name: squeezed(text) for name, text in chart["nodes"].items()} == {
            names[box.id]: squeezed("".join([box.title or "·", *box.details()]))
            for box in view.boxes()
        }
        links = [link for panel in view.panels for link in panel.links if not link.is_implied]
        assert sorted(chart["edges"]) == sorted([names[k.source], names[k.target]] for k in links)
        frames = [frame for panel in view.panels for frame in panel.content.frames()]
        assert {name: set(held) for name, held in chart["frames"].items()} == {
            names[frame.id]: {names[box.id] for box in frame.boxes()}
            for frame in (frames if view.panels[1:] else frames[1:])
        }


def test_panels_have_their_letters(draw):
    chart = draw(with_panels())
    assert any(title.startswith("(a) ") for title in chart["titles"])
    assert any("(a)" in text for text in chart["nodes"].values())


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_text_stays_text(draw, text):
    chart = draw(named(text).view(ops=True, title='<a href="x">: #1\n---\n%%{x}%%'))
    assert (len(chart["nodes"]), len(chart["edges"]), chart["foreign"]) == (4, 3, 0)
    for shown in (chart["nodes"]["n0"], *chart["titles"]):
        assert squeezed(shown).startswith(squeezed(text))


def test_a_diff_has_marks_and_strokes_besides_its_colours(draw):
    def version(x, is_new):
        x = hk.Linear(8 if is_new else 4, name="wider")(x)
        x = hk.Linear(3, name="kept")(x if is_new else hk.LayerNorm(-1, True, True, name="old")(x))
        return jnp.tanh(x) if is_new else x

    old, new = (modelviz.trace(version, modelviz.spec("f32[2,4]"), flag) for flag in (False, True))
    chart = draw(modelviz.diff(old, new))
    assert {text[0] for text in chart["nodes"].values()} >= {"+", "−", "Δ"}
    for stroke in ("thick", "dotted"):
        assert any(f"-{stroke}" in classes for classes in chart["strokes"])


def test_the_limits_are_mermaids_own_and_the_largest_chart_is_drawn(draw):
    chart = draw(chain(["op"] * (mermaid.MOST_EDGES - 1)).view(ops=True, fold=False))
    assert len(chart["edges"]) == mermaid.MOST_EDGES
    if limits := chart["limits"]:
        assert limits["maxEdges"] == mermaid.MOST_EDGES
        assert limits["maxTextSize"] == mermaid.MOST_CHARACTERS


def test_every_line_of_the_heading_shows(draw):
    def version(width):
        return modelviz.trace(lambda x: hk.Linear(width)(x), modelviz.spec("f32[2,4]"))

    diagram = modelviz.diff(version(3), version(5)).diagram
    lines, shown = diagram._view.panels[0].content.lines, "".join(draw(diagram)["heading"])
    assert len(lines) > 2 and all(squeezed(line) in squeezed(shown) for line in lines)


@pytest.mark.parametrize(
    "titles, size", [(["op"] * 500, "501 edges"), (["<" * 40] * 300, "characters")]
)
def test_a_view_that_is_too_large_names_the_options_to_drop(titles, size):
    with pytest.raises(modelviz.ModelvizError, match=rf"(?s){size}.*Leave out --no-fold and --ops"):
        chain(titles).view(ops=True, fold=False).to_bytes("mmd")


def test_the_default_view_of_a_large_model_fits(tmp_path):
    large = chain([f"op{i}" for i in range(600)])
    with pytest.raises(modelviz.ModelvizError, match="Leave out --ops,"):
        large.view(ops=True).save(tmp_path / "net.mmd")
    assert not list(tmp_path.iterdir())
    large.save(tmp_path / "net.mmd")
    assert "flowchart TB" in (tmp_path / "net.mmd").read_text("utf-8")
