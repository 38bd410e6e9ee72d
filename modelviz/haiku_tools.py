"""Drop-in replacements for Haiku's `to_dot`, `abstract_to_dot`, `eval_summary` and `tabulate`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from modelviz.api import trace
from modelviz.capture.jax.haiku_invocations import invocations
from modelviz.tables.haiku_invocations import InvocationTable


def to_dot(fun: Any) -> Callable[..., str]:
    """Makes a function that returns the DOT of every op that `fun` runs, by module.

    Args:
        fun: A function, or a transformed Haiku function.

    Example:
        dot = modelviz.to_dot(net.apply)(params, key, x)
    """

    @functools.wraps(fun, updated=())
    def dot(*args: Any, **kwargs: Any) -> str:
        return trace(fun, *args, **kwargs).view(ops=True, fold=False).to_dot()

    return dot


def abstract_to_dot(fun: Any) -> Callable[..., str]:
    """The same as `to_dot`, with its argument and its example: that computes nothing either."""
    return to_dot(fun)


def eval_summary(f: Any) -> Callable[..., Sequence[Any]]:
    """`eval_summary(f)(*args, **kwargs)` lists Haiku's `MethodInvocation`s, in call order.

    Args:
        f: A function, a transformed pair, or a pair's init or apply, jitted or not. In each case
            it is given the model's own arguments: no parameters, state or key.

    Example:
        names = [call.module_details.module.module_name for call in eval_summary(net)(x)]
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

    Args:
        f: As for `eval_summary`.
        columns: Any of module, config, owned_params, input, output, params_size and
            params_bytes. By default, all.
        filters: Any of has_output, the default, and has_params.
        tabulate_kwargs: For `tabulate.tabulate`. By default they ask for a grid.

    Example:
        print(modelviz.tabulate(net, columns=["module", "output"])(x))
    """
    table = InvocationTable(columns, filters, tabulate_kwargs)
    return lambda *args, **kwargs: table.text(invocations(f, args, kwargs))
