"""Each page of the manual is followed from top to bottom, as a reader would follow it.

The reader's folder has `examples/`, the files in `fixtures/manual/any`, and those in the folder
beside it that is named after the page. A command that is not run must be in `NOT_RUN_HERE`.
"""

import importlib.util
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
import webbrowser
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from manual import PAGES, ROOT, blocks, examples

from modelviz.cli.main import main

FIXTURES = ROOT / "tests" / "fixtures"
NOT_RUN_HERE = {
    r"(sudo )?apt-get ": "It changes the system. tests/run installs the same packages.",
    r"python3 -m venv ": "tests/run makes its environment so.",
    r"(\.venv/bin/|python -m )?pip (install|check)": "tests/versions and test_install.py install.",
    r"tests/(run|versions)": "These are CI itself.",
    r"python (-m )?benchmarks[./]": "A measurement takes minutes. Its script is checked to exist.",
    r"modelviz render '?(timm|torchvision):": "targets/vision_checks.py has those on its path.",
}
"""By how a command starts, the reason."""
TESTED_ELSEWHERE = {
    "yaml": "the test of the CI jobs below, and docs/test_builds.py",
    "rst": "docs/test_builds.py",
    "markdown": "docs/test_builds.py",
    "latex": "render/test_tikz.py",
    "json": "no test: it shows the outline of a format",
    "": "no test: an indented block that is no command shows an output or a format",
}
"""By the language of a block."""
PLACEHOLDERS = {"TARGET": "model.py:fn", "SCRIPT": "train.py", "FILE": "net"}
PLACEHOLDERS |= {"OLD": "old.py:fn", "NEW": "new.py:fn"}
NEEDS = {
    "torch": r"torch|hf:|train\.py|SCRIPT",
    "flax.nnx": "nnx",
    "keras": "KERAS_BACKEND",
}
"""By a library that CI sometimes lacks, the sign that a page's examples need it."""
FRAGMENTS = {
    "idioms.md": """
import haiku as hk, jax, modelviz
from modelviz.passes import idioms
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role
{}
idioms._IDIOMS += (find_gate,)
gated = lambda x: hk.Linear(2)(x * jax.nn.sigmoid(hk.Linear(4)(x)))
blocks = modelviz.trace(gated, modelviz.spec("f32[2,4]"))._model.recognised.walk()
assert "gate" in [block.idiom.name for block in blocks if block.idiom]
"""
}
"""What goes around a page's `py` blocks, which run in a process of their own."""


@pytest.fixture
def reader(page, tmp_path, monkeypatch):
    code = "\n".join(example.text for example in examples(page) if example.language != "toml")
    for library in (name for name, sign in NEEDS.items() if re.search(sign, code)):
        if library == "keras":  # Once imported, it would keep its back end for all later tests.
            importlib.util.find_spec(library) or pytest.skip("needs keras")
        else:
            pytest.importorskip(library, exc_type=ImportError)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(webbrowser, "open", lambda address: True)
    monkeypatch.setenv("BROWSER", "true")
    monkeypatch.setenv("COLUMNS", "120")  # As where output goes to no terminal.
    monkeypatch.setenv("PET_STANDALONE", "1")  # torchrun then takes a free port.
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    shutil.copytree(ROOT / "examples", "examples")
    for folder in filter(Path.is_dir, (FIXTURES / "manual" / name for name in ("any", page.stem))):
        shutil.copytree(folder, ".", dirs_exist_ok=True)
    shutil.copy(FIXTURES / "scripts" / "torch_gan.py", "gan.py")
    shutil.copy(FIXTURES / "probe-1.json", "probe.json")
    [config] = blocks(ROOT / "docs" / "ci.md", "toml")
    Path("pyproject.toml").write_text(config)
    shutil.copytree(FIXTURES / "manual" / "ci", ".", dirs_exist_ok=True)
    if "hf:" in code:
        stand_in_for_the_hub(tmp_path / "hub", monkeypatch)
    if "model.pt2" in code:
        import torch

        torch.export.save(torch.export.export(torch.nn.Linear(4, 2), (torch.ones(4),)), "model.pt2")


def stand_in_for_the_hub(folder, monkeypatch):
    """Fills the Hub's own cache, and goes offline."""
    for name, config in tomllib.loads((FIXTURES / "manual" / "hub.toml").read_text()).items():
        model, commit = folder / f"models--{name.replace('/', '--')}", "1" * 40
        files = {"refs/main": commit, f"snapshots/{commit}/config.json": json.dumps(config)}
        for file, text in files.items():
            (model / file).parent.mkdir(parents=True)
            (model / file).write_text(text)
    for name, value in (("HF_HUB_CACHE", str(folder)), ("HF_HUB_OFFLINE", True)):
        monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setenv(name, str(value))


def is_run_here(command):
    return not any(re.match(start, command) for start in NOT_RUN_HERE)


def run_command(command):
    """Returns what it printed. Only what would leave a mark on this process gets its own."""
    command = re.sub("|".join(PLACEHOLDERS), lambda word: PLACEHOLDERS[word[0]], command)
    words, env = shlex.split(command), {}
    while "=" in words[0]:
        env |= dict([words.pop(0).split("=", 1)])
    for tool in {"pdflatex", "torchrun"}.intersection(words):
        shutil.which(tool) or pytest.skip(f"there is no `{tool}` on PATH")
    program, *words = words
    if Path(program).name != "modelviz":
        assert program in ("pdflatex", "python"), f"Run {command!r}, or add it to NOT_RUN_HERE."
        return run_process([sys.executable if program == "python" else program, *words], env)
    if "--watch" in words or "KERAS_BACKEND" in env:
        return run_process([sys.executable, "-m", "modelviz", *words], env)
    result = CliRunner().invoke(main, words, env=env)
    assert result.exit_code == ("--exit-code" in words), f"{command}\n{result.output}"
    return result.output


def run_process(words, env):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # A job that a shell started in the background ignores SIGINT, and so would its children.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(words, env=os.environ | env, text=True, **pipes) as process:
        said = ""
        for line in process.stdout:
            said += line
            if line.startswith("Watching"):
                process.send_signal(signal.SIGINT)
    assert (process.returncode == 130 and "Wrote" in said) or process.returncode == 0, said
    return said


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_examples_run_and_print_what_it_shows(page, reader, capsys):
    names = {"__name__": "manual"}
    for language, text, output in examples(page):
        said = ""
        if language == "sh":
            said = run_command(text) if is_run_here(text) else output
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
            said = capsys.readouterr().out
        elif language == "py":
            Path("fragment.py").write_text(FRAGMENTS.get(page.name, "{}").format(text))
            said = run_command("python fragment.py")
        elif language == "toml":
            assert tomllib.loads(text)
        else:
            assert language in TESTED_ELSEWHERE, f"Nothing runs a block of {language}."
            assert language or not re.match(r"(from|import) \w", text), "Fence it, as python."
        assert " ".join(output.split()) in " ".join(said.split()), said


def test_what_is_not_run_here_exists():
    commands = [text for page in PAGES for text in blocks(page, "sh") if not is_run_here(text)]
    checks = (ROOT / "tests" / "targets" / "vision_checks.py").read_text("utf-8")
    for command in commands:
        if name := re.search(r"benchmarks[./]\w+", command):
            assert [*ROOT.glob(f"{name[0].replace('.', '/')}*")], command
        if name := re.search(r"(timm|torchvision):\w+", command):
            assert f'"{name[0]}"' in checks, command
    assert len(commands) > 10


def test_the_edits_file_and_the_theme_that_it_shows_are_real(tmp_path):
    edits = (ROOT / "examples" / "figure.toml").read_text("utf-8")
    assert tomllib.loads(blocks(ROOT / "docs" / "editing.md", "toml")[0]) == tomllib.loads(edits)
    (theme := tmp_path / "theme.toml").write_text(blocks(ROOT / "docs" / "views.md", "toml")[0])
    command = f"modelviz render {FIXTURES / 'format-1.json'} --theme {theme} --out -"
    assert tomllib.loads(theme.read_text())["text"] in run_command(command)


def steps_of(job):
    if "jobs" in job:
        return [step["run"] for step in job["jobs"]["report"]["steps"] if "run" in step]
    return job["architecture"]["script"]


@pytest.mark.parametrize(("number", "status"), [(0, 0), (1, 42)], ids=["GitHub", "GitLab"])
def test_a_ci_job_reports_a_changed_model(number, status, tmp_path):
    def sh(script, **env):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        options = {"cwd": tmp_path, "env": os.environ | env | {"PATH": path}, "text": True}
        return subprocess.run(["bash", "-ec", script], capture_output=True, **options)

    (tmp_path / "pyproject.toml").write_text('[tool.modelviz.models.net]\ntarget = "net.json"')
    commit = "git -c user.name=test -c user.email=test@example.invalid commit --quiet -m Change"
    commits = []
    for name in ("declared", "gradient"):
        shutil.copy(FIXTURES / "functional" / f"{name}.json", tmp_path / "net.json")
        commits += sh(f"git init --quiet; git add .; {commit}; git rev-parse HEAD").stdout.split()
    base, head = commits
    job = yaml.safe_load(blocks(ROOT / "docs" / "ci.md", "yaml")[number])
    done = sh(
        "\n".join(filter(is_run_here, "\n".join(steps_of(job)).splitlines())),
        RUNNER_TEMP=str(tmp_path),
        GITHUB_STEP_SUMMARY=str(tmp_path / "step.md"),
        GITHUB_SHA=head,
        CI_COMMIT_SHA=head,
        CI_MERGE_REQUEST_DIFF_BASE_SHA=base,
    )
    assert done.returncode == status and "net: changed" in done.stdout, done.stderr
    assert (tmp_path / "modelviz-report" / "net.diff.html").exists()


@pytest.mark.parametrize(("status", "outcome"), [(0, "passes"), (1, "warns"), (2, "blocks")])
def test_the_gitlab_job_forgives_only_a_change(status, outcome):
    job = yaml.safe_load(blocks(ROOT / "docs" / "ci.md", "yaml")[1])["architecture"]
    forgiven, check = job["allow_failure"]["exit_codes"], job["script"][-1]
    ended = subprocess.run(["sh", "-ec", f"modelviz() {{ return {status}; }}; {check}"]).returncode
    assert {0: "passes", forgiven: "warns"}.get(ended, "blocks") == outcome
    assert forgiven not in (1, 2, 100, 128)  # What a failed pip, apt-get or git gives.


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for link in re.findall(r'\]\(([^):]+)\)|src="([^":]+)"', prose):
        file, _, anchor = "".join(link).partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_architecture_names_real_files_and_every_package():
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    folders = [ROOT / name for name in ("modelviz", "cli", "templates", "tests")]
    paths = {path for folder in folders for path in (folder, *folder.rglob("*.py"))}
    paths |= {*(path.parent for path in paths), *ROOT.glob("templates/**/*")}
    paths |= {*FIXTURES.iterdir()}
    named = re.findall(r"`([\w/*.-]+(?:/|\.(?:py|js|json)))`", text)
    assert [name for name in named if not any(path.match(name) for path in paths)] == []
    packages = (file.parent.name for file in ROOT.glob("modelviz/*/__init__.py"))
    assert [name for name in packages if f"{name}/" not in named] == []


def test_the_manual_has_every_flag_and_the_readme_every_page():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    flags = {
        f for c in main.commands.values() for p in c.params for f in p.secondary_opts or p.opts[:1]
    }
    assert {flag for flag in flags if flag.startswith("--") and flag not in text} == set()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text] == []
