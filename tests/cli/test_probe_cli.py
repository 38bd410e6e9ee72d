import json
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner

from modelviz.cli.main import main

MODEL = """
import jax.numpy as jnp

def logs(x):
    return jnp.log(x)

def net(x, scale=1.0):
    return logs(x) * scale
"""
X = np.array([[1, np.e], [np.e, np.e]])


@pytest.fixture
def probe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("logs_model.py").write_text(MODEL)
    return lambda *words: CliRunner().invoke(main, ["probe", "logs_model.py:net", *words])


@pytest.mark.parametrize(
    "given",
    [
        "x=@x.npy",
        "@x.npy",
        "x = @'my batch.NPY'",
        "x=x.npy",
        "x=@both.npz",
        "@both.npz",
        "x=@other.npz:images",
        "x=@both.safetensors",
        "x=@noted.npz",
    ],
)
def test_an_input_comes_from_a_file(probe, given):
    np.save("x.npy", X)
    Path("my batch.NPY").write_bytes(Path("x.npy").read_bytes())
    np.savez("both.npz", x=X, scale=np.float32(2))
    np.savez("noted.npz", x=X, names=["a", "b"], settings={"seed": 0})
    np.savez("other.npz", labels=0 * X, images=X)
    safetensors.numpy.save_file({"x": X, "y": 0 * X}, "both.safetensors")
    result = probe("--input", given, "--format", "json", "--exit-code")
    document = json.loads(result.stdout)
    assert (result.exit_code, document["made_up"]) == (0, [])
    assert document["rows"][0]["mean"] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("objects.npy", "no plain arrays"),
        ("words.npy", "no plain arrays"),
        ("huge.npy", "too large for float32"),
        ("cut.npy", "no plain arrays"),
        ("cut.npz", "no plain arrays"),
        ("cut.safetensors", "no plain arrays"),
        ("batch.pt", "Pickles"),
        ("missing.npy", "Cannot read missing.npy"),
        ("both.npz:imags", "images"),
    ],
)
def test_a_bad_file_is_refused(probe, file, message):
    np.save("objects.npy", np.array([{}], object))
    np.save("huge.npy", X * 1e300)
    np.save("words.npy", np.array(["a"]))
    np.savez("both.npz", images=X, labels=X)
    for suffix in ("npy", "npz", "safetensors"):
        Path(f"cut.{suffix}").write_bytes(Path("both.npz").read_bytes()[:90])
    result = probe("--input", f"x=@{file}", "--out", "net.svg")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not Path("net.svg").exists()


def test_the_exit_code_tells_of_a_cause_also_from_a_saved_probe(probe):
    np.save("x.npy", -X)
    assert probe("-i", "@x.npy").exit_code == 0
    result = probe("-i", "@x.npy", "--exit-code", "-o", "probe.json", "-o", "probe.svg")
    sentence = "The NaN comes from log in logs, at logs_model.py:5; its operand holds -2.72 to -1."
    assert (result.exit_code, result.stdout) == (1, "")
    assert sentence in result.stderr
    again = CliRunner().invoke(main, ["probe", "probe.json", "--exit-code"])
    assert again.exit_code == 1
    assert sentence in " ".join(again.stdout.split())


def test_a_trace_is_no_probe_but_takes_its_shapes_from_a_file(probe):
    np.save("x.npy", X)
    words = ["render", "logs_model.py:net", "-i", "x=@x.npy", "-o", "net.json"]
    assert CliRunner().invoke(main, words).exit_code == 0
    assert "f32[2,2]" in Path("net.json").read_text()
    assert "has no values" in CliRunner().invoke(main, ["probe", "net.json"]).stderr


def test_bfloat16_is_read_in_a_process_without_jax(tmp_path):
    safetensors.numpy.save_file(
        {"x": X.astype(ml_dtypes.bfloat16)}, file := tmp_path / "x.safetensors"
    )
    code = "import sys, modelviz.targets.inputs as i; print(i.parse_value(sys.argv[1]))"
    printed = subprocess.check_output([sys.executable, "-c", code, f"@{file}"], text=True)
    assert printed.strip() == "bf16[2,2]"
