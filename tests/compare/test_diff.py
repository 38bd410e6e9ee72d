"""What a diff lists and draws for the edits that people make."""

import json
from functools import cache
from itertools import chain, pairwise

import equinox as eqx
import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from drawn import fits_page
from flax import linen

import modelviz
from modelviz import ModelvizError, spec
from modelviz.ir.graph import Edge, Graph, Node
from modelviz.view.overlay import Tone

X = spec("f32[2,4]")


class Block(hk.Module):
    def __call__(self, x, hidden=8, activation=jax.nn.gelu, residual=True, up="up", post=False):
        norm = hk.LayerNorm(-1, True, True, name="norm")
        y = activation(hk.Linear(hidden, name=up)(x if post else norm(x)))
        y = hk.Linear(4, name="down")(y)
        y = x + y if residual else y
        return norm(y) if post else y


@cache
def stack(blocks=12, at=None, x="f32[2,4]", **edit):
    def net(x):
        for i in range(blocks):
            x = Block(f"block_{i}")(x, **(edit if at in (None, i) else {}))
        return hk.Linear(3, name="head")(x)

    return modelviz.trace(hk.transform(net), spec(x))


def mlp(*widths):
    def net(x):
        for width in widths:
            x = jax.nn.relu(hk.Linear(width)(x))
        return hk.Linear(3)(x)

    return modelviz.trace(hk.transform(net), X)


def sequential(*layers, x=X):
    return modelviz.trace(pytest.importorskip("torch").nn.Sequential(*layers), x)


def listed(old, new):
    changes = modelviz.diff(old, new).changes
    return [(change.kind, change.name, *map(str, change.details)) for change in changes]


def marked(diff):
    """The titles of the boxes that have a mark, in lower case."""
    return [box.title.lower().replace("δ", "Δ") for box in diff.diagram._view.boxes() if box.tone]


def links(diff):
    return [link for panel in diff.diagram._view.panels for link in panel.links]


def frames(diff):
    return [part.title for part in diff.diagram.picture.walk()][1:]


def test_no_change():
    diff = modelviz.diff(stack(), stack(at=99))
    assert not diff
    assert str(diff).splitlines()[:2] == ["net: no changes", "Parameters: 1k"]
    assert (marked(diff), frames(diff)) == ([], [])


def test_a_width_changes_its_layer_and_the_next():
    assert listed(mlp(8, 6), mlp(8, 5)) == [
        ("changed", "linear_1", "parameters 54 → 45", "w [8,6] → [8,5]", "shape [2,6] → [2,5]"),
        ("changed", "linear_2", "parameters 21 → 18", "w [6,3] → [5,3]"),
    ]


def test_an_inserted_layer_is_marked_alone_though_the_rest_are_renumbered():
    diff = modelviz.diff(mlp(8, 6, 5), mlp(8, 8, 6, 5))
    assert [(c.kind, c.name, c.params) for c in diff.changes] == [
        ("added", "linear_1", 72),
        ("added", "relu", 0),
    ]
    assert sorted(marked(diff)) == ["+ linear_1", "+ relu"]
    assert Tone.REMOVED not in {link.tone for link in links(diff)}


def test_a_removed_layer_is_drawn_and_does_not_count():
    diff = modelviz.diff(mlp(8, 8, 6), mlp(8, 6))
    assert sorted(marked(diff)) == ["− linear_1", "− relu"]
    assert diff.diagram.graph.params == mlp(8, 6).graph.params


def test_a_change_in_block_40_of_80_opens_that_block_only():
    diff = modelviz.diff(stack(80), stack(80, at=40, activation=jax.nn.relu))
    assert [(c.name, *c.details[0]) for c in diff.changes] == [
        ("block_40/relu", "activation", "gelu", "relu")
    ]
    assert (marked(diff), frames(diff)) == (["Δ relu"], ["block_40"])
    assert "gelu → relu" in diff.diagram.to_svg()


@pytest.mark.parametrize(
    ("edit", "kind", "type", "mark"),
    [
        ({"activation": jax.nn.relu}, "changed", "", "Δ relu"),
        ({"up": "expand"}, "renamed", "Linear", "Δ expand"),
        ({"residual": False}, "removed", "residual connection", "− add"),
    ],
)
def test_every_block_changed_alike_is_one_line_and_is_folded(edit, kind, type, mark):
    diff = modelviz.diff(stack(), stack(**edit))
    [change] = diff.changes
    assert (change.kind, change.type, change.count, len(change.paths)) == (kind, type, 12, 12)
    assert set(marked(diff)) == {mark} and len(marked(diff)) <= 2
    assert all(link.is_implied for link in links(diff) if link.loop)


def test_twice_the_blocks_is_one_line():
    assert listed(stack(), stack(24)) == [("added", "block_12 … block_23", "count 12 → 24")]
    assert listed(stack(24), stack()) == [("removed", "block_12 … block_23", "count 24 → 12")]
    assert marked(modelviz.diff(stack(), stack(24))) == ["+ block ×12"]
    [change] = modelviz.diff(mlp(*[4] * 12), mlp(*[4] * 24)).changes
    assert (change.type, change.count, change.params) == ("Linear, relu", 12, 240)


def test_a_longer_scan_is_one_line():
    class Layer(linen.Module):
        @linen.compact
        def __call__(self, x, _):
            return x + linen.Dense(4)(x), None

    def scanned(length):
        split = {"variable_axes": {"params": 0}, "split_rngs": {"params": True}}
        return modelviz.trace(linen.scan(Layer, **split, length=length)(), X, None)

    [change] = modelviz.diff(scanned(12), scanned(24)).changes
    assert (change.details, change.params) == ((("rounds", "12", "24"),), 240)


def test_a_moved_layer():
    [change] = modelviz.diff(stack(), stack(post=True)).changes
    assert (change.kind, change.type, change.count, change.params) == ("moved", "LayerNorm", 12, 0)
    assert str(change.details[0]) == "reads x → add"


def test_another_input_shape_is_told_at_the_ends():
    assert listed(stack(), stack(x="f32[5,7,4]")) == [
        ("changed", "x", "shape [2,4] → [5,7,4]"),
        ("changed", "output", "shape [2,3] → [5,7,3]"),
    ]


def test_another_dtype_throughout_is_a_few_lines():
    changes = modelviz.diff(stack(), stack(x="bf16[2,4]")).changes
    assert len(changes) <= 6
    assert {detail[1:] for change in changes for detail in change.details} == {("f32", "bf16")}


def test_many_different_changes_fit_a_page_and_a_short_list():
    diff = modelviz.diff(mlp(*range(5, 65)), mlp(*range(105, 165)))
    assert fits_page(diff.diagram)
    assert len(diff.changes) == len(json.loads(diff.to_json())["changes"]) == 61
    assert "and 21 more" in str(diff)


@pytest.mark.parametrize(
    ("old", "new", "detail"),
    [
        (lambda x: jax.nn.softmax(x, 0), lambda x: jax.nn.softmax(x, 1), "axis 0 → 1"),
        (lambda x: x * 0.5, lambda x: x * 0.25, "constant 0.5 → 0.25"),
        (lambda x: x + jnp.sin(x), lambda x: x * jnp.sin(x), "op add → mul"),
        (jax.nn.gelu, lambda x: jax.nn.gelu(x, False), "approximation tanh → none"),
        (
            lambda x: jnp.sin(x) - jnp.cos(x),
            lambda x: jnp.cos(x) - jnp.sin(x),
            "reads sin, cos → cos, sin",
        ),
        (
            lambda x: jnp.sin(jnp.split(x, 2)[0]),
            lambda x: jnp.sin(jnp.split(x, 2)[1]),
            "reads split[0] → split[1]",
        ),
        (lambda x: x - jnp.sin(x), lambda x: jnp.sin(x) - x, "reads x, sin → sin, x"),
        (lambda x: x[:, 0], lambda x: x[:, -1], "part [:,0] → [:,-1]"),
        (lambda x: x[..., :2], lambda x: x[:, ::2], "part [:,:2] → [:,::2]"),
    ],
)
def test_one_op_changed(old, new, detail):
    [change] = modelviz.diff(modelviz.trace(old, X), modelviz.trace(new, X)).changes
    assert list(map(str, change.details)) == [detail]


def test_jit_and_the_order_of_a_sum_are_no_change():
    old = modelviz.trace(lambda x: jnp.sin(x) + jnp.cos(x), X)
    assert not modelviz.diff(old, modelviz.trace(jax.jit(lambda x: jnp.cos(x) + jnp.sin(x)), X))


def test_a_slice_written_in_another_way_is_no_change():
    assert not modelviz.diff(
        *(modelviz.trace(f, X) for f in (lambda x: x[:, 3], lambda x: x[..., -1]))
    )


def test_operands_swapped_across_a_module():
    def gate(combine):
        class Gate(hk.Module):
            def __call__(self, x):
                return combine([x, hk.Linear(4)(x)])

        return modelviz.trace(lambda x: Gate()(jnp.tanh(x)), X)

    swapped = gate(lambda pair: jnp.concatenate(pair[::-1]))
    assert listed(gate(jnp.concatenate), swapped) == [
        ("changed", "gate/concat", "reads x, linear → linear, x")
    ]


@pytest.mark.parametrize(
    ("old", "new", "detail"),
    [
        (lambda x: x[:, 0], lambda x: x[:, -1], "part [:,0] → [:,-1]"),
        (lambda x: x.narrow(1, 0, 2), lambda x: x.narrow(-1, 2, 2), "part [:,:2] → [:,2:]"),
        (lambda x: x - x.sin(), lambda x: x.sin() - x, "reads x, sin → sin, x"),
    ],
)
def test_one_op_changed_in_pytorch(old, new, detail):
    x = pytest.importorskip("torch").zeros(2, 4)
    [change] = modelviz.diff(modelviz.trace(old, x), modelviz.trace(new, x)).changes
    assert list(map(str, change.details)) == [detail]


def plain(widths):
    def net(params, x):
        for layer in params:
            x = jax.nn.relu(x @ layer["w"] + layer["b"])
        return x

    params = [{"w": spec(f"f32[{a},{b}]"), "b": spec(f"f32[{b}]")} for a, b in pairwise(widths)]
    return modelviz.trace(net, params, X)


def in_linen(widths):
    layers = [layer for width in widths[1:] for layer in (linen.Dense(width), linen.relu)]
    return modelviz.trace(linen.Sequential(layers), X)


def in_nnx(widths):
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    pairs = [(nnx.Linear(a, b, rngs=nnx.Rngs(0)), nnx.relu) for a, b in pairwise(widths)]
    return modelviz.trace(nnx.Sequential(*chain(*pairs)), X)


def in_equinox(widths):
    linears = [eqx.nn.Linear(a, b, key=jax.random.key(0)) for a, b in pairwise(widths)]
    layers = [layer for linear in linears for layer in (linear, eqx.nn.Lambda(jax.nn.relu))]
    return modelviz.trace(eqx.nn.Sequential(layers), spec("f32[4]"))


def in_torch(widths):
    nn = pytest.importorskip("torch").nn
    return sequential(*chain(*((nn.Linear(a, b), nn.ReLU()) for a, b in pairwise(widths))))


@pytest.mark.parametrize("build", [plain, in_linen, in_nnx, in_equinox, in_torch])
def test_an_inserted_layer_in_each_framework(build):
    changes = modelviz.diff(build([4, 8, 6, 2]), build([4, 8, 8, 6, 2])).changes
    assert sorted((c.kind, c.params) for c in changes) == [("added", 0), ("added", 72)]


def test_layers_of_pytorch():
    nn = pytest.importorskip("torch").nn
    image = spec("f32[1,3,8,8]")
    old = sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), x=image)
    new = sequential(nn.Conv2d(3, 4, 3, 2), nn.GELU(), nn.AdaptiveAvgPool2d(1), x=image)
    assert listed(old, new) == [
        ("changed", "0", "stride 1 → 2", "shape [1,4,6,6] → [1,4,3,3]"),
        ("changed", "1", "class ReLU → GELU"),
    ]


def test_a_wrapper_and_a_tie():
    nn = pytest.importorskip("torch").nn
    first, second = nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False)
    flat = sequential(first, nn.ReLU(), second)
    nested = sequential(nn.Sequential(first, nn.ReLU()), second)
    assert listed(flat, nested) == [("changed", "0", "wrapper none → Sequential")]
    assert listed(nested, flat) == [("changed", "0", "wrapper Sequential → none")]
    second.weight = first.weight
    [change] = modelviz.diff(flat, sequential(first, nn.ReLU(), second)).changes
    assert (change.name, str(change.details[0]), change.params) == ("2", "sharing none → tied", -16)


def test_an_adapter_around_a_layer():
    nn = pytest.importorskip("torch").nn

    class Adapted(nn.Sequential):
        def forward(self, x):
            return self[0](x) + self[2](self[1](x))

    adapted = Adapted(nn.Linear(4, 4), nn.Linear(4, 1), nn.Linear(1, 4))
    changes = modelviz.diff(sequential(nn.Linear(4, 4)), sequential(adapted)).changes
    assert [(c.kind, c.paths) for c in changes] == [
        ("changed", ("0",)),
        ("added", ("0.1", "0.2")),
        ("added", ("0/add",)),
    ]


def test_swapped_branches_are_not_renamed():
    def choice(*branches):
        return modelviz.trace(lambda x: jax.lax.cond(x.sum() > 0, *branches, x), X)

    changes = modelviz.diff(choice(jnp.sin, jnp.cos), choice(jnp.cos, jnp.sin)).changes
    assert sorted(str(c.details[0]) for c in changes) == ["op cos → sin", "op sin → cos"]


def chain_of(titles):
    nodes = [Node("x", "x", "input", (modelviz.spec("f32[1]"),))]
    nodes += [
        Node(f"n{i}", title, "op", (modelviz.spec("f32[1]"),), i + 1)
        for i, title in enumerate(titles)
    ]
    nodes += [Node("y", "y", "output", (modelviz.spec("f32[1]"),), len(nodes))]
    return modelviz.Diagram(Graph("net", nodes, [Edge(a.id, b.id) for a, b in pairwise(nodes)]))


def test_far_apart_edits_in_a_long_run_of_equal_ops():
    old = ["sin", "relu"] * 1000
    new = [*old[:101], "gelu", *old[102:900], "exp", *old[900:1801], "silu", *old[1802:]]
    assert listed(chain_of(old), chain_of(new)) == [
        ("changed", "gelu", "activation relu → gelu"),
        ("added", "exp"),
        ("changed", "silu", "activation relu → silu"),
    ]


def test_text_markdown_and_json():
    diff = modelviz.diff(mlp(8), mlp(8, 8))
    lines = str(diff).splitlines()
    assert lines[:2] == ["net: 2 changes", "+ added   linear_1 (Linear): +72 parameters"]
    assert lines[3:] == ["Parameters: 67 → 139 (+72, +107.5%)", "FLOPs: 224 → 480 (+256, +114.3%)"]
    assert diff.to_markdown().startswith("- **Added** linear_1 (Linear): +72 parameters\n")
    document = json.loads(diff.to_json())
    assert (document["format"], document["changed"]) == ("modelviz-diff/1", True)
    assert document["new"]["flops"] - document["old"]["flops"] == document["changes"][0]["flops"]
    assert "\n" not in repr(diff) and "2 changes" in repr(diff)


def test_names_stay_text():
    diff = modelviz.diff(chain_of(["sin"]), chain_of(["sin", "<b>[a](b)\n# c"]))
    assert len(str(diff).splitlines()) == 5
    assert r"\<b\>\[a\](b) \# c" in diff.to_markdown()
    page = diff._repr_mimebundle_()["text/html"]
    assert page.startswith("<img ") and "&lt;b&gt;" in page and "<b>" not in page


@pytest.mark.parametrize(
    ("suffix", "inside"),
    [
        ("svg", b"<svg"),
        ("png", b"PNG"),
        ("pdf", b"%PDF"),
        ("dot", b"digraph"),
        ("html", b"<svg"),
        ("mmd", b"flowchart"),
        ("md", b"**Removed**"),
        ("txt", b"removed"),
        ("json", b"modelviz-diff/1"),
    ],
)
def test_save(tmp_path, suffix, inside):
    modelviz.diff(stack(2), stack(2, at=1, residual=False)).save(tmp_path / f"diff.{suffix}")
    assert inside in (tmp_path / f"diff.{suffix}").read_bytes()


def test_a_view_is_another_diff_and_the_traces_are_left_alone():
    old, new = stack(), stack(at=3, hidden=6)
    before = old.to_bytes("json"), new.to_bytes("json")
    diff = modelviz.diff(old, new)
    closed = diff.view(collapse="block_3", title="Review")
    assert (marked(closed), closed.diagram.picture.title) == (["Δ block_3"], "Review")
    assert marked(diff) == marked(diff.view(focus="block_3")) == ["Δ up", "Δ down"]
    assert closed.changes == diff.changes
    assert (old.to_bytes("json"), new.to_bytes("json")) == before


def test_bad_arguments(tmp_path):
    diff = modelviz.diff(mlp(), mlp())
    for call, message in [
        (lambda: modelviz.diff(jnp.sin, mlp()), "Give what modelviz.trace"),
        (lambda: modelviz.diff(diff.diagram, mlp()), "picture of a diff"),
        (lambda: modelviz.diff(tmp_path / "none.json", mlp()), "Cannot read"),
        (lambda: diff.view(ops=True), "no ops"),
        (lambda: diff.save(tmp_path / "diff.csv"), "unknown suffix"),
    ]:
        with pytest.raises(ModelvizError, match=message):
            call()
