"""`--page`: its values, and what the command says when a figure cannot keep to it."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from small_diagrams import chain, with_panels

from modelviz.cli.main import main


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    with_panels().save(folder / "blocks.json")
    chain([f"op{i}" for i in range(66)]).save(folder / "long.json")
    return folder


@pytest.fixture
def render(traces, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name, *words: CliRunner().invoke(main, ["render", f"{traces / name}", *words])


def size():
    return [*map(float, ElementTree.parse("net.svg").getroot().get("viewBox").split()[2:])]


@pytest.mark.parametrize(
    ("page", "width", "height"),
    [
        ("paper", 468, 648),
        (" Column ", 234, 648),
        ("slide", 960, 540),
        ("12x9cm", 340.2, 255.2),
        ("120 × 90 mm", 340.2, 255.2),
        ("12,5cm x 4in", 354.4, 288),
        ("300x200pt", 300, 200),
    ],
)
@pytest.mark.parametrize("name", ["blocks.json", "long.json"])
def test_the_figure_keeps_to_the_page(render, name, page, width, height):
    result = render(name, "--page", page)
    assert result.exit_code == 0 and "larger --page" not in result.stderr
    assert size()[0] <= width and size()[1] <= height


def test_paper_is_the_default_and_none_has_no_limit(render):
    assert "Closed to fit the page" in render("long.json", "--page", "5x5cm").stderr
    render("long.json", "--page", "paper", "--out", "paper.svg")
    render("long.json")
    assert Path("net.svg").read_bytes() == Path("paper.svg").read_bytes()
    assert render("long.json", "--page", "none").stderr == "Wrote net.svg\n"
    assert size()[1] > 648


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("papr", "Did you mean 'paper'?"),
        ("12x9", "needs its unit"),
        ("800x600px", "12x9cm"),
        ("", "There is no page ''"),
        ("-3x4in", "There is no page"),
        ("0x0cm", "1 to 200 inches"),
        ("999x9in", "1 to 200 inches"),
    ],
)
def test_a_bad_page_is_refused_before_the_model_is_loaded(render, page, message):
    result = render("missing.json", f"--page={page}")
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize(
    "words", [["--depth", "9"], ["--ops"], ["--expand", "*"], ["--direction", "LR"]], ids=" ".join
)
def test_options_may_exceed_the_page_and_say_so_if_it_was_given(render, words):
    assert "larger --page" not in render("blocks.json", *words).stderr
    result = render("blocks.json", *words, "--page", "6x5cm")
    assert result.exit_code == 0
    width, height = size()
    if words[0] != "--direction" or width > 170.1 or height > 141.8:
        said = re.search(r"The figure is (\d+)×(\d+) pt", result.stderr).groups()
        assert [*map(int, said)] == pytest.approx([width, height], abs=0.51)
        assert f"Leave out {words[0]}" in result.stderr
