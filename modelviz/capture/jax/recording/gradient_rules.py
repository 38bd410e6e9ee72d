"""Marks what goes into and comes out of a function that has a gradient rule of the model's own.

The jaxpr does not tell: under `jax.grad` it has the ops of the rule, and no sign of their ends.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import jax

from modelviz.capture.calls.method_patches import replace
from modelviz.capture.calls.stack import graph_stack
from modelviz.capture.jax import internals
from modelviz.capture.jax.recording.recorder import JaxRecorder, MarkRole


def mark_rules(undo: ExitStack) -> None:
    for cls in (jax.custom_jvp, jax.custom_vjp):
        replace(undo, cls, "__call__", property(partial(_call_of, cls.__call__)))


def _call_of(call: Any, function: Any) -> Callable[..., Any]:
    """JAX's own functions, such as relu, get no wrapper: they are recognised by their frames."""
    recorder, bound = graph_stack.recorder, call.__get__(function)
    home = str(function.__module__)  # What `custom_gradient` makes is at home beside it.
    is_own = home.startswith("jax.") and home != jax.custom_gradient.__module__
    if is_own or not isinstance(recorder, JaxRecorder):
        return bound
    return partial(_marking, recorder, bound)


def _marking(recorder: JaxRecorder, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    rule = str(len(recorder.marks))

    def marked(role: MarkRole, value: Any) -> Any:
        return recorder.note(role, value, rule) if internals.is_live(value) else value

    def operand(value: Any) -> Any:
        """A tree is passed on as it is, since a module is known by its identity."""
        leaves = [marked(MarkRole.RULE_OPERAND, leaf) for leaf in jax.tree.leaves(value)]
        return leaves[0] if isinstance(value, jax.core.Tracer) else value

    result = call(*map(operand, args), **{name: operand(value) for name, value in kwargs.items()})
    return jax.tree.map(partial(marked, MarkRole.RULE_RESULT), result)
