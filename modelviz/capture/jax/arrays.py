"""What counts as an array in JAX, and as a container of arrays."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from modelviz.capture.jax import versions
from modelviz.capture.objects.nests import Nests, Opened, open_dataclass
from modelviz.ir.specs import Spec


def _is_array(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind not in "OSU"
    return isinstance(value, jax.Array | jax.ShapeDtypeStruct | Spec)


def _open_pytree(value: Any) -> Opened | None:
    if not versions.is_tree_node(value):
        # Flax's modules are dataclasses too, but are not to be copied field by field.
        return None if callable(value) else open_dataclass(value)
    children, structure = jax.tree.flatten_with_path(value, is_leaf=lambda part: part is not value)
    pairs = [("".join(versions.key_names(path)), child) for path, child in children]
    return pairs, structure.unflatten


nests = Nests(_is_array, _open_pytree)
_spec_text = functools.lru_cache(maxsize=1024)(Spec)  # NumPy is slow to print a dtype.


def struct_of(array: Any) -> Any:
    """The shape and dtype of an array or a spec, as JAX takes them."""
    if isinstance(array, jax.ShapeDtypeStruct):
        return array
    dtype = array.dtype
    if isinstance(array, Spec):
        dtype = jax.eval_shape(jax.random.key, 0).dtype if dtype == "key" else jnp.dtype(dtype)
    weak = getattr(array, "weak_type", False)
    sharding = versions.explicit_sharding(array)
    return jax.ShapeDtypeStruct(array.shape, dtype, weak_type=weak, sharding=sharding)


def spec_of(value: Any) -> Spec:
    """The spec of an array or an abstract value."""
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return _spec_text(value.shape, value.dtype)
    return Spec.parse(type(value).__name__)
