"""Installed outside the checkout, from a wheel or a git URL, it draws without a system Graphviz."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from modelviz.formats import FORMATS

ROOT = Path(__file__).parent.parent


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def files_in(folder):
    files = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return {file for file in files if "__pycache__" not in file.parts}


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_draws_resnet_50(tmp_path, way):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("modelviz", "cli", "templates", "requirements"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    if way == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
        [package] = source.glob("dist/modelviz_nn-*.whl")
    else:
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init"], ["add", "."], [*who, "commit", "-m", "Everything"]):
            run("git", *words, cwd=source)
        package = f"git+{source.as_uri()}"
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, package)
    assert {path.name for path in site.iterdir() if "." not in path.name} == {"bin", "modelviz"}
    [metadata] = (file.read_text("utf-8") for file in site.glob("*.dist-info/METADATA"))
    assert all(f"Requires-Dist: {name}" in metadata for name in ("click", "dm-haiku", "jax"))

    for name in ("modelviz", "templates"):
        installed = site / "modelviz" / name.removeprefix("modelviz")
        assert files_in(ROOT / name) <= files_in(installed)  # Every subpackage, font and licence.

    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site), "PATH": ""}}
    where = run(
        sys.executable, "-c", "import modelviz.templates as t; print(t.__file__)", **elsewhere
    )
    assert where.startswith(str(site))
    target = f"{ROOT}/examples/resnet.py:fn"
    run(site / "bin" / "modelviz", "render", target, *(f"-onet.{s}" for s in FORMATS), **elsewhere)
    assert "25.6M parameters" in (tmp_path / "net.svg").read_text("utf-8")
