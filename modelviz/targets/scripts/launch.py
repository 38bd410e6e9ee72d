"""Runs a script in a process of its own until its model is called, and gets that call's trace."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from modelviz.diagram import Diagram, attach_diagram, load
from modelviz.errors import ModelvizError, suggestion
from modelviz.targets.importing import existing_file
from modelviz.targets.scripts import listener
from modelviz.targets.scripts.listener import Event, Note, Result
from modelviz.wording import listed

_MOST_NAMES = 8
"""Of the modules that were passed over. More would not be read."""
_LONGEST_SHEBANG = 256
"""In bytes. Linux reads no more of a script's first line."""


class ScriptFailure(ModelvizError):
    """The script ended, failed or began to train before the call to draw."""


@dataclass(frozen=True)
class Script:
    words: tuple[str, ...]
    """What follows `python`: a file or `-m` and a module, then the script's own arguments."""
    model: str = ""
    step: bool = False

    @classmethod
    def of(cls, words: Sequence[str], model: str, step: bool) -> "Script":
        """Returns the script for a command as people write it, which may begin with `python`."""
        if words and re.fullmatch(r"python[\d.]*", words[0]):
            words = words[1:]
        if not [word for word in words[:2] if word != "-m"]:
            raise ModelvizError("No script is named. Give a file such as train.py, or -m MODULE.")
        return cls(tuple(words), model.strip(), step)

    def __str__(self) -> str:
        return shlex.join(self.words)

    @property
    def name(self) -> str:
        return self.words[self.words[0] == "-m"]


def trace_script(
    script: Script,
    inputs: Sequence[str] = (),
    groups: Sequence[str] = (),
    *,
    debug: bool = False,
    shares_reads: bool = False,
) -> Diagram:
    """Runs a script up to its model's first call, and returns that call's diagram.

    Standard error is told which call was taken and which were passed over. With `shares_reads`,
    this process's audit hooks are told of each file that the script read.
    """
    job = {"model": script.model, "step": script.step, "inputs": inputs, "groups": groups}
    job |= {"debug": debug, "notes_reads": shares_reads}
    with tempfile.TemporaryDirectory(prefix="modelviz-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / listener.JOB).write_text(json.dumps(job))
        (folder / listener.NOTES).touch()
        status = _run(_command(script), folder)
        lines = (folder / listener.NOTES).read_text().split("\n")[:-1]
        notes = [Note(*json.loads(line)) for line in dict.fromkeys(lines)]
        notes += [Note(Event.WROTE, str(file)) for file in folder.iterdir()]
        end, trace = folder / listener.RESULT, folder / listener.TRACE
        result = Result(*json.loads(end.read_bytes())) if end.exists() else None
        diagram = load(trace) if result and trace.exists() else None
    for event, path, _ in notes:
        if event in (Event.READ, Event.WROTE):
            sys.audit("open", path, None, os.O_RDONLY if event == Event.READ else os.O_WRONLY)
    passed = [note for note in notes if note.event == Event.PASSED_OVER]
    if names := [f"{name} ({reason})" for _, name, reason in passed if reason]:
        click.echo(f"Passed over {listed(names, _MOST_NAMES)}.", err=True)
    if result and result.took:
        place = f" at {result.source}" if result.source else ""
        click.echo(f"Took {result.took}{place}, and stopped the script there.", err=True)
    if result and result.error:
        error = ModelvizError(result.error)
        if diagram:
            attach_diagram(error, diagram)
        raise error
    if diagram:
        return diagram
    for title in (note.subject for note in notes if note.event == Event.TRACING):
        raise ModelvizError(f"{script.name} ended while {title} was traced, with {_cause(status)}.")
    raised = [note.subject for note in notes if note.event == Event.RAISED]
    raise ScriptFailure(_nothing_found(script, status, result, raised, passed))


def _command(script: Script) -> list[str]:
    first, *rest = script.words
    if first == "-m":
        return [sys.executable, *script.words]
    launcher = None if os.path.exists(first) else shutil.which(first)  # Such as torchrun.
    file = Path(launcher) if launcher else existing_file(first)
    with file.open("rb") as source:
        head = source.readline(_LONGEST_SHEBANG)
    if file.suffix.lower() != ".py" and not (head.startswith(b"#!") and b"python" in head):
        raise ModelvizError(
            f"{first} is no Python script. Give what follows `python`, as in: modelviz run train.py"
        )
    return [sys.executable, launcher or os.path.expanduser(first), *rest]


def _run(command: list[str], folder: Path) -> int | None:
    """Returns the script's exit status, or None if it was stopped."""
    startup = str(Path(__file__).with_name("startup"))
    environment = os.environ | {
        listener.FOLDER_VARIABLE: str(folder),
        "PYTHONPATH": os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")])),
        "PYTHONUNBUFFERED": "1",
        "TORCH_COMPILE_DISABLE": "1",  # Compiled code makes no calls that could be seen.
    }
    if sys.dont_write_bytecode:
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
    with subprocess.Popen(command, env=environment, stdout=2, start_new_session=True) as process:
        try:
            while not (folder / listener.RESULT).exists():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.wait(listener.POLL_SECONDS)
            return None
        finally:  # With no chance to answer: a script may save a checkpoint when told to stop.
            if hasattr(os, "killpg"):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()  # After an interrupt, leaving the block does not.


def _cause(status: int | None) -> str:
    return f"signal {-status}" if status and status < 0 else f"exit status {status}"


def _nothing_found(
    script: Script,
    status: int | None,
    result: Result | None,
    raised: list[str],
    passed: list[Note],
) -> str:
    """Returns the error's text for a script that never came to the call, with what to try."""
    goal = f"called {script.model or 'a model'}"
    if script.step:
        goal = "took a train step" + f" with {script.model}" * bool(script.model)
    if result is None and status:
        cause = raised[0] if raised else f"{_cause(status)}."
        return (
            f"{script.name} failed before it {goal}, with {cause}\n"
            f"It must get that far as: python {script}"
        )
    what = f"{script.name} ended before it {goal}."
    if result is not None:
        what = f"{script.name} began to train at {result.source} before it {goal}."
        what += " It was stopped."
    names = [note.subject for note in passed]
    if script.model and names and script.model not in names:
        return f"{what}\n{suggestion(script.model, names)}"
    if script.step and result is None:
        return f"{what}\nGive it the arguments that make it train, or leave out --step."
    if result is not None:
        return f"{what}\nName the model's class or function with --model NAME."
    return (
        f"{what}\nGive it the arguments that make it run its model. Or name that with --model "
        f"NAME, or draw it without the script: modelviz render {script.name}:NAME"
    )
