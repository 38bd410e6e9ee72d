"""From the NAME in a target to a model, built if it names a class or a factory."""

import ast
import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from modelviz import api
from modelviz.capture import adapters
from modelviz.capture.calls.stack import Kwargs
from modelviz.errors import ModelvizError, suggestion
from modelviz.targets.inputs import signature_of


def named_model(
    module: ModuleType, name: str, call: str | None
) -> tuple[Any, Callable[[], Any] | None]:
    """The model, and the factory that built it, if one did. `call` is such as `(width=64)`."""
    first, *rest = name.split(".")
    value = _attribute(module, first, module.__name__)
    while rest and not _may_build(value):
        value, first = _attribute(value, rest[0], first), rest.pop(0)
    factory = None
    if call or _may_build(value):
        args, kwargs = written_arguments(module, name, call or "()")
        make = functools.partial(value, *args, **kwargs) if callable(value) else value
        if missing := _missing(make, first):
            if isinstance(value, type) or rest:
                example = ", ".join(f"{argument}=..." for argument in missing)
                raise ModelvizError(
                    f"{first} cannot be built without {' and '.join(map(repr, missing))}. "
                    f"Write the target as 'FILE.py:{first}({example})', with literals or "
                    "calls of what the file defines. Or name a function that builds it."
                )
            return make, None  # `fn(width=64)` sets an option and leaves the inputs open.
        factory = functools.partial(_build, make, name, rest)
        built = adapters.build(factory)
        if isinstance(value, type) or rest or api.is_model(built):
            value = built
        else:  # A function that returns no model is the model itself.
            value, factory = make, None
    if not api.is_model(value):
        raise ModelvizError(
            f"{name} is a {type(value).__name__}, which cannot be drawn. "
            "Name a function, a module, or a class or function that builds one."
        )
    return value, factory


def _attribute(holder: Any, name: str, holder_name: str) -> Any:
    if hasattr(holder, name):
        return getattr(holder, name)
    own = getattr(holder, "__dict__", {})
    choices = [key for key in dir(holder) if key[0] != "_" and not inspect.ismodule(own.get(key))]
    raise ModelvizError(f"{holder_name} has no {name!r}. {suggestion(name, choices)}")


def _may_build(value: Any) -> bool:
    """Whether it is a class, or a function that needs no arguments but a seed."""
    if isinstance(value, type):
        return True
    if not inspect.isfunction(value) and not isinstance(value, functools.partial):
        return False
    takes_any = any(p.kind is p.VAR_POSITIONAL for p in signature_of(value).parameters.values())
    return not takes_any and not _missing(functools.partial(value), "")


def _missing(make: Any, name: str) -> list[str]:
    """The arguments that a partial still needs. Refuses those that its function does not have."""
    if not isinstance(make, functools.partial):
        raise ModelvizError(f"{name} is a {type(make).__name__}, so it takes no arguments.")
    signature = signature_of(make.func)
    parameters = signature.parameters
    for keyword in make.keywords.keys() - parameters.keys():
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            hint = suggestion(keyword, parameters)
            raise ModelvizError(f"{name} has no argument {keyword!r}. {hint}")
    try:
        given = signature.bind_partial(*make.args, **make.keywords).arguments
    except TypeError as error:
        raise ModelvizError(f"{name} cannot take these arguments: {error}.") from None
    given |= adapters.seeds(make)
    needed = (p for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [p.name for p in needed if p.default is p.empty and p.name not in given]


def _build(make: Callable[[], Any], name: str, attributes: list[str]) -> Any:
    model = adapters.call_seeded(make)
    for attribute in attributes:
        model = _attribute(model, attribute, name)
    return model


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
            return _attribute(value(node.value), node.attr, ast.unparse(node.value))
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
