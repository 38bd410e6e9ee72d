"""That blocks share pictures must not show: each place on the page, against one drawn for it."""

import json
import re

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from browser import chromium, visit
from random_graphs import random_graph

import modelviz
from modelviz.explorer.parts import Parts
from modelviz.passes.regroup import depth_first
from modelviz.view.model import Model
from modelviz.view.records import Form

CRAWL = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const click = (target) => target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  const go = (address) => {
    history.replaceState(null, "", address);
    dispatchEvent(new PopStateEvent("popstate"));
  };
  const seen = {};
  const todo = new Set(["#", "#?ops"]);
  const note = () => todo.add(location.hash.replace(/[?&]at=\\w+/, "") || "#");
  for (const address of todo) {
    if (todo.size > 2000) throw new Error(`There is no end to it: ${address}`);
    go(address);
    seen[address] = {
      boxes: all("#sheet .node, #sheet .cluster").map((box) => box.ariaLabel),
      edges: all("#sheet .edge").map((edge) => edge.dataset.name),
      panel: document.getElementById("panel").textContent,
    };
    const inwards = all("#sheet .leads").filter((box) => !/^(from|to) /.test(box.ariaLabel));
    if (all("#copies:not([hidden]) #next:enabled").map(click).length) note();
    for (const name of inwards.map((box) => box.dataset.name)) {
      go(address);
      click(document.querySelector(`[data-name="${name}"] text`));
      note();
    }
  }
  return seen;
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def crawl(browser, diagram, file):
    """What each place says that clicks can reach, by its address."""
    diagram.save(file)
    with visit(browser, file) as page:
        return page.evaluate(CRAWL)


def data_of(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])


class Numbered(hk.Module):
    """Its parts have numbers of their own, and fold."""

    def __call__(self, x, first):
        for i in range(first, first + 3):
            x = hk.Linear(4, name=f"step_{i}")(x)
        gain = hk.get_parameter(f"gain_{first}", [4], init=jnp.ones)
        return hk.Linear(4, name=f"out_{first}")(jnp.tanh(x) * gain)


def numbered(x):
    for first in (0, 8, 98):
        x = Numbered(name=f"block_{first}")(x, first)
    return x


def flat(x, activation=jax.nn.softmax):
    for _ in range(3):
        x = x + activation(hk.Linear(4)(x))
    return x


def train_step(params, x):
    def loss(params):
        y = x
        for w in params:
            y = jnp.tanh(y @ w)
        return jnp.sum(y)

    return [w - 0.1 * g for w, g in zip(params, jax.grad(loss)(params), strict=True)]


X = modelviz.spec("f32[2,4]")
MODELS = {
    "numbered": lambda: modelviz.trace(numbered, X),
    "flat": lambda: modelviz.trace(flat, X),
    "train_step": lambda: modelviz.trace(train_step, [modelviz.spec("f32[4,4]")] * 4, X),
    "diff": lambda: modelviz.diff(modelviz.trace(flat, X, jnp.tanh), MODELS["flat"]()).diagram,
    "random": lambda: modelviz.Diagram(random_graph(11)),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_place_reads_as_if_it_had_its_own_picture(name, browser, tmp_path, monkeypatch):
    diagram = MODELS[name]()
    shared = crawl(browser, diagram, tmp_path / "shared.html")
    monkeypatch.setattr(Parts, "signature", lambda self, part, base: tuple(i.id for i in part))
    assert shared == crawl(browser, diagram, tmp_path / "apart.html")

    for part in diagram.graph.walk():
        if part.kind == "module" and part.path:
            assert f"#{part.path}" in shared and f"#{part.path}?ops" in shared
    said = {word for place in shared.values() for box in place["boxes"] for word in words(box)}
    assert not any("nnnn" in word for word in said)


def words(label):
    return re.findall(r"\w+", label or "")


def test_names_are_those_of_the_block_in_view(browser, tmp_path):
    MODELS["numbered"]().save(tmp_path / "net.html")
    with visit(browser, tmp_path / "net.html", "#block_98") as page:
        text = " | ".join(page.locator("#sheet text").all_text_contents())
    for name in ("from block_8", "step_98 … step_100", "gain_98", "out_98"):
        assert name in text


@pytest.mark.parametrize("seed", [0, 1, 3, 6, 8, 14])
def test_every_op_is_a_box_somewhere_below_the_root(seed):
    graph = random_graph(seed)
    data = data_of(modelviz.Diagram(graph).explore().html)
    rows, scenes = data["items"], data["scenes"]
    found, todo = set(), [(rows[0][4][1], 0)]
    while todo:
        scene, base = todo.pop()
        for box in scenes[scene]["boxes"].values():
            for offset, *target in box.get("links", [[box["item"]]] if "item" in box else []):
                number = base + offset
                is_subgraph = len(rows[number]) == 5
                if target:
                    todo.append((target[0], number))
                elif is_subgraph and number not in found and rows[number][4]:
                    todo.append((rows[number][4][1], number))
                found.update([] if target else [number])
    assert len(found) == sum(len(part.items()) for part in graph.walk())


@pytest.mark.parametrize("seed", [0, 3, 5, 6, 13])
def test_the_lines_inside_a_module_are_the_traced_edges(seed):
    graph = random_graph(seed)
    model = Model(graph)
    numbers = {item.id: number for number, item in enumerate(depth_first([model.raw]))}
    parts = Parts(model.raw, model.overlay, numbers)
    for part in list(parts.graph.walk())[1:]:
        view, _, ends = parts.view([part], folds=False)
        [panel] = view.panels
        boxes = {
            name: "outside" if name in ends else box.id
            for box in sorted(view.boxes(), key=lambda box: box.form != Form.STUB)
            for name in box.covers
        }
        names = {box.id: boxes[box.covers[0]] for box in view.boxes()}
        drawn = {(names[link.source], names[link.target]) for link in panel.links}
        traced = {
            (boxes.get(edge.source, "outside"), boxes.get(edge.target, "outside"))
            for edge in graph.all_edges()
        }
        assert {(a, b) for a, b in drawn if a != b} == {(a, b) for a, b in traced if a != b}


def test_the_steps_of_an_unrolled_cell_share_their_pictures():
    def unrolled(xs):
        core = hk.LSTM(4)
        return hk.static_unroll(core, xs, core.initial_state(2))[0]

    few, many = (modelviz.trace(unrolled, modelviz.spec(f"f32[{n},2,4]")) for n in (6, 30))
    assert len(data_of(many.explore().html)["scenes"]) == len(data_of(few.explore().html)["scenes"])


def test_the_number_of_pictures_does_not_grow_with_the_blocks():
    def deep(x, blocks):
        for i in range(blocks):
            x = x + Numbered(name=f"block_{i}")(x, 3 * i)
        return x

    few, many = (modelviz.trace(deep, X, blocks).explore().html for blocks in (6, 60))
    assert len(data_of(many)["scenes"]) == len(data_of(few)["scenes"])
    assert len(many) < 2 * len(few)
