"""The calls that are open in a running script, each with the arguments that it was entered with.

Python reports each call to a hook, as it does to a debugger. So nothing of the script's or of a
framework's is wrapped or replaced, and a call is seen under any transform or launcher.
"""

import dis
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any

from modelviz.capture.sources import is_function, is_installed, library_of, source_text

_MOST_LOOKS = 20
"""A function that has run this often before the model has is preparing data. Looking at every
call of it would make that several times as slow."""
_BATCH_KEYS = 100
"""A smaller dict is copied, since a step may take the labels out of its batch."""


@dataclass(eq=False)
class OpenCall:
    frame: FrameType
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    module: Any = None
    """The framework's module whose method this is, if it is one."""
    on_return: list[Callable[[Any], None]] = field(default_factory=list)
    """Each gets the result, which is None if the call raised."""

    @classmethod
    def of(cls, frame: FrameType) -> "OpenCall":
        code, values = frame.f_code, frame.f_locals
        names, count = code.co_varnames, code.co_argcount + code.co_kwonlyargcount
        args = [values[name] for name in names[: code.co_argcount]]
        kwargs = {name: values[name] for name in names[code.co_argcount : count]}
        if code.co_flags & inspect.CO_VARARGS:
            args, count = [*args, *values[names[count]]], count + 1
        if code.co_flags & inspect.CO_VARKEYWORDS:
            kwargs |= values[names[count]]
        args = [dict(a) if type(a) is dict and len(a) < _BATCH_KEYS else a for a in args]
        return cls(frame, tuple(args), kwargs)

    @property
    def name(self) -> str:
        return self.frame.f_code.co_name

    @property
    def library(self) -> str:
        return library_of(self.frame.f_code.co_filename)

    def function(self) -> FunctionType:
        """The function that is running, without its decorators. A frame has only its parts."""
        code, values = self.frame.f_code, self.frame.f_locals
        cells = (CellType(values[n]) if n in values else CellType() for n in code.co_freevars)
        return FunctionType(code, self.frame.f_globals, closure=tuple(cells))


class OpenCalls(threading.local):
    """Outermost first, on this thread."""

    def __init__(self) -> None:
        self.stack: list[OpenCall] = []


class CallHook:
    """Reports the calls of the functions that it `wants` to `entered`, in every thread.

    `entered` returns whether further calls of that function matter. An error in it goes to
    `failed`, since one that reached the script would remove the hook and let the script go on.
    """

    def __init__(
        self,
        wants: Callable[[CodeType], bool],
        entered: Callable[[OpenCall], bool],
        failed: Callable[[Exception], None],
    ) -> None:
        self.calls = OpenCalls()
        self._wants, self._entered, self._failed = wants, entered, failed
        self._looks: dict[int, int] = {}
        self._codes: list[CodeType] = []
        """Kept alive for their ids, which are quicker to look up."""

    def start(self) -> None:
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def stop(self) -> None:
        threading.settrace(None)
        sys.settrace(None)

    def look_again(self) -> None:
        """Reports the functions again that were given up on."""
        self._looks.clear()

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        looks = self._looks.get(id(code))
        if looks is None:
            self._codes.append(code)
            is_call = is_function(code) and not code.co_name.endswith("comp>")
            looks = self._looks[id(code)] = _MOST_LOOKS if is_call and self._wants(code) else 0
        if not looks:
            return None
        try:
            self.calls.stack.append(call := OpenCall.of(frame))
            if not self._entered(call):
                self._looks[id(code)] = looks - 1
        except Exception as error:
            self._failed(error)
        frame.f_trace_lines = False
        return self._on_return

    def _on_return(self, frame: FrameType, event: str, result: Any) -> None:
        stack = self.calls.stack
        if event == "return" and stack and stack[-1].frame is frame:
            try:
                for tell in stack.pop().on_return:
                    tell(result)
            except Exception as error:
                self._failed(error)


def frames_above(frame: FrameType | None) -> Iterator[FrameType]:
    """The frame and those that called it, innermost first."""
    while frame:
        yield frame
        frame = frame.f_back


def site_of(frame: FrameType) -> tuple[tuple[CodeType, int], ...]:
    """The same for two calls if the same instructions led to both, as in two rounds of a loop."""
    return tuple((f.f_code, f.f_lasti) for f in frames_above(frame.f_back))


def source_of(frame: FrameType) -> str:
    """The innermost line that leads to a frame, and the user's own rather than a package's."""
    outside = [f for f in frames_above(frame.f_back) if not library_of(f.f_code.co_filename)]
    own = [f for f in outside if not is_installed(f.f_code.co_filename)] or outside
    return source_text(own[0].f_code.co_filename, own[0].f_lineno) if own else ""


def is_in_loop(frame: FrameType) -> bool:
    """Whether the line that the frame is at may run again."""
    return any(
        jump.opcode in dis.hasjrel and jump.argval <= frame.f_lasti < jump.offset
        for jump in dis.get_instructions(frame.f_code)
    )
