"""Lets an elementwise op write over an operand that nothing reads again, as it would under `jit`.

On large arrays, getting new memory takes several times as long as such an op itself.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jax
from jax.extend import core

from modelviz.capture.jax.probing.held import Function
from modelviz.capture.jax.probing.plan import ON_DEVICES, Body, Step
from modelviz.capture.jax.recording.recorder import MarkRole

_ELEMENTWISE = frozenset(
    {"add", "sub", "mul", "div", "max", "min", "neg", "square", "exp", "tanh", "logistic", "erf"}
)
_MAKES_NEW = _ELEMENTWISE | {"dot_general", "conv_general_dilated", "reduce_sum", "reduce_max"}
"""Ops whose result never shares memory with an operand."""
_LEAST_SIZE = 1 << 17
"""Elements. The allocator has less than that at hand."""


def spent_operands(root: Body) -> dict[Step, int]:
    """The steps that may write over an operand, each with the place of that operand."""
    found = dict(_spent_in(root))
    for step in root.steps:
        for body in () if step.name in ON_DEVICES else step.bodies:
            found |= spent_operands(body)
    return found


def _spent_in(body: Body) -> Iterator[tuple[Step, int]]:
    names: dict[Any, set[Any]] = {}
    """For each array that only this body can see, under each of its variables: those alive."""
    for step in body.steps:
        given = [None if isinstance(a, core.Literal) else a for a in step.equation.invars]
        made = step.equation.outvars
        if step.mark and step.mark.role == MarkRole.RESULT and given[0] in names:
            names[made[0]] = names[given[0]]
            names[made[0]].add(made[0])
        elif step.name in _MAKES_NEW:
            names[made[0]] = {made[0]}
        else:
            for variable in given:
                names.get(variable, set()).add(None)  # A name that never dies.
        for variable in step.dead:
            names.get(variable, set()).discard(variable)
        if step.name in _ELEMENTWISE and made[0].aval.size >= _LEAST_SIZE:
            for place, variable in enumerate(given):
                is_alone = sum(names.get(other) is names.get(variable) for other in given) == 1
                is_spent = names.get(variable) == set() and is_alone
                if is_spent and variable and variable.aval == made[0].aval:
                    yield step, place
                    break


def overwriting(step: Step, place: int) -> Function:
    """The step's function, which deletes the operand at that place."""
    return _compiled(step.equation.primitive, tuple(step.equation.params.items()), place)


@lru_cache(maxsize=256)
def _compiled(primitive: Any, params: tuple[Any, ...], place: int) -> Function:
    return jax.jit(lambda *arrays: [primitive.bind(*arrays, **dict(params))], donate_argnums=place)
