"""Which line of the user's made an equation, and by calling which library function."""

import functools
import importlib
import itertools
from types import CodeType
from typing import Any, NamedTuple

from modelviz.capture.jax import internals, versions
from modelviz.capture.sources import is_method, library_of, library_of_code, source_text

_NAMESPACES = ("nn", "numpy", "numpy.linalg", "numpy.fft", "random", "image", "scipy.special")
_FRAMEWORKS = ("haiku", "flax", "equinox", "optax", "einops")
_FUNCTION_ARGUMENTS = {"f", "fn", "fun", "func", "func1d", "pyfunc", "core", "module", "body_fun"}
_FUNCTION_ARGUMENTS |= {"true_fun", "branches", "funclist", "cond_fun", "target", "model"}
_CONTROL_FLOW = ("cond", "switch", "scan", "while_loop", "fori_loop")
_MOST_KNOWN = 8192
_known: dict[int, tuple[CodeType, str, str, bool]] = {}
"""By id, a code object and what `_classify` says of it. Hashing the code itself reads all of it."""


class Site(NamedTuple):
    """Where in the model's code an equation comes from."""

    source: str
    call: str
    expression: tuple[Any, int]
    """The code and instruction that made the call."""
    callee: tuple[object, ...]
    """Differs when the expression calls another function, as `for f in functions: f(x)` does."""
    fingerprint: int
    """Recurs when the expression runs again."""
    callers: int
    """Differs when the function that holds the expression is called from another line."""
    in_einsum: bool
    splits_key: bool
    """Whether it is Haiku's sequence of random keys at work."""
    in_optax: bool
    is_custom: bool
    """Whether the user's own code binds the primitive, as for a custom kernel."""


def site_of(equation: Any) -> Site:
    codes, offsets = internals.frames_of(equation)
    call = source = ""
    expression, in_einsum, in_optax, callee = None, False, False, None
    entered: list[CodeType] = []
    for code, offset in zip(codes, offsets, strict=True):
        _, library, name, is_boundary = _known.get(id(code)) or _remember(code)
        if expression is None:
            if is_boundary:
                expression = code, offset
            else:
                entered.append(code)
                call, in_einsum = name or call, in_einsum or name == "einsum"
        if not library:
            source = _source(id(code), code, offset)
            break
        callee, in_optax = code, in_optax or library == "optax"
    fingerprint = hash((equation.primitive, *offsets))
    callers = hash((*offsets[len(entered) :],))
    splits_key = expression is not None and expression[0].co_qualname == "PRNGSequence.reserve"
    is_custom = callee is not None and callee.co_qualname == "Primitive.bind"
    where = expression or (None, 0), _callee(equation, entered, call)
    return Site(
        source, call, *where, fingerprint, callers, in_einsum, splits_key, in_optax, is_custom
    )


def _callee(equation: Any, entered: list[CodeType], call: str) -> tuple[object, ...]:
    """A key for the function that an expression called.

    All jitted functions start in one wrapper of JAX's, so those are told apart by traceback.
    """
    if len(entered) < 2 or not entered[-1].co_qualname.startswith("api_boundary"):
        return tuple(map(id, entered[-1:]))
    if entered[-2].co_qualname.startswith("custom_"):  # With the ops of its gradient's rule.
        return (id(entered[-2]),)
    return (call or internals.use_of(equation),)


def optax_step(equation: Any) -> str:
    """The Optax transformation that made an equation, such as `scale_by_adam`, or ""."""
    for code in internals.frames_of(equation)[0]:
        if library_of(code.co_filename) == "optax":
            maker, _, function = code.co_qualname.partition(".<locals>.")
            if function.startswith("update") or maker == "apply_updates":
                return maker
    return ""


def is_switch(equation: Any) -> bool:
    """Whether a cond was written as `lax.switch`."""
    codes, _ = internals.frames_of(equation)
    inside = itertools.takewhile(lambda code: library_of(code.co_filename) == "jax", codes)
    return any(code.co_name == "switch" for code in inside)


def mapped_by_pmap(equation: Any) -> list[bool]:
    """For each operand, whether a `pmap` takes its first axis for that of the devices here. Since
    JAX 0.8 it does so by a squeeze of its own. Empty for other equations."""
    if equation.primitive.name == versions.PMAP:
        return [axis == 0 for axis in equation.params["in_axes"]]
    if equation.primitive.name != "squeeze" or tuple(equation.params["dimensions"]) != (0,):
        return []
    codes = internals.frames_of(equation)[0]
    inside = itertools.takewhile(lambda code: library_of(code.co_filename) == "jax", codes)
    return [any(c.co_name == "<lambda>" and c.co_filename.endswith("pmap.py") for c in inside)]


def library_function(jaxpr: Any) -> str:
    """The name of the public JAX function, such as relu, that a sub-jaxpr was traced from."""
    name, file = versions.traced_function(jaxpr)
    return name if library_of(file) == "jax" and name in jax_functions() else ""


def jitted_function(equation: Any) -> str:
    """The name of the user's function that an equation calls through `jit`, if it does."""
    if equation.primitive.name not in versions.JIT:
        return ""
    name, file = versions.traced_function(equation.params["jaxpr"].jaxpr)
    return name if file and not library_of(file) and name.isidentifier() else ""


def _remember(code: CodeType) -> tuple[CodeType, str, str, bool]:
    if len(_known) >= _MOST_KNOWN:
        _known.clear()
    found = _known[id(code)] = code, *_classify(code)
    return found


def _classify(code: CodeType) -> tuple[str, str, bool]:
    """A frame's library; its name, if it is a function users call; and if it is model code."""
    library, name = library_of_code(code), code.co_name
    takes_function = not _FUNCTION_ARGUMENTS.isdisjoint(code.co_varnames[: code.co_argcount])
    is_matrix_function = code.co_filename.endswith("linalg.py")  # It has a `cond` too.
    takes_function = takes_function or (name in _CONTROL_FLOW and not is_matrix_function)
    is_plain = code.co_qualname == name and not takes_function
    if library == "jax":
        if name == "_getitem":
            return library, "index", False
        return library, name if is_plain and name in jax_functions() else "", False
    if library in _FRAMEWORKS:
        has_self = is_method(code.co_qualname) or code.co_varnames[:1] == ("self",)
        is_public = is_plain and name.isidentifier() and not name.startswith("_")
        return library, name if is_public else "", has_self or takes_function
    if library == "keras" and code.co_qualname == "batch_normalization":  # A scale and a shift.
        return library, name, False
    return library, "", library in ("", "modelviz", "keras")


@functools.lru_cache(maxsize=8192)
def _source(_: int, code: CodeType, offset: int) -> str:
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    return source_text(code.co_filename, line)


@functools.cache
def jax_functions(*others: str) -> frozenset[str]:
    """The names of the array functions that users call, and those in other namespaces of JAX."""
    modules = [importlib.import_module(f"jax.{name}") for name in (*_NAMESPACES, *others)]
    return frozenset(name for module in modules for name in dir(module) if name[0] != "_")
