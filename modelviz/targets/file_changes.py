"""Which of the user's files a drawing read, and when one of them changes.

Python's audit events tell which files those are, so imported modules, configs and themes all count.
"""

import importlib.util
import os
import time
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

from modelviz.capture.sources import is_installed, library_of

_POLL_SECONDS = 0.2
"""Short enough to feel immediate, and long enough for an editor to finish saving."""
_NOT_THE_USERS = ("/proc/", "/sys/", "/dev/")

Stamp = tuple[int, int, int] | None
"""Changes when a file does. None if there is no such file."""


class FileReads:
    """Records which of the user's files are read and not written, with their stamps before that."""

    def __init__(self) -> None:
        self._stamps: dict[str, Stamp] = {}
        self._opened: dict[str, Stamp] | None = None
        self._written: set[str] = set()
        templates = str(resources.files("modelviz.templates"))  # Elsewhere in an editable install.
        self._ignored = (templates + os.sep, *_NOT_THE_USERS)

    def start(self) -> None:
        self._opened, self._written = {}, set()

    def on_audit_event(self, event: str, args: tuple[Any, ...]) -> None:
        if self._opened is None:
            return
        if event == "os.rename" and not isinstance(args[1], int):
            self._written.add(_absolute(args[1]))
        elif event == "open" and not isinstance(args[0], int):
            path = _source_of(_absolute(args[0]))
            if args[2] & (os.O_WRONLY | os.O_RDWR):
                self._written.add(path)
            elif not (path.startswith(self._ignored) or is_installed(path) or os.path.isdir(path)):
                self._opened.setdefault(path, _stamp(path))

    def stop(self, keeps_earlier: bool) -> dict[str, Stamp]:
        """Returns the files read since `start`. `keeps_earlier` adds those of the run before."""
        opened, self._opened = self._opened or {}, None
        earlier = {path: _stamp(path) for path in self._stamps if keeps_earlier}
        self._stamps = {
            path: stamp
            for path, stamp in (earlier | opened).items()
            if path not in self._written and not library_of(path)
        }
        return self._stamps


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))


def _source_of(path: str) -> str:
    try:
        return importlib.util.source_from_cache(path)
    except ValueError:  # It is no cached bytecode.
        return path


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def has_changed(stamps: dict[str, Stamp]) -> bool:
    return any(_stamp(path) != stamp for path, stamp in stamps.items())


def next_change(stamps: dict[str, Stamp], or_new_code: bool, announce: Callable[[], None]) -> str:
    """Waits for a file to change and then to rest, since editors save in steps. Returns its path.

    With `or_new_code`, a .py file beside a watched one counts too: it may be a missing import.
    No change is missed once `announce` has been called.
    """
    folders = {Path(path).parent for path in stamps if or_new_code and path.endswith(".py")}

    def now() -> dict[str, Stamp]:
        code = [str(path) for folder in folders for path in folder.glob("*.py")]
        return {path: _stamp(path) for path in (*stamps, *code)}

    last = first = now() | stamps
    announce()
    while True:
        time.sleep(_POLL_SECONDS)
        before, last = last, now()
        changed = [path for path, stamp in last.items() if stamp != first.get(path)]
        if changed and last == before:
            return changed[0]
