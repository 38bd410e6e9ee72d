"""The command, as people type it."""

import json
import os
import pty
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

import modelviz
from modelviz.cli.main import main

MODEL = """
from __future__ import annotations

import dataclasses
import sys

import haiku as hk
import jax.numpy as jnp

assert len(sys.argv) == 1
print("loading")


@dataclasses.dataclass
class Config:
    width: int = 3


class Net(hk.Module):
    def __init__(self, width=5):
        super().__init__()
        self.width = width

    def __call__(self, x):
        return hk.Linear(self.width)(x)

    def encode(self, y):
        return hk.Linear(2)(y)


def mlp(images, is_training=True, width=Config().width):
    print("tracing")
    assert isinstance(is_training, bool)
    return hk.Linear(width if is_training else 1)(images)


def batched(batch):
    return batch["image"].sum() + batch["extra"]["label"]


def make(width=7):
    return hk.transform(lambda x: hk.Linear(width)(x))


def broken(x):
    return helper(hk.Linear(3)(x), x)


def helper(y, x):
    return jnp.concatenate([x, y])


number = 3

if __name__ == "__main__":
    raise RuntimeError("the main block ran")
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("model.py", MODEL)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(text), "utf-8")


def run(*words):
    return CliRunner().invoke(main, ["render", *words])


def traced(target, *inputs):
    result = run(target, *(w for text in inputs for w in ("--input", text)), "--out", "net.json")
    assert result.exit_code == 0, result.stderr
    return modelviz.load("net.json").graph


def inputs_of(graph):
    return {node.title: node.outputs[0] for node in graph.nodes if node.kind == "input"}


def program(*words, **options):
    return subprocess.run([sys.executable, "-m", "modelviz", *words], **options)


@pytest.mark.parametrize(
    "text",
    [
        "f32[8,784]",
        "float32[8, 784]",
        "F32[8,784]",
        "8x784",
        "8,784",
        "(8, 784)",
        " images = 8×784 ",
    ],
)
def test_specs_as_people_type_them(text):
    assert inputs_of(traced("model.py:mlp", text)) == {"images": "f32[8,784]"}


@pytest.mark.parametrize(
    ("target", "inputs", "params"),
    [
        ("model.py:mlp", ["is_training=False"], 5),
        ("model.py:mlp", ["is_training=false"], 5),
        ("model.py:mlp", ["True", "2"], 10),
        ("model.py:mlp(width=6)", [], 30),
        ("model:mlp", [], 15),
        ("./model.py::mlp", [], 15),
        ("model.py:Net", [], 25),
        ("model.py:Net(width=64)", [], 320),
        ("model.py:Net.encode", [], 10),
        ("model.py:make", [], 35),
        ("model.py:make(2)", [], 10),
    ],
)
def test_every_form_of_target(target, inputs, params):
    assert traced(target, "2x4", *inputs).params == params


def test_dotted_names_build_dicts():
    graph = traced("model.py:batched", "batch.image=bf16[2,3]", "batch.extra.label=int32[]")
    assert inputs_of(graph) == {"batch.image": "bf16[2,3]", "batch.extra.label": "i32[]"}


@pytest.mark.parametrize(
    "example", ["(x,)", "x", "{'images': x}", "lambda: (x, True)", "[jnp.ones((2, 4))]"]
)
def test_example_inputs_and_literals_that_amend_them(example):
    write(
        "model.py",
        f"{MODEL}\nimport modelviz\nx = modelviz.spec('2x4')\nexample_inputs = {example}",
    )
    assert traced("model.py:mlp").params == 15
    assert traced("model.py:mlp", "is_training=False").params == 5
    assert traced("model.py:mlp", "2x9").params == 30


def test_a_function_with_defaults_for_every_input():
    write("other.py", "import jax.numpy as jnp\ndef fn(x=jnp.ones((2, 3))): return jnp.tanh(x)")
    assert inputs_of(traced("other.py:fn")) == {"x": "f32[2,3]"}
    assert inputs_of(traced("other.py:fn", "5x1")) == {"x": "f32[5,1]"}


def test_sibling_and_relative_imports_in_awkward_folders():
    for folder, width in (("my project", 2), ("C:\\other", 6)):
        write(f"{folder}/pkg/__init__.py", "")
        write(f"{folder}/pkg/sizes.py", f"WIDTH = {width}")
        write(f"{folder}/pkg/nets/__init__.py", "")
        write(f"{folder}/pkg/nets/layers.py", "from haiku import Linear")
        text = (
            "from layers import Linear\nfrom ..sizes import WIDTH\nfn = lambda x: Linear(WIDTH)(x)"
        )
        write(f"{folder}/pkg/nets/model.py", text)
        path = sys.path[:]
        assert traced(f"{folder}/pkg/nets/model.py:fn", "2x4").params == 5 * width
        assert sys.path == path


def test_a_file_named_like_a_library_does_not_replace_it():
    write("json.py", "def fn(x): return x")
    assert inputs_of(traced("json.py:fn", "2x4")) == {"x": "f32[2,4]"}
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["modle.py:mlp"], "There is no file modle.py. Did you mean 'model.py'?"),
        (["model.py:mpl"], "Did you mean 'mlp'?"),
        (["model.py"], "model.py:"),
        (["nowhere.net:fn"], "There is no module 'nowhere.net'"),
        (["model.py:number"], "cannot be drawn"),
        (["model.py:mlp"], "--input 'images=f32[1,224,224,3]'"),
        (["model.py:mlp", "-i", "image=2x4"], "Did you mean 'images'?"),
        (["model.py:broken", "-i", "2x4", "-i", "2x4"], "one --input for each argument"),
        (["model.py:mlp", "-i", "f33[2]"], "unknown dtype 'f33'"),
        (["model.py:mlp", "-i", "f32[batch,4]"], "'batch' for a size"),
        (["model.py:mlp", "-i", "f32[2,4"], "not an array spec"),
        (["model.py:mlp", "-i", "[2, 4]"], "write --input 'f32[2,4]'"),
        (["model.py:Net(width=n)"], "must be Python literals"),
        (["model.py:Net(widht=3)", "-i", "2x4"], "Did you mean 'width'?"),
        (["model.py:mlp", "-o", "net.jpg"], "unknown suffix .jpg"),
        (["model.py:mlp", "-i", "2x4", "-o", "net.svg", "-o", "model.py/net.svg"], "Cannot write"),
        (["model.py:mlp", "-i", "2x4", "--focus", "liner"], "Did you mean 'linear'"),
        (["missing.json"], "Cannot read missing.json"),
    ],
)
def test_mistakes_get_a_short_message(words, message):
    result = run(*words)
    assert result.exit_code == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert not list(Path().glob("net.*"))


def test_a_failing_model_shows_the_users_frames_and_still_draws():
    result = run("model.py:broken", "-i", "2x4")
    assert result.exit_code == 2
    files = [line for line in result.stderr.splitlines() if line.startswith("  File")]
    assert [line.rpartition(" ")[2] for line in files] == ["broken", "helper"]
    assert "f32[2,4], f32[2,3]" in Path("net.svg").read_text("utf-8")
    assert run("model.py:broken", "-i", "2x4", "--debug").stderr.count("  File") > 5


@pytest.mark.parametrize(
    ("text", "message"),
    [("def fn(:", "SyntaxError"), ("import nothing", "line 1"), ("exit(0)", "sys.exit(0)")],
)
def test_a_file_that_does_not_load(text, message):
    write("other.py", text)
    result = run("other.py:fn")
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_one_trace_serves_several_files_and_a_saved_trace_draws_the_same():
    result = run("model.py:mlp", "-i", "2x4", "-o", "a.svg", "-o", "a.json", "-o", "a.dot")
    assert run("a.json", "-o", "b.svg", "-o", "b.json", "--depth", "9").exit_code == 0
    assert run("a.json", "-o", "c.svg").exit_code == result.exit_code == 0
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()
    assert Path("a.svg").read_bytes() == Path("c.svg").read_bytes()


def test_standard_output_has_only_the_result_and_is_the_same_each_time():
    write("model.py", f"{MODEL}\nimport os, atexit\nos.write(1, b'from C')")
    words = ["render", "model.py:mlp", "-i", "2x4", "--out", "-", "--format"]
    runs = [
        program(*words, "svg", capture_output=True, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    ]
    assert runs[0].stdout.startswith(b"<svg")
    assert runs[0].stdout == runs[1].stdout
    assert all(word in runs[0].stderr for word in (b"loading", b"tracing", b"from C"))


@pytest.mark.parametrize(
    "words", [["--help"], ["--version"], ["render", "-h"], ["render", "a.json"]]
)
def test_no_framework_is_imported_where_none_is_needed(words):
    traced("model.py:mlp", "2x4")
    Path("net.json").rename("a.json")
    done = program(*words, capture_output=True, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert (done.returncode, "click" in imported) == (0, True)
    assert not imported & {"jax", "haiku", "torch", "numpy", "modelviz.capture.adapters"}


def test_long_work_shows_progress_on_a_terminal():
    write("slow.py", "import time\ntime.sleep(1)\nfn = lambda x: x")
    screen, terminal = pty.openpty()
    program("render", "slow.py:fn", "-i", "2x4", stderr=terminal, check=True)
    assert "Tracing slow.py:fn…" in os.read(screen, 1 << 16).decode()


def test_modules_nested_200_deep():
    write(
        "deep.py",
        """
        import haiku as hk
        class Level(hk.Module):
            def __call__(self, x, depth):
                return Level()(x, depth - 1) * x if depth else hk.Linear(4)(x)
        def fn(x): return Level()(x, 200)
        """,
    )
    done = program("render", "deep.py:fn", "-i", "2x4", "-o", "a.svg", "-o", "a.json")
    assert (done.returncode, modelviz.load("a.json").graph.params) == (0, 20)


def test_numbered_names_build_lists():
    write("other.py", "def fn(xs): return xs[0] + xs[-1]")
    assert inputs_of(traced("other.py:fn", "xs.1=2x1", "xs.0=2x4")) == {
        "xs.0": "f32[2,4]",
        "xs.1": "f32[2,1]",
    }


def test_an_error_names_the_failing_module_and_none_of_our_files():
    write(
        "model.py", MODEL.replace("return hk.Linear(self.width)(x)", "return x if x.sum() else -x")
    )
    stderr = run("model.py:Net", "-i", "2x4").stderr
    assert "It was raised in net (Net)." in stderr
    assert "tracer.py" not in stderr + Path("net.svg").read_text("utf-8")
