"""`render --watch` and `render --open`."""

import queue
import signal
import subprocess
import sys
import threading
import webbrowser

import pytest
from browser import chromium
from click.testing import CliRunner

from modelviz.cli.main import main

MODEL = """
import json, pathlib
import jax.numpy as jnp
import layers

def fn(x):
    width = json.loads(pathlib.Path("config.json").read_text())["width"]
    with open("calls.log", "a") as log:
        log.write("called")
    pathlib.Path("calls.log").read_text()
    return layers.last(x @ jnp.ones((4, width)))
"""


def layers(op):
    return f"import jax.numpy as jnp\nlast = jnp.{op}\n"


class Watcher:
    def __init__(self, folder, target, *more):
        command = [sys.executable, "-m", "modelviz", "render", target, "-i", "f32[2,4]", "--watch"]
        command += more
        self.process = subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)
        self.lines = queue.Queue()
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self):
        for line in self.process.stderr:
            self.lines.put(line)
        self.lines.put(None)

    def round(self):
        """What it says until it waits again."""
        said = ""
        while "Watching" not in said:
            line = self.lines.get(timeout=120)
            assert line is not None, f"It ended: {said}"
            said += line
        return said

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.reader.join()
        self.process.stderr.close()
        self.process.wait()


def test_it_follows_edits_and_outlives_errors(tmp_path, monkeypatch):
    (library := tmp_path / "library").mkdir()
    (work := tmp_path / "work").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(library))
    model, helper, config = work / "model.py", library / "layers.py", work / "config.json"
    model.write_text(MODEL)
    helper.write_text(layers("sin"))
    config.write_text('{"width": 7}')
    picture = (work / "net.svg").read_text

    with Watcher(work, "model.py:fn") as watcher:
        assert "Watching 3 files" in watcher.round()
        assert ">sin<" in picture() and "[2,7]" in picture()

        for op in ("cos", "tan"):  # Of equal size, and in quick succession.
            helper.write_text(layers(op))
            assert "layers.py changed" in watcher.round()
            assert f">{op}<" in picture() and ">sin<" not in picture()

        config.write_text('{"width": 9}')
        assert "config.json changed" in watcher.round()
        assert "[2,9]" in picture()

        good = picture()
        model.write_text("def fn(x:")
        assert "SyntaxError" in watcher.round()
        assert picture() == good

        model.write_text(MODEL.replace("(4, width)", "(5, width)"))
        assert "up to the failure" in watcher.round()
        assert "✗" in picture()

        model.write_text("from later import last\ndef fn(x): return last(x)")
        assert "No module named 'later'" in watcher.round()
        (work / "later.py").write_text(layers("tanh"))
        assert "Wrote net.svg" in watcher.round()
        assert ">tanh<" in picture()

        watcher.process.send_signal(signal.SIGTERM)
        assert watcher.process.wait(timeout=60) == 130


def test_edits_are_followed_without_a_new_trace_and_open_pages_reload(tmp_path, monkeypatch):
    monkeypatch.setenv("BROWSER", f"{sys.executable} -c pass %s")
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "layers.py").write_text(layers("sin"))
    (tmp_path / "config.json").write_text('{"width": 7}')
    (edits := tmp_path / "figure.toml").write_text('[[edit]]\nmatch = "sin"\nname = "First"')
    before = {path.name for path in tmp_path.iterdir()}
    options = "--edits", "figure.toml", "-o", "my net.svg", "-o", "net.html", "--open"

    with Watcher(tmp_path, "model.py:fn", *options) as watcher, chromium() as browser:
        assert "Watching 4 files" in watcher.round()
        calls = (tmp_path / "calls.log").read_text()
        explorer, picture = browser.new_page(), browser.new_page()
        explorer.goto((tmp_path / "net.html").as_uri())
        picture.goto((tmp_path / ".my net.svg.watch.html").as_uri())
        width = picture.evaluate("document.images[0].naturalWidth")

        edits.write_text('[[edit]]\nmatch = "sine"')
        assert "figure.toml, edit 1: 'sine' matches nothing" in watcher.round()
        for page in (explorer, picture):
            page.get_by_role("alert").get_by_text("'sine' matches nothing").wait_for(timeout=60_000)
        edits.write_text('[[edit]]\nmatch = "sin"\nname = "A second, much longer name"')
        assert "Wrote my net.svg, net.html" in watcher.round()
        explorer.locator("#sheet text", has_text="A second").wait_for(timeout=60_000)
        picture.wait_for_function(f"document.images[0]?.naturalWidth > {width}", timeout=60_000)
        assert explorer.is_hidden("#watch-error") and picture.is_hidden("#watch-error")
        assert (tmp_path / "calls.log").read_text() == calls

        watcher.process.send_signal(signal.SIGTERM)  # A job in the background ignores Ctrl-C.
        watcher.process.wait(timeout=60)
    assert {p.name for p in tmp_path.iterdir()} - before == {"my net.svg", "net.html", "calls.log"}
    assert "watch.js" not in (tmp_path / "net.html").read_text("utf-8")


def test_a_missing_target_is_not_watched(tmp_path):
    command = [sys.executable, "-m", "modelviz", "render", "nowhere.py:fn", "--watch"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2
    assert "There is no file nowhere.py" in result.stderr


@pytest.fixture
def render(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text("def fn(x): return x * x")
    return lambda *more: CliRunner().invoke(main, ["render", "model.py:fn", "-i", "f32[2]", *more])


def test_open_shows_the_first_file_that_a_browser_can(render, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", lambda url: not opened.append(url))
    assert render("-o", "net.json", "-o", "my net.html", "-o", "net.svg", "--open").exit_code == 0
    assert opened == [(tmp_path / "my net.html").resolve().as_uri()]


def test_without_a_browser_the_file_is_still_written(render, tmp_path, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda url: False)
    result = render("--open")
    assert result.exit_code == 0 and (tmp_path / "net.svg").exists()
    assert "No browser could open net.svg" in result.stderr


@pytest.mark.parametrize(
    "options", [("--open", "-o", "-"), ("--open", "-o", "net.json"), ("--watch", "-o", "-")]
)
def test_options_that_cannot_work_are_refused(render, options):
    result = render(*options)
    assert result.exit_code == 2
    assert f"Error: {options[0]}" in result.stderr and "--out" in result.stderr
