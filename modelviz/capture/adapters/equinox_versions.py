"""What differs between the versions of Equinox that modelviz supports, under one name each.

tests/capture/test_equinox.py exercises each.
"""

from types import MethodType
from typing import Any

import equinox as eqx


def function_in(method: Any) -> Any:
    """Equinox before 0.13 keeps each method in a descriptor, which binds it as a pytree."""
    return method.method if type(method).__name__ == "_wrap_method" else method


def as_method(bound: eqx.Module) -> Any:
    """A method as Python would bind it, if this module of Equinox's own stands for one.

    It is a `BoundMethod` in some versions, and a `Partial` of the function in others.
    """
    parts: Any = bound
    if hasattr(bound, "__func__"):
        return MethodType(parts.__func__, parts.__self__)
    if isinstance(bound, eqx.Partial) and len(bound.args) == 1 and not bound.keywords:
        function, [module] = bound.func, bound.args
        if any(function is v for cls in type(module).__mro__ for v in vars(cls).values()):
            return MethodType(function, module)
    return bound
