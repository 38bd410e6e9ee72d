"""Recording the calls of modules that are plain objects and hold their arrays: NNX, Equinox."""

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import jax

from modelviz.capture.adapters.protocol import Variable
from modelviz.capture.calls.method_patches import MethodContext
from modelviz.capture.calls.stack import Args, Kwargs, graph_stack, module_call
from modelviz.capture.jax.recording.module_paths import Member
from modelviz.capture.jax.recording.recorder import JaxRecorder, MarkRole
from modelviz.capture.names import joined, title_at
from modelviz.capture.sources import library_of_code
from modelviz.ir.graph import NodeKind


@dataclass(frozen=True)
class Framework:
    module: type
    carriers: tuple[type, ...]
    """Types that pass through calls without being data. One may hold a whole model's state."""
    variables: Callable[[Any], list[Variable]]
    """The arrays of a model, named by their paths within it."""
    parts: Callable[[Any], dict[str, Any]] = vars

    def members(self, model: Any) -> list[Member]:
        """The model, and then each module in it under the first path that leads there."""
        found: list[Any] = []
        seen: set[int] = set()

        def visit(value: Any, path: str) -> None:
            if isinstance(value, self.module):
                if id(value) not in seen:
                    seen.add(id(value))
                    place = len(found)
                    found.append(None)
                    visit(self.parts(value), path)
                    found[place] = Member(value, path, len(found) - place)
            elif isinstance(value, dict | list | tuple):
                keys = getattr(value, "_fields", range(len(value)))
                pairs = value.items() if isinstance(value, dict) else zip(keys, value, strict=True)
                for key, child in pairs:
                    if isinstance(child, self.module | dict | list | tuple):
                        visit(child, joined(path, key))

        visit(model, "")
        return found

    def registered(self, pairs: list[tuple[str, Any]], twins: list[Any]) -> list[Any]:
        """Tells the trace that is running, if one is, that each twin has its original's name."""
        if isinstance(recorder := graph_stack.recorder, JaxRecorder):
            for (name, _), twin in zip(pairs, twins, strict=True):
                recorder.paths.add_model(self.members(twin), name)
        return twins


class _Carried(NamedTuple):
    get: Callable[[], Any]


class ObjectRecorder:
    def __init__(self, recorder: JaxRecorder, framework: Framework) -> None:
        self._recorder, self._paths, self._framework = recorder, recorder.paths, framework
        self._callers: dict[int, Any] = {}
        """By the id of a copy of `self` that a decorator made: the module that was called."""
        self._surveys: dict[int, tuple[list[Member], dict[int, str]]] = {}
        self._live: set[int] = set()

    def record(self, run: Any, args: Args, kwargs: Kwargs, context: MethodContext) -> Any:
        module, method = context.module, context.method_name.removeprefix("__call__")
        path = self.path(module)
        title = title_at(path, type(module).__name__)
        function = inspect.getattr_static(type(module), context.method_name, context.orig_method)
        function = inspect.unwrap(function).__get__(module, type(module))
        call = module_call(self._callers.get(id(module), module), method, function, path, title)
        result = self._recorder.record(
            call,
            lambda *_, **__: self._packed(run(*args, **kwargs)),
            self._packed(args),
            {name: self._packed(value) for name, value in kwargs.items()},
        )
        return _unpacked(result)

    def path(self, module: Any) -> str:
        if self._paths.of(module) is None:
            self._adopt(module)
        return self._paths.of(module) or ""

    def _packed(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self._packed, value))
        return _Carried(lambda: value) if isinstance(value, self._framework.carriers) else value

    def _adopt(self, module: Any) -> None:
        """Gives an unknown module a path in the largest model that a local variable holds."""
        caller = graph_stack.caller
        code = caller and getattr(inspect.unwrap(caller.function), "__code__", None)
        model, is_caller = module, False
        for frame in _frames_since_last_call():
            for position, value in enumerate(frame.f_locals.values()):
                if isinstance(value, self._framework.module) and self._paths.of(value) is None:
                    members, paths = self._survey(value)
                    if id(module) in paths and len(members) >= len(self._survey(model)[0]):
                        model, is_caller = value, frame.f_code is code and position == 0
        members = self._survey(model)[0]
        if is_caller and caller:
            self._callers[id(model)] = caller.module
            return self._paths.add_copy(members, is_caller=True)
        variables = [v for v in self._framework.variables(model) if v.kind != NodeKind.CONST]
        live = {id(v.array) for v in variables if not isinstance(v.array, jax.core.Tracer)}
        if self._paths.has_type(model) and live <= self._live:
            return self._paths.add_copy(members, is_caller=False)
        self._live |= live
        path = self._paths.unused(*[""] * (not caller), type(model).__name__)
        named = tuple(f"{m.path}." for m in members if self._paths.of(m.module) is not None)
        self._paths.add_model(members, path)
        for name, kind, array, *_ in variables:
            if not name.startswith(named):
                self._recorder.mark(MarkRole(kind), array, joined(path, name))

    def _survey(self, model: Any) -> tuple[list[Member], dict[int, str]]:
        if id(model) not in self._surveys:
            members = self._framework.members(model)
            self._surveys[id(model)] = members, {id(m.module): m.path for m in members}
        return self._surveys[id(model)]


def _unpacked(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_unpacked, value))
    return value.get() if isinstance(value, _Carried) else value


def _frames_since_last_call() -> Iterator[FrameType]:
    """The user's frames, innermost first, up to the call that is being recorded or the trace."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not JaxRecorder.record.__code__:
        library = library_of_code(frame.f_code)
        if library == "modelviz" and frame.f_code.co_name == "traced":
            return
        if not library:
            yield frame
        frame = frame.f_back
