"""Mermaid output, read back by Mermaid's own parser."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import haiku as hk
import jax
import pytest

import modelviz
from modelviz.emit.plan import Plan
from modelviz.ir.graph import Edge, Graph, Node
from modelviz.render import mermaid
from modelviz.view.options import Options

FOLDER = Path(__file__).parents[1] / "mermaid"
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


def parsed(*texts):
    if not shutil.which("node") or not (FOLDER / "node_modules").is_dir():
        pytest.skip("needs Node and: npm install --prefix tests/mermaid --ignore-scripts")
    command = ["node", FOLDER / "parse.js"]
    done = subprocess.run(command, input=json.dumps(texts), capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def text_of(diagram):
    return diagram.to_bytes("mmd").decode()


def chain(titles):
    nodes = [
        Node(f"n{i}", title, outputs=(modelviz.spec("f32[2]"),), order=i)
        for i, title in enumerate(titles)
    ]
    return Graph("net", nodes, [Edge(f"n{i}", f"n{i + 1}") for i in range(len(nodes) - 1)])


def net(xs, residual=True, width=8):
    core = hk.GRU(8)
    x, _ = hk.dynamic_unroll(core, xs, core.initial_state(2))
    for i in range(4):
        y = hk.nets.MLP([width, 8], name=f"block_{i}")(x)
        x = x + y if residual else y
    return jax.nn.softmax(x)


def test_the_parser_finds_every_box_frame_and_edge_of_each_view():
    diagram = modelviz.trace(net, modelviz.spec("f32[5,2,3]"))
    views = [{}, {"ops": True}, {"fold": False, "depth": 2}, {"direction": "LR", "theme": "dark"}]
    views += [{"color_by": "flops"}, {"focus": "block_1"}]
    diagrams = [diagram.view(**view) for view in views]
    for view, one, chart in zip(
        views, diagrams, parsed(*map(text_of, diagrams))["charts"], strict=True
    ):
        plan = Plan(one.picture)
        name = plan.names
        assert chart["direction"] == view.get("direction", "TB")
        assert set(chart["nodes"]) == {name[node] for node in plan.nodes}
        drawn = {(name[e.source], name[e.target]) for e in one.picture.edges if not e.implied}
        assert {(source, target) for source, target, _ in chart["edges"]} == drawn
        assert {frame: set(found["holds"]) for frame, found in chart["frames"].items()} == {
            name[part.id]: {name[item.id] for item in part.items()}
            for part in list(one.picture.walk())[1:]
        }


def test_awkward_text_stays_text():
    picture = chain(AWKWARD)
    picture.title = '<a href="x">: #1\n---\n%%{x}%%'
    picture.subgraphs = [
        Graph(title, [Node(f"m{i}", "op")], id=f"g{i}", kind="function", order=99)
        for i, title in enumerate(AWKWARD)
    ]
    [chart] = parsed(mermaid.to_mermaid(picture, Options()))["charts"]
    assert (chart["direction"], len(chart["edges"])) == ("TB", len(AWKWARD) - 1)
    for i, title in enumerate(AWKWARD):
        for found in (chart["nodes"][f"n{i}"], chart["frames"][f"cluster_{i + 1}"]):
            assert found["text"].replace("\u2060", "").removesuffix("→ [2]") == title
            assert set(found["tags"]) <= {"b", "br", "small"}


def test_a_diff_has_marks_and_strokes_besides_its_colours():
    picture = replace(chain(["kept", "new", "old", "wider"]), change="changed")
    for node, change in zip(picture.nodes[1:], ("added", "removed", "changed"), strict=True):
        node.change = change
    picture.edges = [Edge("n0", "n1", change="added"), Edge("n0", "n2", change="removed")]
    [chart] = parsed(mermaid.to_mermaid(picture, Options()))["charts"]
    assert [node["text"][:5] for node in chart["nodes"].values()][1:] == ["+ new", "− old", "Δ wid"]
    assert chart["edges"] == [["n0", "n1", "thick"], ["n0", "n2", "dotted"]]


def test_the_limits_are_mermaids_own_and_the_largest_chart_parses():
    found = parsed(mermaid.to_mermaid(chain(["op"] * (mermaid.MOST_EDGES + 1)), Options()))
    assert len(found["charts"][0]["edges"]) == found["maxEdges"]
    assert found["maxTextSize"] == mermaid.MOST_CHARACTERS


@pytest.mark.parametrize(
    "titles, size", [(["op"] * 502, "501 edges"), (["<" * 40] * 300, "characters")]
)
def test_a_view_that_is_too_large_names_the_options_to_drop(titles, size):
    with pytest.raises(modelviz.ModelvizError, match=rf"(?s){size}.*Leave out --ops and --depth"):
        mermaid.to_mermaid(chain(titles), Options(ops=True, depth=9))


def test_the_default_view_of_a_large_model_fits(tmp_path):
    large = modelviz.Diagram(chain([f"op{i}" for i in range(600)]))
    with pytest.raises(modelviz.ModelvizError, match="Leave out --ops,"):
        large.view(ops=True).save(tmp_path / "net.mmd")
    assert not list(tmp_path.iterdir())
    large.save(tmp_path / "net.mmd")
    assert "flowchart TB" in (tmp_path / "net.mmd").read_text("utf-8")
