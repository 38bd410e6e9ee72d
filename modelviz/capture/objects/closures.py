"""Swaps the objects that a function closes over, or a container holds, in a copy of it."""

import dis
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from modelviz.capture.names import joined
from modelviz.capture.objects.nests import Opened, open_attributes, open_builtin
from modelviz.capture.sources import home_of, is_installed, library_of

_DEEPEST = 24
_EMPTY = CellType()


class Swapper:
    """`open_other` opens the containers of a framework."""

    def __init__(self, open_other: Callable[[Any], Opened | None]) -> None:
        self._open_other = open_other
        self._opened: dict[int, tuple[Any, Opened]] = {}
        """Kept, so that an object that makes its parts on demand gives the same ones each time."""

    def swapped(self, value: Any, name: str, swap: Callable[[Any, str], Any]) -> Any:
        """`value` with `swap(part, name)` for each part for which that is not None.

        Only what leads to such a part is copied, so the original stays as it was.
        """
        done: dict[int, Any] = {}

        def visit(part: Any, name: str, depth: int) -> Any:
            if part is None or isinstance(part, int | float | str | type) or depth > _DEEPEST:
                return part
            if id(part) not in done:
                done[id(part)] = part
                new = swap(part, name)
                done[id(part)] = within(part, name, depth + 1) if new is None else new
            return done[id(part)]

        def within(part: Any, name: str, depth: int) -> Any:
            pairs, rebuild = self._parts(part)
            outer = "" if inspect.isfunction(part) else name
            new = [visit(child, joined(outer, key), depth) for key, child in pairs]
            same = all(a is b for a, (_, b) in zip(new, pairs, strict=True))
            return part if same else rebuild(new)

        return visit(value, name, 0)

    def _parts(self, value: Any) -> Opened:
        if id(value) not in self._opened:
            opened = open_builtin(value) or _open(value)
            opened = opened or self._open_other(value) or _open_object(value)
            self._opened[id(value)] = value, opened or ([], list)
        return self._opened[id(value)][1]


class _Import(NamedTuple):
    """A Python module of the user's, as far as one function reads it."""

    module: ModuleType
    names: list[str]

    def rebuild(self, new: list[Any]) -> ModuleType:
        twin = ModuleType(self.module.__name__)
        vars(twin).update(vars(self.module) | dict(zip(self.names, new, strict=True)))
        return twin


def is_users(module: ModuleType | None) -> bool:
    """Not a library. A notebook has no file, and neither has a module built into Python."""
    file = getattr(module, "__file__", None) or ""
    is_built_in = getattr(module, "__name__", "") in sys.builtin_module_names
    return not (is_built_in or library_of(file) or is_installed(file))


def _open(value: Any) -> Opened | None:
    if isinstance(value, FunctionType):
        return _open_function(value)
    if isinstance(value, functools.partial):
        return _open_partial(value)
    if isinstance(value, _Import):
        return [(name, getattr(value.module, name)) for name in value.names], value.rebuild
    if not callable(value):
        return None
    if hasattr(type(value), "lower") and hasattr(value, "__wrapped__"):
        return [("", value.__wrapped__)], lambda new: new[0]  # A jit changes no picture.
    if isinstance(value, MethodType):
        return [("", value.__self__), ("", value.__func__)], lambda new: _bound(value, *new)
    return None


def _open_partial(call: functools.partial[Any]) -> Opened:
    count = 1 + len(call.args)

    def rebuild(new: list[Any]) -> Any:
        keywords = dict(zip(call.keywords, new[count:], strict=True))
        return type(call)(new[0], *new[1:count], **keywords)

    return [("", call.func), *enumerate(call.args), *call.keywords.items()], rebuild


def _bound(method: MethodType, holder: Any, function: Any) -> Any:
    """Looks the method up again if it can, since it may have been wrapped since it was bound."""
    current = getattr(type(holder), getattr(function, "__name__", ""), None)
    if current is not None and inspect.unwrap(current) is inspect.unwrap(method.__func__):
        function = current
    return MethodType(function, holder)


def closed_over(function: FunctionType) -> dict[str, Any]:
    """Its free variables, but for those that are not assigned yet."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != _EMPTY}


def names_in(code: CodeType) -> list[str]:
    """The globals and attributes that the code names."""
    return [name for part in codes_in(code) for name in part.co_names]


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of every function defined within it."""
    yield code
    for part in code.co_consts:
        if isinstance(part, CodeType):
            yield from codes_in(part)


def _open_function(function: FunctionType) -> Opened:
    code = function.__code__
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    free = closed_over(function)
    is_library = library_of(function.__globals__.get("__file__") or "")
    names = () if is_library else _global_names(code)
    shared = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, value in shared.items():
        if isinstance(value, ModuleType) and is_users(value):
            shared[name] = _Import(value, [key for key in code.co_names if key in vars(value)])
    defaults, keywords = function.__defaults__ or (), function.__kwdefaults__ or {}
    named = zip(code.co_varnames[code.co_argcount - len(defaults) :], defaults, strict=False)

    def rebuild(new: list[Any]) -> Any:
        values = iter(new)
        closure = cells | {n: CellType(v) for n in free if (v := next(values)) is not free[n]}
        changed = {n: v for n in shared if (v := next(values)) is not shared[n]}
        scope = function.__globals__ | changed if changed else function.__globals__
        twin = FunctionType(code, scope, closure=tuple(closure.values()))
        twin.__kwdefaults__ = {name: next(values) for name in keywords}
        twin.__defaults__ = tuple(values)
        vars(twin).update(vars(function))
        twin.__name__ = function.__name__
        return twin

    return [*free.items(), *shared.items(), *keywords.items(), *named], rebuild


@functools.lru_cache(maxsize=1024)
def _global_names(code: CodeType) -> tuple[str, ...]:
    steps = (step for part in codes_in(code) for step in dis.get_instructions(part))
    return tuple(dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL"))


def _open_object(value: Any) -> Opened | None:
    """An instance of a class of the user's, such as a trainer."""
    is_own = is_users(sys.modules.get(home_of(type(value))))
    is_plain = is_own or isinstance(value, SimpleNamespace)
    return open_attributes(value) if is_plain and hasattr(value, "__dict__") else None
