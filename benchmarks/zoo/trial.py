"""Tries one model in a process of its own, within limits of time and memory."""

import os
import resource
import signal
import traceback
from pathlib import Path

from modelviz.api import trace_request
from modelviz.files import write_atomically

from .checks import bare_share, faults
from .facts import unconfirmed
from .libraries import Library, Transformers
from .own_failures import cause, own_failure, own_gap
from .results import Result, read

_PATIENCE = 10
"""A child that only waits is ended after so many times its limit of CPU time."""


def in_child(library: Library, blank: Result, folder: Path, seconds: int, memory: int) -> Result:
    """Saves and returns the result. The child is forked, so it need not import the library."""
    for suffix in ("json", "svg"):
        blank.file(folder, suffix).unlink(missing_ok=True)
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
            signal.alarm(_PATIENCE * seconds)
            examine(library, blank, folder)
            blank.save(folder)
        finally:
            os._exit(0)
    _, status, usage = os.wait4(child, 0)
    if blank.file(folder).exists():
        result = read(blank.file(folder))
    else:
        is_late = -os.waitstatus_to_exitcode(status) in (signal.SIGXCPU, signal.SIGALRM)
        why = f"It takes over {seconds} s." if is_late else f"Its process died ({status})."
        result = Result(blank.library, blank.name, {"draws": why})
        result.set_aside = own_gap(library, blank.name) if is_late else ""
    result.seconds = round(usage.ru_utime + usage.ru_stime, 1)
    result.save(folder)
    return result


def examine(library: Library, result: Result, folder: Path) -> None:
    """Fills in the result, and writes the figure beside it."""
    request = None
    try:
        request = library.request(result.name)
        diagram = trace_request(request)
        params = sum(parameter.numel() for parameter in request.model.parameters())
        result.faults = dict(reversed([*faults(diagram, params)]))
        result.bare_share, result.remark = bare_share(diagram), diagram.graph.remark
        if isinstance(library, Transformers):
            result.unconfirmed = unconfirmed(diagram, request.model.config.to_dict())
        write_atomically(result.file(folder, "svg"), diagram.to_svg().encode())
    except Exception as error:
        result.faults, result.traceback = {"draws": cause(error)}, traceback.format_exc(-8)
        result.set_aside = own_failure(library, result.name, error, request)
