"""What a figure, a summary and the explorer say of devices."""

import json
from dataclasses import replace

import flax.linen as nn
import jax
import pytest
from drawn import label, labels, words
from jax import P
from jax.sharding import AbstractMesh, AxisType, use_abstract_mesh

import modelviz
from modelviz.errors import ModelvizError

MESH = AbstractMesh((2, 4), ("data", "model"), (AxisType.Auto,) * 2)
X = jax.ShapeDtypeStruct((8, 64), "float32")


def dense(width, names, name):
    init = nn.with_partitioning(nn.initializers.zeros, names)
    return nn.Dense(width, use_bias=False, kernel_init=init, name=name)


class Block(nn.Module):
    up: tuple = (None, "model")
    down: tuple = ("model", None)

    @nn.compact
    def __call__(self, x):
        return x + dense(64, self.down, "down")(nn.relu(dense(256, self.up, "up")(x)))


def on_mesh(*blocks):
    with use_abstract_mesh(MESH):
        return modelviz.trace(nn.Sequential(blocks), X)


@pytest.fixture(scope="module")
def parallel():
    return on_mesh(
        *(Block() for _ in range(4)), nn.LayerNorm(name="norm"), nn.Dense(2, name="head")
    )


def test_layers_give_their_placement_and_blocks_their_bytes(parallel):
    assert "mesh data = 2, model = 4 · 132 kB per device, of 525 kB" in labels(parallel)[0]
    assert "P(None, 'model')" in label(parallel, "up")
    assert "P('model', None)" in label(parallel, "down")
    assert words(parallel).count("replicated") == 1
    assert "32.8 kB per device" in words(parallel.view(depth=1))


def test_what_holds_for_all_is_said_once():
    diagram = on_mesh(*(Block(("data", None), ("data", None)) for _ in range(4)))
    assert [text for text in labels(diagram) if "P(" in text] == labels(diagram)[:1]
    assert "all weights P('data', None)" in labels(diagram)[0]


def test_a_fold_claims_no_placement_that_only_some_copies_have():
    diagram = on_mesh(Block(), Block(), Block(up=("data", "model")), Block())
    assert "sharding varies" in label(diagram, "up") and "P(" not in label(diagram, "up")
    assert "P('model', None)" in label(diagram, "down")


def test_names_without_a_mesh_are_only_in_the_summary():
    diagram = modelviz.trace(Block(), X)
    assert "P(" not in words(diagram) and "P(None, 'model')" in diagram.summary().to_text(200)
    assert diagram.summary().total["device_bytes"] is None


def test_the_summary_and_the_explorer_have_each_weight(parallel):
    document = json.loads(parallel.summary().to_json())
    assert document["sharding"]["mesh"] == {"data": 2, "model": 4}
    assert document["sharding"]["weights"]["layers_0/up/kernel"] == "P(None, 'model')"
    assert document["total"]["device_bytes"] == 4 * (4 * 2 * 64 * 64 + 128 + 130)
    assert document["memory"]["weights"] == document["total"]["device_bytes"]
    assert "per device for inference" in " ".join(parallel.summary().to_text().split())
    assert '"per device","132 kB"' in parallel.explore().html.replace('", "', '","')


def test_it_is_saved_and_its_absence_is_no_change(parallel, tmp_path):
    parallel.save(file := tmp_path / "net.json")
    assert words(modelviz.load(file)) == words(parallel)
    older = modelviz.load(file)
    for part in older.graph.walk():
        part.nodes = [replace(node, sharding=None) for node in part.nodes]
    assert not modelviz.diff(older, parallel).changes
    file.write_text(file.read_text().replace('"model": 4', '"model": "four"'))
    with pytest.raises(ModelvizError, match="damaged"):
        modelviz.load(file)


def test_collectives_are_boxes_or_named_by_the_box_that_holds_them():
    def layer(x, w):
        up = jax.lax.all_gather(w["up"], "data", tiled=True)
        return x + jax.lax.pmean(jax.nn.relu(x @ up) @ w["down"], "model"), None

    def net(params, x):
        return jax.lax.scan(layer, x, params)[0]

    specs = {"up": P(None, "data", "model"), "down": P(None, "model")}
    shapes = {"up": (3, 64, 512), "down": (3, 512, 64)}
    params = {name: jax.ShapeDtypeStruct(shape, "float32") for name, shape in shapes.items()}
    model = jax.shard_map(net, mesh=MESH, in_specs=(specs, P("data")), out_specs=P("data"))
    diagram = modelviz.trace(model, params, X)
    said = "\n".join(labels(diagram))
    assert "all-reduce over model, mean" in said
    assert "with all-gather over data" in said and "P('data', None)" in label(diagram, "x")
    assert "Linear 128" in said
    found = json.loads(diagram.summary().to_json())["sharding"]["collectives"]
    assert [(c["kind"], c["count"], c["bytes"]) for c in found] == [
        ("all-gather", 3, 3 * 64 * 128 * 4),
        ("all-reduce", 3, 3 * 4 * 64 * 4),
    ]


def test_a_sum_that_the_model_then_divides_is_no_mean():
    def net(x):
        return jax.lax.psum(x, "data") / 3

    model = jax.shard_map(net, mesh=MESH, in_specs=P("data"), out_specs=P())
    assert "all-reduce over data" in words(modelviz.trace(model, X)).splitlines()
