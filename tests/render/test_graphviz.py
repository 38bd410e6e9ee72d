"""Which Graphviz runs, and that it never outlives the command."""

import os
import shutil
import signal
import subprocess
import sys
import time

import msgspec
import pytest
from drawn import texts
from random_graphs import random_graph
from small_diagrams import named

import modelviz
from modelviz.capture.builder import Builder
from modelviz.layout.font_widths import Widths, read_widths
from modelviz.layout.placing import across, wheel_dot
from modelviz.layout.placing.run_graphviz import running_graphviz, widths_read_ahead

DOT = shutil.which("dot")
needs_dot = pytest.mark.skipif(not DOT, reason="there is no dot on PATH")


def branching():
    """A figure that cannot be drawn without Graphviz."""
    return modelviz.Diagram(random_graph(1)).view(ops=True)


@pytest.fixture
def bundled(tmp_path, monkeypatch):
    """Puts this code in the place of pygraphviz, for the child process only."""

    def install(code):
        (tmp_path / "library").mkdir()
        (tmp_path / "library" / "pygraphviz.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "library"))

    return install


@pytest.fixture
def no_bundled(bundled):
    bundled("raise ImportError('libglib-2.0.so.0: no such file')")


@pytest.fixture
def fake_dot(monkeypatch, tmp_path):
    def install(script):
        program = tmp_path / "bin" / "dot"
        program.parent.mkdir()
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")

    return install


def test_the_bundled_graphviz_is_preferred_to_the_systems(fake_dot, tmp_path):
    expected = branching().to_svg()
    fake_dot(f"touch {tmp_path}/ran; echo 'There is no layout engine support for dot' >&2; exit 1")
    assert branching().to_svg() == expected
    assert not (tmp_path / "ran").exists()


@needs_dot
def test_the_systems_stands_in_even_if_it_prints_a_greeting(fake_dot, tmp_path, request):
    expected = texts(branching().to_svg())
    request.getfixturevalue("no_bundled")
    fake_dot(f'touch {tmp_path}/ran; echo "Welcome to the cluster"; exec {DOT} "$@"')
    assert texts(branching().to_svg()) == expected
    assert (tmp_path / "ran").exists()


def test_a_crash_is_told_and_leaves_the_earlier_file(bundled, tmp_path):
    bundled("import os; os.kill(os.getpid(), 9)")
    (tmp_path / "net.svg").write_text("earlier")
    with pytest.raises(modelviz.ModelvizError, match="killed by signal 9"):
        branching().save(tmp_path / "net.svg")
    assert (tmp_path / "net.svg").read_text() == "earlier"


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def is_gone(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return not status.strip() or status.strip().startswith("Z")


def test_a_hanging_dot_is_ended_and_the_view_refused(no_bundled, fake_dot, tmp_path, monkeypatch):
    fake_dot(f"sleep 600 & echo $! >> {tmp_path}/pids; wait")
    monkeypatch.setenv("MODELVIZ_LAYOUT_SECONDS", "2")
    with pytest.raises(modelviz.ModelvizError, match=r"(?s)not finish in 2 s.*Leave out --ops"):
        branching().to_svg()
    assert wait_until(lambda: all(map(is_gone, (tmp_path / "pids").read_text().split())))


# A shell that starts the tests in the background, or under nohup, makes them ignore signals.
INTERRUPTIBLE = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
import modelviz.__main__
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_ctrl_c_or_a_closed_terminal_ends_the_layout(no_bundled, fake_dot, tmp_path, stop):
    pids = tmp_path / "pids"
    fake_dot(f"read graph; sleep 600 & echo $! > {pids}; wait")
    branching().save(tmp_path / "net.json")
    (tmp_path / "net.svg").write_text("earlier")
    process = subprocess.Popen(
        [sys.executable, "-c", INTERRUPTIBLE, "render", "net.json", "--ops"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
    )
    assert wait_until(lambda: pids.exists() and pids.read_text().strip())
    process.send_signal(stop)
    assert process.communicate(timeout=60)[1] == b"Interrupted.\n"
    assert process.returncode == 130
    assert wait_until(lambda: is_gone(pids.read_text().strip()))
    assert (tmp_path / "net.svg").read_text() == "earlier"


def test_too_many_boxes_are_refused_without_running_graphviz(bundled):
    bundled("raise SystemExit(1)")
    builder = Builder("wide")
    for i in range(6001):
        builder.node(builder.root, f"x{i}", kind="input")
    with pytest.raises(modelviz.ModelvizError, match=r"(?s)6,001 boxes.*limit is 6,000.*--focus"):
        modelviz.Diagram(builder.finish()).view(ops=True).to_svg()


def test_a_layout_that_nobody_waits_for_ends_by_itself(bundled):
    bundled("import time\ndef AGraph(string): time.sleep(600)")
    command = [sys.executable, wheel_dot.__file__, "1"]
    assert subprocess.run(command, input=b"digraph {}\n", timeout=60).returncode == -signal.SIGALRM


def test_a_graphviz_that_was_asked_nothing_ends_when_its_input_closes():
    """So an interrupt that comes while it starts, before we can kill it, leaves nothing running."""
    command = [sys.executable, wheel_dot.__file__, "600"]
    assert subprocess.run(command, input=b"", timeout=60).returncode == 0


def test_without_any_graphviz_the_message_says_what_to_install(no_bundled, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(modelviz.ModelvizError, match=r"(?s)libglib-2.0.so.0.*apt install graphviz"):
        branching().to_svg()
    assert named("net").to_dot().startswith("digraph")


@needs_dot
def test_figures_within_one_block_share_a_process(no_bundled, fake_dot, tmp_path):
    fake_dot(f"echo $$ >> {tmp_path}/pids; exec {DOT} -Tplain")
    with running_graphviz():
        assert branching().to_svg() == branching().to_svg()
        [pid] = (tmp_path / "pids").read_text().split()
        assert not is_gone(pid)
    assert is_gone(pid)


def test_widths_that_the_process_reads_ahead_are_the_fonts_own():
    with running_graphviz(reads_fonts=True):
        assert wait_until(widths_read_ahead)
        assert msgspec.json.decode(widths_read_ahead(), type=tuple[Widths, Widths]) == read_widths()
        assert branching().to_svg()
    assert not widths_read_ahead()


@needs_dot
def test_the_systems_stands_in_after_the_fonts_were_read(no_bundled):
    with running_graphviz(reads_fonts=True):
        assert texts(branching().to_svg())


@pytest.mark.parametrize("seed", range(8))
def test_a_straight_column_lies_as_graphviz_would_have_it(seed, monkeypatch):
    expected = modelviz.Diagram(random_graph(seed)).to_svg()
    monkeypatch.setattr(across, "_is_one_straight_line", lambda *_: False)
    assert modelviz.Diagram(random_graph(seed)).to_svg() == expected


def test_a_straight_model_does_not_wait_for_graphviz(bundled):
    bundled("import time; time.sleep(600)")
    assert named("net").to_svg().endswith("</svg>\n")
