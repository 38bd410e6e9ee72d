"""`modelviz report`, from the config to the folder and the step summary."""

import base64
import io
import json
import re
import subprocess
from pathlib import Path

import pytest
from browser import chromium, visit
from click.testing import CliRunner
from PIL import Image

import modelviz
from modelviz.cli.main import main
from modelviz.report import pages as report_pages

OUT = Path("modelviz-report")


def write_model(path, sizes=(8, 3), returned="y"):
    Path(path).parent.mkdir(exist_ok=True)
    lines = ["import haiku as hk", "def fn(x):", f"    y = hk.nets.MLP({list(sizes)})(x)"]
    Path(path).write_text("\n".join([*lines, f"    return {returned}", ""]))


def write_config(models, shared=""):
    tables = [
        f"[[tool.modelviz.models]]\nname = {json.dumps(name)}\ntarget = '{target}'\n"
        for name, target in models.items()
    ]
    head = f"[tool.modelviz]\ninputs = ['f32[2,4]']\n{shared}\n"
    Path("pyproject.toml").write_text(head + "".join(tables))


def report(*arguments, summary=None):
    return CliRunner().invoke(main, ["report", *arguments], env={"GITHUB_STEP_SUMMARY": summary})


def text(path):
    return Path(path).read_text("utf-8")


def verdicts(folder=OUT):
    models = json.loads(text(Path(folder, "report.json")))["models"]
    return {model["name"]: ", ".join(model["verdicts"]) for model in models}


def pictures(folder=OUT):
    found = re.findall(
        r'src="data:image/svg\+xml;base64,([^"]+)"', text(Path(folder, "index.html"))
    )
    return [base64.b64decode(data).decode() for data in found]


def words_in(svg):
    return re.findall(r">([^<]*)</text>", svg)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model("model.py")
    write_config({"mlp": "model.py:fn"})


@pytest.mark.parametrize("blocked", [OUT / "report.md", Path("summary")])
def test_a_run_that_cannot_write_keeps_its_baseline(blocked):
    report()
    write_model("model.py", [16, 3])
    blocked.unlink(missing_ok=True)
    blocked.mkdir()
    check = ("--baseline", str(OUT), "--check")
    assert report(*check, summary="summary").exit_code == 2
    blocked.rmdir()
    assert report(*check).exit_code == 1


def test_a_pull_request_against_its_base(tmp_path):
    def git(*arguments):
        settings = ["user.name=Test", "user.email=test@example.org", "commit.gpgsign=false"]
        flags = [word for setting in settings for word in ("-c", setting)]
        subprocess.run(["git", *flags, *arguments], check=True, capture_output=True)

    git("init")
    write_model("same/model.py", [5])
    write_config({"mlp": "model.py:fn", "same": "same/model.py:fn", "old one": "model.py:fn"})
    git("add", ".")
    git("commit", "-m", "Base")
    write_model("model.py", [16, 3])
    write_config({"mlp": "model.py:fn", "same": "same/model.py:fn", "fresh": "same/model.py:fn"})
    git("commit", "-am", "Widen")

    git("checkout", "HEAD^")
    assert report("--out", "base", "--check").exit_code == 0
    git("checkout", "-")
    Path("step.md").write_text("Earlier text")
    result = report("--baseline", "base", "--check", summary="step.md")

    assert result.exit_code == 1
    assert verdicts() == {"mlp": "changed", "same": "unchanged", "fresh": "new"}
    assert "old one: removed" in result.stdout and "67 → 131" in result.stdout
    assert [modelviz.load(OUT / f"{name}.json").graph.params for name in ("mlp", "same")] == [
        131,
        25,
    ]
    assert (OUT / "mlp.png").read_bytes().startswith(b"\x89PNG")
    assert text(OUT / "mlp.html").lower().startswith("<!doctype html")
    saved = [text(OUT / f"{name}.svg") for name in ("mlp.diff", "mlp", "same", "fresh")]
    assert [*map(words_in, pictures())] == [*map(words_in, saved)]
    for suffix in ("html", "svg", "png", "json"):
        assert (OUT / f"mlp.diff.{suffix}").is_file()
        assert f'href="mlp.diff.{suffix}"' in text(OUT / "index.html")
        assert f"](mlp.diff.{suffix})" in text(OUT / "report.md")
    assert not re.search(r'src="(?!data:)|<script|@import', text(OUT / "index.html"))
    kinds = re.findall(r'<li class="(\w+)">', text(OUT / "index.html"))
    assert kinds == ["changed", "changed", "total", "total"]
    markdown, step = text(OUT / "report.md"), text("step.md")
    for page in (markdown, step):
        assert "| old one | removed |" in page and "67 → 131" in page
    links = re.findall(r"!\[.*\]\((.*)\)", markdown)
    assert len(links) == 4 and all((OUT / link).is_file() for link in links)
    assert step.startswith("Earlier text\n") and step.count("```mermaid") == 3
    assert "Δ linear_0" in step and "![" not in step


def test_a_folder_is_its_own_baseline():
    again = ("--baseline", f"./{OUT}/", "--check")
    write_config({"mlp": "model.py:fn", "other": "model.py:fn"})
    assert (report(*again).exit_code, verdicts()) == (1, {"mlp": "new", "other": "new"})
    (OUT / "notes.json").write_text("{}")
    write_model("model.py", [9, 3])
    write_config({"mlp": "model.py:fn"})
    result = report(*again[:2])
    assert (result.exit_code, verdicts()) == (0, {"mlp": "changed"})
    assert "other: removed" in result.stdout and "notes" not in result.stdout

    write_model("model.py", [9, 3], "y + x")
    assert (report(*again).exit_code, verdicts()) == (2, {"mlp": "failed"})
    write_model("model.py", [9, 3])
    assert (report(*again).exit_code, verdicts()) == (0, {"mlp": "unchanged"})
    files = "index.html mlp.html mlp.json mlp.png mlp.svg notes.json report.json report.md"
    assert sorted(file.name for file in OUT.iterdir()) == files.split()


def test_failures_appear_and_the_others_are_drawn():
    write_model("broken.py", returned="y + x")
    Path("rude.py").write_text("raise ValueError('```<script>')")
    names = ("broken", "rude", "absent", "model")
    write_config({name: f"{name}.py:fn" for name in names} | {"saved": "failure.json"})
    arguments = ["render", "broken.py:fn", "-i", "f32[2,4]", "-o", "failure.json"]
    assert CliRunner().invoke(main, arguments).exit_code == 2
    result = report()
    assert result.exit_code == 2
    assert verdicts() == dict.fromkeys((*names, "saved"), "failed") | {"model": "drawn"}
    page, markdown = text(OUT / "index.html"), text(OUT / "report.md")
    for words in ("incompatible shapes", "There is no file absent.py"):
        assert words in result.stderr and words in page and words in markdown
    assert ["✗" in svg for svg in pictures()] == [True, False, True]
    assert "<script>" not in page and "````text" in markdown
    assert not (OUT / "broken.json").exists()


@pytest.mark.parametrize("broken", ["def fn(x): return x @ x", "import absent"])
def test_a_model_that_failed_in_the_baseline_is_repaired_and_not_new(broken):
    Path("model.py").write_text(broken)
    report("--out", "base")
    assert (report("--baseline", "base").exit_code, verdicts()) == (2, {"mlp": "failed"})
    write_model("model.py")
    result = report("--baseline", "base", "--check")
    assert (result.exit_code, verdicts()) == (1, {"mlp": "repaired"})
    assert "1 model: 1 repaired" in result.stderr


def test_a_damaged_baseline_is_not_the_models_failure():
    Path("base").mkdir()
    Path("base/mlp.json").write_text("{")
    assert (report("--baseline", "base").exit_code, verdicts()) == (2, {"mlp": "not compared"})
    assert "The baseline is of no use" in text(OUT / "index.html")


def test_a_phone_shows_each_status_and_a_dark_page_has_dark_pictures(tmp_path):
    write_config({"a_model_with_a_very_long_name_" * 3: "model.py:fn"}, "max-params = 1")
    report("--baseline", str(OUT))
    page = tmp_path / OUT / "index.html"
    with chromium() as browser, visit(browser, page, size=(390, 780), color_scheme="dark") as page:
        for badge in page.locator(".overview .badge").all():
            assert badge.bounding_box()["x"] + badge.bounding_box()["width"] <= 390
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        picture = Image.open(io.BytesIO(page.locator("figure img").screenshot())).convert("L")
    assert picture.getpixel((4, picture.height // 2)) < 64


def test_a_damaged_baseline_or_a_wrong_focus_is_an_error_that_still_draws():
    Path("base").mkdir()
    Path("base/mlp.json").write_text('{"format": "modelviz/1", "gra')
    write_config({"mlp": "model.py:fn"}, "focus = 'linaer_0'")
    result = report("--baseline", "base")
    assert result.exit_code == 2 and len(pictures()) == 1
    assert "cut short" in result.stderr and "'linear_0'" in result.stderr


@pytest.mark.parametrize(
    "budgets, complaint",
    [
        ("max-params = 67\nmax-flops = '0.224 kFLOPs'", ""),
        ("max-params = 66", "Parameters: 67 exceeds max-params = 66."),
        ("max-flops = '0.2k'", "FLOPs: 224 exceeds max-flops = 200."),
    ],
)
def test_check_holds_a_model_to_its_budgets(budgets, complaint):
    write_config({"mlp": "model.py:fn"}, budgets)
    result = report("--check")
    assert result.exit_code == bool(complaint)
    assert verdicts() == {"mlp": "over budget" if complaint else "drawn"}
    for page in (result.stdout, text(OUT / "index.html"), text(OUT / "report.md")):
        assert re.findall(r"\w+: \d+ exceeds .*?\.", page) == [complaint] * bool(complaint)


def test_paths_in_the_config_are_beside_it_and_names_stay_text(monkeypatch):
    Path("ours.toml").write_text("text = '#123456'")
    write_config({"<i>|*x*": "model.py:fn"}, "theme = 'ours.toml'\ndepth = 1\nmax-params = 1")
    Path("deep").mkdir()
    monkeypatch.chdir("deep")
    assert report(summary="step.md").exit_code == 0
    [svg] = pictures()
    assert "#123456" in svg and "linear_0" not in svg
    assert "<i>" not in text(OUT / "index.html")
    assert r"| \<i\>\|\*x\* | over budget |" in text("step.md")


def test_the_step_summary_keeps_within_githubs_limit():
    write_config({"first": "model.py:fn", "second": "model.py:fn"})
    report(summary="whole.md")
    limit = report_pages.STEP_SUMMARY_BYTES
    Path("step.md").write_bytes(b"." * (limit - Path("whole.md").stat().st_size + 1))
    report(summary="step.md")
    assert Path("step.md").stat().st_size <= limit
    assert text("step.md").count("```mermaid") == text("step.md").count("does not fit") == 1


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["--baseline", "absent"], "There is no folder"),
        (["--baseline", ""], "--baseline is empty"),
        (["--out", "model.py"], "is a file"),
        (["--config", "absent.toml"], "Cannot read"),
    ],
)
def test_a_wrong_path_stops_before_anything_is_written(arguments, words):
    result = report(*arguments)
    assert result.exit_code == 2 and words in result.stderr and not OUT.exists()


def test_a_model_is_drawn_with_its_edits(monkeypatch):
    write_model("model.py")
    write_config({"mlp": "model.py:fn"}, "edits = 'paper/figure.toml'")
    Path("paper").mkdir()
    Path("paper/figure.toml").write_text("title = 'Ours'\n[[edit]]\nmatch = 'x'\nname = 'Pixels'")
    monkeypatch.chdir("paper")
    assert report("--out", "out").exit_code == 0
    assert ">Pixels<" in text("out/mlp.svg") and ">Ours<" in text("out/mlp.svg")
    Path("figure.toml").write_text("[[edit]]\nmatch = 'gone'")
    result = report("--out", "out")
    assert result.exit_code and "figure.toml, edit 1: 'gone' matches nothing" in result.output
