"""The layers of a Keras model and their variables, by path, whatever the back end."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import keras

from modelviz.capture.names import joined
from modelviz.capture.parameter_names import is_statistic
from modelviz.errors import ModelvizError
from modelviz.ir.graph import NodeKind

Layer = keras.layers.Layer
CALLS = ("call", "quantized_call")
"""The methods that compute. `__call__` also builds the layer, and gives its results their masks."""
_NUMBERED = re.compile(r"(?P<stem>.*?)(_(?P<number>\d+))?")


@dataclass(eq=False)
class Part:
    layer: Any
    name: str
    parent: "Part | None" = None
    variables: dict[str, Any] = field(default_factory=dict)
    """Its own weights, by name. One that is shared belongs to the first layer that has it."""

    @property
    def path(self) -> str:
        return joined(self.parent.path, self.name) if self.parent else self.name

    def kind(self, name: str) -> NodeKind:
        """Freezing a layer does not turn its parameters into state."""
        is_frozen = not self.layer.trainable and not is_statistic(name)
        return NodeKind.PARAM if self.variables[name].trainable or is_frozen else NodeKind.STATE


def parts_of(*models: tuple[str, Any]) -> list[Part]:
    """Each of these named models and each layer in them, once, and after the one that holds it."""
    parts: dict[int, Part] = {}
    owned: set[int] = set()

    def visit(layer: Any, name: str, parent: Part | None) -> None:
        if id(layer) in parts:
            return
        part = parts[id(layer)] = Part(layer, name, parent)
        for key, child in _children(layer):
            visit(child, key, part)
        attributes = {id(value): key for key, value in _attributes(layer) if key[0] != "_"}
        for variable in layer.weights:
            if id(variable) not in owned:
                owned.add(id(variable))
                key = _free(attributes.get(id(variable), variable.name), part.variables)
                part.variables[key] = variable

    for name, model in models:
        visit(model, name, None)
    _renumber([part for part in parts.values() if part.parent and part.name == part.layer.name])
    return list(parts.values())


def count_parameters(model: Any) -> int:
    own = ((part, name) for part in parts_of(("", model)) for name in part.variables)
    return sum(math.prod(p.variables[n].shape) for p, n in own if p.kind(n) == NodeKind.PARAM)


def optimizer_state(model: Any) -> Part:
    """The variables of all the model's optimizers, as those of one more layer."""
    part = Part(Layer(), "optimizer")
    for optimizer in dict.fromkeys(
        v for _, v in _attributes(model) if isinstance(v, keras.Optimizer)
    ):
        for variable in optimizer.variables:
            part.variables[_free(variable.name, part.variables)] = variable
    return part


def _children(layer: Any) -> Iterator[tuple[str, Any]]:
    """By their own names in a Sequential or a functional model, and else by attribute."""
    is_graph = isinstance(layer, keras.Sequential | keras.Function)
    attributes = [pair for pair in _attributes(layer) if isinstance(pair[1], Layer)]
    listed = [child for key, child in attributes if key.startswith("_layers.")]  # All that it has.
    if not is_graph:
        public_first = sorted(attributes, key=lambda pair: pair[0][0] == "_")
        yield from ((k.lstrip("_"), v) for k, v in public_first if not k.startswith("_layers."))
    for child in layer.layers if is_graph else listed:
        yield child.name, child


def _attributes(layer: Any) -> Iterator[tuple[str, Any]]:
    """With what lists and dicts hold. PyTorch keeps a module's children apart from the rest."""
    todo = [*getattr(layer, "named_children", tuple)(), *vars(layer).items()]
    for key, value in todo:
        if isinstance(value, dict | list | tuple) and key != "_modules":
            pairs = value.items() if isinstance(value, dict) else enumerate(value)
            todo += ((joined(key, index), part) for index, part in pairs)
        else:
            yield key, value


def _free(name: str, taken: dict[str, Any]) -> str:
    names = (name, *(f"{name}_{number}" for number in range(1, len(taken) + 1)))
    return next(name for name in names if name not in taken)


def _renumber(parts: list[Part]) -> None:
    """Keras counts the unnamed layers of a whole process, so `dense_7` would depend on the models
    made earlier. They get the numbers that they have if this model is the first."""
    unnamed: dict[str, list[tuple[int, Part]]] = defaultdict(list)
    for part in parts:
        match = _NUMBERED.fullmatch(part.name)
        if match and match["stem"].replace("_", "") == type(part.layer).__name__.lower():
            unnamed[match["stem"]].append((int(match["number"] or 0), part))
    for stem, numbered in unnamed.items():
        for rank, (_, part) in enumerate(sorted(numbered, key=lambda pair: pair[0])):
            part.name = f"{stem}_{rank}" if rank else stem


def refuse_unknown_weights(layer: Any, scope: Any) -> None:
    """A weight that the `scope` has no value for would be drawn as its initializer's ops."""
    if any(scope.get_current_value(weight) is None for weight in layer.weights):
        raise ModelvizError(
            f"The Keras layer {layer.name} gets its weights during the call, or is out of reach. "
            "Build its model first, by calling it once, and draw the model or pass it in."
        )
