"""Every command works for a PyTorch user who has not installed JAX."""

import subprocess
import sys

import pytest

from modelviz.formats import FORMATS

pytest.importorskip("torch")

MODEL = """
from torch import nn
import torch

example_inputs = (torch.ones(2, 4),)

def net(width=8):
    return nn.Sequential(nn.Linear(4, width), nn.ReLU(), nn.Linear(width, 2))
"""
COMMANDS = """
import sys
sys.modules.update(dict.fromkeys(["jax", "jaxlib", "haiku"]))  # Importing one now raises.
from modelviz.cli.main import main

for words in {commands}:
    try:
        main(words)
    except SystemExit as end:
        assert not end.code, words
"""


def test_every_command_and_format(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "pyproject.toml").write_text('[tool.modelviz.models.net]\ntarget = "model.py:net"')
    commands = [
        ["render", "model.py:net", *(f"--out=net.{format}" for format in FORMATS)],
        ["summary", "net.json"],
        ["diff", "net.json", "model.py:net(width=6)", "--out=diff.svg"],
        ["probe", "model.py:net", "--out=probe.html"],
        ["report", "--out=report"],
    ]
    script = COMMANDS.format(commands=commands)
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    files = {*(f"net.{format}" for format in FORMATS), "diff.svg", "probe.html", "report"}
    assert files <= {path.name for path in tmp_path.iterdir()}
