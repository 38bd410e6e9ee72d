"""What the default picture says, and what the options change."""

import re
import runpy
from pathlib import Path

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from drawn import boxes, exact_folds, fits_page, folds, label, labels, name_of, words
from graphs import downstream

import modelviz
from modelviz import spec
from modelviz.view.records import Box

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, **kwargs):
    found = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    inputs = found["example_inputs"]
    return modelviz.trace(found["fn"], *(inputs() if callable(inputs) else inputs), **kwargs)


@pytest.fixture(scope="module")
def transformer():
    return example("transformer")


@pytest.fixture(scope="module")
def resnet():
    return example("resnet")


def test_a_transformer_is_the_figure_from_the_paper(transformer):
    block = "norm_1 attention add norm_2 expand gelu project"
    assert {*f"tokens embed {block} final_norm output".split()} <= {*boxes(transformer)}
    assert "positions" in label(transformer, "position embedding")
    assert "mask" not in boxes(transformer)
    assert folds(transformer) == [12]
    assert fits_page(transformer)
    assert "124.4M parameters" in words(transformer)
    assert "tied to embed" in words(transformer)
    assert all(word in label(transformer, "attention") for word in ("causal", "12 heads", "2.36M"))
    assert all(word in label(transformer, "expand") for word in ("Linear", "3072", "2.36M"))


def test_resnet_50_shows_its_stages_and_each_kind_of_block_once(resnet):
    assert fits_page(resnet)
    assert re.findall(r"BlockV1 ×(\d)", "\n".join(labels(resnet))) == ["3", "4", "6", "3"]
    assert exact_folds(resnet) == [2, 3, 5, 2]
    assert len(resnet._view.panels) <= 3
    assert boxes(resnet).count("shortcut_conv") <= 1
    assert "shortcut_conv" in words(resnet)
    assert "Conv 7×7, 64, stride 2 · BN · ReLU" in "\n".join(labels(resnet))
    assert "[1, 112, 112, 64]" in words(resnet)


def test_the_notice_names_what_is_closed_and_an_option_that_opens_it(resnet, transformer):
    notice = resnet.view(page="6x9cm")._notice()
    assert "block_group" in notice
    assert "--depth 4" in notice
    assert "shortcut_conv" in words(resnet.view(expand="res_net50/~/block_group_0/~/block_0"))
    assert words(resnet.view(depth=4)).count("shortcut_conv") == 4
    assert transformer._notice() == resnet._notice() == ""


def test_library_functions_are_one_box_each_and_plumbing_vanishes():
    def net(x, key):
        x = jax.nn.softmax(jnp.einsum("ij,kj->ik", x, x).astype(jnp.bfloat16))
        noise = jax.random.normal(jax.random.split(key)[1], (4,), x.dtype)
        return jax.nn.gelu(jax.nn.gelu(x[None] + noise))

    diagram = modelviz.trace(net, spec("4x8"), spec("key"))
    assert boxes(diagram) == [
        "x",
        "key",
        "einsum",
        "softmax",
        "normal",
        "add",
        "gelu",
        "gelu",
        "output",
    ]


def test_state_bookkeeping_vanishes():
    def net(x):
        hk.set_state("count", hk.get_state("count", [], init=jnp.zeros) + 1)
        hk.set_state("peak", x.max())
        return jnp.tanh(x)

    assert boxes(modelviz.trace(net, spec("4x8"))) == ["x", "tanh", "output"]


def test_plain_jax_weights_go_inside_their_ops():
    def net(params, x):
        return jnp.tanh(x @ params["w"] + params["b"])

    diagram = modelviz.trace(net, {"w": spec("8x3"), "b": spec("f32[3]")}, spec("2x8"))
    assert boxes(diagram) == ["x", "linear", "tanh", "output"]
    assert all(word in label(diagram, "linear") for word in ("27", "[2, 3]"))


def test_a_long_chain_becomes_a_range_between_its_ends():
    def net(x):
        for width in range(10, 130):
            x = jax.nn.relu(hk.Linear(width)(x))
        return x

    diagram = modelviz.trace(net, spec("2x8"))
    assert fits_page(diagram)
    widths = re.findall(r"^Linear (\d+) · ReLU", words(diagram), re.MULTILINE)
    assert (widths[0], widths[-1]) == ("10", "129")
    assert len(re.findall(r"linear_\d+ … linear_\d+", words(diagram))) == 1
    assert "linear_60" not in words(diagram)
    assert "linear_60" in words(diagram.view(expand="linear_60"))


def test_hundreds_of_inputs_and_outputs_fit():
    arrays = {f"feature_{i}": spec(f"f32[{i + 1}]") for i in range(200)}
    assert fits_page(modelviz.trace(lambda **xs: jax.tree.map(jnp.tanh, xs), **arrays))
    nested = modelviz.trace(lambda batch: sum(x.sum() for x in batch.values()), arrays)
    assert fits_page(nested)
    assert "batch\n200 arrays" in words(nested)


def test_a_tensor_that_feeds_many_blocks_is_a_local_stub():
    def net(x, gate):
        for width in range(10, 16):
            x = jax.nn.relu(hk.Linear(width)(x * gate))
        return x

    view = modelviz.trace(net, spec("2x8"), spec("2x1"))._view
    assert [box.title for box in view.boxes() if box.form == "stub"] == ["gate"] * 5


def test_a_train_step_reads_forward_loss_backward_update():
    diagram = example("train_step")
    parts = [item.title for item in diagram.picture.items() if item.kind not in ("input", "output")]
    assert [part.split()[0] for part in parts] == ["forward", "loss", "backward", "update"]
    assert "tied" not in words(diagram)
    gradients = [text for text in labels(diagram.view(depth=9)) if text.startswith("∇ linear")]
    assert gradients == ["∇ linear_2", "∇ linear_1", "∇ linear_0"]


def test_the_spine_of_a_train_step_is_straight():
    centres = {
        name_of(group.subject): group.marks[0].rect.centre[0]
        for group in example("train_step")._figure.scene.groups
        if isinstance(group.subject, Box) and group.subject.uses
    }
    spine = [centres[name] for name in ("images", "linear_0", "linear_2", "loss", "update")]
    assert max(spine) - min(spine) < 2


def test_depth(transformer):
    assert "norm_1" not in boxes(transformer.view(depth=1))
    assert "attention" in boxes(transformer.view(depth=2))
    assert "query" in boxes(transformer.view(depth=3))


def test_ops_shows_every_node_in_its_module():
    diagram = modelviz.trace(lambda x: hk.nets.MLP([4, 2])(x), spec("2x8"))
    picture = diagram.view(ops=True).picture
    shown, traced = (
        {g.path: {n.id for n in g.nodes} for g in root.walk()} for root in (picture, diagram.graph)
    )
    assert shown == traced


@pytest.mark.parametrize("path", ["block_3/attention", "block_3.attention", " block_3/attention/"])
def test_focus_has_stubs_for_what_enters_and_leaves(transformer, path):
    picture = transformer.view(focus=path).picture
    ends = {(n.kind, n.title) for n in picture.nodes if n.kind in ("input", "output")}
    assert ends == {("input", "norm_1"), ("output", "add")}
    assert (picture.title, picture.params) == ("block_3/attention", 2_362_368)


def test_expand_and_collapse_by_glob_or_class(transformer):
    for pattern in ("MultiHeadAttention", ["*/att*"]):
        picture = transformer.view(expand=pattern).picture
        assert "block_0/attention" in {frame.path for frame in picture.walk()}
    assert "norm_1" not in boxes(transformer.view(collapse="Block"))
    assert folds(transformer.view(expand="block_5")) == [5, 6]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"focus": "block_3/atention"}, "Did you mean 'block_3/attention'"),
        ({"expand": "Blok"}, "--expand 'Blok' matches no module. Did you mean 'Block'"),
        ({"dept": 1}, "Did you mean 'depth'"),
        ({"depth": -1}, "whole number"),
        ({"direction": "up"}, "TB, LR"),
        ({"color_by": "flop"}, "Did you mean 'flops'"),
        ({"theme": "drak"}, "Did you mean 'dark'"),
    ],
)
def test_a_bad_option_fails_at_once(transformer, options, message):
    with pytest.raises(modelviz.ModelvizError, match=message):
        transformer.view(**options)


def test_a_view_keeps_earlier_options_and_leaves_the_original(transformer):
    other = transformer.view(title="GPT").view(direction="lr")
    assert "rankdir=LR" in other.to_dot()
    assert words(other).startswith("GPT")
    assert "rankdir=TB" in transformer.to_dot()


@pytest.mark.parametrize("measure", ["params", "flops", "memory"])
def test_heat_shares_add_up_and_have_a_legend(resnet, measure):
    diagram = resnet.view(color_by=measure)
    assert sum(box.heat or 0 for box in diagram._view.panels[0].content.boxes()) == pytest.approx(1)
    assert "share of" in words(diagram)
    assert fits_page(diagram)


def test_heat_counts_every_copy(transformer):
    assert "expand · 23%" in words(transformer.view(color_by="params"))  # 12 × 2.36M of 124.4M


def test_a_failure_is_drawn_in_red_with_its_shapes_and_line():
    def net(x):
        return hk.Linear(3, name="left")(x) + hk.Linear(5, name="right")(x)

    with pytest.raises(TypeError, match="incompatible shapes") as caught:
        modelviz.trace(net, spec("2x8"))
    diagram = caught.value.diagram
    assert boxes(diagram) == ["x", "left", "right", "add"]
    assert "given f32[2,3], f32[2,5]" in words(diagram)
    assert f"test_views.py:{net.__code__.co_firstlineno + 1}" in words(diagram)
    assert 'class="node box error"' in diagram.to_svg()


def test_a_gradient_that_ends_in_state_is_no_bookkeeping():
    def step(x):
        w = hk.get_parameter("w", (8, 8), init=jnp.ones)
        gradient = jax.grad(lambda w: jnp.sin(jnp.tanh(x @ w) @ w).sum())(w)
        hk.set_state("next", w - gradient)
        return x

    diagram = modelviz.trace(step, spec("2x8"))
    products = {node.id for node in diagram.graph.all_nodes() if node.title == "dot_general"}
    assert len(products) == 5
    assert products <= {name for node in diagram.picture.all_nodes() for name in node.covers}


def test_one_line_that_calls_many_functions_gives_a_box_for_each():
    names = "softmax gelu relu silu tanh sigmoid relu6"

    def net(x):
        for function in [*(getattr(jax.nn, name) for name in names.split()), jnp.sin, jnp.cos]:
            x = function(x)
        return x

    assert boxes(modelviz.trace(net, spec("2x8"))) == f"x {names} sin cos output".split()


def test_a_library_function_keeps_the_number_it_was_given():
    old, new = (modelviz.trace(jax.nn.leaky_relu, spec("2x8"), slope) for slope in (0.1, 0.2))
    assert "0.1 → 0.2" in str(modelviz.diff(old, new))


def test_a_box_of_ops_never_joins_branches_that_do_not_meet():
    def net(x):
        total = 0
        for width in (3, 4, 5):
            y = hk.Linear(width, name=f"expert_{width}")(jnp.cos(jnp.abs(x)) + jnp.sin(x))
            total = total + jnp.exp(y).sum(-1) * jnp.tanh(x).sum(-1)
        return total

    picture = modelviz.trace(net, spec("2x8")).picture
    ids = {node.title: node.id for node in picture.all_nodes()}
    assert ids["expert_4"] not in downstream(picture, [ids["expert_3"]])


def test_a_stack_of_recurrent_cells_is_open():
    def net(xs):
        core = hk.DeepRNN([hk.LSTM(4), jax.nn.relu, hk.GRU(4)])
        return hk.dynamic_unroll(core, xs, core.initial_state(2))[0]

    assert boxes(modelviz.trace(net, spec("5x2x8"))) == ["xs", "lstm", "relu", "gru", "output"]


def test_plain_jax_layers_are_named_by_their_keys():
    def net(params, x):
        return x @ params["head"]["w"] + params["head"]["b"]

    diagram = modelviz.trace(net, {"head": {"w": spec("8x3"), "b": spec("f32[3]")}}, spec("2x8"))
    assert re.match("head\nLinear.* 27", label(diagram, "linear"))
