"""The cache of traces. The models here note each time that they run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import modelviz
from modelviz.cli.main import main

MODEL = """
import os, jax.numpy as jnp, sizes
open("runs", "a").write(".")
extra = int(open("extra").read()) if os.path.exists("extra") else 0
def fn(x): return jnp.zeros(sizes.WIDTH + extra) + x.sum()
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODELVIZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("model.py").write_text(MODEL)
    Path("sizes.py").write_text("WIDTH = 3")
    Path("extra").write_text("0")


def look(*words, shape="2x2"):
    """The width of the model's result, and how often it has run so far."""
    words = ["render", "model.py:fn", "-i", shape, "-o", "net.json", *words]
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 0, result.stderr
    [output] = (node for node in modelviz.load("net.json").graph.nodes if node.kind == "output")
    return output.output().size, len(Path("runs").read_text())


def test_a_file_is_cached_only_on_request():
    assert [look(), look("--cache"), look("--cache"), look()] == [(3, 1), (3, 2), (3, 2), (3, 3)]
    assert look("--cache", shape="3x3") == (3, 4)


def test_what_the_model_imports_or_reads_makes_an_entry_stale():
    look("--cache")
    before = os.stat("sizes.py")
    Path("sizes.py").write_text("WIDTH = 4")
    os.utime("sizes.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert look("--cache") == (4, 2)
    Path("extra").write_text("1")
    assert look("--cache") == (5, 3)
    Path("extra").write_text("1")
    assert look("--cache") == (5, 3)
    Path("extra").unlink()
    assert look("--cache") == (4, 4)


def test_so_do_a_new_release_of_a_package_and_a_setting(monkeypatch):
    Path("site/lib-1.0.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend("site")
    look("--cache")
    Path("site/lib-1.0.dist-info").rename("site/lib-1.1.dist-info")
    assert look("--cache")[1] == 2
    monkeypatch.setenv("KERAS_BACKEND", "other")
    assert look("--cache")[1] == 3


def test_a_file_that_changes_during_the_trace_is_not_trusted():
    edit = "import subprocess\nsubprocess.run('echo WIDTH = 9 > sizes.py', shell=True)"
    Path("model.py").write_text(MODEL + edit)
    assert [look("--cache"), look("--cache")] == [(3, 1), (9, 2)]


@pytest.mark.parametrize("suffix", ["json", "seal"])
@pytest.mark.parametrize(
    "damage",
    [lambda d: d[:-9], lambda d: b"", lambda d: b"[1, 2]", lambda d: d.replace(b"3", b"7", 1)],
    ids=["cut", "empty", "other", "altered"],
)
def test_a_damaged_entry_is_replaced(suffix, damage):
    look("--cache")
    [file] = Path("cache").glob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [look("--cache"), look("--cache")] == [(3, 2), (3, 2)]


def test_a_cache_that_cannot_be_written_is_no_error():
    Path("cache").touch()
    assert [look("--cache"), look("--cache")] == [(3, 1), (3, 2)]


def test_a_failure_is_not_kept():
    Path("model.py").write_text("import jax\ndef fn(x): return x @ x[:1]")
    for _ in range(2):
        words = ["render", "model.py:fn", "-i", "2x2", "--cache"]
        assert CliRunner().invoke(main, words).exit_code == 2


def test_a_second_look_at_a_hub_model_imports_no_framework():
    pytest.importorskip("transformers")

    def render(layers, *words):
        Path("config.json").write_text(json.dumps({"model_type": "gpt2", "n_layer": layers}))
        command = [
            sys.executable,
            "-X",
            "importtime",
            "-m",
            "modelviz",
            "render",
            "hf:.",
            "-o",
            "-",
        ]
        done = subprocess.run([*command, *words], capture_output=True, text=True, check=True)
        imported = {line.split()[-1].partition(".")[0] for line in done.stderr.splitlines() if line}
        return done.stdout, imported & {"torch", "transformers", "numpy", "jax"}

    picture, imported = render(2)
    assert "torch" in imported and "×2" in picture
    assert render(2) == (picture, set())
    assert "×3" in render(3)[0]


def test_no_cache_neither_reads_nor_writes():
    pytest.importorskip("transformers")
    Path("config.json").write_text(json.dumps({"model_type": "gpt2", "n_layer": 1}))
    assert CliRunner().invoke(main, ["summary", "hf:.", "--no-cache"]).exit_code == 0
    assert not Path("cache").exists()
