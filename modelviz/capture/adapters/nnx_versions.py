"""What differs between the versions of Flax NNX that modelviz supports, under one name each.

The private names here have no public twin. tests/capture/test_nnx.py exercises each.
"""

import importlib
import inspect
from collections.abc import Callable, Iterable
from functools import partial
from operator import methodcaller
from typing import Any

import jax
from flax import nnx

Object = getattr(nnx, "Pytree", None) or nnx.Object
"""The base of modules, optimizers and random streams."""
CONTAINERS = tuple(getattr(nnx, name) for name in ("List", "Dict") if hasattr(nnx, name))
_STATES = tuple({vars(nnx).get("VariableState", nnx.Variable)} - {nnx.Variable})
"""Before Flax 0.11, a state holds objects of this class in place of variables."""
AS_GRAPH = {"graph": True} if "graph" in inspect.signature(nnx.split).parameters else {}
"""The keywords that keep shared parts shared, which earlier versions always do."""
UpdateContext = importlib.import_module(nnx.split.__module__).UpdateContext


def is_variable(value: Any) -> bool:
    return isinstance(value, (nnx.Variable, *_STATES))


def split(objects: list[Any]) -> tuple[Callable[[Any], list[Any]], Any]:
    """As `nnx.split`, with arrays that JAX can see, and a function that merges a state again."""
    is_state = [bool(_STATES) and isinstance(part, (nnx.State, *_STATES)) for part in objects]

    def converted(parts: list[Any], method: str) -> list[Any]:
        convert = partial(jax.tree.map, methodcaller(method), is_leaf=is_variable)
        return [convert(part) if must else part for part, must in zip(parts, is_state, strict=True)]

    graph, state = nnx.split(converted(objects, "to_variable"), **AS_GRAPH)
    if any(isinstance(leaf, nnx.Variable) for leaf in jax.tree.leaves(state)):
        state = nnx.with_vars(state, hijax=False)  # A hijax variable hides its array.
    return lambda state: converted(nnx.merge(graph, state), "to_state"), state


def flat(state: Any) -> Iterable[tuple[tuple[Any, ...], Any]]:
    """Each path in a state, with its variable or bare array, in the order of the leaves."""
    pairs = nnx.to_flat_state(state) if hasattr(nnx, "to_flat_state") else state.flat_state()
    if isinstance(pairs, dict):
        pairs = sorted(pairs.items(), key=lambda pair: pair[0])
    return [(path, p.to_variable() if isinstance(p, _STATES) else p) for path, p in pairs]


def value_of(variable: Any) -> Any:
    """Its value, without its hooks."""
    has_getter = hasattr(nnx.Variable, "get_raw_value")
    return variable.get_raw_value() if has_getter else variable.raw_value


def set_value(variable: Any, value: Any) -> None:
    if hasattr(nnx.Variable, "set_raw_value"):
        variable.set_raw_value(value)
    else:
        variable.raw_value = value


def updated_model(optimizer: Any, args: tuple[Any, ...]) -> Any:
    """What a call of an optimizer's updates, or None. Before Flax 0.11 it holds the model."""
    models = (*args[:1], vars(optimizer).get("model"))
    return next((model for model in models if isinstance(model, nnx.Module)), None)


def is_live(module: Any) -> bool:
    """Whether a module was made outside any trace."""
    made_in = (vars(module).get("_pytree__state") or module._object__state).trace_state
    with jax.core.eval_context():
        return bool(made_in == type(made_in)())
