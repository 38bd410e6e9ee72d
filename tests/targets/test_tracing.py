"""Targets: what their files may do, and the advice when they cannot be traced."""

from pathlib import Path

import pytest

from modelviz import ModelvizError
from modelviz.targets.failures import explained
from modelviz.targets.tracing import trace_target

MODELS = """
import dataclasses, os
import flax.linen as nn
import jax.numpy as jnp

os.chdir("..")

@dataclasses.dataclass(frozen=True)
class Config:
    width: int = 8

class Net(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.config.width)(x)

WIDE, embed = Config(20), nn.Embed(10, 4)
def look_up(x): return jnp.arange(9)[x]
def mismatch(x): return x @ x
"""


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.py").write_text(MODELS)


def test_a_change_of_folder_ends_with_the_trace(tmp_path):
    trace_target("m.py:look_up", ["i32[2]"])
    assert Path.cwd() == tmp_path
    with pytest.raises(ModelvizError):
        trace_target("m.py:missing")
    assert Path.cwd() == tmp_path


@pytest.mark.parametrize(
    ("target", "width"),
    [("m.py:Net(config=Config())", 8), ("'m.py:Net(Config(width=3))'", 3), ("m.py:Net(WIDE)", 20)],
)
def test_arguments_may_be_what_the_file_defines(target, width):
    assert trace_target(target, ["f32[2,4]"]).graph.params == 5 * width


@pytest.mark.parametrize(
    ("name", "advised"), [("embed", True), ("look_up", True), ("mismatch", False)]
)
def test_floats_for_indices_get_advice(name, advised):
    with pytest.raises((TypeError, ValueError)) as caught:
        trace_target(f"m.py:{name}", ["2x5"])
    assert ("i32[2,5]" in explained(caught.value)) == advised


def test_a_named_input_has_its_place_in_a_vmap():
    code = "import jax\ndef one(w, x): return x @ w\nf = jax.vmap(one, in_axes=(None, 0))"
    Path("v.py").write_text(code)
    graph = trace_target("v.py:f", ["x=f32[8,4]", "w=f32[4,2]"]).graph
    assert {node.title: node.outputs for node in graph.nodes if node.kind == "output"} == {
        "output": ("f32[8,2]",)
    }


def test_a_model_that_needs_values_gets_those_of_a_file():
    import numpy as np

    pytest.importorskip("torch")
    np.save("ids.npy", np.array([7, 0, 7, 7]))
    Path("t.py").write_text(
        "import torch\ndef f(ids): return torch.ones(int((ids == 7).sum())) + 1"
    )
    graph = trace_target("t.py:f", ["ids=@ids.npy"]).graph
    assert [node.outputs for node in graph.nodes if node.kind == "output"] == [("f32[3]",)]


def test_named_arguments_stay_named_for_a_decorator_of_the_user():
    code = """
import functools
def by_name(f):
    return functools.wraps(f)(lambda **named: f(**named))
@by_name
def f(x, times): return x * times
"""
    Path("d.py").write_text("import jax" + code)
    assert trace_target("d.py:f(times=3)", ["x=f32[2]"]).graph.nodes


def test_a_remark_tells_of_lengths_that_were_made_up():
    pytest.importorskip("torch")
    Path("n.py").write_text(
        "import torch\ndef f(x, lengths): return x[:, : int(lengths.max())] + 1"
    )
    remark = trace_target("n.py:f", ["x=f32[2,9]", "lengths=i64[2]"]).graph.remark
    assert "lengths was taken as 1" in remark
