"""Lets a sharded or replicated model run whole, as on one device, and talk to no other process.

The wrappers' own code keeps state that no snapshot can reach, so it must not run at all. The
changes made here are to a module's attributes, which the snapshot puts back.
"""

import sys
from typing import Any

from torch import nn

from modelviz.errors import ModelvizError
from modelviz.ir.graph import Sharding
from modelviz.ir.specs import Spec

_PACKAGE = "torch.distributed"
_HOOK_TABLES = ("_forward_pre_hooks", "_forward_hooks")
"""Private: a hook can otherwise be removed only through the handle that its maker holds."""


def undistribute(module: nn.Module) -> bool:
    """Switches off what distributes one module. Returns whether there was anything."""
    if any(cls.__name__ == "FullyShardedDataParallel" for cls in type(module).__mro__):
        raise ModelvizError(
            "FullyShardedDataParallel has flattened this model's weights, and tracing it would "
            "disturb its state. Draw the model before you wrap it, or shard it with fully_shard."
        )
    if isinstance(module, nn.parallel.DistributedDataParallel | nn.DataParallel):
        vars(module)["forward"] = module.module.__call__
    found = False
    for table in (vars(module)[name] for name in _HOOK_TABLES):
        for key, hook in list(table.items()):
            if str(getattr(getattr(hook, "func", hook), "__module__", "")).startswith(_PACKAGE):
                found = True
                del table[key]
    return found


def is_sharded(tensor: Any) -> bool:
    """Whether other processes hold some of its values. Its shape is that of the whole."""
    return isinstance(tensor, getattr(sys.modules.get(f"{_PACKAGE}.tensor"), "DTensor", ()))


def sharding_of(tensor: Any) -> Sharding | None:
    """Where a DTensor lies. Any other tensor has no sharding."""
    if not is_sharded(tensor):
        return None
    sizes, names = tensor.device_mesh.shape, tensor.device_mesh.mesh_dim_names
    mesh = dict(zip(names or (f"dim_{i}" for i in range(len(sizes))), sizes, strict=True))
    shape, texts = list(tensor.shape), []
    for (name, size), placement in zip(mesh.items(), tensor.placements, strict=True):
        over = f" over {name}" * bool(names or sizes[1:])
        if placement.is_partial():
            texts.append(f"Partial{over}")
        elif not placement.is_replicate():  # FSDP's strided shard does not call itself a shard.
            shape[placement.dim] = -(-shape[placement.dim] // size)
            texts.append(f"Shard({placement.dim}){over}")
    return Sharding(mesh, ", ".join(texts), Spec(shape, tensor.dtype))
