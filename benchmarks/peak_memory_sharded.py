"""The error of the peak memory per device: python benchmarks/peak_memory_sharded.py

The truth is taken as in peak_memory.py: under JAX on eight CPU devices, and under PyTorch on rank 0
of a fake process group of eight.
"""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from peak_memory import Case, analysed_by_xla, estimate, measured_by_torch, report

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"
MESHES = {"data": (8, 1), "FSDP": (8, 1), "tensor": (1, 8), "FSDP and tensor": (2, 4)}


def jax_case(net: Any, shape: tuple[int, ...], way: str, is_training: bool) -> tuple[int, int]:
    import haiku as hk
    import jax
    import numpy as np
    import optax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    mesh = Mesh(np.reshape(jax.devices(), MESHES[way]), ("data", "model"))
    model, optimizer = hk.without_apply_rng(hk.transform(net)), optax.adamw(1e-3)

    def placed(like: Any, *axes: Any) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.ShapeDtypeStruct(like.shape, like.dtype, sharding=sharding)

    def weight(path: Any, like: Any) -> Any:
        axes = ["data" if "FSDP" in way else None, "model"]
        name = jax.tree_util.keystr(path)
        axes = axes[::-1] if "down" in name or "/linear" in name else axes
        return placed(like, *([None] * (like.ndim - 2) + axes if name.endswith("['w']") else ()))

    def step(params: Any, x: Any, opt_state: Any) -> Any:
        loss, grads = jax.value_and_grad(lambda p: (model.apply(p, x) ** 2).mean())(params)
        updates, opt_state = optimizer.update(grads, opt_state, params)
        return optax.apply_updates(params, updates), opt_state, loss

    x = placed(jax.ShapeDtypeStruct(shape, "float32"), "data")
    params = jax.eval_shape(model.init, jax.random.key(0), x)
    trees = params, jax.eval_shape(optimizer.init, params)
    params, opt_state = (jax.tree.map_with_path(weight, tree) for tree in trees)
    call = jax.jit(step, donate_argnums=(0, 2)) if is_training else jax.jit(model.apply)
    args = params, x, *[opt_state] * is_training
    return estimate(call, *args), analysed_by_xla(call, *args)


def jax_cases() -> Iterator[Case]:
    import haiku as hk
    import jax

    def mlp(x: Any, has_attention: bool = False, depth: int = 3) -> Any:
        for _ in range(depth):
            if has_attention:
                y, init = hk.LayerNorm(-1, True, True)(x), hk.initializers.TruncatedNormal(0.02)
                x += hk.MultiHeadAttention(8, 64, w_init=init)(y, y, y)
            x += hk.Linear(512, name="down")(jax.nn.gelu(hk.Linear(2048, name="up")(x)))
        return x

    models = {
        "MLP": (mlp, (8192, 512)),
        "transformer": (partial(mlp, has_attention=True), (32, 256, 512)),
        "scanned MLP": (lambda x: hk.layer_stack(6)(lambda x: mlp(x, depth=1))(x), (8192, 512)),
    }
    for mode in ("inference", "train step"):
        for name, (net, shape) in models.items():
            for way in MESHES:
                run = partial(jax_case, net, shape, way, mode != "inference")
                yield f"JAX {mode}: {name}, {way}", run


def torch_case(width: int, rows: int) -> tuple[int, int]:
    import torch
    from torch import nn
    from torch.distributed.fsdp import fully_shard

    mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (8,))
    model = nn.Sequential(*(nn.Sequential(nn.Linear(width, width), nn.GELU()) for _ in range(16)))
    for part in (*model, model):
        fully_shard(part, mesh=mesh)
    optimizer, x = torch.optim.AdamW(model.parameters()), torch.zeros(rows, width)

    def step(x: Any) -> None:
        model(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    guess = estimate(step, x)
    step(x)
    state = [t for own in optimizer.state.values() for t in own.values()]
    held = [t.to_local() if hasattr(t, "to_local") else t for t in (x, *model.parameters(), *state)]
    return guess, measured_by_torch(partial(step, x), held)


def torch_cases() -> Iterator[Case]:
    import torch.distributed as dist
    import torch.testing._internal.distributed.fake_pg  # noqa: F401

    dist.init_process_group("fake", store=dist.HashStore(), rank=0, world_size=8)
    for rows in (64, 512, 2048):
        yield f"PyTorch train step: MLP, FSDP, {rows} rows", partial(torch_case, 512, rows)


if __name__ == "__main__":
    report(case for cases in (jax_cases, torch_cases) for case in cases())
