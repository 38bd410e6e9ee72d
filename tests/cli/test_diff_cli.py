"""`modelviz diff`."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from modelviz.cli.main import main

MODEL = "import jax\n\ndef net(x):\n    return jax.nn.{}(x) * 2\n"
OLD, NEW, INPUT = "old/model.py:net", "new/model.py:net", ("--input", "f32[2,4]")


@pytest.fixture(autouse=True)
def two_files_of_one_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, activation in (("old", "relu"), ("new", "gelu"), ("broken", "missing")):
        Path(folder).mkdir()
        Path(folder, "model.py").write_text(MODEL.format(activation))


def run(*arguments):
    return CliRunner().invoke(main, arguments)


def test_the_list_is_printed_and_no_file_is_written():
    result = run("diff", OLD, NEW, *INPUT)
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1] == "Δ changed gelu at model.py:4: activation relu → gelu"
    assert not any(path.is_file() for path in Path().iterdir())


@pytest.mark.parametrize(("new", "status"), [(OLD, 0), (NEW, 1), ("broken/model.py:net", 2)])
def test_exit_code(new, status):
    assert run("diff", OLD, new, *INPUT, "--exit-code").exit_code == status


def test_a_saved_trace_against_a_target_with_several_outputs():
    run("render", OLD, *INPUT, "--out", "old.json")
    outs = "--out", "d.svg", "--out", "d.md", "--title", "Review"
    result = run("diff", "old.json", NEW, *INPUT, *outs, "--format", "json", "--exit-code")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["changes"][0]["details"] == [
        {"what": "activation", "before": "relu", "after": "gelu"}
    ]
    assert "Review" in Path("d.svg").read_text("utf-8")
    assert Path("d.md").read_text("utf-8").startswith("- **Changed** gelu")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((OLD, "broken/model.py:net", "--out", "d.svg"), "Cannot trace NEW"),
        ((OLD, NEW, "--out", "d.svg", "--out", "d.csv"), "unknown suffix"),
        ((OLD, NEW, "--out", "d.svg", "--focus", "nothing"), "nothing"),
        (("old.json", NEW, "--out", "./old.json"), "one of the traces"),
    ],
)
def test_an_error_writes_nothing(arguments, message):
    result = run("diff", *arguments, *INPUT)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not any(path.is_file() for path in Path().iterdir())
