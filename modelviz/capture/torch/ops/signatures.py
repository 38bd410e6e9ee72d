"""Gives each argument of a PyTorch call its name, whether it came by position or by keyword.

A function written in Python has a signature. A built-in one has none, so it is matched with the
schemas of the ATen operator of the same name, as PyTorch's own argument parser does.
"""

import inspect
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.torch.ops.arguments import title_of
from modelviz.capture.torch.ops.kernels import schema_of

_SYNONYMS = {"axis": "dim", "keepdims": "keepdim", "input": "self"}
_NOT_IN_SCHEMAS = frozenset({"out", "requires_grad", "inplace", "return_indices"})


class Signature(NamedTuple):
    positional: tuple[str, ...]
    defaults: dict[str, Any]
    spreads: bool = False
    """Whether the last positional argument is a list given item by item, as in `x.flip(0, 1)`."""


def bound(function: Any, args: Args, kwargs: Kwargs) -> tuple[Kwargs, Signature]:
    """Returns the given arguments by name, in the order given, and the signature that names them.

    Those that no signature names are `arg0`, `arg1` and so on.
    """
    kwargs = {_SYNONYMS.get(name, name): value for name, value in kwargs.items()}
    signature = _signature(function, tuple(map(_sort_of, map(type, args))), tuple(kwargs))
    names = signature.positional
    if signature.spreads:
        args = (*args[: len(names) - 1], args[len(names) - 1 :])
    names += tuple(f"arg{position}" for position in range(len(names), len(args)))
    return dict(zip(names, args, strict=False)) | kwargs, signature


def in_declared_order(function: Any, args: Args, kwargs: Kwargs) -> Kwargs:
    """The keywords as the function lists them, so that `f(b=y, a=x)` reads x first."""
    ranks = {name: rank for rank, name in enumerate(bound(function, args, kwargs)[1].positional)}
    places = {name: ranks.get(_SYNONYMS.get(name, name), len(ranks)) for name in kwargs}
    return {name: kwargs[name] for name in sorted(kwargs, key=places.__getitem__)}


@lru_cache(maxsize=256)
def _sort_of(kind: type) -> type:
    return next((t for t in (torch.Tensor, bool, int, str) if issubclass(kind, t)), kind)


@lru_cache(maxsize=4096)
def _signature(function: Any, sorts: tuple[type, ...], keywords: tuple[str, ...]) -> Signature:
    if inspect.isfunction(inspect.unwrap(function)):
        parameters = inspect.signature(function).parameters.values()
        if not any(p.kind is p.VAR_POSITIONAL for p in parameters):
            names = tuple(_SYNONYMS.get(p.name, p.name) for p in parameters)
            defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
            return Signature(names, defaults)
    fitting = (_fit(schema_of(overload), sorts, keywords) for overload in _overloads(function))
    return next(filter(None, fitting), Signature((), {}))


def _overloads(function: Any) -> list[Any]:
    if hasattr(function, "overloadpacket"):
        return [function]
    operator: Any = function
    if not hasattr(function, "overloads"):
        title = title_of(function)
        operator = getattr(torch.ops.aten, title, None) or getattr(
            torch.ops.aten, f"{title}_", None
        )
    return [getattr(operator, name) for name in getattr(operator, "overloads", list)()]


def _fit(schema: Any, sorts: tuple[type, ...], keywords: tuple[str, ...]) -> Signature | None:
    """The signature of one overload, if it takes arguments of these sorts and these keywords."""
    arguments = {_SYNONYMS.get(a.name, a.name): a for a in schema.arguments}
    names = tuple(name for name, argument in arguments.items() if not argument.kwarg_only)
    types = [str(arguments[name].type) for name in names]
    rest = sorts[len(names) - 1 :]
    spreads = len(sorts) > len(names) > 0 and types[-1] == "List[int]" and set(rest) == {int}
    defaults = {name: a.default_value for name, a in arguments.items() if a.has_default_value()}
    given = {*names[: len(sorts)], *keywords} - _NOT_IN_SCHEMAS
    fits = (
        (spreads or len(sorts) <= len(names))
        and arguments.keys() - defaults.keys() <= given <= arguments.keys()
        and all(map(_accepts, types, sorts))
    )
    return Signature(names, defaults, spreads) if fits else None


def _accepts(declared: str, sort: type) -> bool:
    """Only tells apart what overloads of one operator differ in."""
    if sort is type(None):
        return "Optional" in declared or "List" in declared
    if sort in (list, tuple, torch.Size):
        return "List" in declared
    if (sort is torch.Tensor) != ("Tensor" in declared) or (sort is str) != ("str" in declared):
        return False
    if sort is bool:
        return "bool" in declared or "number" in declared
    return sort is not int or "bool" not in declared
