"""`modelviz run`, on real scripts in processes of their own."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import modelviz
from modelviz.cli.main import main

SCRIPTS = Path(__file__).parent.parent / "fixtures" / "scripts"
ON_JAX = ["plain", "haiku", "linen", "nnx", "equinox"]


def needs(*packages):
    missing = [name for name in packages if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


@pytest.fixture(autouse=True)
def scripts(tmp_path, monkeypatch):
    shutil.copytree(SCRIPTS, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.rglob("checkpoint*")), "The script went on."


def run(*words, status=0):
    if "nnx" in words:
        pytest.importorskip("flax.nnx", exc_type=ImportError)
    result = CliRunner().invoke(main, ["run", "--out", "net.json", *words])
    assert result.exit_code == status, result.stderr
    assert not result.stdout
    return result.stderr


def drawn():
    graph = modelviz.load("net.json").graph
    inputs = {node.title: str(node.output()) for node in graph.nodes if node.kind == "input"}
    return graph.title, graph.params, inputs


def ops():
    return {node.title for node in modelviz.load("net.json").graph.all_nodes()}


def optimizers():
    nodes = modelviz.load("net.json").graph.all_nodes()
    return {node.facts["optimizer"] for node in nodes if "optimizer" in node.facts}


@pytest.mark.parametrize("framework", ON_JAX)
def test_the_model_under_jit_and_grad(framework):
    told = run("jax_loops.py", framework)
    assert drawn() == ("MLP", 38, {"x": "f32[6]" if framework == "equinox" else "f32[5,6]"})
    assert "Took MLP at jax_loops.py:" in told
    assert ("(initialisation)" in told) == (framework in ("haiku", "linen", "nnx"))


def test_the_model_under_grad_alone():
    run("jax_loops.py", "haiku", "eager")
    assert drawn() == ("MLP", 38, {"x": "f32[5,6]"})


@pytest.mark.parametrize("words", [*ON_JAX[1:], "plain eager"])
def test_a_step_in_jax(words):
    run("--step", "jax_loops.py", *words.split())
    assert drawn() == ("update", 38, {"x": "f32[5,6]", "y": "f32[5,2]"})
    assert optimizers()


def test_a_loop_with_no_function_for_its_step_gives_its_gradient():
    lines = ["import jax", "def loss(params, x): return (x @ params['w']).sum()"]
    lines += ["p = {'w': jax.numpy.ones((3, 2))}", "for _ in range(2): jax.grad(loss)(p, p['w'].T)"]
    Path("inline.py").write_text("\n".join(lines))
    run("--step", "inline.py")
    assert drawn() == ("gradient of loss", 6, {"x": "f32[2,3]"})


@pytest.mark.parametrize(
    ("name", "framework"), [("dense", "plain"), ("Linear", "haiku"), ("Dense()", "linen")]
)
def test_a_part_by_its_name(name, framework):
    run("--model", name, "jax_loops.py", framework)
    assert drawn()[1] == 28


def test_a_mistyped_name_does_not_let_jax_train():
    told = run("--model", "MPL", "jax_loops.py", "haiku", status=2)
    assert "began to train at jax_loops.py:" in told
    assert "Did you mean 'MLP'?" in told


def test_an_input_replaces_an_argument_and_a_module_runs_as_with_python():
    run("--input", "x=f32[7,6]", "-m", "jax_loops", "plain")
    assert drawn()[2] == {"x": "f32[7,6]"}


@needs("torch")
def test_no_handler_runs_and_the_arguments_are_the_scripts_own():
    told = run("torch_loop.py", "--width", "3", "--out", "checkpoint.pt", "--workers", "1")
    assert drawn() == ("Net", 30 + 1090, {"images": "f32[5,1,8,8]"})
    assert "Passed over Sequential (initialisation), Augment (no weights)." in told
    assert "Took Net at torch_loop.py:44" in told


@needs("torch")
def test_a_step_that_is_the_body_of_a_loop():
    run("--step", "torch_loop.py", "--compile")
    assert drawn() == ("Net train step", 750, {"images": "f32[5,1,8,8]", "labels": "i64[5]"})
    assert {"conv2d", "cross_entropy", "clamp"} <= ops()
    assert "argmax" not in ops()
    assert optimizers() == {"SGD"}


@needs("torch")
def test_a_step_after_an_evaluation_with_a_side_loss_and_several_passes():
    told = run("--step", "torch_habits.py", "accumulate")
    assert drawn()[1:] == (26, {"batch.x": "f32[5,3]", "batch.y": "i64[5]"})
    assert optimizers() == {"AdamW"}
    assert "several passes" in told


@needs("torch")
def test_two_models():
    assert "Critic (another name)" in run("--model", "generator", "torch_gan.py")
    assert drawn() == ("Generator", 24, {"noise": "f32[7,3]"})
    assert "began to train" in run("--model", "Generatr", "torch_gan.py", status=2)


@needs("torch")
@pytest.mark.parametrize(
    ("habit", "title", "passed"),
    [
        ("lazy", "Net", "Passed over Net (initialisation), Net.evaluate (returns no array)."),
        ("fit", "Linear", ""),
        ("spawn", "Net", ""),
    ],
)
def test_habits(habit, title, passed):
    assert run("torch_habits.py", habit).startswith(f"{passed}\nTook {title} ".strip())
    assert [*drawn()[2].values()] == ["f32[5,3]"]


@needs("torch")
def test_a_model_that_fails_is_drawn_up_to_the_failure():
    told = run("torch_habits.py", "mismatch", status=2)
    assert "5x6 and 4x2" in told
    assert "up to the failure" in told
    assert any(node.error for node in modelviz.load("net.json").graph.all_nodes())


@needs("torch", "lightning", "hydra")
def test_lightning_under_hydra():
    """Hydra changes the working folder, and Lightning steps its optimizer with a closure."""
    run("lightning_fit.py", "width=5")
    assert drawn()[:2] == ("AutoEncoder.training_step", 137)
    assert "several passes" not in run("--step", "lightning_fit.py")
    assert drawn() == ("AutoEncoder train step", 87, {"x": "f32[4,12]"})
    assert optimizers() == {"Adam"}


@pytest.mark.parametrize("backend", ["jax", pytest.param("torch", marks=needs("torch"))])
def test_keras_under_fit(backend, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    run("keras_fit.py")
    assert drawn() == ("Sequential", 38, {"inputs": "f32[5,6]"})
    assert modelviz.load("net.json").summary().rows[-1]["type"] == "Dense"
    run("--step", "keras_fit.py")
    title, params, inputs = drawn()
    assert (title, params) == ("Sequential train step", 38)
    assert (inputs["x"], inputs["y"]) == ("f32[5,6]", "f32[5,2]")
    rows = {row["type"] or row["name"] for row in modelviz.load("net.json").summary().rows}
    assert rows >= {"Dense", "backward"} and "sqrt" in {op.removeprefix("foreach_") for op in ops()}


@needs("torch")
def test_a_loop_of_ones_own_around_keras_on_pytorch_is_stopped_before_its_update(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    code = "import keras, torch\nkeras.layers.Dense(2)(torch.ones(1, 3)).sum().backward()"
    Path("loop.py").write_text(f"{code}\nopen('checkpoint', 'w')")
    assert "only in `fit`" in run("--step", "loop.py", status=2)


@pytest.mark.parametrize(
    ("code", "words", "message"),
    [
        ("print(1)", "s.py", "s.py ended before it called a model."),
        ("print(1)", "--step python s.py", "s.py ended before it took a train step."),
        ("open('data')", "s.py", "s.py failed before it called a model, with FileNotFoundError"),
        ("exit(3)", "s.py --page=slide", "If --page is meant for modelviz, put it before"),
        ("", "t.py", "There is no file t.py."),
        ("", "-m absent", "absent failed before it called a model, with exit status 1"),
        ("", "python", "No script is named."),
        ("", "sh", "sh is no Python script."),
        ("open('checkpoint', 'w')", "--page a9 s.py", "a9"),
    ],
)
def test_a_script_that_gets_to_no_model(code, words, message):
    Path("s.py").write_text(code)
    assert message in run(*words.split(), status=2)
    assert not Path("net.json").exists()


def test_the_script_starts_as_it_would_under_python(monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("MARK = 'theirs'")
    monkeypatch.setenv("PYTHONPATH", "site", prepend=os.pathsep)
    facts = "[sys.argv, sys.path, __name__, sitecustomize.MARK, 'numpy' in sys.modules]"
    code = f"import json, sys, sitecustomize\njson.dump({facts}, open('facts', 'w'))"
    Path("s.py").write_text(code)
    subprocess.run([sys.executable, "s.py", "-h", "a b"], check=True)
    plain = Path("facts").read_text()
    run("s.py", "-h", "a b", status=2)
    assert Path("facts").read_text() == plain


def test_an_interrupt_ends_the_script_without_its_handlers():
    lines = ["import os, time", "try:", "    print(os.getpid()); time.sleep(600)"]
    Path("s.py").write_text("\n".join([*lines, "finally:", "    open('checkpoint', 'w')"]))
    command = [sys.executable, "-m", "modelviz", "run", "s.py"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        script = int(process.stderr.readline())
        process.terminate()
        assert process.wait() == 130
    with pytest.raises(ProcessLookupError):
        os.kill(script, signal.SIGCONT)


def test_watching_follows_the_files_that_the_script_reads():
    lines = ["import jax", "def net(params, x): return x @ params['w']"]
    lines += ["net({'w': jax.numpy.ones((3, int(open('width').read())))}, jax.numpy.ones(3))"]
    Path("s.py").write_text("\n".join(lines))
    Path("width").write_text("2")
    command = [sys.executable, "-m", "modelviz", "run", "--watch", "-o", "net.json", "s.py"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            for params in (6, 12):
                assert "2 files" in next(line for line in process.stderr if "Watching" in line)
                assert drawn()[1] == params
                Path("width").write_text("4")
        finally:
            process.terminate()


def test_a_report_lists_a_script():
    tables = ['name = "part"\nscript = "jax_loops.py plain"\nmodel = "dense"', 'script = ["s.py"]']
    Path("pyproject.toml").write_text("".join(f"[[tool.modelviz.models]]\n{t}\n" for t in tables))
    Path("s.py").touch()
    assert CliRunner().invoke(main, ["report"]).exit_code == 2
    part, empty = json.loads(Path("modelviz-report/report.json").read_text())["models"]
    assert (part["verdicts"], part["total"]["params"]) == (["drawn"], 28)
    assert "s.py ended before it called a model" in empty["errors"][0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('script = "a.py"\ntarget = "a.py:fn"', "both a target and a script"),
        ('target = "a.py:fn"\nstep = true', "step chooses within a script"),
        ('script = "a.py \'"', "No closing quotation"),
        ('script = "-m"', "No script is named"),
    ],
)
def test_a_report_refuses_a_wrong_script(keys, message):
    Path("pyproject.toml").write_text(f"[[tool.modelviz.models]]\n{keys}")
    assert message in CliRunner().invoke(main, ["report"]).stderr


def test_a_function_that_exec_has_defined():
    Path("s.py").write_text(
        "import collections, dataclasses, jax.numpy as jnp\n"
        "exec('def predict(params, x): return x @ params[\"w\"]')\n"
        "given = {'w': jnp.ones((6, 2))}, jnp.ones((5, 6))\n"
        "collections.namedtuple('State', 'params x')(*given)\n"
        "dataclasses.make_dataclass('State', ['params', 'x'])(*given)\n"
        "predict(*given)\n"
    )
    run("s.py")
    assert drawn() == ("predict", 12, {"x": "f32[5,6]"})
