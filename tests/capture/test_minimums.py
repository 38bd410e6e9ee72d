"""A library that is too old, or that modelviz cannot load, stops its own models only."""

import subprocess
import sys

import pytest
from older import needs

pytestmark = needs("jax", "0")

SCRIPT = """
import flax.linen as nn, jax.numpy as jnp, flax, modelviz, sys
{damage}
x = modelviz.spec("f32[2,4]")
print(modelviz.trace(jnp.sin, x).graph.title)
dense = nn.Dense(3)
for model in dense, lambda x: dense.init_with_output(None, x):
    try:
        modelviz.trace(model, x)
    except modelviz.ModelvizError as error:
        print(error)
"""


@pytest.fixture
def printed(tmp_path):
    def printed(script):
        (file := tmp_path / "script.py").write_text(script)
        done = subprocess.run([sys.executable, file], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return printed


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("flax.__version__ = '0.8.5'", "This is flax 0.8.5, and modelviz needs 0.10.2 or later."),
        (
            "del flax.core.axes_scan, sys.modules['flax.core.axes_scan']; flax.core.__path__ = []",
            "cannot work with flax.linen",
        ),
    ],
)
def test_other_frameworks_go_on(printed, damage, words):
    drawn, *errors = printed(SCRIPT.format(damage=damage))
    assert drawn == "sin"
    assert [words in error for error in errors] == [True, True]


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ("import jax; jax.__version__ = '0.4.30.dev1'", "pip install 'jax>=0.4.38'"),
        ("import sys; sys.modules['jax'] = None", "JAX is not installed"),
    ],
)
def test_a_plain_function_needs_jax(printed, setup, words):
    script = f"""{setup}
import modelviz
try:
    modelviz.trace(abs, modelviz.spec("f32[2]"))
except modelviz.ModelvizError as error:
    print(error)"""
    assert words in printed(script)[0]
