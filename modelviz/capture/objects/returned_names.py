"""What a model's code calls the members of the tuple that it returns."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from modelviz.ir.facts import RETURNED_AS

_HARMLESS = (
    "flax.linen.module",
    "haiku._src.module",
    "modelviz.capture.objects.signatures",
    "torch.utils._contextlib",
    "PjitFunction",
)
"""The homes or classes of the wrappers of methods, `torch.no_grad` and `jax.jit`. They have no
public mark. If one moves, its outputs only keep their numbers."""


def returned_names(function: Any, result: Any) -> dict[str, dict[str, str]]:
    """By the name of each member, as in `output.1`, the fact that says it is `loss`.

    A member has none unless it is the same variable in every statement that may have returned it.
    """
    if type(result) not in (tuple, list) or not _returns_its_own(function):
        return {}
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, TypeError, SyntaxError, ValueError):  # It has no source of its own.
        return {}
    rows = []
    for value in _returned(definition):
        is_written_out = isinstance(value, ast.Tuple | ast.List)
        if not is_written_out or any(isinstance(member, ast.Starred) for member in value.elts):
            return {}
        if len(value.elts) == len(result):
            rows.append(
                [member.id if isinstance(member, ast.Name) else "" for member in value.elts]
            )
    columns = enumerate(map(set, zip(*rows, strict=True)))
    return {
        f"output.{place}": {RETURNED_AS: name}
        for place, (name, *others) in columns
        if name and not others
    }


def _returns_its_own(function: Any) -> bool:
    """Whether each wrapper around its source is known to hand the result on. `jax.grad` is not."""
    while inner := getattr(function, "__wrapped__", None):
        home = getattr(function, "__globals__", {}).get("__name__", type(function).__name__)
        if home not in _HARMLESS:
            return False
        function = inner
    return True


def _returned(node: ast.AST) -> Iterator[Any]:
    """The values of its own `return` statements."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            yield child.value
        elif not isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield from _returned(child)


def facts_of(output: str, names: dict[str, dict[str, str]]) -> dict[str, str]:
    """Those of the member that an output such as `output.1.keys` is, or lies in."""
    return names.get(".".join(output.split(".")[:2]), {})
