"""A model is the user's code wherever it was written."""

import dataclasses
import doctest
import json
import os
import runpy
import sys
import sysconfig
import types

import pytest

import modelviz
from modelviz.capture.error_texts import error_source
from modelviz.capture.sources import library_of

STANDARD = sysconfig.get_path("stdlib")
GATED = """\
import haiku as hk, jax
def gated(x):
    return hk.Linear(2)(x * jax.nn.sigmoid(hk.Linear(4)(x)))
"""
FUNCTIONS = """\
import jax, jax.numpy as jnp
W = jnp.ones((4, 4))
@jax.jit
def gate(x):
    return x * jax.nn.sigmoid(x @ W)
def block(x):
    return x + jnp.tanh(gate(x))
def net(x):
    return block(x) * 2
"""
TORCH = """\
import torch
class Net(torch.nn.Module):
    def forward(self, x):
        return x * torch.sigmoid(x)
net = Net()
"""
MODELS = {"haiku": (GATED, "gated"), "jax": (FUNCTIONS, "net"), "torch": (TORCH, "net")}
PLACES = [
    "<string>",
    "<stdin>",
    "<console>",
    "<python-input-3>",
    "<doctest net.gated[0]>",
    os.path.join(sysconfig.get_path("purelib"), "my_models", "net.py"),
    os.path.join(STANDARD, "site-packages", "my_models", "net.py"),
    os.path.join(STANDARD, "my_models", "net.py"),
    os.path.join(STANDARD, "my_net.py"),
]


def traced(code, name, place):
    names = {"__name__": "net"} | ({} if place.startswith("<") else {"__file__": place})
    exec(compile(code, place, "exec"), names)
    return modelviz.trace(names[name], modelviz.spec("f32[2,4]"))


@pytest.mark.parametrize("place", PLACES, ids=lambda place: place.removeprefix(STANDARD)[-32:])
@pytest.mark.parametrize("kind", MODELS)
def test_the_trace_is_that_of_a_plain_file(kind, place):
    pytest.importorskip(kind)
    code, name = MODELS[kind]
    expected = traced(code, name, "/project/plain.py").to_bytes("json").decode()
    found = traced(code, name, place).to_bytes("json").decode()
    assert "plain.py:" in expected
    assert json.loads(found) == json.loads(expected.replace("plain.py", os.path.basename(place)))


def test_a_product_from_exec_is_a_step_of_its_own():
    ops = {node.title: node for node in traced(GATED, "gated", "<string>").graph.nodes}
    assert ops["mul"].source == "<string>:3"
    assert not ops["mul"].call_id or ops["mul"].call_id != ops["logistic"].call_id


def test_the_standard_library_is_known():
    files = [json.__file__, doctest.__file__, runpy.run_path.__code__.co_filename]
    assert {library_of(file) for file in files} == {"python"}


def test_a_method_that_dataclasses_wrote_is_not_the_users():
    config = dataclasses.make_dataclass("Config", ["width"], frozen=True)(4)
    with pytest.raises(dataclasses.FrozenInstanceError) as caught:
        config.width = 8
    assert error_source(caught.value).startswith("test_sources.py:")


def test_a_users_package_may_be_called_tree(tmp_path, monkeypatch):
    package = types.ModuleType("tree")
    package.__path__ = [str(tmp_path)]
    monkeypatch.setitem(sys.modules, "tree", package)
    assert library_of(str(tmp_path / "lstm.py")) == ""
