"""Runs Graphviz in a child process, with a time limit. One process answers many questions."""

import contextlib
import math
import os
import queue
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Self

from modelviz.errors import ModelvizError
from modelviz.layout.placing import wheel_dot

_DEFAULT_SECONDS = 20
_POINTS_AN_INCH = 72


class GraphvizMissing(ModelvizError):
    """There is no Graphviz that runs."""


class LayoutFailed(ModelvizError):
    """Graphviz crashed or ran out of time."""


def _commands(seconds: float) -> Iterator[list[str]]:
    """The Graphviz that is installed with modelviz, and tested with it; then the system's."""
    yield [sys.executable, "-P", wheel_dot.__file__, str(math.ceil(seconds) + 1)]
    from shutil import which

    if system := which("dot"):
        yield [system, "-Tplain"]


class Graphviz:
    """Use it in a `with` block, at whose end the process is ended."""

    def __init__(self, reads_fonts: bool = False) -> None:
        self._seconds = _time_limit()
        self._commands = _commands(self._seconds)
        self._command = next(self._commands) + [wheel_dot.FONTS] * reads_fonts
        self.first_lines: list[bytes] = []
        """What a process that `reads_fonts` has printed before any question."""
        self._process: subprocess.Popen[bytes] | None = None
        self._known: dict[str, dict[str, float]] = {}

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def x_positions(self, source: str) -> dict[str, float]:
        """Lays out a DOT graph. Returns the middle of each node, in points, by its name."""
        if source not in self._known:
            nodes = re.findall(r"^node (\w+) (\S+)", self._answer(source), re.MULTILINE)
            self._known[source] = {name: float(x) * _POINTS_AN_INCH for name, x in nodes}
        return self._known[source]

    def _answer(self, source: str) -> str:
        process = self._process or self._start()
        self._questions.put(source.encode())
        try:
            answer, is_whole = self._answers.get(timeout=self._seconds)
            if is_whole:
                return answer
            status = process.wait(timeout=self._seconds)
        except (queue.Empty, subprocess.TimeoutExpired):
            self._stop()
            raise LayoutFailed(f"Graphviz did not finish in {self._seconds:g} s") from None
        last_words = answer.strip().rpartition("\n")[2]
        self._stop()
        if status == wheel_dot.NO_LIBRARY and (other := next(self._commands, None)):
            self._command = other
            return self._answer(source)
        if status == wheel_dot.NO_LIBRARY:
            raise GraphvizMissing(
                "pygraphviz's Graphviz does not load, and there is no `dot` on PATH: "
                f"{last_words}\n"
                "Install Graphviz (apt install graphviz, brew install graphviz), or the libraries "
                "that pygraphviz needs (apt install libglib2.0-0 libx11-6 libxext6 libxrender1 "
                "libexpat1)."
            )
        how = f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"
        raise LayoutFailed(f"Graphviz {how}{': ' * bool(last_words)}{last_words}")

    def _start(self) -> "subprocess.Popen[bytes]":
        command, pipe = self._command, subprocess.PIPE
        try:
            process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, start_new_session=True
            )
        except OSError as error:
            message = f"Cannot run {command[0]}: {error.strerror}. Reinstall it."
            raise GraphvizMissing(message) from error
        self._questions: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[tuple[str, bool]] = queue.SimpleQueue()
        first_lines = self.first_lines if wheel_dot.FONTS in command else None
        arguments = process, self._questions, self._answers, first_lines
        threading.Thread(target=_converse, args=arguments, daemon=True).start()
        self._process = process
        return process

    def _stop(self) -> None:
        """Ends its children too: `dot` is often a script around the real program."""
        if process := self._process:
            self._process = None
            if sys.platform != "win32":
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()
            self._questions.put(b"")


_running: ContextVar[Graphviz | None] = ContextVar("graphviz", default=None)


@contextlib.contextmanager
def running_graphviz(reads_fonts: bool = False) -> Iterator[Graphviz]:
    """Starts the process, which loads while the caller prepares its first question.

    A block within another shares its process, and the outermost ends it.
    """
    if outer := _running.get():
        yield outer
        return
    with contextlib.ExitStack() as stack:
        graphviz = stack.enter_context(Graphviz(reads_fonts))
        stack.callback(_running.reset, _running.set(graphviz))
        yield graphviz


def widths_read_ahead() -> bytes:
    """The JSON of `read_widths`, if the running process has printed that by now."""
    graphviz = _running.get()
    lines = graphviz.first_lines if graphviz else []
    return next((line for line in lines if line[:2] + line.strip()[-2:] == b"[{}]"), b"")


def _converse(
    process: "subprocess.Popen[bytes]",
    questions: "queue.SimpleQueue[bytes]",
    answers: "queue.SimpleQueue[tuple[str, bool]]",
    first_lines: list[bytes] | None,
) -> None:
    """Runs in a thread, since reading a pipe has no time limit. An empty question ends it.

    Each answer says whether it is whole. If not, it is what the process printed as it ended.
    """
    assert process.stdin and process.stdout
    with contextlib.suppress(OSError), process.stdout, process.stdin:
        if first_lines is not None:
            first_lines.append(process.stdout.readline())
        while question := questions.get():
            with contextlib.suppress(OSError):  # If it has ended, its output says why.
                process.stdin.write(question)
                process.stdin.flush()
            lines = []
            while (line := process.stdout.readline()) and line.strip() != b"stop":
                lines.append(line)
            answers.put((b"".join(lines).decode(errors="replace"), bool(line)))


def _time_limit() -> float:
    text = os.environ.get("MODELVIZ_LAYOUT_SECONDS") or str(_DEFAULT_SECONDS)
    if not re.fullmatch(r"\s*[0-9]{1,6}(\.[0-9]*)?\s*", text):
        raise ModelvizError(f"MODELVIZ_LAYOUT_SECONDS is {text!r}. Set it to a number of seconds.")
    return float(text)
