"""Keeps traces on disk, so that a second look at a model imports no framework.

An entry is named after what was asked for. It is used only if its checksum is right, which covers
the trace, the installed packages and the model's config; and if each file that the run imported or
read is as it was. Anything else is a miss, and the next trace replaces the entry.
"""

import contextlib
import functools
import hashlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from modelviz.capture.sources import is_installed, library_of
from modelviz.diagram import Diagram, load
from modelviz.errors import ModelvizError
from modelviz.files import write_together
from modelviz.targets.file_changes import FileReads

FOLDER_VARIABLE = "MODELVIZ_CACHE"
_SETTINGS = (
    "MODELVIZ_MEMORY",
    "KERAS",
    "JAX",
    "FLAX",
    "TORCH",
    "TRANSFORMERS",
    "DIFFUSERS",
    "TIMM",
)
"""The starts of the environment variables that may change what a framework computes."""
_NAME_DIGITS = 32
"""Of an entry's name. 128 bits do not collide, and keep its path short."""
_LARGEST_HASHED = 1 << 24
"""Bytes. A larger file is data or weights, and counts as changed once it has been touched."""


def cached(request: Any, config: Any, trace: Callable[[], Diagram]) -> Diagram:
    """Returns the stored diagram for this request and config, or calls `trace` and stores that."""
    name = _digest(json.dumps([request, sys.executable, _settings()]).encode())[:_NAME_DIGITS]
    file = _folder() / f"{name}.json"
    record, state = file.with_suffix(".seal"), [config, sys.version, _packages()]
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError, ModelvizError):
        checksum, sources = json.loads(record.read_bytes())
        if checksum == _checksum(state, sources, file.read_bytes()) and all(
            map(_is_unchanged, sources)
        ):
            return load(file)
    start, reads = time.time_ns(), _file_reads()
    reads.start()
    try:
        diagram = trace()
    finally:
        paths = {*reads.stop(keeps_earlier=False)}
    with contextlib.suppress(OSError, ModelvizError):  # A cache that cannot be written is no error.
        sources = [[path, _stamp(path), _content(path)] for path in sorted(paths | _imported())]
        if all(not stamp or stamp[-1] <= start for _, stamp, _ in sources):
            data = diagram.to_bytes("json")
            manifest = json.dumps([_checksum(state, sources, data), sources])
            write_together({file: data, record: manifest.encode()})
    return diagram


@functools.cache
def _file_reads() -> FileReads:
    """Returns the process's one recorder of reads, since an audit hook cannot be removed."""
    reads = FileReads()

    def on_audit_event(event: str, args: tuple[Any, ...]) -> None:
        """Filters the 100,000 events of a framework's import. A method is thrice as slow."""
        if event == "os.rename" or (event == "open" and not _is_surely_installed(str(args[0]))):
            reads.on_audit_event(event, args)

    sys.addaudithook(on_audit_event)
    return reads


def _is_surely_installed(path: str) -> bool:
    return is_installed(path) and os.pardir not in path


def _folder() -> Path:
    import platformdirs

    return Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_path("modelviz"))


def _settings() -> list[tuple[str, str]]:
    return sorted(pair for pair in os.environ.items() if pair[0].startswith(_SETTINGS))


def _packages() -> list[str]:
    """Returns the names of the installed packages' dist-info folders, which have their versions."""
    names = (name for folder in sys.path if os.path.isdir(folder) for name in os.listdir(folder))
    return sorted({name for name in names if name.endswith(".dist-info")})


def _imported() -> set[str]:
    """Returns the imported files, but Python's own. People edit installed libraries too."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    paths = (file for file in files if isinstance(file, str) and os.path.isabs(file))
    return {path for path in paths if library_of(path) != "python"}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _checksum(state: Any, sources: Any, trace: bytes) -> str:
    return _digest(json.dumps([state, sources]).encode() + trace)


def _stamp(path: str) -> list[int]:
    """Returns a file's size, its mtime and its ctime, which no program can set; or [] if it is
    gone."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _content(path: str) -> str:
    """Returns a file's digest, or "" if it is missing or too large to hash."""
    if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_HASHED:
        return ""
    with open(path, "rb", buffering=0) as file:
        return _digest(file.read())


def _is_unchanged(source: list[Any]) -> bool:
    """Whether a file has its recorded stamp or, as after a new checkout, at least its content."""
    path, stamp, content = source
    return _stamp(path) == stamp or (bool(content) and _content(path) == content)
