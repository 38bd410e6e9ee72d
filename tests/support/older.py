"""Lets one test run on the oldest and on the newest frameworks."""

import importlib.metadata
import inspect

import pytest
from packaging.version import Version


def needs(distribution, version):
    """Skips a test of something that earlier versions do not have."""
    try:
        is_older = Version(importlib.metadata.version(distribution)) < Version(version)
    except importlib.metadata.PackageNotFoundError:
        is_older = True
    return pytest.mark.skipif(is_older, reason=f"needs {distribution} {version}")


def shard_map(f, **options):
    import jax

    if hasattr(jax, "shard_map"):
        return jax.shard_map(f, **options)
    return importlib.import_module("jax.experimental.shard_map").shard_map(f, **options)


def nnx_list(modules):
    from flax import nnx

    return getattr(nnx, "List", list)(modules)


def nnx_update(optimizer, model, grads):
    takes_model = "model" in inspect.signature(type(optimizer).update).parameters
    optimizer.update(*[model] * takes_model, grads)


def if_known(function, **keywords):
    """Those of the keywords that this version of the function takes."""
    return {k: v for k, v in keywords.items() if k in inspect.signature(function).parameters}


def skip_before(distribution, version):
    """Skips a whole file, before it imports what earlier versions do not have."""
    if (mark := needs(distribution, version)).args[0]:
        pytest.skip(mark.kwargs["reason"], allow_module_level=True)
