"""From a figure's keys in a page to its diagram."""

import contextlib
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from modelviz.diagram import Diagram, load
from modelviz.drawing_keys import DrawingKeys, checked_keys, view_keywords
from modelviz.errors import ModelvizError


class _FigureKeys(DrawingKeys):
    target: str | None = None
    cache: bool | None = None


def diagram_for(table: dict[str, Any], folder: Path) -> Diagram:
    """Returns the diagram that a figure's keys describe. Their paths are relative to `folder`."""
    with contextlib.chdir(folder):
        values = checked_keys(table, _FigureKeys)
    if not values.get("target", "").strip():
        raise ModelvizError('it has no target. Add one, such as target = "model.py:fn".')
    request = [values["target"], values.get("inputs", ()), values.get("groups", ())]
    return _traced([*request, values.get("cache", True)], folder).view(**view_keywords(values))


def _traced(request: list[Any], folder: Path) -> Diagram:
    """Traces in a new process, given the arguments of `trace_target`.

    The builder may have imported the model's code already, for its docstrings or in an earlier
    build, and would then trace the old code.
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with tempfile.TemporaryDirectory(prefix="modelviz-") as scratch:
        file = Path(scratch, "trace.json")
        command = [sys.executable, "-m", "modelviz.docs.worker", json.dumps(request), str(file)]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            raise ModelvizError(
                f"cannot trace {request[0]}.\n{said or f'Status {done.returncode}'}"
            )
        return load(file)


def stem_for(picture: bytes) -> str:
    """Returns a file name made from the picture's hash, so that no browser shows an old one."""
    return f"modelviz-{hashlib.sha256(picture).hexdigest()[:16]}"
