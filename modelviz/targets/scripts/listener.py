"""The part of `modelviz run` that lives in the script's process. `launch.py` has the other.

They talk through files in a folder. Little is imported before the model is found, so that the
script still gets to set up NumPy and its framework.
"""

import atexit
import json
import os
import sys
import time
import traceback
from enum import StrEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from modelviz.capture.scripts.call_finder import CallFinder
from modelviz.capture.sources import is_installed

if TYPE_CHECKING:
    from modelviz.capture.request import Request

FOLDER_VARIABLE = "MODELVIZ_RUN"
JOB, NOTES, TRACE, RESULT, _CLAIM = "job.json", "notes", "trace.json", "result.json", "claim"
_WRITING = os.O_WRONLY | os.O_RDWR
_MOST_WAIT_SECONDS = 30
"""Seconds to wait for the end, which only fails to come if modelviz itself has been killed."""
POLL_SECONDS = 0.05


class Event(StrEnum):
    READ = auto()
    WROTE = auto()
    RAISED = auto()
    PASSED_OVER = auto()
    TRACING = auto()


class Note(NamedTuple):
    """A line of the file `NOTES`, which all the script's processes add to."""

    event: Event
    subject: str
    """A path, an error's text, or the name of a call."""
    reason: str = ""


class Result(NamedTuple):
    """Why the script was stopped. With neither a call nor an error, it began to train."""

    took: str = ""
    source: str = ""
    error: str = ""


def watch() -> None:
    """Starts to look for the model's call, if `modelviz run` has started this process."""
    folder = Path(os.environ.get(FOLDER_VARIABLE, os.devnull))
    if (folder / JOB).is_file():
        _Listener(folder).start()


class _Listener:
    def __init__(self, folder: Path) -> None:
        self._folder, self._job = folder, json.loads((folder / JOB).read_bytes())
        self._finder = CallFinder(self, self._job["model"], self._job["step"])
        self._noted: set[str] = set()
        self._has_claimed = False

    def start(self) -> None:
        if self._job["notes_reads"]:
            sys.addaudithook(self._on_audit_event)
        atexit.register(self._at_exit)
        self._finder.start()

    def _on_audit_event(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(args[0], str | Path):
            path = os.path.abspath(args[0])
            if not (is_installed(path) or path.startswith(str(self._folder))):
                self._note(Event.WROTE if args[2] & _WRITING else Event.READ, path)

    def _at_exit(self) -> None:
        if error := getattr(sys, "last_value", None):
            self._note(Event.RAISED, "".join(traceback.format_exception_only(error)).strip())
        self._finder.finish()

    def _note(self, event: Event, subject: str, reason: str = "") -> None:
        line = json.dumps(Note(event, subject, reason))
        if line not in self._noted and self._folder.is_dir():
            self._noted.add(line)
            with open(self._folder / NOTES, "a") as notes:
                notes.write(f"{line}\n")

    def passed_over(self, name: str, reason: str) -> None:
        self._note(Event.PASSED_OVER, name, reason)

    def found(self, request: "Request", source: str) -> NoReturn:
        self._claim()
        self._note(Event.TRACING, request.title)
        try:
            from modelviz.targets.scripts.trace_call import trace_call

            diagram, error = trace_call(request, self._job["inputs"], self._job["groups"]), None
        except Exception as raised:
            from modelviz.diagram import partial_diagram

            diagram, error = partial_diagram(raised), raised  # type: ignore[assignment]
        if diagram:
            (self._folder / TRACE).write_bytes(diagram.to_bytes("json"))
        self._end(Result(request.title, source, self._explained(error) if error else ""))

    def trains(self, source: str) -> NoReturn:
        self._claim()
        self._end(Result(source=source))

    def failed(self, error: Exception) -> NoReturn:
        self._claim()
        self._end(Result(error=self._explained(error)))

    def _explained(self, error: Exception) -> str:
        from modelviz.errors import ModelvizError
        from modelviz.targets.failures import explained

        if isinstance(error, ModelvizError) and not self._job["debug"]:
            return str(error)
        return f"The call could not be traced.\n{explained(error, self._job['debug'])}"

    def _claim(self) -> None:
        """Makes this the process that answers, or halts it if another of the script's got here
        first."""
        try:
            (self._folder / _CLAIM).touch(exist_ok=self._has_claimed)
        except OSError:
            self._halt()
        self._has_claimed = True

    def _end(self, result: Result) -> NoReturn:
        (self._folder / _CLAIM).write_text(json.dumps(result))
        (self._folder / _CLAIM).replace(self._folder / RESULT)
        self._halt()

    def _halt(self) -> NoReturn:
        """Waits to be killed. An exception could be caught, or run a `finally` that saves the
        untrained model over a checkpoint; and an exit would let a launcher go on."""
        waited = 0.0
        while self._folder.is_dir() and waited < _MOST_WAIT_SECONDS:
            time.sleep(POLL_SECONDS)
            waited += POLL_SECONDS * (self._folder / RESULT).exists()
        os._exit(0)
