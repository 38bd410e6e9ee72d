"""Reads the arguments in a target such as `model.py:Net(width=64)`, without `eval`."""

import ast
import inspect
from types import ModuleType
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.errors import ModelvizError, suggestion


def checked_attribute(holder: Any, name: str, holder_name: str) -> Any:
    """Returns an attribute of `holder`, or raises with the nearest names that it has."""
    if hasattr(holder, name):
        return getattr(holder, name)
    own = getattr(holder, "__dict__", {})
    choices = [key for key in dir(holder) if key[0] != "_" and not inspect.ismodule(own.get(key))]
    raise ModelvizError(f"{holder_name} has no {name!r}. {suggestion(name, choices)}")


def written_arguments(module: ModuleType, name: str, call: str) -> tuple[list[Any], Kwargs]:
    """Reads `(64, config=Config(depth=2))`: literals, the module's names, and calls of those."""

    def arguments(node: ast.Call) -> tuple[list[Any], Kwargs]:
        keywords = ({k.arg: value(k.value)} if k.arg else value(k.value) for k in node.keywords)
        return items(node.args), {key: v for pairs in keywords for key, v in dict(pairs).items()}

    def items(nodes: list[ast.expr]) -> list[Any]:
        lists = (value(n.value) if isinstance(n, ast.Starred) else [value(n)] for n in nodes)
        return [item for some in lists for item in some]

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            if hasattr(module, node.id):
                return getattr(module, node.id)
            names = (name for name in dir(module) if name[0] != "_")
            raise ModelvizError(f"{refusal} {suggestion(node.id, names)}")
        if isinstance(node, ast.List | ast.Tuple):
            return (list if isinstance(node, ast.List) else tuple)(items(node.elts))
        if isinstance(node, ast.Dict) and None not in node.keys:
            return dict(zip(items([*filter(None, node.keys)]), items(node.values), strict=True))
        if isinstance(node, ast.Attribute):
            return checked_attribute(value(node.value), node.attr, ast.unparse(node.value))
        if isinstance(node, ast.Call):
            args, kwargs = arguments(node)
            return value(node.func)(*args, **kwargs)
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            raise refusal from None

    refusal = ModelvizError(
        f"The arguments in {name}{call} must be Python literals, as in {name}(width=64, "
        "act='relu'), or what the file defines, as in config=Config(depth=2)."
    )
    try:
        parsed = ast.parse(f"f{call}", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise refusal from None
    if not isinstance(parsed, ast.Call) or not isinstance(parsed.func, ast.Name):
        raise refusal
    return arguments(parsed)
