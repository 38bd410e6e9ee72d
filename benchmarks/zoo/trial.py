"""Tries one model in a process of its own, within limits of time and memory."""

import os
import re
import resource
import signal
import traceback
from pathlib import Path
from typing import Any

import torch

from modelviz.api import trace_request
from modelviz.capture.error_texts import error_source, gist
from modelviz.capture.torch.execution.devices import needs_values
from modelviz.files import write_atomically

from .checks import bare_share, faults
from .libraries import Library
from .results import Result, read

_TOKENS = 128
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
        cause = f"It takes over {seconds} s." if is_late else f"Its process died ({status})."
        result = Result(blank.library, blank.name, {"draws": cause})
    result.seconds = round(usage.ru_utime + usage.ru_stime, 1)
    result.save(folder)
    return result


def examine(library: Library, result: Result, folder: Path) -> None:
    """Fills in the result, and writes the figure beside it."""
    try:
        request = library.request(result.name)
        diagram = trace_request(request)
        params = sum(parameter.numel() for parameter in request.model.parameters())
        result.faults = dict(reversed([*faults(diagram, params)]))
        result.bare_share, result.remark = bare_share(diagram), diagram.graph.remark
        write_atomically(result.file(folder, "svg"), diagram.to_svg().encode())
    except Exception as error:
        result.faults, result.traceback = {"draws": _cause(error)}, traceback.format_exc(-8)
        result.set_aside = _own_failure(library, result.name, error)


def _own_failure(library: Library, name: str, ours: Exception) -> str:
    """Why the library cannot build or run this model even without modelviz, if that is so."""
    try:
        with torch.device("meta"):
            model = library.build(name)
    except Exception as error:
        return "" if needs_values(error) else f"It cannot be built. {_cause(error)}"
    if type(model).forward is torch.nn.Module.forward:
        return "It has no forward method."
    if getattr(model, "main_input_name", "") == "input_ids":  # Only text cannot be a wrong guess.
        try:
            with torch.device("meta"):
                model.eval()(input_ids=torch.ones(1, _TOKENS, dtype=torch.long))
        except Exception as error:
            is_of_sizes = type(error) is RuntimeError and not needs_values(error)
            is_unset = bool(re.search("NoneType|config", str(error))) and _takes_only_text(model)
            if (is_of_sizes or is_unset) and error_source(error) == error_source(ours):
                return f"It cannot be run. {_cause(error)}"
    return ""


def _takes_only_text(model: Any) -> bool:
    """Then a None that it meets is a setting that its config lacks, and no input."""
    config = model.config
    return not (config.sub_configs or config.is_encoder_decoder)


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {gist(error)}"[:300]
