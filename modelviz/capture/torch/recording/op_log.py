"""The log of one run: each op that runs becomes an event, linked to those that it read."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.fact_texts import fact_text
from modelviz.capture.sources import caller_source
from modelviz.capture.torch.execution.backends import Backend
from modelviz.capture.torch.ops import arguments
from modelviz.capture.torch.ops.collectives import exchange_of, is_distributed
from modelviz.capture.torch.ops.kernels import Effects, kernel_of
from modelviz.capture.torch.ops.signatures import in_declared_order
from modelviz.capture.torch.ops.static_facts import static_facts
from modelviz.capture.torch.recording.autograd_origins import Origins
from modelviz.capture.torch.recording.backward_scopes import BackwardScopes
from modelviz.capture.torch.recording.data_flow import DataFlow
from modelviz.capture.torch.recording.events import Event, Scope, Source
from modelviz.capture.torch.recording.grad_mode import GradMode
from modelviz.capture.torch.recording.saved_tensors import SavedTensors
from modelviz.capture.torch.recording.value_facts import ValueFacts
from modelviz.capture.torch.recording.watcher import Watcher
from modelviz.capture.torch.tensors import (
    key_of,
    map_tensors,
    mapped_axes,
    spec_of,
    storage_of,
    tensors_in,
    unobserved,
)
from modelviz.capture.torch.user_objects.registry import Registry
from modelviz.ir.facts import NO_GRAD
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.specs import Spec

_VARIES = attrgetter("event.varies")


class _Integer(int):
    """What `item` gives. Python has one object for each small integer, so that the identity of a
    plain one would not tell where it came from."""

    __slots__ = ()


class OpLog:
    def __init__(self, backend: Backend) -> None:
        self.backend, self.flow = backend, DataFlow()
        self.values, self.watcher = ValueFacts(), Watcher()
        self.registry = Registry(backend, self.flow, self.values)
        self.root = self._scope = Scope(Graph(""), None)
        self.events: list[Event] = []
        self.effects: Effects | None = None
        """The effects of the op that is running. Whatever happens meanwhile is part of that op."""
        self.initializing = False
        """While set, ops only fill new parameters and get no event."""
        self.failure: tuple[Exception, Event] | None = None
        self.origins, self.saved = Origins(), SavedTensors(self.flow)
        self.backward: BackwardScopes | None = None
        """Set while a backward pass runs."""
        self._grad_mode = GradMode()
        self._descriptions: dict[Any, tuple[dict[str, str], str, dict[str, str]]] = {}
        self._escaped: dict[int, tuple[Any, Source]] = {}
        """By id: the Python and NumPy values that tensors have turned into, each with its op."""
        self._exits: list[Event] = []
        """The NumPy inputs, and the ops at which more than a truth value left PyTorch."""
        self.unopened: set[str] = set()
        """The ops that were given a function, whose own ops are not seen."""

    @property
    def scope(self) -> Scope:
        """The call that is running."""
        return self._scope

    @scope.setter
    def scope(self, scope: Scope) -> None:
        self.origins.mark(self._scope, None, len(self.events))
        self._scope = scope

    def enter(self, call: Graph) -> None:
        """Opens the scope of a call. Whoever does so sets `scope` back afterwards."""
        outer = self.scope
        self.scope = self.backward.of_call(call, outer) if self.backward else Scope(call, outer)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stops recording, for our own work on tensors, which is no part of the model."""
        before, self.effects = self.effects, Effects()
        try:
            with unobserved():
                yield
        finally:
            self.effects = before

    def event(
        self, title: str, sources: list[Source], kind: NodeKind = NodeKind.OP, **fields: Any
    ) -> Event:
        varies = any(map(_VARIES, sources))
        self.events.append(Event(title, kind, self._scope, sources, fields, varies))
        return self.events[-1]

    def read(self, tensor: torch.Tensor) -> list[Source]:
        return self.flow.read(self.registry.stand_in(tensor))

    def escaped(self, value: Any) -> Source | None:
        """The op, such as `item` or `numpy`, that gave this very value; or None."""
        return self._escaped[id(value)][1] if id(value) in self._escaped else None

    def add_numpy_input(self, name: str, array: np.ndarray) -> Event:
        event = Event(name, NodeKind.INPUT, varies=True)
        event.fields["outputs"] = (Spec(array.shape, array.dtype),)
        self._outside(array, event)
        self.watcher.numpy_input(event, array)
        return event

    def _outside(self, value: Any, event: Event) -> None:
        """Notes numbers that are not in a tensor, so that an op that gets them has an edge."""
        self._exits.append(event)
        if type(value) is not int:
            self._escaped[id(value)] = value, Source(event)
        if isinstance(value, np.ndarray):
            self.registry.numpy_memory[value.ctypes.data] = Source(event)

    def remarks(self) -> Iterator[str]:
        """Sentences on what the run could not follow."""
        read = {source.event for event in self.events for source in event.sources}
        if lost := [event for event in self._exits if event.varies and event not in read]:
            places = {(event.title, event.fields.get("source")) for event in lost}
            first, more = lost[0], " and others" * (len(places) > 1)
            place = f" at {first.fields['source']}" if first.fields.get("source") else ""
            yield f"The values of {first.title}{place}{more} leave PyTorch, so edges may be lost."
        if self.unopened:
            yield f"What happens inside {' and '.join(sorted(self.unopened))} is not shown."

    def fail(self, error: Exception, title: str, operands: list[torch.Tensor]) -> None:
        """Notes the innermost op or call that an error leaves. The model may yet catch it."""
        if self.failure is None or self.failure[0] is not error:
            sources = [source for operand in operands for source in self.read(operand)]
            settings = {"inputs": ", ".join(map(spec_of, operands))}
            self.failure = (
                error,
                Event(title, NodeKind.OP, self.scope, sources, {"settings": settings}),
            )

    def note(self, function: Any, args: Args, kwargs: Kwargs, result: Any, did: Effects) -> Any:
        """Adds the event of an op. Returns what the model is to go on with."""
        title = arguments.title_of(function)
        is_without_grad = not self.backward and self._grad_mode.is_switched_off()
        with unobserved():
            given = tensors_in(*args, kwargs)
            if title == "get_grad":
                if result is not None:
                    self.saved.adopt(result, None)
                return result
            if title == "set_data" and torch.nn.parameter.is_lazy(args[0]):
                return result
            written, made = _written(title, given, kwargs, did), tensors_in(result)
            if not (written or made or title in arguments.ESCAPES):
                return result
            if self.initializing or _fills_parameter(title, args, kwargs, given):
                for tensor in made:
                    if not self.flow.knows(tensor):
                        self.flow.bind(tensor)
                return result
        # `y = dropout(x)` may return x itself, whose other readers must not get an edge.
        unchanged = {*map(id, made)}.intersection(map(id, given)).difference(map(id, written))
        if unchanged and (
            title == "getitem" or not getattr(function, "__name__", "").endswith("_")
        ):
            result = map_tensors(lambda t: alias(t) if id(t) in unchanged else t, result)
        start = len(self.events)
        with unobserved():
            if function is torch.Tensor.item and type(result) is int and self._varies(given[0]):
                result = _Integer(result)
            if ruled := [] if self.backward else self._grad_mode.rule_operands():
                ruled = [s for t in ruled if isinstance(t, torch.Tensor) for s in self.flow.read(t)]
            if title == "broadcast_tensors":  # Each result has the values of one operand.
                for operand, twin in zip(given, result, strict=True):
                    self._add(torch.broadcast_to, (operand,), {}, twin, did, [])
            else:
                self._add(function, args, kwargs, result, did, written)
        for event in self.events[start:] if ruled else ():
            event.rule_operands = ruled
        for event in self.events[start:] if is_without_grad else ():
            event.fields["facts"][NO_GRAD] = "yes"
        return result

    def note_cut_short(self, function: Any, args: Args, kwargs: Kwargs, did: Effects) -> None:
        """A checkpoint ends its second run within an op, once that has made all that is needed."""
        written = _written(arguments.title_of(function), tensors_in(*args, kwargs), kwargs, did)
        if written or did.flops != 0 or not all(map(self.flow.has_storage, did.kept())):
            self._add(function, args, kwargs, None, did, written)

    def _varies(self, tensor: torch.Tensor) -> bool:
        return any(source.event.varies for source in self.flow.read(tensor))

    def _add(
        self, function: Any, args: Args, kwargs: Kwargs, result: Any, did: Effects, written: Any
    ) -> None:
        title = arguments.title_of(function)
        if kwargs and len(tensors_in(kwargs)) > 1:
            kwargs = in_declared_order(function, args, kwargs)
        operands = arguments.operands_of(function, args, kwargs, bool(written))
        lists = []
        if self._escaped:  # A list that `tolist` gave is known as a whole, unlike its integers.
            lists = [v for v in (*args, *kwargs.values()) if type(v) is list and self.escaped(v)]
            args, kwargs = map_tensors(int, (args, kwargs), _Integer)
        made = tensors_in(result) or written
        fields: dict[str, Any] = {
            "outputs": tuple(map(spec_of, made)),
            "source": caller_source(),
            "flops": did.flops,
            **self._described(function, args, kwargs, operands),
        }
        if is_distributed(function):
            named = dict(zip(kernel_of(function).names, args, strict=False)) | kwargs
            if exchange := exchange_of(function, named, written):
                operands, written = exchange.operands, exchange.written
                fields |= exchange.fields
        mapped = [*map(mapped_axes, tensors_in(*operands))]
        if any(map(any, mapped)):
            fields["facts"]["mapped axes"] = fact_text(mapped)
        is_kernel = hasattr(function, "overloadpacket")
        if self.backward and is_kernel:
            fields |= self.backward.kernel_fields()
        view = made[0] if len(made) == 1 and not written else None
        read = [(operand, self._sources(operand, view)) for operand in (*operands, *lists)]
        sources = [source for _, found in read for source in found]
        event = self.event(title, sources, NodeKind.RANDOM if did.draws else NodeKind.OP, **fields)
        if self.backward and not is_kernel and torch.is_grad_enabled():
            event.scope = self.backward.of_recomputed(title, fields["source"], self.scope)
        self.values.ask_mask(event, function, args, kwargs)
        numbers = {id(tensor): number for number, tensor in enumerate(made)} if written else {}
        for tensor in written:
            source = Source(event, numbers.get(id(tensor), 0))
            part = _indexed(tensor, args[1]) if title == "setitem" else tensor
            self.flow.write(part, source, arguments.replaces(title, args, kwargs))
        for number, tensor in enumerate(made):
            self.flow.bind(tensor, Source(event, number))
        self.origins.mark(event.scope or self.scope, event, len(self.events))
        self.saved.note(event, made, read, did.kept())
        self.watcher.after_op(event, made, read, bool(written))
        is_escape = title in arguments.ESCAPES and not isinstance(result, bool)
        if is_escape and not self.backend.is_table_of_sizes(args[0]):
            self._outside(result, event)

    def _described(self, function: Any, args: Args, kwargs: Kwargs, operands: list[Any]) -> Kwargs:
        """The fields that follow from a call's arguments. Equal layers make equal calls."""
        given = None if self._escaped else key_of((*args, *kwargs.items()))
        if not (known := self._descriptions.get(key := (function, given, len(operands)))):
            title = arguments.title_of(function)
            known = (
                arguments.settings_of(title, args, kwargs, operands),
                arguments.part_taken(title, args),
                static_facts(function, *self._without_escaped(args, kwargs)),
            )
            if given:
                self._descriptions[key] = known
        return {"settings": known[0].copy(), "part": known[1], "facts": known[2].copy()}

    def _without_escaped(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        """A number that `item()` gave is an operand, with an edge. Its value is no fact."""
        if not self._escaped:
            return args, kwargs
        return map_tensors(
            lambda v: "*" if self.escaped(v) else v, (args, kwargs), float | np.ndarray
        )

    def _sources(self, operand: Any, result: torch.Tensor | None) -> list[Source]:
        if isinstance(operand, torch.Tensor):
            return self.flow.read(operand, result)
        if isinstance(operand, torch.ScriptObject):
            return self.registry.packed_weights(operand, self.scope.graph.path)
        return [source] if (source := self.escaped(operand)) else []


def alias(tensor: torch.Tensor) -> torch.Tensor:
    """Another object for the same tensor, so that the two can have different sources."""
    with unobserved():
        if tensor.layout is not torch.strided or tensor.is_nested:
            return tensor
        with torch.enable_grad():
            twin = torch.ops.aten.alias(tensor)
        if isinstance(tensor, torch.nn.Parameter):  # A fake one has an attribute that makes it so.
            return twin
        if type(twin) is not type(tensor):
            twin = twin.as_subclass(type(tensor))
        vars(twin).update(vars(tensor))
        return twin


def _fills_parameter(title: str, args: Args, kwargs: Kwargs, given: list[torch.Tensor]) -> bool:
    """Whether an op overwrites a parameter as `nn.init` does, which leaves it a parameter."""
    is_fill = len(given) == 1 and arguments.replaces(title, args, kwargs)
    return is_fill and isinstance(given[0], torch.nn.Parameter)


def _written(title: str, given: list[Any], kwargs: Kwargs, did: Effects) -> list[torch.Tensor]:
    """The operands that an op changed: of those that share a storage, the first."""
    if title == "set_data":
        return given[:1]
    found: dict[int, torch.Tensor] = {}
    if did.written:
        for tensor in tensors_in(kwargs.get("out")) + given:
            if (key := id(storage_of(tensor))) in did.written:
                found.setdefault(key, tensor)
    return list(found.values())


def _indexed(tensor: torch.Tensor, index: Any) -> torch.Tensor:
    """The view that an index selects; the whole tensor if that depends on values."""
    if tensors_in(index):
        return tensor
    part = tensor[index]
    return part if storage_of(part) is storage_of(tensor) else tensor
