"""Which call failed, and on what, read from an exception's traceback."""

import dis
import inspect
import itertools
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from modelviz.capture.jax import internals
from modelviz.capture.jax.arrays import nests
from modelviz.capture.jax.call_sites import jax_functions
from modelviz.capture.sources import library_of_code

_TITLES = {"grad_f": "grad", "value_and_grad_f": "grad", "vmap_f": "vmap", "_getitem": "index"}


class _Frame(NamedTuple):
    frame: FrameType
    line: int
    library: str


@dataclass
class Failure:
    error: Exception
    title: str
    operands: list[Any]
    scopes: list[str] = field(default_factory=list)
    """The calls that the error left, innermost first; the last, "", is the model itself."""

    @classmethod
    def of(cls, error: Exception, inputs: list[Any]) -> "Failure":
        """Blames the last library function entered, or else the line or the call that raised."""
        frames = _frames(error)
        entered = _last(frames, ("jax",))
        if not entered and any(not frame.library for frame in frames):
            entered = _last(frames, {frame.library for frame in frames} - {""})
        found = (_arguments(frame.frame) for frame in entered)
        operands = next(filter(None, found), []) if entered else _named_on_line(frames[-1])
        return cls(error, _title(entered) or type(error).__name__, operands or inputs)

    @property
    def is_enclosed(self) -> bool:
        """Whether it happened in a function that JAX called, such as the body of a jit or scan."""
        steps = itertools.pairwise(frame.library for frame in _frames(self.error))
        return any(caller == "jax" != callee for caller, callee in steps)

    def sources(self, inputs: list[Any]) -> list[Any]:
        """The traced values that went into the failure, of those that can still be used here.

        Operands from within a cond or remat are lost with it. In their place come the arguments
        that the user gave that transform and the values that its function closed over, or else
        the `inputs` of the call that the error is leaving.
        """
        found = [internals.outside(value) for value in self.operands]
        if any(map(internals.is_lost, found)):
            for caller, callee in itertools.pairwise(_frames(self.error)):
                if not caller.library and callee.library:
                    found += _arguments(callee.frame, keywords=False)  # Haiku adds its state there.
                elif caller.library and not callee.library:
                    found += _arrays(callee.frame, callee.frame.f_code.co_freevars)
            if not any(map(internals.is_live, found)):
                found = inputs
        return list({id(value): value for value in found if internals.is_live(value)}.values())


def _frames(error: Exception) -> list[_Frame]:
    """The traceback, without the helpers that any library may call."""
    steps = traceback.walk_tb(error.__traceback__)
    frames = [_Frame(frame, line, library_of_code(frame.f_code)) for frame, line in steps]
    return [frame for frame in frames if frame.library not in ("python", "numpy", "opt_einsum")]


def _last(frames: list[_Frame], libraries: Any) -> list[_Frame]:
    """The frames that the traceback ends with, for as long as they are in these libraries."""
    return [*itertools.takewhile(lambda frame: frame.library in libraries, frames[::-1])][::-1]


def _arrays(frame: FrameType, names: Iterable[Any]) -> list[Any]:
    values = [frame.f_locals.get(name) for name in dict.fromkeys(names)]
    return [array for _, array in nests.arrays(values)]


def _arguments(frame: FrameType, keywords: bool = True) -> list[Any]:
    names, extra, by_name, _ = inspect.getargvalues(frame)
    return _arrays(frame, [*names, extra, *[by_name] * keywords])


def _named_on_line(at: _Frame) -> list[Any]:
    """The arrays that a line of the user's mentions, as in `assert x.ndim == 3`."""
    names: list[Any] = []
    for step in () if at.library else dis.get_instructions(at.frame.f_code):
        is_on_line = step.positions and step.positions.lineno == at.line
        if is_on_line and step.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
            names += step.argval if isinstance(step.argval, tuple) else [step.argval]
    return _arrays(at.frame, names)


def _title(entered: list[_Frame]) -> str:
    """The outermost function that has a name which users know."""
    for at in entered:
        code = at.frame.f_code
        if code.co_name in _TITLES:
            return _TITLES[code.co_name]
        name = code.co_name.removeprefix("_operator").lstrip("_")
        is_public = name in jax_functions("lax") if at.library == "jax" else at is entered[0]
        if is_public and code.co_qualname == code.co_name:
            return name
    return ""
