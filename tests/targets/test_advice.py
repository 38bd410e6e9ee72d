"""What an error says to type for a missing argument, and that it works when typed."""

import re
from pathlib import Path

import pytest

import modelviz
from modelviz import ModelvizError
from modelviz.targets.example_values import example_value
from modelviz.targets.failures import explained
from modelviz.targets.tracing import probe_target, trace_target

PLAIN = """
import jax
import jax.numpy as jnp

def init_params(key, width=3):
    return {"fc": {"w": jax.random.normal(key, (4, width)), "b": jnp.zeros(width)}}

def net(params, x, scale=1):
    return scale * x @ params["fc"]["w"] + params["fc"]["b"]

def build():
    return net
"""
SPREAD = """
import {0} as xp

params = dict(wte=xp.ones((9, 4)), blocks=[dict(mlp=dict(fc=dict(w=xp.ones((4, 4)))))])
odd = dict(table=params["wte"], blocks=params["blocks"])

def gpt(ids, wte, blocks):
    return wte[ids] @ blocks[0]["mlp"]["fc"]["w"]

def other(ids, table, blocks):
    return gpt(ids, table, blocks)
"""
TORCH = """
from torch import nn

class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(4, 4), nn.BatchNorm1d(4))

    def forward(self, images):
        return super().forward(images)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plain.py").write_text(PLAIN)


def error_of(target, *inputs):
    with pytest.raises(ModelvizError) as caught:
        trace_target(target, inputs)
    return str(caught.value)


def advised(message):
    return re.search("Write the target as '(.*)'", message)[1]


@pytest.mark.parametrize("call", ["", "(scale=2)"])
@pytest.mark.parametrize("given", ["x=f32[2,4]", "f32[2,4]"])
def test_the_target_that_is_advised_for_weights_works(call, given):
    message = error_of(f"plain.py:net{call}", given)
    assert "needs a value for 'params'." in message and "--input" not in message
    assert call[1:-1] in advised(message)
    assert trace_target(advised(message), [given]).graph.params == 15


def test_code_in_an_input_is_moved_to_the_target():
    message = error_of("plain.py:net", "params=init_params(jax.random.key(0))", "x=2x4")
    assert advised(message) == "plain.py:net(params=init_params(jax.random.key(0)))"
    assert "only its shape" in error_of("plain.py:net", "x=jnp.ones(2, 4)")


def test_the_advice_to_make_no_weights_works():
    setting = error_of("plain.py:net", "x=2x4").partition("To make no weights, write ")[2]
    assert "eval_shape" in setting
    assert trace_target(f"plain.py:net({setting})", ["x=2x4"]).graph.params == 15


def test_each_container_of_weights_gets_its_own_init_function():
    adapted = "def init_lora(key): pass\ndef adapted(params, lora_params, x): pass"
    Path("adapted.py").write_text(PLAIN + adapted)
    assert "lora_params=init_lora(" in advised(error_of("adapted.py:adapted", "x=2x4"))


@pytest.mark.parametrize("name", ["", "params="])
def test_weights_in_a_target_need_no_values(name):
    target = f"plain.py:net({name}jax.eval_shape(init_params, jax.random.key(0)))"
    assert trace_target(target, ["x=f32[2,4]"]).graph.params == 15


def test_a_state_in_a_target_needs_no_values_either():
    Path("stateful.py").write_text(
        PLAIN + "def step(params, cache, x): return net(params, x) + cache['k'][0]"
    )
    weights = "jax.eval_shape(init_params, jax.random.key(0))"
    cache = "{'k': jax.ShapeDtypeStruct((5, 3), 'f')}"
    graph = trace_target(f"stateful.py:step(params={weights}, cache={cache})", ["x=2x4"]).graph
    assert graph.params == 15 and "cache.k" in {node.title for node in graph.nodes}


def test_weights_without_an_init_function():
    Path("bare.py").write_text("import jax\ndef net(theta, x): return x")
    assert advised(error_of("bare.py:net", "x=2x4")) == "bare.py:net(theta=...)"


def test_the_call_of_a_factory_is_not_advised_for_its_models_weights():
    assert "example_inputs" in error_of("plain.py:build", "x=2x4")


def test_an_error_does_not_print_weights():
    message = error_of("plain.py:net(params=init_params(jax.random.key(0)))")
    assert message.startswith("net(params=..., x, scale=1) needs a value for 'x'.")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("input_ids", "i32[2,128]"),
        ("token_mask", "bool[2,128]"),
        ("key_padding_mask", "bool[2,128]"),
        ("imgs", "f32[2,224,224,3]"),
        ("t", "i32[2]"),
        ("text_lengths", "i32[2]"),
        ("dropout_key", "key"),
        ("is_training", "False"),
        ("n_head", "4"),
        ("keypoints", "f32[2,784]"),
        ("centroids", "f32[2,784]"),
    ],
)
def test_an_example_suits_the_name(name, value):
    assert example_value(name, [name], 2, is_torch=False) == value


def test_the_key_of_attention_is_an_array():
    assert example_value("key", ["query", "key", "value"], 1, is_torch=False) == "f32[1,128,512]"


def test_advice_for_pytorch():
    pytest.importorskip("torch")
    Path("layers.py").write_text(TORCH)
    assert "images=f32[1,3,224,224]" in error_of("layers.py:Net")
    with pytest.raises(ValueError) as caught:
        probe_target("layers.py:Net", ["f32[1,4]"], [])
    assert "a batch of 2" in explained(caught.value)


@pytest.mark.parametrize("library", ["jax.numpy", "torch"])
def test_weights_that_are_spread_over_arguments(library):
    pytest.importorskip(library)
    Path("spread.py").write_text(SPREAD.format(library))
    message = error_of("spread.py:gpt", "ids=i32[5]")
    assert "--input" not in message
    graph = trace_target(advised(message), ["i32[5]"]).graph
    assert graph.params == 52 and not graph.remark
    graph = trace_target("spread.py:other(**odd)", ["i32[5]"]).graph
    assert "not counted as parameters: table." in graph.remark


@pytest.mark.parametrize(
    ("tree", "lone", "batch", "count"),
    [
        ("blocks", "w_out", 2, 32),
        ("blocks", "sample_weight", 2, 16),
        ("p", "w_out", 2, 16),
        ("blocks", "embedding", 4, 16),
    ],
)
def test_a_lone_array_is_a_weight_only_by_a_sure_name_beside_spread_weights(
    tree, lone, batch, count
):
    square = modelviz.spec("f32[4,4]")

    def net(x, **given):
        return x @ given[tree][0]["w"] @ given[lone]

    given = {tree: [{"w": square}], lone: square}
    assert modelviz.trace(net, modelviz.spec(f"f32[{batch},4]"), **given).graph.params == count
