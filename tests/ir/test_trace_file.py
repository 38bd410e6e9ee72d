"""Saved traces: they come back whole, and bad ones are refused with a reason."""

import json
from pathlib import Path

import pytest
from drawn import words
from random_graphs import random_graph

import modelviz
from modelviz.ir import trace_file

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1.json"


@pytest.mark.parametrize("seed", range(5))
def test_a_trace_comes_back_equal(tmp_path, seed):
    modelviz.Diagram(random_graph(seed)).save(tmp_path / "net.json")
    assert modelviz.load(tmp_path / "net.json").graph == random_graph(seed)


def test_format_1_opens_whole():
    """Never make this file again: it stands for the traces that users have saved."""
    diagram = modelviz.load(FIXTURE)
    assert json.loads(diagram.to_bytes("json")) == json.loads(FIXTURE.read_bytes())
    assert diagram.graph.params == 216
    assert "×5" in words(diagram) and "×3" in words(diagram)


def edited(change):
    document = json.loads(FIXTURE.read_bytes())
    change(document)
    return json.dumps(document)


def nested(depth):
    head = '{"id": "g%d", "title": "", "kind": "module", "path": "", "type": "", "params": 0, '
    levels = "".join(head % i + '"nodes": [], "edges": [], "subgraphs": [' for i in range(depth))
    return '{"format": "modelviz/1", "graph": ' + levels + "]}" * depth + "}"


BAD = {
    "is cut short": lambda: FIXTURE.read_text()[:1001],
    "is not JSON": lambda: "digraph { a -> b }",
    "is not a modelviz trace": lambda: '{"model_type": "gpt2"}',
    "newer format modelviz/2": lambda: edited(lambda d: d.update(format="modelviz/2")),
    "'nowhere', which is no node": lambda: edited(
        lambda d: d["graph"]["edges"][0].update(target="nowhere")
    ),
    "id is used twice": lambda: edited(
        lambda d: d["graph"]["nodes"].append(d["graph"]["nodes"][0])
    ),
    "'params' of a graph is not a count": lambda: edited(lambda d: d["graph"].update(params="1")),
    "a number has 31 digits": lambda: edited(lambda d: d["graph"].update(params=10**30)),
    "nests deeper than 400": lambda: nested(402),
    "nests deeper": lambda: nested(100_000),
}


@pytest.mark.parametrize("message", BAD)
def test_each_fault_has_its_own_message(tmp_path, message):
    (tmp_path / "net.json").write_text(BAD[message]())
    with pytest.raises(modelviz.ModelvizError, match=message):
        modelviz.load(tmp_path / "net.json")


def test_every_truncation_is_called_one(tmp_path):
    text = FIXTURE.read_text().rstrip()
    for length in range(0, len(text), 97):
        (tmp_path / "net.json").write_text(text[:length])
        with pytest.raises(modelviz.ModelvizError, match="cut short"):
            modelviz.load(tmp_path / "net.json")


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "net.json", "wb") as file:
        file.truncate(trace_file.MAX_BYTES + 1)
    with pytest.raises(modelviz.ModelvizError, match="larger than 512 MB"):
        modelviz.load(tmp_path / "net.json")


def test_a_trace_cannot_make_graphviz_read_a_file(tmp_path):
    text = '<<table><tr><td><img src="a.png"/></td></tr></table>>" image="a.png'
    (tmp_path / "net.json").write_text(
        edited(lambda d: [n.update(title=text, source=text) for n in d["graph"]["nodes"]])
    )
    dot = modelviz.load(tmp_path / "net.json").to_dot()
    assert "<img" not in dot
    assert 'image="' not in dot


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_trace_that_a_windows_shell_wrote_opens(tmp_path, encoding):
    (tmp_path / "net.json").write_text(FIXTURE.read_text(), encoding)
    assert modelviz.load(tmp_path / "net.json").graph == modelviz.load(FIXTURE).graph


@pytest.mark.parametrize("title", ["\ud800", "1" * 40])
def test_a_title_that_is_no_unicode_or_looks_like_a_huge_number_comes_back(tmp_path, title):
    (tmp_path / "net.json").write_text(edited(lambda d: d["graph"].update(title=title)))
    assert modelviz.load(tmp_path / "net.json").graph.title == title
