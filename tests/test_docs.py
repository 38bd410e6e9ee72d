"""The examples in the docs run, and their links lead somewhere."""

import importlib
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from modelviz.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    lines = "".join(blocks(page, "(?:sh|bash|console)")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("modelviz ")]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def need_frameworks(text):
    for framework, sign in (("torch", "torch"), ("flax.nnx", "nnx")):
        if sign in text:
            try:
                importlib.import_module(framework)
            except ImportError:
                pytest.skip(f"{framework} does not import here")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, checkout):
    code = "\n".join(blocks(page, "python"))
    need_frameworks(code)
    names = {"__name__": "docs"}
    exec(compile(code, page.name, "exec"), names)
    assert "modelviz" in names


@pytest.mark.parametrize("words", [w for page in PAGES for w in commands(page)], ids=" ".join)
def test_commands_parse_and_those_on_the_examples_run(words, checkout):
    name, *rest = words
    assert main.commands[name].make_context(name, list(rest)).params
    if any(word.startswith("examples/") for word in rest) and not {"--watch", "--open"} & {*rest}:
        need_frameworks(" ".join(rest))
        result = CliRunner().invoke(main, words)
        assert result.exit_code == ("--exit-code" in rest), result.stderr


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for link in re.findall(r'\]\(([^):]+)\)|src="([^":]+)"', prose):
        file, _, anchor = "".join(link).partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize(("status", "outcome"), [(0, "passes"), (1, "warns"), (2, "blocks")])
def test_the_gitlab_job_forgives_only_a_change(status, outcome):
    job = blocks(ROOT / "docs" / "ci.md", "yaml")[-1]
    forgiven, [check] = int(re.search(r"exit_codes: (\d+)", job)[1]), re.findall("- '(.*)'", job)
    ended = subprocess.run(["sh", "-ec", f"modelviz() {{ return {status}; }}; {check}"]).returncode
    assert {0: "passes", forgiven: "warns"}.get(ended, "blocks") == outcome
    assert forgiven not in (1, 2, 100, 128)  # What a failed pip, apt-get or git gives.


def test_the_manual_has_every_flag():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    flags = {
        f for c in main.commands.values() for p in c.params for f in p.secondary_opts or p.opts[:1]
    }
    assert {flag for flag in flags if flag.startswith("--") and flag not in text} == set()
