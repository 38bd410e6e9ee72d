"""The pictures that the page makes, against the trace: no op lost, every line real and clear."""

import json
import re
from urllib.parse import unquote

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from browser import visit
from explorer_pictures import CRAWL, faults
from random_graphs import random_graph

import modelviz
from modelviz.ir.measure import Flops, bytes_text, count_text, flops_text
from modelviz.templating import render
from modelviz.view.heat import percent

X = modelviz.spec("f32[2,4]")


@pytest.fixture
def crawl(browser, tmp_path):
    def crawl(diagram):
        diagram.save(tmp_path / "net.html")
        with visit(browser, tmp_path / "net.html") as page:
            pictures = json.loads(page.evaluate(CRAWL))
        assert [(at, *faults(p)) for at, p in pictures.items() if any(faults(p))] == []
        return pictures

    return crawl


def lines_of(picture):
    """As pairs of titles, and whether each is dashed."""
    titles = {name: box["label"].partition(", ")[0] for name, box in picture["boxes"].items()}
    return {(*(titles[end] for end in k["ends"]), k["isDashed"]) for k in picture["lines"]}


def with_own_names(graph):
    """So that a box's title tells what it stands for."""
    for item in (*graph.all_nodes(), *list(graph.walk())[1:]):
        item.title = f"id{item.id}x".replace("-", "")
    for node in graph.all_nodes():
        node.call_id = ""
    for part in graph.walk():
        part.repeat = 1
    return graph


def test_the_levels_of_a_long_u_open(crawl):
    pictures = crawl(pytest.importorskip("families").FAMILIES["flat u"]())
    assert any("downs.4" in address for address in pictures)


def outside_as_one(lines):
    ends = (("outside" if re.match("(from|to) ", end) else end for end in k[:2]) for k in lines)
    return {(first, second) for first, second in ends}


@pytest.mark.parametrize(("seed", "direction"), [(1, "TB"), (8, "LR"), (20, "TB"), (30, "TB")])
def test_all_ops_shows_every_op_and_edge_of_a_module(seed, direction, crawl):
    graph = with_own_names(random_graph(seed))
    pictures = crawl(modelviz.Diagram(graph).view(direction=direction, fold=False))
    titles = {node.id: node.title for node in graph.all_nodes()}
    paths = [part.path for part in graph.walk()]
    parts = [part for part in graph.walk() if paths.count(part.path) == 1]
    parts = [part for part in parts if len(list(part.all_nodes())) <= 300]
    assert parts
    for part in parts:
        picture = pictures[f"#{part.path or '/'}?ops"]
        inside = {node.id: node.title for node in part.all_nodes()}
        assert {box["texts"][0] for box in picture["boxes"].values()} >= set(inside.values())
        traced = {
            (inside.get(edge.source, "outside"), inside.get(edge.target, "outside"))
            for edge in graph.all_edges()
        }
        assert outside_as_one(lines_of(picture)) == traced - {("outside", "outside")}
    seen = {box["texts"][0] for picture in pictures.values() for box in picture["boxes"].values()}
    assert seen >= set(titles.values())


@pytest.mark.parametrize("seed", [8, 32])
def test_the_lines_between_closed_modules_are_the_traced_edges(seed, crawl):
    graph = with_own_names(random_graph(seed))
    pictures = crawl(modelviz.Diagram(graph).view(fold=False))
    items = {item.title: item for part in graph.walk() for item in part.items()}
    params = {node.id for node in graph.all_nodes() if node.kind == "param"}
    plain = [picture for address, picture in pictures.items() if "ops" not in address]
    assert plain
    for picture in plain:
        closed = (box["texts"][0] for box in picture["boxes"].values() if not box["isFrame"])
        owners = {
            node.id: title
            for title in filter(items.__contains__, closed)
            for node in getattr(items[title], "all_nodes", lambda t=title: [items[t]])()
        }
        traced = {
            (owners.get(edge.source, "outside"), owners.get(edge.target, "outside"))
            for edge in graph.all_edges()
            if edge.source not in params or edge.source in owners
        }
        drawn = outside_as_one(lines_of(picture))
        assert {(a, b) for a, b in drawn if a != b} == {(a, b) for a, b in traced if a != b}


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


class Flat(hk.Module):
    def __call__(self, x, activation=jax.nn.softmax):
        for _ in range(3):
            x = x + activation(hk.Linear(4)(x))
        return x


class Dense(hk.Module):
    def __call__(self, x, layers):
        earlier = [x]
        for i in range(layers):
            earlier.append(hk.Linear(4, name=f"layer_{i}")(jnp.concatenate(earlier, -1)))
        return jnp.concatenate(earlier, -1)


def train_step(params, x):
    def loss(params):
        y = x
        for w in params:
            y = jnp.tanh(y @ w)
        return jnp.sum(y)

    return [w - 0.1 * g for w, g in zip(params, jax.grad(loss)(params), strict=True)]


def recurrent(xs):
    core = hk.LSTM(4)
    return hk.dynamic_unroll(core, xs, core.initial_state(2))[0]


def flat(x, *activation):
    return Flat()(x, *activation)


MODELS = {
    "numbered": lambda: modelviz.trace(numbered, X),
    "train_step": lambda: modelviz.trace(train_step, [modelviz.spec("f32[4,4]")] * 4, X),
    "recurrent": lambda: modelviz.trace(recurrent, modelviz.spec("f32[5,2,4]")),
    "dense": lambda: modelviz.trace(lambda x: Dense()(x, 6), X),
    "diff": lambda: modelviz.diff(*(modelviz.trace(flat, X, *f) for f in ([jnp.tanh], []))).diagram,
    "random": lambda: modelviz.Diagram(random_graph(11)),
}


@pytest.mark.parametrize("name", MODELS)
def test_clicks_reach_every_module_and_each_picture_is_clear(name, crawl):
    diagram = MODELS[name]()
    addresses = set(map(unquote, crawl(diagram)))
    paths = {part.path for part in diagram.graph.walk() if part.kind == "module" and part.params}
    addresses = {re.sub(r"~\d+", "", address) for address in addresses}  # Later calls.
    assert addresses >= {f"#{path}" for path in paths}
    assert name == "diff" or addresses >= {f"#{path}?ops" for path in paths}


def test_names_are_those_of_the_block_in_view(crawl):
    picture = crawl(MODELS["numbered"]())["#block_98"]
    said = " | ".join(box["label"] for box in picture["boxes"].values())
    for name in ("from block_8", "step ×3, step_98 … step_100", "gain_98", "out_98"):
        assert name in said


def test_an_open_fold_hands_on_to_its_next_copy_by_dashed_lines(crawl):
    lines = lines_of(crawl(modelviz.trace(flat, X))["#flat"])
    solid = [("from x", "linear"), ("from x", "add"), ("linear", "softmax"), ("softmax", "add")]
    solid += [("add", "to output")]
    dashed = [("add", "linear"), ("add", "add")]
    assert lines == {(*pair, False) for pair in solid} | {(*pair, True) for pair in dashed}


def test_the_page_writes_amounts_as_python_does(browser):
    counts = [*range(950, 3000, 25), 99_950, 100_500, 999_499, 1_125_000, 12_250_000, 10**10]
    counts += [999_949_000_000, 1_739_000_000_000]
    page = browser.new_page()
    page.add_script_tag(content=render("explorer/numbers.js"))
    texts = "[countText(n), siText(n, 'B'), flopsText({flops: n}), percentText(n / 20000)]"
    assert page.evaluate(f"counts => counts.map(n => {texts})", counts) == [
        [count_text(n), bytes_text(n), flops_text(Flops(n, True)), percent(n / 20000)]
        for n in counts
    ]
    page.close()


def test_only_the_figure_is_laid_out_and_equal_blocks_share_their_facts():
    def deep(x, blocks):
        for i in range(blocks):
            x = x + Numbered(name=f"block_{i}")(x, 3 * i)
        return x

    few, many = (modelviz.trace(deep, X, blocks).explore().html for blocks in (6, 60))
    data = [json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', p)[1]) for p in (few, many)]
    assert len(data[0]["facts"]) == len(data[1]["facts"])
    assert json.dumps(data[1]).count("<svg") == 1 and len(many) < 2 * len(few)
