"""The arrays in a file of NumPy's or a safetensors file."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from modelviz.capture.probing.made_up import Loaded


def arrays_in(file: Path) -> dict[str, Loaded]:
    """By name. Raises a `ValueError` for a file that holds anything but numbers."""
    if file.suffix.lower() == ".safetensors":
        try:
            arrays = safetensors.numpy.load_file(file)
        except (safetensors.SafetensorError, TypeError) as error:
            raise ValueError(error) from None
    else:
        with file.open("rb") as stream:
            found = np.load(stream, allow_pickle=False)
            arrays = {file.stem: found} if isinstance(found, np.ndarray) else dict(found)
    return {name: Loaded.of(_usual(array)) for name, array in arrays.items()}


def _usual(array: np.ndarray) -> np.ndarray:
    """NumPy makes float64 unasked, where models take float32."""
    dtype = np.asarray(array).dtype
    if dtype.kind not in "biufc" and dtype.name != "bfloat16":
        raise ValueError(f"it has values of the type {dtype}")
    return array.astype(np.float32 if dtype.name == "float64" else dtype.name, copy=False)
