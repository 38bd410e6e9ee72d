"""Drop-in replacements for Haiku's `to_dot`, `abstract_to_dot`, `eval_summary` and `tabulate`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from modelviz.api import trace
from modelviz.capture.jax.haiku_invocations import invocations
from modelviz.tables.haiku_invocations import InvocationTable


def to_dot(fun: Any) -> Callable[..., str]:
    """`to_dot(fun)(*args, **kwargs)` is the DOT of every op that `fun` runs, by module."""

    @functools.wraps(fun, updated=())
    def dot(*args: Any, **kwargs: Any) -> str:
        return trace(fun, *args, **kwargs).view(ops=True, fold=False).to_dot()

    return dot


def abstract_to_dot(fun: Any) -> Callable[..., str]:
    """The same as `to_dot`, which computes nothing either."""
    return to_dot(fun)


def eval_summary(f: Any) -> Callable[..., Sequence[Any]]:
    """`eval_summary(f)(*args, **kwargs)` lists Haiku's `MethodInvocation`s, in call order.

    `f` is a function, a transformed pair, or a pair's init or apply, jitted or not. In each case
    the arguments are the model's own: no parameters, state or key.
    """
    return lambda *args, **kwargs: invocations(f, args, kwargs)


def tabulate(
    f: Any,
    *,
    columns: Sequence[str] | None = None,
    filters: Sequence[str] | None = None,
    tabulate_kwargs: Mapping[str, Any] | None = None,
) -> Callable[..., str]:
    """`tabulate(f)(*args, **kwargs)` is `eval_summary` as a table.

    `columns` are any of module, config, owned_params, input, output, params_size and
    params_bytes; by default all. `filters` are any of has_output, the default, and has_params.
    `tabulate_kwargs` go to `tabulate.tabulate`; by default they ask for a grid.
    """
    table = InvocationTable(columns, filters, tabulate_kwargs)
    return lambda *args, **kwargs: table.text(invocations(f, args, kwargs))
