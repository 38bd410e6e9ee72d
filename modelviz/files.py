"""Paths as users type them, and writing files whole or not at all."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from modelviz.errors import ModelvizError


def real_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def is_same_file(first: str, second: str) -> bool:
    """Whether two paths name one file, also through links or where case does not count."""
    one, other = real_path(first), real_path(second)
    return one == other or (one.exists() and other.exists() and one.samefile(other))


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Writes one file. Whatever goes wrong, an earlier file at `path` stays as it was."""
    write_together({path: data})


def write_together(files: Mapping[Any, bytes]) -> None:
    """Writes every file, by path, or else leaves them all as they were.

    All are first written under scratch names, where a full disk shows. Then they take their places.
    """
    staged: dict[Path, Path] = {}
    with ExitStack() as cleanup, ExitStack() as rollback:
        for path, data in files.items():
            with _naming(path):
                target = real_path(path)
                if target.is_fifo() or target.is_char_device():  # Replacing it would destroy it.
                    target.write_bytes(data)
                    continue
                target.parent.mkdir(parents=True, exist_ok=True)
                staged[path] = _scratch_beside(target, cleanup)
                staged[path].write_bytes(data)
                if target.is_file():
                    staged[path].chmod(stat.S_IMODE(target.stat().st_mode))
        for position, (path, scratch) in enumerate(staged.items(), 1):
            with _naming(path):
                target = real_path(path)
                if not target.exists():
                    rollback.callback(target.unlink, missing_ok=True)
                elif position < len(staged) and target.is_file():
                    earlier = target.replace(_scratch_beside(target, cleanup))
                    rollback.callback(earlier.replace, target)
                scratch.replace(target)
        rollback.pop_all()


def _scratch_beside(target: Path, cleanup: ExitStack) -> Path:
    scratch = target.with_name(f".modelviz-{os.urandom(6).hex()}")
    cleanup.callback(scratch.unlink, missing_ok=True)
    return scratch


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelvizError(
            f"Cannot write {os.fspath(path)}: {error.strerror}. Fix that, or choose another path."
        ) from error
