"""The kernels of `torch.distributed`: what each reads and writes, and among which devices."""

from functools import lru_cache
from typing import Any, NamedTuple

import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.torch.tensors import map_tensors, tensors_in
from modelviz.ir.graph import Collective, Sharding

_CLASSIC = "c10d"
"""Its kernels write into their first argument, and their schemas do not say so."""
_NAMESPACES = (_CLASSIC, "_c10d_functional", "_c10d_functional_autograd", "_dtensor")
_KINDS = {
    "allreduce": Collective.ALL_REDUCE,
    "allgather": Collective.ALL_GATHER,
    "reducescatter": Collective.REDUCE_SCATTER,
    "alltoall": Collective.ALL_TO_ALL,
    "sharddimalltoall": Collective.ALL_TO_ALL,
    "broadcast": Collective.BROADCAST,
    "reduce": Collective.REDUCE,
    "gather": Collective.GATHER,
    "scatter": Collective.SCATTER,
}
"""By how a kernel's name starts, without its underscores. The first that fits counts."""


class Exchange(NamedTuple):
    operands: list[torch.Tensor]
    written: list[torch.Tensor]
    fields: dict[str, Any]
    """Of its node."""


def is_distributed(kernel: Any) -> bool:
    return getattr(kernel, "namespace", "") in _NAMESPACES


@lru_cache(maxsize=4096)
def leads_to_kernel(function: Any) -> bool:
    """Whether it is one of the many spellings of a collective, which all end in a few kernels."""
    module = str(getattr(function, "__module__", ""))
    is_op = module.startswith("torch._ops.") and module.rpartition(".")[2] in _NAMESPACES
    return is_op or module == "torch.distributed.distributed_c10d" or is_distributed(function)


def writes_first(kernel: Any) -> bool:
    name = kernel.__name__.partition(".")[0]
    return kernel.namespace == _CLASSIC and name.endswith("_") and "barrier" not in name


def exchange_of(kernel: Any, named: Kwargs, written: list[torch.Tensor]) -> Exchange | None:
    """For a distributed kernel and its arguments by name. None if it is no collective."""
    name = kernel.__name__.replace("_", "")
    if not (kind := next((kind for start, kind in _KINDS.items() if name.startswith(start)), None)):
        return None
    first, second, *_ = map(tensors_in, named.values())
    group = _group(named["process_group" if kernel.namespace == _CLASSIC else "group_name"])
    axis = group.group_desc.removeprefix("mesh_") if group.group_desc.startswith("mesh_") else ""
    # Not the group's name: that only counts the groups that were made before it.
    facts = {"axis": axis or f"{group.size()} devices"}
    if "reduce_op" in named:
        facts["op"] = _reduction(named["reduce_op"])
    if (root := named.get("root_rank", named.get("src"))) is not None:
        facts["root"] = str(root)
    fields = {"collective": kind, "sharding": Sharding({axis: group.size()}), "facts": facts}
    return Exchange(second or first, first if writes_first(kernel) else written, fields)


def _reduction(given: Any) -> str:
    kinds = torch.distributed.ReduceOp.RedOpType
    return given if isinstance(given, str) else kinds(given.op()).name.lower()


def _group(given: Any) -> Any:
    """Private: a kernel gets its process group in a box or by name, and nothing public opens it."""
    if isinstance(given, str):
        return torch.distributed.distributed_c10d._resolve_process_group(given)
    is_boxed = isinstance(given, torch.ScriptObject)
    return torch.distributed.ProcessGroup.unbox(given) if is_boxed else given


def without_peers(kernel: Any, args: Args, kwargs: Kwargs) -> Any:
    """Runs a kernel on real tensors, but waits for no other process. What it makes is all ones."""
    originals = {}

    def blank(tensor: torch.Tensor) -> torch.Tensor:
        twin = torch.empty_like(tensor, device="meta")
        originals[id(twin)] = tensor
        return twin

    def real(twin: torch.Tensor) -> torch.Tensor:
        return originals[id(twin)] if id(twin) in originals else torch.ones_like(twin, device="cpu")

    if kernel.__name__.startswith(("wait_tensor", "_wrap_tensor")):
        return kernel(*args, **kwargs)
    blanks, named = map_tensors(blank, (args, kwargs))
    result = map_tensors(real, kernel(*blanks, **named))
    if writes_first(kernel) and tensors_in(args[1]):
        for tensor in tensors_in(args[0]):
            tensor.fill_(1)
    return result
