"""The command as a whole process: what it imports, and how it ends."""

import subprocess
import sys
from pathlib import Path

TRACE = str(Path(__file__).parents[1] / "fixtures" / "format-1.json")
MODEL = """
import atexit

import jax

atexit.register(print, "at exit")


def fn(x):
    return jax.nn.relu(x)
"""


def run(folder, *words):
    code = "from modelviz.cli.main import program; program()"
    command = [sys.executable, "-X", "importtime", "-c", code, *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_redraw_writes_all_its_output_and_imports_nothing_that_traces(tmp_path):
    done = run(tmp_path, "render", TRACE, "--out", "-")
    assert done.returncode == 0 and done.stdout.endswith("</svg>\n")
    assert "modelviz.diagram" in done.stderr and "modelviz.capture" not in done.stderr


def test_a_failure_keeps_its_message_and_status(tmp_path):
    done = run(tmp_path, "render", "missing.json")
    assert done.returncode == 2 and "Cannot read missing.json" in done.stderr


def test_python_ends_as_usual_once_a_models_code_has_run(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    done = run(tmp_path, "render", "model.py:fn", "--input", "f32[2]", "--out", "net.json")
    assert done.returncode == 0 and "at exit" in done.stdout + done.stderr


def test_a_file_that_a_models_code_leaves_open_keeps_its_text(tmp_path):
    (tmp_path / "model.py").write_text(MODEL + 'log = open("log.txt", "w")\nlog.write("loaded")\n')
    done = run(tmp_path, "render", "model.py:fn", "--input", "f32[2]", "--out", "net.json")
    assert done.returncode == 0 and (tmp_path / "log.txt").read_text() == "loaded"
