"""The error for arguments that have no value, with what to type for each."""

from collections.abc import Callable
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.objects.reachable import modules_behind
from modelviz.capture.parameter_names import is_container_name, is_lone_weight_name
from modelviz.ir.specs import Spec
from modelviz.targets.call_advice import WrittenTarget
from modelviz.targets.example_values import example_value


def how_to_give(
    missing: list[str],
    call: str,
    names: list[str],
    function: Callable[..., Any],
    given: Kwargs,
    target: WrittenTarget | None,
) -> str:
    """Returns the error's text, with a target for the weights and an `--input` for all else.

    `names` has all the arguments of `function`, and `call` is its signature as it is printed.
    """
    if target and _holds_weights(names[0], names) and isinstance(given.get(names[0]), Spec):
        missing = [names[0], *missing[1:]]  # A bare shape has landed in the place of the weights.
    lines = [f"{call} needs a value for {' and '.join(map(repr, missing))}."]
    weights = [name for name in missing if target and _holds_weights(name, names)]
    if target and weights:
        settings = [f"{name}={target.weights(name)}" for name in weights]
        lines.append(f"Weights come from your code. {target.advice(settings)}")
        if target.is_function and any("..." in setting for setting in settings):
            lines.append("In place of ..., write a literal, a name in the file, or a call of one.")
        elif target.is_function and (abstract := target.without_values(settings[0])):
            lines.append(f"To make no weights, write {abstract}")
    elif target and target.is_function and any(map(is_lone_weight_name, missing)):
        spread = target.advice([f"**{target.weights('params')}"])
        lines.append(f"Weights can come from a dict in your code. {spread}")
        held = vars(target.module).get("params")
        weights = [
            n for n in missing if is_lone_weight_name(n) or (type(held) is dict and n in held)
        ]
    if inputs := [name for name in missing if name not in weights]:
        shapes = [value.shape for value in given.values() if isinstance(value, Spec)]
        batch = next((shape[0] for shape in shapes if shape), 1)
        packages = {name.partition(".")[0] for name in modules_behind({"": function})}
        is_torch = "torch" in packages and "keras" not in packages
        values = {name: example_value(name, names, batch, is_torch) for name in inputs}
        flags = " ".join(f"--input '{name}={value}'" for name, value in values.items())
        lead = "Give its shape" if "[" in flags and len(missing) == 1 else "Add"
        lines.append(f"{lead}, for example: {flags}")
    return "\n".join(lines)


def _holds_weights(name: str, names: list[str]) -> bool:
    """Whether an argument is for a model's weights. `p` or `weights` is so only before the data."""
    is_first = name == names[0] and len(names) > 1
    return is_container_name(name) and (is_first or "param" in name)
