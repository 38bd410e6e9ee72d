"""Real Sphinx and MkDocs builds. The model notes each time that it runs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from manual import ROOT, blocks

[CONF], [DIRECTIVE], [MKDOCS_YML], [FENCE] = (
    blocks(ROOT / "docs" / "documentation.md", language)
    for language in ("py", "rst", "yaml", "markdown")
)
MODEL = """
import jax.numpy as jnp, sizes
open(__file__ + ".runs", "a").write(".")
class Net:
    def __init__(self, width): self.width = width + sizes.EXTRA
    def __call__(self, x, training): return jnp.tanh(x @ jnp.ones((784, self.width)))
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    Path("docs/guide").mkdir(parents=True)
    Path("model.py").write_text(MODEL)
    Path("sizes.py").write_text("EXTRA = 0")


def runs():
    return len(Path("model.py.runs").read_text())


def build(*words, status=0):
    done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def pictures(page):
    sources = re.findall(r'<img [^>]*src="([^"]*modelviz[^"]*)"', Path(page).read_text("utf-8"))
    return [(Path(page).parent / source).read_text("utf-8") for source in sources]


def sphinx(text, builder="html", *words, status=0):
    conf = f"import sys; sys.path.append('..'); import sizes\n{CONF}"
    pages = {"conf.py": conf, "index.rst": "Top\n===\n\n.. toctree::\n\n   guide/net\n"}
    for name, content in (pages | {"guide/net.rst": f"Net\n===\n\n{text}"}).items():
        if not (file := Path("docs", name)).exists() or file.read_text() != content:
            file.write_text(content)
    return build("sphinx", "-b", builder, *words, "docs", builder, status=status)


def mkdocs(text, status=0):
    Path("mkdocs.yml").write_text(f"site_name: Net\n{MKDOCS_YML}markdown_extensions: [admonition]")
    Path("docs/guide/net.md").write_text(text)
    return build("mkdocs", "build", *["--strict"] * (not status), status=status)


def test_sphinx_draws_once_and_again_when_an_import_changes():
    text = f"{DIRECTIVE}\nSee :ref:`fig-net`.\n"
    sphinx(text, "html", "-W")
    [picture] = pictures("html/guide/net.html")
    assert "[8, 64]" in picture and "Our model." in Path("html/guide/net.html").read_text("utf-8")
    sphinx(text, "latex", "-W")
    [pdf] = Path("latex").glob("modelviz-*.pdf")
    assert pdf.stem in next(Path("latex").glob("*.tex")).read_text("utf-8") and runs() == 1
    Path("sizes.py").write_text("EXTRA = 1")
    sphinx(text, "html", "-W")
    assert "[8, 65]" in pictures("html/guide/net.html")[0] and runs() == 2


def test_sphinx_tells_every_error_and_fails_until_it_is_mended():
    wrong = [DIRECTIVE.replace("784", "783"), ".. modelviz:: a.json\n   :depth: two\n"]
    said = sphinx("\n".join([*wrong, ".. modelviz:: a.json\n   :dept: 2\n"]), status=1)
    assert re.search(r"net\.rst:4: ERROR: modelviz: cannot trace .*\(783,\)", said, re.DOTALL)
    assert "depth is 'two'. Give a whole number" in said
    assert "no key 'dept'. Did you mean 'depth'?" in said
    sphinx(".. modelviz:: a.json\n   :dept: 2\n", status=1)
    sphinx("No figure.")


def test_mkdocs_draws_once_and_again_when_an_import_changes():
    nested = "".join(f"    {line}\n" for line in FENCE.replace("legend = true", "").splitlines())
    text = f"Before\n{FENCE}\n!!! note\n{nested}\n````markdown\n```modelviz\nquoted\n```\n````\n"
    mkdocs(text)
    page = Path("site/guide/net/index.html")
    first, second = pictures(page)
    assert "[8, 64]" in first and first != second and runs() == 1
    assert re.search(r'admonition note">(?:(?!</div).)*<img', page.read_text("utf-8"), re.DOTALL)
    assert "```modelviz\nquoted" in page.read_text("utf-8")
    Path("sizes.py").write_text("EXTRA = 1")
    mkdocs(FENCE)
    assert "[8, 65]" in pictures(page)[0] and runs() == 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('target = "gone.py:fn"', "There is no file gone.py"),
        ('target = "model.py:Net"\npag = "column"', "Did you mean 'page'"),
        ("target: model.py:Net", "is not TOML"),
        ("", "has no target"),
    ],
)
def test_mkdocs_fails_on_an_error(body, message):
    said = mkdocs(f"```modelviz\n{body}\n```", status=1)
    assert "A modelviz fence in guide/net.md" in said and message in said
    assert "Traceback" not in said
