"""`Diagram.summary` and `modelviz summary`."""

import csv
import io
import json
import re

import equinox as eqx
import flax.linen as nn
import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from click.testing import CliRunner
from graphs import modules
from wcwidth import wcswidth

import modelviz
from modelviz.cli.main import main
from modelviz.ir.graph import Graph, Node
from modelviz.ir.measure import bytes_text

X = modelviz.spec("f32[2,4]")


def in_haiku():
    return lambda x: hk.Linear(3)(hk.Linear(8)(x))


def in_linen():
    return nn.Sequential([nn.Dense(8), nn.Dense(3)])


def in_nnx():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)  # It can lag behind JAX.
    return nnx.Sequential(nnx.Linear(4, 8, rngs=nnx.Rngs(0)), nnx.Linear(8, 3, rngs=nnx.Rngs(0)))


def in_equinox():
    return jax.vmap(eqx.nn.MLP(4, 3, 8, 1, key=jax.random.key(0)))


def in_torch():
    torch = pytest.importorskip("torch")
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 3))


def blocks(x):
    for i in range(6):
        x = x + hk.nets.MLP([8, 4], name=f"block_{i}")(x)
    return hk.Linear(3, name="head")(x)


@pytest.fixture(scope="module")
def stack():
    return modelviz.trace(blocks, X)


@pytest.fixture(scope="module")
def resnet():
    def resnet50(images):
        return hk.nets.ResNet50(1000)(images, is_training=True)

    return modelviz.trace(resnet50, modelviz.spec("f32[1,224,224,3]"))


def by_name(summary):
    return {row["name"]: row for row in reversed(summary.rows)}


def with_modules(*names, flops=0):
    parts = [
        Graph(
            name,
            [Node(f"n{i}", "matmul", outputs=(modelviz.spec(f"f32[{i}]"),), flops=flops, order=i)],
        )
        for i, name in enumerate(names)
    ]
    for i, part in enumerate(parts):
        part.id, part.kind, part.order, part.path, part.type = (
            f"g{i}",
            "module",
            i,
            *[part.title] * 2,
        )
    return modelviz.Diagram(Graph("net", subgraphs=parts))


def run(*arguments, **environment):
    return CliRunner().invoke(main, ["summary", *map(str, arguments)], env=environment)


@pytest.mark.parametrize("make", [in_haiku, in_linen, in_nnx, in_equinox, in_torch])
def test_every_framework_and_its_saved_trace_give_the_same_numbers(make, tmp_path):
    diagram = modelviz.trace(make(), X)
    summary = diagram.summary()
    layers = [row for row in summary.rows if row["type"] in ("Linear", "Dense")]
    assert [(r["params"], r["bytes"], r["flops"]) for r in layers] == [
        (40, 160, 128),
        (27, 108, 96),
    ]
    assert (summary.total["params"], summary.total["flops"]) == (67, 224)
    assert (summary.rows[0]["inputs"], summary.rows[0]["outputs"]) == (["f32[2,4]"], ["f32[2,3]"])
    diagram.save(tmp_path / "net.json")
    assert modelviz.load(tmp_path / "net.json").summary().rows == summary.rows


def test_a_fold_counts_all_copies_and_its_rows_one(stack):
    rows = by_name(stack.summary())
    fold, one = rows["block_0 … block_5"], rows["block_0"]
    assert (fold["repeat"], fold["params"], fold["flops"]) == (6, 6 * 76, 6 * 256)
    assert (one["params"], one["flops"], rows["linear_0"]["activation_bytes"]) == (76, 256, 64)
    assert "block_1" not in rows
    assert fold["params"] + rows["head"]["params"] == stack.graph.params


def test_only_equal_blocks_fold_and_activations_agree_with_the_picture(resnet):
    assert [row["repeat"] for row in resnet.summary().rows if row["repeat"] > 1] == [2, 3, 5, 2]
    total = bytes_text(resnet.summary().total["activation_bytes"])
    assert f"{total} of activations" in resnet.view(color_by="memory").to_svg()


def test_without_folding_each_call_has_a_row(resnet):
    rows = resnet.view(fold=False).summary().rows
    calls = [(row["path"], row["params"]) for row in rows if row["kind"] == "module"]
    assert calls == [(module.path, module.params) for module in modules(resnet.graph)]


def test_a_call_that_draws_nothing_has_a_row():
    model = nn.Sequential([nn.Dense(3), nn.Dropout(0.5, deterministic=True)])
    assert [row["type"] for row in modelviz.trace(model, X).summary().rows][-1] == "Dropout"


def test_shared_weights_count_once_and_their_work_each_time():
    def twice(x):
        layer = hk.Linear(4)
        return layer(jnp.sin(layer(x)))

    total = modelviz.trace(twice, X).summary().total
    assert (total["params"], total["bytes"], total["flops"]) == (20, 80, 128)


def test_state_counts_once_though_it_is_read_and_written_and_bytes_follow_the_dtype():
    model = nn.BatchNorm(use_running_average=False, param_dtype=jnp.bfloat16)
    total = modelviz.trace(model, X).summary().total
    assert (total["params"], total["state"], total["bytes"]) == (8, 8, 8 * 2 + 8 * 4)


def test_a_scan_counts_every_round():
    def looped(xs):
        layer = hk.Linear(4)
        return hk.scan(lambda h, x: (layer(h + x), None), jnp.zeros((2, 4)), xs)[0]

    rows = by_name(modelviz.trace(looped, modelviz.spec("f32[7,2,4]")).summary())
    assert (rows["scan"]["repeat"], rows["scan"]["flops"], rows["linear"]["flops"]) == (7, 448, 64)


def test_a_train_step_has_its_phases():
    net = hk.without_apply_rng(hk.transform(in_haiku()))
    params = net.init(jax.random.key(0), jnp.zeros((2, 4)))

    def step(params, x):
        grads = jax.grad(lambda p: net.apply(p, x).sum())(params)
        return jax.tree.map(lambda p, g: p - 0.1 * g, params, grads)

    diagram = modelviz.trace(step, params, X)
    phases = [
        (r["name"], r["params"], r["flops"]) for r in diagram.summary().rows if r["nesting"] == 1
    ]
    assert phases == [("forward", 67, 224), ("loss", 0, 0), ("backward", 0, 320), ("update", 0, 0)]
    assert diagram.view(focus="forward").summary().total["flops"] == 224


def test_a_pytorch_train_step_has_a_row_for_its_backward_pass():
    torch = pytest.importorskip("torch")
    net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 3))
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)

    def step(x):
        net(x).sum().backward()
        optimizer.step()

    rows = modelviz.trace(step, X).summary().rows
    phases = [(r["name"], r["params"], r["flops"]) for r in rows if r["nesting"] == 1]
    assert phases == [("forward", 67, 224), ("loss", 0, 0), ("backward", 0, 320), ("update", 0, 0)]


def test_flops_that_cannot_be_known_are_marked():
    def endless(x):
        return jax.lax.while_loop(lambda y: y.sum() < 9, lambda y: y @ y, x)

    summary = modelviz.trace(endless, modelviz.spec("f32[4,4]")).summary()
    assert (summary.total["flops"], summary.total["known_flops"]) == (None, 128)
    assert re.search(r"while +≥ 128", str(summary))
    kernel = with_modules("custom", flops=None).summary()
    assert re.search(r"custom +\?", str(kernel))
    assert [row["flops"] for row in csv.DictReader(io.StringIO(kernel.to_csv()))] == ["", ""]


def test_depth_and_focus(stack):
    assert list(by_name(stack.summary(depth=0))) == ["blocks"]
    assert set(by_name(stack.summary(depth=1))) == {
        "blocks",
        "block_0 … block_5",
        "block_0",
        "head",
    }
    focused = stack.view(focus="block_3").summary()
    assert [row["name"] for row in focused.rows] == ["block_3", "linear_0", "linear_1"]
    assert focused.total["params"] == 76


class Tower(eqx.Module):
    stem: eqx.nn.Linear
    layers: list
    head: eqx.nn.Linear

    def __call__(self, x):
        x = self.stem(x)
        for layer in self.layers:
            x = jnp.tanh(layer(x))
        return self.head(x)


@pytest.mark.parametrize("fold", [True, False])
def test_focus_takes_a_list_of_modules_as_the_picture_does(fold):
    sizes = [(4, 8), *[(8, 8)] * 5, (8, 6), (6, 3)]
    stem, *layers, head = (eqx.nn.Linear(*size, key=jax.random.key(0)) for size in sizes)
    diagram = modelviz.trace(Tower(stem, layers, head), modelviz.spec("f32[4]"))
    summary = diagram.view(focus="layers", fold=fold).summary()
    top = summary.rows[0]
    assert (top["name"], top["inputs"], top["outputs"]) == ("layers", ["f32[8]"], ["f32[6]"])
    assert summary.total["params"] == 5 * 72 + 54
    assert summary.total["flops"] == 2 * (5 * 64 + 48)
    assert max(row["repeat"] for row in summary.rows) == (5 if fold else 1)


@pytest.mark.parametrize("width", [20, 40, 60, 80, 100, 200])
def test_the_table_fits_the_width(resnet, width):
    wide = with_modules("注意機構" * 30, "😀" * 50, "e\u0301" * 90, "a\nb\x1b[31m", flops=5)
    for diagram in (resnet, wide):
        text = diagram.summary().to_text(width)
        assert all(0 <= wcswidth(line) <= width for line in text.splitlines())
        assert "\x1b" not in text
    table = wide.summary().to_text(width).split("\n\n")[0].splitlines()
    assert len(table) == 7
    assert width < 40 or len({wcswidth(line) for line in table}) == 1


def test_the_default_table_is_short_and_says_how_to_see_more(resnet):
    text = resnet.summary().to_text(80)
    assert len(text.splitlines()) < 35
    assert re.search(r"block_1 … block_5 ×5 +BlockV1 +f32\[1,14,14,1024\] +5.59M +2.18 G", text)
    assert all(part in text for part in ("25,557,032 parameters", "8.18 GFLOPs", "--depth 4"))
    flat = with_modules(*(f"layer_{i}" for i in range(300)))
    assert "… 252 more rows" in str(flat.summary()) and "layer_299" in str(flat.summary())
    assert str(flat.summary(depth=1)).count("\n  layer_") == len(flat.summary().rows) - 1 == 300


def test_names_stay_text_in_every_format():
    names = ["=1+1", " @SUM(A1)", "-2", "<script>|*x*", 'a,"b"\nc']
    summary = with_modules(*names).summary()
    cells = [row["name"] for row in csv.DictReader(io.StringIO(summary.to_csv()))]
    assert cells[1:] == ["'=1+1", "' @SUM(A1)", "'-2", *names[3:]]
    assert [row["name"] for row in json.loads(summary.to_json())["rows"]][1:] == names
    assert r"\<script\>\|\*x\*" in summary.to_markdown()
    assert "&lt;script&gt;" in summary.to_html() and "<script" not in summary.to_html()


def test_a_notebook_gets_a_static_table_in_the_colours_of_its_page(stack):
    bundle = stack.summary()._repr_mimebundle_()
    assert bundle["text/plain"] == str(stack.summary())
    assert bundle["text/html"].count("<tr>") == 1 + len(stack.summary().rows)
    assert not re.search("color|background|<script", bundle["text/html"])


def test_the_command(stack, tmp_path):
    trace = tmp_path / "net.json"
    stack.save(trace)
    assert run(trace, COLUMNS="60").stdout == stack.summary().to_text(60) + "\n"
    assert run(trace, "--format", "markdown").stdout == stack.summary().to_markdown()
    document = json.loads(run(trace, "--format", "json", "--no-fold", "--depth", 1).stdout)
    assert (len(document["rows"]), document["total"]["params"]) == (8, 471)
    assert run(trace, "--out", tmp_path / "net.csv").stdout == ""
    assert (tmp_path / "net.csv").read_text("utf-8") == stack.summary().to_csv()
    for mistake, words in [
        (["--out", tmp_path / "net.xlsx"], "unknown suffix"),
        (["--out", trace], "would replace the trace"),
        (["--focus", "haed"], "'head'"),
    ]:
        result = run(trace, *mistake)
        assert result.exit_code == 2 and words in result.stderr


def test_the_command_traces_a_file_and_reports_its_failure(tmp_path):
    (tmp_path / "model.py").write_text("def fn(x):\n    print('noise')\n    return x @ x\n")
    target = f"{tmp_path / 'model.py'}:fn"
    good = run(target, "--input", "f32[3,3]", "--format", "json")
    assert json.loads(good.stdout)["total"]["flops"] == 54
    bad = run(target, "--input", "f32[3,4]")
    assert (bad.exit_code, bad.stdout) == (2, "") and "model.py" in bad.stderr


def test_the_trace_is_spared_however_its_path_is_spelt(stack, tmp_path, monkeypatch):
    for home in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(home, str(tmp_path))
    stack.save(tmp_path / "net.json")
    result = run(tmp_path / "net.json", "--out=~/net.json")
    assert result.exit_code == 2 and "would replace the trace" in result.stderr
    assert modelviz.load(tmp_path / "net.json").graph == stack.graph
