"""Makes a page that is open in a browser follow `render --watch`, with no server.

A page from a file may not read other files, but it may run them. So each drawing writes its number
into a small script beside the outputs, which the page runs again and again.
An error is written there too.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from modelviz.errors import ModelvizError
from modelviz.files import real_path, write_together
from modelviz.templating import render

_OWN_SCRIPTS = b"script-src 'unsafe-inline'"


class Reloader:
    def __init__(self, formats: dict[str, str], shown: str | None) -> None:
        """Takes each output's format, by path, and the output that `--open` shows, if any."""
        self._pages = [out for out, format in formats.items() if format == "html"]
        self._picture = shown if shown not in self._pages else None
        self._plain: dict[str, bytes] = {}
        self._helpers: set[Path] = set()

    def page_for(self, out: str) -> Path:
        """Returns the file that a browser opens to show this output."""
        return _beside(out, "html") if out == self._picture else real_path(out)

    def with_helpers(self, files: dict[str, bytes]) -> dict[str | Path, bytes]:
        """Returns the files to write: the outputs, with a reloading script added to each page, and
        the hidden files that this script polls."""
        stamp, found = time.time_ns() // 1000, dict[str | Path, bytes](files.items())
        self._plain = {out: files[out] for out in self._pages}
        for out in [*self._pages, *filter(None, [self._picture])]:
            values = {"stamp": stamp, "script": quote(_beside(out, "js").name)}
            if out == self._picture:
                name = real_path(out).name
                page = render("watch/picture.html", **values, name=name, source=quote(name))
                found[_beside(out, "html")] = page.encode()
            else:
                allowed = files[out].replace(_OWN_SCRIPTS, _OWN_SCRIPTS + b" 'self' file:", 1)
                found[out] = allowed + render("watch/reload.html", **values).encode()
            found[_beside(out, "js")] = f"modelvizDrew({stamp});\n".encode()
        self._helpers.update(path for path in found if isinstance(path, Path))
        return found

    def show_error(self, message: str) -> None:
        """Makes open pages show the message over their drawing, until the next one is made."""
        script = f"modelvizFailed({json.dumps(message)});\n".encode()
        with suppress(ModelvizError):  # The terminal has the error, if it is about writing.
            write_together({path: script for path in self._helpers if path.suffix == ".js"})

    @contextmanager
    def cleaned_up(self) -> Iterator[None]:
        """Deletes the hidden files, and takes the script out of each page, when the block ends."""
        try:
            yield
        finally:
            for path in self._helpers:
                path.unlink(missing_ok=True)
            write_together(self._plain)


def _beside(out: str, suffix: str) -> Path:
    path = real_path(out)
    return path.with_name(f".{path.name}.watch.{suffix}")
