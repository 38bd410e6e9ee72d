"""What the kernels beneath an op do: compute, draw random numbers, or write into a tensor."""

import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from msgspec import Struct
from torch.utils._python_dispatch import TorchDispatchMode  # Private in name, but documented.

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.torch.ops.collectives import is_distributed, writes_first
from modelviz.capture.torch.ops.flops import formula_for, registered_flops
from modelviz.capture.torch.tensors import storage_of, tensors_in

_SWITCHES = ("train", "training", "dropout_p")


class KernelMode(TorchDispatchMode):
    """The base of our modes that see each kernel."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing is compiled, and importing the compiler takes seconds.


class Effects(Struct):
    """What the kernels of one op did together: their FLOPs, random draws and writes."""

    flops: int | None = 0
    draws: bool = False
    written: set[int] = set()
    """The ids of storages."""
    given: list[weakref.ref[Any]] = []
    """The storages of the kernels' results."""
    has_wrapper: bool = False
    """Whether a tensor subclass has taken over, and runs kernels of its own choice."""

    def kept(self) -> list[object]:
        """Those that are still alive: the op's results, and what autograd has saved."""
        return [storage for held in self.given if (storage := held()) is not None]

    def note(self, function: Any, args: Args, kwargs: Kwargs, result: Any) -> None:
        kernel = kernel_of(function)
        self.given += [weakref.ref(storage_of(tensor)) for tensor in tensors_in(result)]
        if kernel.flops and self.flops is not None:
            flops = kernel.flops(args, result)
            flops = registered_flops(function, args, kwargs, result) if flops is None else flops
            self.flops = None if flops is None else self.flops + flops
        if kernel.seeded:
            self.draws |= draws(function, args, kwargs)
        if kernel.targets:
            self.written.update(id(storage_of(t)) for t in written_by(function, args, kwargs))


class Kernel(Struct, frozen=True):
    flops: Callable[[Args, Any], int | None] | None
    seeded: bool = False
    composite: bool = False
    """Whether it only calls other kernels. Such a one is seen in inference mode alone."""
    pure: bool = False
    """Whether it only makes new tensors: no views, no writes."""
    is_view: bool = False
    """Whether it only gives views of its first argument."""
    reads_values: bool = False
    """Whether it returns a Python value that depends on a tensor's."""
    borrows_shape: bool = False
    """Whether it takes only the shape or dtype of its first argument, as `ones_like` does."""
    names: tuple[str, ...] = ()
    """The names of its arguments."""
    targets: tuple[str, ...] = ()
    """The arguments that it writes into."""
    defaults: dict[str, Any] = {}


@cache
def kernel_of(function: Any) -> Kernel:
    name = function.__name__.partition(".")[0]
    flops = None if is_distributed(function) else formula_for(function.namespace, name)
    if not hasattr(function, "tags"):  # A higher-order op, whose kernels are not seen.
        return Kernel(flops)
    arguments = schema_of(function).arguments
    reshapes = torch.Tag.inplace_view in function.tags
    written = [a for a in arguments if a.alias_info and a.alias_info.is_write]
    written = arguments[:1] if writes_first(function) else written
    return Kernel(
        flops,
        torch.Tag.nondeterministic_seeded in function.tags,
        function.namespace == "aten"
        and not name.startswith("sym_")  # A subclass is asked for its sizes, by no real kernel.
        and function.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd),
        function.namespace == "aten" and not any(argument.alias_info for argument in arguments),
        function.namespace == "aten"
        and (name == "_unsafe_view" or bool(arguments and arguments[0].alias_info and not written)),
        torch.Tag.data_dependent_output in function.tags,
        name.endswith("_like") or name.startswith("new_"),
        tuple(argument.name for argument in arguments),
        tuple(argument.name for argument in written if not reshapes),
        {a.name: a.default_value for a in arguments if a.has_default_value()},
    )


def schema_of(overload: Any) -> Any:
    return overload._schema  # Private: nothing else names a kernel's arguments or what it writes.


def draws(function: Any, args: Args, kwargs: Kwargs) -> bool:
    """Whether a kernel draws random numbers in this call. Dropout at a rate of 0 does not."""
    kernel = kernel_of(function)
    if not kernel.seeded:
        return False
    named = kernel.defaults | dict(zip(kernel.names, args, strict=False)) | kwargs
    return all(named.get(name, True) for name in _SWITCHES)


def written_by(function: Any, args: Args, kwargs: Kwargs) -> list[torch.Tensor]:
    """The tensors that a kernel writes into."""
    kernel = kernel_of(function)
    named = dict(zip(kernel.names, args, strict=False)) | kwargs if kernel.targets else {}
    return tensors_in([named.get(name) for name in kernel.targets])
