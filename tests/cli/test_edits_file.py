"""The edits file: as people write it, its errors, its place among the options, and the starter."""

import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from drawn import texts
from small_diagrams import with_panels

import modelviz
from modelviz.cli.main import main

CLEAN = '[[edit]]\nmatch = "x"\nname = "Größe <b>"\ncolor = "#ffd700"\n'


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    with_panels().save(file := tmp_path_factory.mktemp("trace") / "net.json")
    return str(file)


@pytest.fixture
def render(trace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def render(edits, *words):
        if edits is not None:
            Path("figure.toml").write_bytes(edits.encode())
            words = "--edits", "figure.toml", *words
        return CliRunner().invoke(main, ["render", trace, *words])

    return render


def svg():
    return Path("net.svg").read_text("utf-8")


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("[[edit]]", "[edit]"),
        CLEAN.replace("match", "Match").replace("color", "colour"),
        CLEAN.replace('"x"', '[" x "]').replace("#ffd700", " GOLD"),
    ],
)
def test_a_file_as_people_write_it(render, typed):
    assert render(CLEAN).exit_code == 0
    clean = svg()
    assert "Größe <b>" in texts(clean)
    assert render(typed).exit_code == 0 and svg() == clean


@pytest.mark.parametrize(
    "edits, message",
    [
        ("titel = 'a'", "figure.toml: there is no key 'titel'. Did you mean 'title'?"),
        ("page = 'A9'", "figure.toml: There is no page 'A9'"),
        ("[[edits]]\nmatch = 'x'", "Did you mean 'edit'?"),
        (CLEAN + CLEAN + "hid = true", "figure.toml, edit 2: there is no key 'hid'. Did you mean"),
        ("[[edit]]\nmtch = 'x'", "edit 1: there is no key 'mtch'. Did you mean 'match'?"),
        ("[[edit]]\nname = 'a'", "edit 1: match is missing"),
        ("[[edit]]\nmatch = []", "edit 1: match is empty"),
        (CLEAN + "page = 'column'", "page belongs to the whole figure. Move it above"),
        (CLEAN + "show = 'open'", "show is 'open'. "),
        (CLEAN + "hide = 'yes'", "hide is 'yes'. Give true or false."),
        (CLEAN.replace("#ffd700", "glod"), "Did you mean 'gold'"),
        (CLEAN + f"note = '{'a' * 301}'", "at most 300 characters"),
        ("[[group]]\nmatch = 'x'", "group 1: it has no name"),
        ("[[edit]]\nmatch = 'nowhere'", "figure.toml, edit 1: 'nowhere' matches nothing. "),
        ("expand = 'nowhere'", "figure.toml: --expand 'nowhere' matches no module. "),
        ("focus = 'nowhere'", "figure.toml: --focus 'nowhere' matches no module. "),
        ("[[edit]]\nmatch = x", "figure.toml is not UTF-8 TOML"),
        (CLEAN * 1001, "the limit is 1,000"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_is_named_and_nothing_is_written(render, edits, message):
    result = render(edits)
    assert result.exit_code == 2 and message in result.stderr
    assert not Path("net.svg").exists()


def test_a_wrong_flag_is_not_blamed_on_the_file(render):
    assert "Error: --expand 'nowhere'" in render(CLEAN, "--expand", "nowhere").stderr


def test_the_command_line_overrules_the_files_options(render):
    edits = "title = 'Mine'\ntheme = 'dark'\nshapes = false\n"
    render(edits)
    assert texts(svg())[0] == "Mine" and "#ffffff" not in svg() and "[" not in "".join(texts(svg()))
    render(edits, "--theme", "light", "--shapes", "--no-title")
    assert "Mine" not in texts(svg()) and "#ffffff" in svg() and "[" in "".join(texts(svg()))


def test_a_theme_is_found_beside_the_file(trace, tmp_path):
    (tmp_path / "mine.toml").write_text('text = "#123456"')
    (tmp_path / "figure.toml").write_text('theme = "mine.toml"')
    diagram = modelviz.load(trace).view(edits=tmp_path / "figure.toml")
    assert "#123456" in diagram.to_svg() and "#123456" in diagram.view(edits=None).to_svg()


def test_a_starter_changes_nothing_and_never_replaces_a_file(render, trace):
    assert render(None, "--out", "figure.toml", "--out", "net.svg").exit_code == 0
    starter, plain = Path("figure.toml").read_text("utf-8"), svg()
    assert '# match = "x"' in starter
    assert render(starter).exit_code == 0 and svg() == plain
    result = render(CLEAN, "--out", "figure.toml", "--out", "other.svg")
    assert result.exit_code == 2 and "never replaced" in result.stderr
    with pytest.raises(modelviz.ModelvizError, match="never replaced"):
        modelviz.load(trace).save("figure.toml")
    assert Path("figure.toml").read_text("utf-8") == CLEAN and not Path("other.svg").exists()


def test_a_diff_takes_none(trace):
    with pytest.raises(modelviz.ModelvizError, match="could hide a change"):
        modelviz.diff(trace, trace).view(edits={"edit": {"match": "x", "hide": True}})


def test_no_framework_is_imported(trace, tmp_path):
    (tmp_path / "figure.toml").write_text(CLEAN, "utf-8")
    command = [sys.executable, "-X", "importtime", "-m", "modelviz", "render", trace]
    done = subprocess.run([*command, "--edits", "figure.toml"], cwd=tmp_path, capture_output=True)
    imported = {line.rpartition(b"|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and b"click" in imported
    assert imported.isdisjoint({b"jax", b"torch", b"numpy", b"haiku"})
