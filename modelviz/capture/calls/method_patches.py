"""Method interception for frameworks that have none, by wrapping classes for a while.

A patch is shared by all threads and undone when the last has left it. On a thread that has no
interceptor, a wrapper only passes the call on.
"""

import functools
import inspect
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from modelviz.capture.calls.stack import Args, Interceptor, Kwargs

_lock = threading.RLock()
_users: Counter[object] = Counter()
_undo: dict[object, ExitStack] = {}


@contextmanager
def patched(install: Callable[[ExitStack], None]) -> Iterator[None]:
    """Keeps what `install(undo)` does in force while any thread is in such a block."""
    try:
        with _lock:
            _users[install] += 1
            if _users[install] == 1:
                install(_undo.setdefault(install, ExitStack()))
        yield
    finally:
        with _lock:
            _users[install] -= 1
            if not _users[install]:
                _undo.pop(install).close()


def replace(undo: ExitStack, owner: Any, name: str, value: Any) -> None:
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)


class MethodContext(NamedTuple):
    module: Any
    method_name: str
    orig_method: Callable[..., Any]
    """Bound to the module. Calling it skips the remaining interceptors."""


def run_through(
    chain: tuple[Interceptor, ...], context: MethodContext, args: Args, kwargs: Kwargs
) -> Any:
    """Calls a method inside these interceptors, the first outermost."""
    if not chain:
        return context.orig_method(*args, **kwargs)
    if len(chain) == 1:
        return chain[0](context.orig_method, args, kwargs, context)
    return chain[0](lambda *a, **k: run_through(chain[1:], context, a, k), args, kwargs, context)


def family_of(base: type) -> set[type]:
    """The class and all that inherit from it."""
    classes = [base]
    for cls in classes:
        classes += type.__subclasses__(cls)
    return set(classes)


class _Active(threading.local):
    interceptors: tuple[Interceptor, ...] = ()


class Methods:
    """The methods of all subclasses of `base`, but for the classes that `skips` picks.

    If `only` has names, other methods are left alone. `function_in` takes a method out of the
    descriptor, if any, in which the framework keeps it.
    """

    def __init__(
        self,
        base: type,
        skips: Callable[[type], bool],
        only: tuple[str, ...] = (),
        function_in: Callable[[Any], Any] = lambda method: method,
    ) -> None:
        self._base, self._skips, self._only = base, skips, only
        self._function_in, self._active = function_in, _Active()

    @contextmanager
    def intercept(self, interceptor: Interceptor) -> Iterator[None]:
        before = self._active.interceptors
        with patched(self._install):
            self._active.interceptors = (*before, interceptor)
            try:
                yield
            finally:
                self._active.interceptors = before

    def names(self, cls: type) -> list[str]:
        """The methods that are intercepted, inherited ones included."""
        return [name for owner in self._owners(cls) for name in self._names_in(owner)]

    def _names_in(self, owner: type) -> list[str]:
        names = _method_names(owner, self._function_in)
        return [name for name in names if name in self._only or not self._only]

    def _owners(self, cls: type) -> list[type]:
        mro = () if self._skips(cls) else cls.__mro__
        return [owner for owner in mro if owner not in self._base.__mro__]

    def _install(self, undo: ExitStack) -> None:
        base: Any = self._base
        done: set[type] = set()

        def wrap(cls: type) -> None:
            for owner in set(self._owners(cls)) - done:
                done.add(owner)
                for name in self._names_in(owner):
                    method = vars(owner)[name]
                    wrapper = self._wrapper(name, function := self._function_in(method))
                    is_bare = function is method
                    replace(undo, owner, name, wrapper if is_bare else type(method)(wrapper))

        def on_subclass(cls: Any, /, **options: Any) -> None:
            parent = original.__get__(None, cls) if original else super(base, cls).__init_subclass__
            parent(**options)
            with _lock:
                if self._install in _undo:
                    wrap(cls)

        original = vars(base).get("__init_subclass__")
        replace(undo, base, "__init_subclass__", classmethod(on_subclass))
        for cls in family_of(base):
            wrap(cls)

    def _wrapper(self, name: str, method: Any) -> Callable[..., Any]:
        @functools.wraps(method, updated=["__dict__"] if inspect.isfunction(method) else [])
        def wrapper(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            context = MethodContext(module, name, method.__get__(module, type(module)))
            chain = self._active.interceptors if isinstance(module, self._base) else ()
            return run_through(chain, context, args, kwargs)

        return wrapper


def _method_names(cls: type, function_in: Callable[[Any], Any]) -> list[str]:
    """Decorated methods count. The default of a field, such as an activation, does not."""
    fields = {*inspect.get_annotations(cls), *getattr(cls, "__dataclass_fields__", ())}
    return [
        name
        for name, value in vars(cls).items()
        if (name == "__call__" or not name.startswith("__"))
        and name not in fields
        and callable(function_in(value))
        and hasattr(type(value), "__get__")
        and not isinstance(value, staticmethod | functools.partial)
    ]
