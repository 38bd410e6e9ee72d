"""draw.io files, opened in Chromium by mxGraph, the library that draw.io is built on."""

import math
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest
from browser import chromium, visit
from drawn import SVG, texts
from random_graphs import random_graph
from small_diagrams import named, with_panels

import modelviz

LIBRARY = Path(__file__).parents[1] / "javascript/node_modules/mxgraph/javascript/mxClient.min.js"
BLANK = """<!doctype html><body style="margin:0"><div id="sheet" style="position:absolute"></div>
<script>var mxLoadResources = false, mxLoadStylesheets = false, mxForceIncludes = false</script>"""
OPEN = """(text) => {
  mxText.prototype.baseSpacingTop = 5; // As draw.io has it.
  window.graph?.destroy();
  window.graph = new mxGraph(document.getElementById("sheet"));
  graph.setHtmlLabels(true);
  graph.foldingEnabled = false;
  const file = mxUtils.parseXml(text);
  new mxCodec(file).decode(file.querySelector("mxGraphModel"), graph.getModel());
}"""
READ = """() => {
  const cells = Object.values(graph.model.cells);
  const state = (cell) => graph.view.getState(cell);
  const sides = ({ x, y, width, height }) => [x, y, x + width, y + height];
  const lines = document.createTreeWalker(graph.container, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (lines.nextNode()) {
    const range = document.createRange();
    range.selectNode(lines.currentNode);
    texts.push([lines.currentNode.data, sides(range.getBoundingClientRect())]);
  }
  const shapes = cells.filter((cell) => cell.vertex);
  return {
    texts,
    shapes: Object.fromEntries(shapes.map((cell) => [cell.id, sides(state(cell))])),
    parents: Object.fromEntries(shapes.map((cell) => [cell.id, cell.parent.id])),
    lines: cells.filter((cell) => cell.edge).map((cell) =>
      [cell.source.id, cell.target.id, state(cell).absolutePoints.map(({ x, y }) => [x, y])]),
  };
}"""
DIAGRAMS = {
    "panels": with_panels,
    "slide": lambda: with_panels().view(page="slide", theme="dark", color_by="params"),
    "frames": lambda: modelviz.Diagram(random_graph(1)).view(ops=True),
}


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    if not LIBRARY.exists():
        pytest.skip("needs: npm install --prefix tests/javascript --ignore-scripts")
    (file := tmp_path_factory.mktemp("drawio") / "blank.html").write_text(BLANK)
    with chromium() as browser, visit(browser, file, size=(2400, 2400)) as page:
        page.add_script_tag(path=LIBRARY)
        yield page


def opened(page, diagram):
    page.evaluate(OPEN, diagram.to_bytes("drawio").decode())
    return page.evaluate(READ)


def holds(outer, point, slack=1.5):
    left, top, right, bottom = outer
    return left - slack <= point[0] <= right + slack and top - slack <= point[1] <= bottom + slack


def length(points):
    return sum(math.dist(*step) for step in pairwise(points))


def assert_lines_are_attached(sheet):
    for source, target, points in sheet["lines"]:
        assert holds(sheet["shapes"][source], points[0])
        assert holds(sheet["shapes"][target], points[-1])


@pytest.mark.parametrize("name", DIAGRAMS)
def test_it_opens_looking_like_the_svg(page, name):
    diagram = DIAGRAMS[name]()
    sheet, svg = opened(page, diagram), ElementTree.fromstring(diagram.to_svg())
    scale = float(svg.get("width")) / float(svg.get("viewBox").split()[2])
    drawn = {(source, target): points for source, target, points in sheet["lines"]}
    for group in svg.iterfind(f".//{SVG}g[@data-name]"):
        name, rect = group.get("data-name"), group.find(f"{SVG}rect")
        if group.get("class") == "edge":
            line, head = (
                group.find(f"{SVG}path").get("d"),
                group.find(f"{SVG}polygon").get("points"),
            )
            pairs = [*line[1:].split()[:-1], head.split()[0]]
            corners = [[float(number) * scale for number in pair.split(",")] for pair in pairs]
            found = drawn[tuple(name.split("->"))]
            assert all(min(math.dist(c, point) for point in found) < 2 for c in corners)
            assert length(found) == pytest.approx(length(corners), abs=3)
        elif group.get("class").startswith("node") and rect is not None:
            x, y, width, height = (
                float(rect.get(k)) * scale for k in ("x", "y", "width", "height")
            )
            assert sheet["shapes"][name] == pytest.approx([x, y, x + width, y + height], abs=1)
    for line in svg.iter(f"{SVG}text"):
        x, y = (float(line.get(key)) * scale for key in "xy")
        places = [sides for text, sides in sheet["texts"] if text == line.text]
        assert any(holds(sides, (x, y - 4), slack=2) for sides in places), line.text


@pytest.mark.parametrize("name", DIAGRAMS)
def test_every_line_is_attached_and_every_box_is_in_its_frame(page, name):
    diagram = DIAGRAMS[name]()
    sheet, view, names = opened(page, diagram), diagram._view, diagram._view.names()
    links = [link for panel in view.panels for link in panel.links if not link.is_implied]
    assert sorted(line[:2] for line in sheet["lines"]) == sorted(
        [names[link.source], names[link.target]] for link in links
    )
    assert_lines_are_attached(sheet)
    frames = [frame for panel in view.panels for frame in panel.content.frames()][1:]
    assert frames
    for frame in frames:
        for box in frame.boxes():
            name = names[box.id]
            while name != names[frame.id]:
                name = sheet["parents"][name]
            sides = sheet["shapes"][names[box.id]]
            assert holds(sheet["shapes"][name], sides[:2]) and holds(
                sheet["shapes"][name], sides[2:]
            )


def test_dragging_a_box_takes_its_lines_and_its_shape_along(page):
    before = opened(page, with_panels())
    left, top, _, bottom = before["shapes"]["n1"]
    page.mouse.move(left + 5, (top + bottom) / 2)
    page.mouse.down()
    page.mouse.move(left + 905, (top + bottom) / 2, steps=4)
    page.mouse.up()
    after = page.evaluate(READ)
    moved = {
        name for name, sides in after["shapes"].items() if sides[0] > before["shapes"][name][0]
    }
    assert moved == {"n1", *(name for name, parent in before["parents"].items() if parent == "n1")}
    assert len(moved) > 1 and after["shapes"]["n1"][0] > left + 800
    assert_lines_are_attached(after)
    steps = [step for *_, points in after["lines"] for step in pairwise(points)]
    assert all(min(abs(a[0] - b[0]), abs(a[1] - b[1])) < 1.5 for a, b in steps)


@pytest.mark.parametrize(
    "text", ["<b>x</b>&amp;", "a_b%c&d", r"\input{x}", '"><img/src=x>', "出力"]
)
def test_text_stays_text(page, text):
    diagram = named(text).view(ops=True)
    shown = [line for line, _ in opened(page, diagram)["texts"]]
    assert text in shown and sorted(shown) == sorted(texts(diagram.to_svg()))
