"""Makes a function of a PyTorch train step, which in most scripts is the body of a loop.

While the step runs, a tape notes what the script does outside its modules: each call of a module,
and each op on what those took or gave. The function plays back what the gradients depend on.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from modelviz.capture.calls.stack import Args, Kwargs, named_arguments
from modelviz.capture.objects.nests import Nests
from modelviz.capture.request import Request
from modelviz.capture.scripts.open_calls import frames_above
from modelviz.capture.sources import library_of
from modelviz.capture.torch.run import entry
from modelviz.capture.torch.tensors import nests, storage_of, unobserved
from modelviz.capture.torch.user_objects.registry import is_compiled

_BACKWARD = (torch.Tensor.backward, torch.autograd.backward)
_WRITES = {"__setitem__", "__set__", *(f"__i{op}__" for op in ("add", "sub", "mul", "truediv"))}
_LOST = (
    "A tensor that the script computed in a way that could not be followed is drawn as an input."
)


@dataclass(eq=False)
class _Slot:
    """Stands on the tape for a tensor, which the script is then free to let go of."""

    memory: "_Slot | None" = None
    """The slot whose memory it shares, if it is a view. A gradient counts as its weight's."""
    given: torch.Tensor | None = None
    """The tensor itself, if nothing on the tape made it."""
    name: str = ""

    @property
    def root(self) -> "_Slot":
        return self.memory or self

    @property
    def is_weight(self) -> bool:
        given = self.given
        return given is not None and given.is_leaf and given.requires_grad


class _Entry(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Args, Kwargs]
    results: list[_Slot]
    written: list[_Slot]
    has_grad: bool


_slots = Nests(lambda value: isinstance(value, _Slot), nests.open_other)


def _slots_in(value: Any) -> list[_Slot]:
    return [slot for _, slot in _slots.arrays(value)]


class Tape(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._entries: list[_Entry] = []
        self._slots = WeakIdKeyDictionary()
        self._modules: dict[torch.nn.Module, None] = {}
        self._thread = threading.get_ident()
        self._is_in_module = False
        self.has_backward = False

    @property
    def is_listening(self) -> bool:
        return not self._is_in_module and threading.get_ident() == self._thread

    def module_call(self, module: Any, args: Args, kwargs: Kwargs) -> Callable[[Any], None]:
        """Notes the start of a module's call. Returns what to tell its result."""
        self._is_in_module, has_grad = True, torch.is_grad_enabled()
        self._modules[module] = None
        arguments = self._taken(args, kwargs, named_arguments(entry(module), args, kwargs))

        def returned(result: Any) -> None:
            self._note(module, arguments, (args, kwargs), result, [], has_grad)
            self._is_in_module = False

        return returned

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = [tensor for _, tensor in nests.arrays((args, kwargs))] * self.is_listening
        if not any(tensor in self._slots or tensor.requires_grad for tensor in tensors):
            return func(*args, **kwargs)
        name = getattr(func, "__name__", "")
        writes = name in _WRITES or (name.endswith("_") and not name.endswith("__"))
        self._is_in_module = True  # Checkpointing calls modules during the backward pass.
        try:
            result = func(*args, **kwargs)
        finally:
            self._is_in_module = False
        if writes or func in _BACKWARD or next(nests.arrays(result), None):
            self.has_backward |= func in _BACKWARD
            arguments = self._taken(args, kwargs, {})
            written = _slots_in(arguments[0][:1] * writes) + _slots_in(arguments[1].get("out"))
            self._note(func, arguments, (args, kwargs), result, written, torch.is_grad_enabled())
        return result

    def _taken(self, args: Args, kwargs: Kwargs, named: Kwargs) -> tuple[Args, Kwargs]:
        """The arguments, with slots for their tensors."""
        names = {id(tensor): name for name, tensor in nests.arrays(named)}
        tensors = [tensor for _, tensor in nests.arrays((args, kwargs))]
        with unobserved():
            for tensor in tensors:
                if tensor not in self._slots:
                    self._slots[tensor] = self._new_slot(tensor, names.get(id(tensor), ""))
        return nests.replace((args, kwargs), (self._slots[tensor] for tensor in tensors))

    def _new_slot(self, tensor: torch.Tensor, name: str) -> _Slot:
        parts = (part for module in self._modules for part in module.modules())
        for part in parts if tensor.grad_fn else ():  # Such as the loss that a router keeps.
            for key in (key for key, value in vars(part).items() if value is tensor):
                self._entries.append(
                    _Entry(getattr, ((part, key), {}), [slot := _Slot()], [], True)
                )
                return slot
        if not isinstance(tensor, torch.nn.Parameter):
            name = _variable_for(tensor) or name or _variable_for(tensor._base)
        return _Slot(given=tensor, name=name)

    def _note(
        self, function: Any, arguments: Any, real: Any, result: Any, written: Any, has_grad: bool
    ) -> None:
        results, taken = [], [tensor for _, tensor in nests.arrays(real)]
        is_attribute = getattr(function, "__name__", "") == "__get__"
        with unobserved():
            for _, tensor in nests.arrays(result):
                shared = (t for t in taken if is_attribute or storage_of(t) is storage_of(tensor))
                results.append(_Slot(next((self._slots[t].root for t in shared), None)))
                if not any(tensor is t for t in taken):
                    self._slots[tensor] = results[-1]
        self._entries.append(_Entry(function, arguments, results, written, has_grad))

    def _needed(self) -> list[_Entry]:
        """Leaves out what only measures or logs, and the passes that only evaluate."""
        needed, kept = set[_Slot](), []
        for one in reversed(self._entries):
            writes = any(slot.root in needed or slot.root.is_weight for slot in one.written)
            if writes or one.function in _BACKWARD or not needed.isdisjoint(one.results):
                slots = _slots_in(one.arguments)
                needed.update(slots, (slot.root for slot in slots))
                kept.append(one)
        return kept[::-1]

    def request(self, optimizers: list[Any], takes_closure: bool = False) -> Request:
        """The step so far and then that of each optimizer, as a function of its inputs."""
        self._is_in_module = True
        entries, named, inputs = self._needed(), dict[str, Any](), dict[str, _Slot]()

        def add(name: str, value: Any) -> str:
            names = (name, *(f"{name}_{number}" for number in range(2, len(named) + 2)))
            named[name := next(name for name in names if name not in named)] = value
            return name

        slots = dict.fromkeys(slot for one in entries for slot in _slots_in(one.arguments))
        for slot in slots:
            if slot.given is not None and not isinstance(slot.given, torch.nn.Parameter):
                inputs[add(slot.name or "input", slot.given)] = slot
        models = _models([one.function for one in entries if one.function in self._modules])
        for model, name in models.items():
            add(name, model)
            model.zero_grad()
        for optimizer in optimizers:
            add("optimizer", optimizer)

        def step(**given: Any) -> Any:
            values = {slot: slot.given for slot in slots} | {s: given[n] for n, s in inputs.items()}
            loss = None
            for one in entries:
                tensors = [values[slot] for slot in _slots_in(one.arguments)]
                args, kwargs = _slots.replace(one.arguments, tensors)
                with torch.set_grad_enabled(one.has_grad):
                    result = one.function(*args, **kwargs)
                values.update(zip(one.results, (t for _, t in nests.arrays(result)), strict=False))
                loss = tensors[0] if one.function in _BACKWARD else loss
            for optimizer in optimizers:
                optimizer.step(*[lambda: loss] * takes_closure)
            return {"loss": loss}

        heaviest = max(models, key=lambda m: sum(p.numel() for p in m.parameters()), default=None)
        while heaviest is not None and is_compiled(heaviest):
            heaviest = next(heaviest.children())
        title = f"{type(heaviest).__name__} train step" if heaviest is not None else "train step"
        is_lost = any(slot.given is not None and slot.given.grad_fn for slot in inputs.values())
        return Request(step, (), named, title, remark=_LOST * is_lost)


def _variables() -> Iterator[tuple[str, Any]]:
    """Those of the script's running functions, innermost first."""
    for frame in frames_above(sys._getframe()):
        if not library_of(frame.f_code.co_filename):
            yield from list(frame.f_locals.items())


def _variable_for(tensor: torch.Tensor | None) -> str:
    """The script's name for a tensor, such as `labels` or `batch.labels`; or ""."""
    variables = [] if tensor is None else list(_variables())
    for name, value in variables:
        if value is tensor:
            return name
    for name, value in variables:
        if type(value) in (dict, list, tuple) and len(value) < 100:
            for key, part in value.items() if type(value) is dict else enumerate(value):
                if part is tensor:
                    return f"{name}.{key}"
    return ""


def _models(called: list[Any]) -> dict[Any, str]:
    """The outermost modules that hold the called ones, with the script's names for them."""
    names: dict[Any, str] = {}
    for name, value in _variables():
        is_module = issubclass(type(value), torch.nn.Module)
        if is_module and not set(called).isdisjoint(value.modules()):
            names.setdefault(value, "model" if name == "self" else name)
    for module in called:
        has_weights = next(module.parameters(), None) is not None
        names.setdefault(module, "model" if has_weights else type(module).__name__)
    inner = {part for module in names for part in module.modules() if part is not module}
    return {module: name for module, name in names.items() if module not in inner}
