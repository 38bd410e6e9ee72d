"""The user's modules and tensors in one run: their names, and the stand-ins for them."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch
from msgspec import Struct
from torch import nn
from torch.nn.parameter import is_lazy

from modelviz.capture.names import distinct, joined
from modelviz.capture.parameter_names import is_statistic
from modelviz.capture.torch.execution import recipes
from modelviz.capture.torch.execution.backends import Backend
from modelviz.capture.torch.recording.data_flow import DataFlow
from modelviz.capture.torch.recording.events import Event, Scope, Source
from modelviz.capture.torch.recording.value_facts import ValueFacts
from modelviz.capture.torch.tensors import (
    is_dense,
    is_wrapper,
    leaves_in,
    spec_of,
    tensors_in,
    without_kernel_modes,
)
from modelviz.capture.torch.user_objects.distributed import sharding_of, undistribute
from modelviz.capture.torch.user_objects.snapshot import TorchSnapshot
from modelviz.ir.facts import FROZEN, STORED
from modelviz.ir.graph import OP_KINDS, NodeKind
from modelviz.ir.specs import Spec

_OUT_OF_SIGHT = (
    "A tensor that is drawn as a constant was computed out of sight, such as on another thread."
)
_NEW_PARAMETER = "This call makes an nn.Parameter from other values, and no line leads to it."
_TABLES = ("_parameters", "_buffers", "_modules")


class NamedModule(Struct):
    module: nn.Module
    path: str
    parent: "NamedModule | None"
    """The module that it is registered in."""
    scope: Scope | None = None
    """Its first call."""


class Registry:
    def __init__(self, backend: Backend, flow: DataFlow, values: ValueFacts) -> None:
        self.snapshot = TorchSnapshot()
        self.members: dict[int, NamedModule] = {}
        self.labels: dict[int, str] = {}
        """By id: names for tensors that no module has registered."""
        self.remarks: dict[str, None] = {}
        """Sentences for the reader, each once."""
        self.numpy_memory: dict[int, Source] = {}
        """By address: the NumPy arrays that have a source, which `torch.from_numpy` may wrap."""
        self.has_optimizer = False
        """If one has made a step, the parameters that the run has not written are frozen."""
        self._packed: dict[int, tuple[Any, list[Source]]] = {}
        self._backend, self._flow, self._values = backend, flow, values
        self._constants: dict[Event, Any] = {}
        """Where the values of each buffer and constant can be had."""
        self._stand_ins: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._leaves: dict[int, tuple[torch.Tensor, Event]] = {}
        self._unnamed: Counter[str] = Counter()

    def member(self, module: nn.Module) -> NamedModule:
        """Returns a module's entry. One that nothing holds, as in `nn.ReLU()(x)`, is named after
        its class."""
        if id(module) not in self.members:
            name = type(module).__name__.lower()
            count = self._unnamed[name]
            self._unnamed[name] += any(True for _ in module.parameters(recurse=False))
            self.adopt(module, f"{name}_{count}" if count else name)
        return self.members[id(module)]

    def adopt(self, module: nn.Module, path: str, parent: NamedModule | None = None) -> None:
        """Names a module and all in it, and gives them stand-ins until the snapshot is restored."""
        todo = [NamedModule(module, path, parent)]
        unregistered: list[NamedModule] = []
        while todo or unregistered:
            member = todo.pop() if todo else unregistered.pop()
            if self.members.setdefault(id(member.module), member) is not member:
                continue
            self.snapshot.keep(member.module)
            if undistribute(member.module):
                self.remarks["This distributed model is drawn whole, as on one device."] = None
            for store, key, name, kind in _registered(member):
                twin = self.stand_in(store[key], name, kind)
                if isinstance(store, dict):  # Not so in TorchScript, whose tables stay as they are.
                    store[key] = twin
            children = [*member.module.named_children()]
            todo += [
                NamedModule(c, path_in(member, name), member) for name, c in reversed(children)
            ]
            for name, value in _attributes(member.module):
                if isinstance(value, nn.Module):
                    unregistered.append(NamedModule(value, path_in(member, name), None))
                else:
                    self.labels.setdefault(id(value), path_in(member, name))

    def is_of_run(self, tensor: torch.Tensor) -> bool:
        """Whether it surely needs no stand-in. It is quicker to ask than `stand_in`."""
        return id(tensor) in self._leaves or (
            type(tensor) is torch.Tensor and self._flow.knows(tensor)
        )

    def has_stand_in(self, tensor: torch.Tensor) -> bool:
        return id(tensor) in self._stand_ins

    def stand_in(
        self, tensor: torch.Tensor, name: str = "", kind: NodeKind = NodeKind.CONST
    ) -> torch.Tensor:
        """The tensor to compute with: a stand-in, unless it was made in this run."""
        if id(tensor) in self._stand_ins:
            return self._stand_ins[id(tensor)][1]
        if id(tensor) in self._leaves:
            return tensor
        if isinstance(tensor, nn.Parameter):
            kind = NodeKind.PARAM
        name = name or self.labels.get(id(tensor), "")
        if self._flow.holds(tensor):
            if kind == NodeKind.PARAM and isinstance(tensor, nn.Parameter):
                if any(source.event.varies for source in self._flow.read(tensor)):
                    self.remarks[_NEW_PARAMETER] = None
                self.leaf(tensor, name, kind)
            return tensor
        if not name and not self.snapshot.has(tensor) and _was_computed(tensor):
            self.remarks[_OUT_OF_SIGHT] = None
        twin = self._backend.stand_in(tensor)
        self._stand_ins[id(tensor)] = tensor, twin
        is_real = self.numpy_memory and type(tensor) is torch.Tensor and is_dense(tensor)
        if is_real and not name and (source := self.numpy_memory.get(tensor.data_ptr())):
            self._flow.bind(twin, source)
            return twin
        varies = kind in (NodeKind.PARAM, NodeKind.INPUT) or tensor.requires_grad
        is_fixed = not varies and not is_lazy(tensor)
        if is_fixed:
            recipes.assume(twin, tensor)
        elif not is_lazy(twin):
            recipes.forget(twin)
        event = self.leaf(twin, name, kind)
        event.fields["sharding"] = sharding_of(tensor)
        if is_fixed:
            self._constants[event] = recipes.view_of(tensor) if tensor.is_meta else tensor
        return twin

    def leaf(self, tensor: torch.Tensor, name: str, kind: NodeKind) -> Event:
        """Makes the event for a tensor that no op computed: an input, weight or constant."""
        event = Event(name, kind, varies=kind in (NodeKind.INPUT, NodeKind.PARAM))
        event.fields["outputs"] = (spec_of(tensor),)
        is_frozen = isinstance(tensor, nn.Parameter) and not tensor.requires_grad
        event.fields["facts"] = {FROZEN: "yes"} if is_frozen else {}
        self._leaves[id(tensor)] = tensor, event
        self._flow.bind(tensor, Source(event))
        return event

    def packed_weights(self, packed: Any, path: str) -> list[Source]:
        """The parameters that a quantised layer keeps in a C++ object, and not as tensors."""
        if id(packed) not in self._packed:
            with without_kernel_modes():
                named = [(t, "weight" if t.dim() > 1 else "bias") for t in _unpacked(packed)]
            leaves = [self.leaf(t, joined(path, name), NodeKind.PARAM) for t, name in named]
            for leaf in leaves:
                leaf.fields["facts"] = {FROZEN: "yes"}
            self._packed[id(packed)] = packed, [*map(Source, leaves)]
        return self._packed[id(packed)][1]

    def leaves(self) -> dict[Event, torch.Tensor]:
        """The inputs, weights, buffers and constants, each with the tensor that the run uses."""
        return {event: tensor for tensor, event in self._leaves.values()}

    def originals(self) -> list[torch.Tensor]:
        """The user's tensors that have a stand-in."""
        return [original for original, _ in self._stand_ins.values()]

    def unused_buffers(self) -> dict[str, Spec]:
        """The buffers that have no node, by name."""
        buffers = [event for _, event in self._leaves.values() if event.kind == NodeKind.STATE]
        shown = {event.title for event in buffers if event.used}
        return {e.title: e.fields["outputs"][0] for e in buffers if e.title not in shown}

    def new_buffer(self, tensor: torch.Tensor, name: str) -> None:
        """Makes a source of a constant that the run registers as a buffer."""
        twin = self.stand_in(tensor)
        self._constants[self.leaf(twin, name, NodeKind.STATE)] = recipes.view_of(twin)

    def settle(self) -> dict[Event, NamedModule]:
        """Names and counts the leaves once the run is over. Returns the owner of each parameter."""
        owners: dict[Event, NamedModule] = {}
        current = set()
        for member in self.members.values():
            for store, key, name, kind in _registered(member):
                if known := self._leaves.get(id(self.stand_in(store[key], name, kind))):
                    tensor, event = known
                    current.add(event)
                    event.title = event.title or name
                    event.fields["outputs"] = (spec_of(tensor),)  # A lazy one has its shape now.
                    if event.kind == NodeKind.PARAM:
                        owners.setdefault(event, member)
                    elif _is_learned(key, store):
                        self._constants.pop(event, None)
        names: Counter[str] = Counter()
        for tensor, event in self._leaves.values():
            is_replaced = event.kind == NodeKind.STATE and event not in current
            if event in self._constants and not (is_replaced or self._flow.was_written(tensor)):
                self._values.ask_value(event, self._constants[event])
            name = event.title = event.title or (
                "parameter" if event.kind == NodeKind.PARAM else "constant"
            )
            if event.kind == NodeKind.PARAM:
                if self.has_optimizer and not self._flow.was_written(tensor):
                    event.fields["facts"][FROZEN] = "yes"
                size = 0 if is_lazy(tensor) else math.prod(tensor.shape)
                event.fields["weights"] = {(name := distinct(name, names)): size}
                for source in self._flow.read(tensor):
                    if source.event.kind in OP_KINDS:
                        source.event.fields.setdefault("facts", {})[STORED] = name
        return owners


def _is_learned(name: str, buffers: Any) -> bool:
    """Whether training updates a buffer, which a run in evaluation mode cannot show.

    Beside running statistics the others are learned too, like the scale of a frozen batch norm.
    """
    floats = [key for key, t in buffers.items() if t is not None and t.is_floating_point()]
    return is_statistic(name) or (name in floats and any(map(is_statistic, floats)))


def _was_computed(tensor: torch.Tensor) -> bool:
    """Whether a tensor that the run has not seen before must come from the run's own tensors."""
    has_no_values = is_dense(tensor) and tensor.untyped_storage().device.type == "meta"
    return (
        tensor.grad_fn is not None
        or is_wrapper(tensor)
        or (has_no_values and recipes.view_of(tensor) is None)
    )


def _unpacked(packed: Any) -> list[torch.Tensor]:
    try:
        parts = leaves_in(packed.unpack() if hasattr(packed, "unpack") else packed.__getstate__())
    except (AttributeError, RuntimeError):  # Another kind of object, such as a process group.
        return []
    inner = [t for part in parts if isinstance(part, torch.ScriptObject) for t in _unpacked(part)]
    return tensors_in(parts) + inner


def may_replace_result(model: object) -> bool:
    """Whether a module has a forward hook or a `__call__` of its own. No public call tells."""
    if not isinstance(model, torch.nn.Module):
        return False
    own = (kind for kind in type(model).__mro__ if kind is not torch.nn.Module)
    return bool(model._forward_hooks) or any("__call__" in vars(kind) for kind in own)


def is_compiled(module: nn.Module) -> bool:
    """Whether it is the wrapper that `torch.compile` returns, whose class has no public name."""
    return type(module).__name__ == "OptimizedModule"


def path_in(member: NamedModule, name: str) -> str:
    return member.path if is_compiled(member.module) else joined(member.path, name)


def _registered(member: NamedModule) -> Iterator[tuple[Any, str, str, NodeKind]]:
    """Each parameter and buffer: its table, its key there, its full name and its kind."""
    # Private: assigning the attributes instead would run the user's hooks and `__setattr__`.
    module = member.module
    tables = (module._parameters, NodeKind.PARAM), (module._buffers, NodeKind.STATE)
    for store, kind in tables:
        for key, tensor in list(store.items()):
            if tensor is not None:
                yield store, key, path_in(member, key), kind


def _attributes(module: nn.Module) -> Iterator[tuple[str, Any]]:
    """The tensors and modules that a module holds without registering them."""
    for name, value in vars(module).items():
        if isinstance(value, (torch.Tensor, nn.Module)):
            yield name, value
        elif type(value) in (list, tuple, dict) and name not in _TABLES:
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(part, (torch.Tensor, nn.Module)):
                    yield f"{name}.{key}", part
