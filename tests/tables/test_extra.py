import json

import haiku as hk
import jax
import pytest

import modelviz
from modelviz.tables.extra import Extra
from modelviz.tables.summary import Summary
from modelviz.view.options import Options


class Stage(hk.Module):
    def __call__(self, x):
        for i in range(4):
            x = x + hk.nets.MLP([16, 8], name=f"block_{i}")(x)
        return hk.LayerNorm(-1, True, True, name="norm")(x)


def net(x):
    for i in range(3):
        x = Stage(name=f"stage_{i}")(x)
    for i in range(3):
        x = jax.nn.relu(hk.Linear(8, name=f"down_{i}")(hk.Linear(12, name=f"up_{i}")(x)))
    return x


@pytest.fixture(scope="module")
def graph():
    return modelviz.trace(net, modelviz.spec("f32[2,8]")).graph


def test_a_row_knows_all_the_calls_that_it_stands_for(graph):
    paths = {part.id: part.path for part in graph.walk()}
    extra = Extra(fields=lambda row: {"all": [paths[name] for name in row.ids]})
    rows = {row["name"]: row["all"] for row in Summary(graph, Options(), extra).rows}
    blocks = [f"stage_{i}/block_{j}" for i in range(3) for j in range(4)]
    assert rows["stage_0 … stage_2"] == ["stage_0", "stage_1", "stage_2"]
    assert rows["block_0 … block_3"] == rows["block_0"] == blocks
    assert rows["linear_1"] == [f"{block}/~/linear_1" for block in blocks]
    assert rows["norm"] == [f"stage_{i}/norm" for i in range(3)]
    assert rows["down_0"] == ["down_0", "down_1", "down_2"]


def test_extra_columns_are_in_every_format_and_dropped_last(graph):
    extra = Extra(
        cells=lambda row: {"Calls": str(len(row.ids)), "Empty": "", "Mark": "<b>"},
        fields=lambda row: {"calls": len(row.ids)} if row.type else {},
        notes=["Counted."],
        document={"seed": 0},
    )
    summary = Summary(graph, Options(), extra)
    assert summary.to_text(200).split("\n")[0].split()[-3:] == ["Activations", "Calls", "Mark"]
    assert summary.to_text(48).split("\n")[0].split() == ["Module", "Calls", "Mark"]
    assert "Counted." in summary.to_markdown() and "&lt;b&gt;" in summary.to_html()
    assert json.loads(summary.to_json())["seed"] == 0
    heading, top, *_ = summary.to_csv().splitlines()
    assert heading.endswith(",calls") and top.endswith(",")
