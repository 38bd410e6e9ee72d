"""Whatever is typed or loaded, the outcome is a result or a ModelvizError.

FUZZ_ROUNDS=50 makes each test that many times longer.
"""

import contextlib
import json
import os
import random
from pathlib import Path

import pytest
from random_graphs import random_graph

import modelviz
from modelviz.ir.trace_file import to_json
from modelviz.render.theme import load_theme
from modelviz.targets.inputs import parse_inputs
from modelviz.targets.tracing import trace_target
from modelviz.view.page import read_page

ROUNDS = range(int(os.environ.get("FUZZ_ROUNDS", "1")))
NOISE = [
    *"[](){},.:=x×_-+*/\\'\"#~ \t\n\0é出²٣",
    "\ud800",
    "\U0001f600",
    "0",
    "9" * 30,
    "None",
    "(" * 300,
]


def mutations(samples, seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        text = list(rng.choice(samples))
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(0, len(text))
            text[at : at + rng.randint(0, 2)] = rng.choices(NOISE, k=rng.randint(0, 2))
        yield "".join(text)


def accepted(function, texts):
    results = []
    for text in texts:
        with contextlib.suppress(modelviz.ModelvizError):
            results.append(function(text))
    assert results
    return results


@pytest.mark.parametrize("seed", ROUNDS)
def test_specs(seed):
    samples = ["f32[8,784]", "8x784", "(8, 784)", "int32[]", "key"]
    for spec in accepted(modelviz.spec, mutations(samples, seed, 3000)):
        assert spec.dtype == "key" or modelviz.spec(repr(spec)) == spec


@pytest.mark.parametrize("seed", ROUNDS)
def test_inputs(seed):
    samples = ["a.b=f32[8]", "flag=True", "x={'a': [1, 2.5]}", "8,784"]
    for args, kwargs in accepted(
        lambda t: parse_inputs([t, "a.c=1"]), mutations(samples, seed, 3000)
    ):
        assert kwargs["a"]["c"] == 1
        assert len(args) < 2


@pytest.mark.parametrize("seed", ROUNDS)
def test_targets(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tiny.py").write_text("def fn(x, k=1): return x")
    Path("tiny.json").write_text(to_json(random_graph(1)))
    samples = ["tiny.py:fn", "tiny:fn(k=2)", "./tiny.py:fn", "tiny.json"]
    for diagram in accepted(lambda t: trace_target(t, ["2x3"]), mutations(samples, seed, 1500)):
        assert diagram.graph.title


@pytest.mark.parametrize("seed", ROUNDS)
def test_themes(seed, tmp_path):
    def load(text):
        (tmp_path / "theme.toml").write_bytes(text.encode(errors="surrogatepass"))
        return load_theme(str(tmp_path / "theme.toml"))

    samples = ['base = "dark"\nfont = "Inter"\n[linear]\nfill = "#abc"\n', 'text = "#112233"']
    for theme in accepted(load, mutations(samples, seed, 1000)):
        assert all(len(bytes.fromhex(color[1:])) == 3 for color in theme.colors.values())


@pytest.mark.parametrize("seed", ROUNDS)
def test_paths(seed):
    diagram = modelviz.Diagram(random_graph(1))
    samples = [part.path for part in diagram.graph.walk()] + ["*", "Lin[e]ar"]
    for picture in accepted(lambda t: diagram.view(focus=t).picture, mutations(samples, seed, 300)):
        assert picture.nodes or picture.subgraphs


@pytest.mark.parametrize("seed", ROUNDS)
def test_pages(seed):
    samples = ["paper", "slide", "12x9cm", "5.5x4in", "468ptx648pt"]
    for page in accepted(read_page, mutations(samples, seed, 3000)):
        assert min(page.width, page.height) >= 72


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.mark.parametrize("seed", ROUNDS)
def test_traces(seed, tmp_path):
    """A trace that loads also draws, whatever nonsense it holds."""
    rng = random.Random(seed)
    text = (Path(__file__).parent / "fixtures" / "format-1.json").read_text()

    def damaged():
        document = json.loads(text)
        spots = list(places(document))
        for holder, key in rng.sample(spots, 3):
            others = [h[k] for h, k in spots if k == key and not isinstance(h[k], dict | list)]
            blank = type(holder[key])() if holder[key] is not None else 0
            holder[key] = rng.choice(
                [*rng.choices(others or [blank], k=6), blank, blank, 1 << 80, None]
            )
        return json.dumps(document)

    def draw(text):
        (tmp_path / "net.json").write_text(text)
        diagram = modelviz.load(tmp_path / "net.json")
        views = [{}, {"ops": True}, {"depth": 5, "color_by": "flops"}]
        return str(diagram.summary()), diagram.view(**rng.choice(views)).to_svg()

    for _, svg in accepted(draw, (damaged() for _ in range(80))):
        assert svg.startswith("<svg")
