"""Keras keeps one back end for the life of a process, so each gets a process of its own."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest


def python(backend, *words):
    command, environment = [sys.executable, *words], os.environ | {"KERAS_BACKEND": backend}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_the_checks_pass_on(backend):
    if not importlib.util.find_spec(backend):
        pytest.skip(f"needs {backend}")
    done = python(backend, "-m", "pytest", "-q", Path(__file__).with_name("keras_checks.py"))
    assert done.returncode == 0, done.stdout


def test_another_back_end_is_refused(tmp_path):
    (tmp_path / "net.py").write_text("import keras\nnet = keras.layers.Dense(2)")
    done = python("numpy", "-m", "modelviz", "summary", f"{tmp_path}/net.py:net", "-i", "1x4")
    assert done.returncode == 2 and "numpy back end. Set KERAS_BACKEND=jax" in done.stderr
