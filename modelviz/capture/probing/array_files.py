"""Reads the arrays of `--input NAME=@FILE`. No format here can hold code."""

import zipfile
from collections.abc import Callable, Collection
from pathlib import Path

import ml_dtypes  # Importing it teaches NumPy the name bfloat16.
import numpy as np
import safetensors

from modelviz.capture.probing.made_up import Loaded
from modelviz.errors import ModelvizError, suggestion


def read_arrays(file: Path, key: str | None, name: str) -> Loaded | dict[str, Loaded]:
    """One array; or a dict, if the file has several and neither `key` nor `name` picks one."""
    try:
        arrays = _arrays_in(file, key or name)
    except OSError as error:
        raise ModelvizError(f"Cannot read {file}: {error.strerror or error}.") from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise ModelvizError(
            f"{file} holds no plain arrays of numbers ({error}). Save them with numpy.save"
            + f", or pick one as @{file}:NAME" * (file.suffix.lower() == ".npz")
            + "."
        ) from None
    if key and key not in arrays:
        raise ModelvizError(f"{file} has no array {key!r}. {suggestion(key, arrays)}")
    return next(iter(arrays.values())) if len(arrays) == 1 else arrays


def _arrays_in(file: Path, wanted: str) -> dict[str, Loaded]:
    """By name: just the `wanted` one if the file has it, and else all.

    Raises a `ValueError` if one of those holds anything but numbers.
    """
    if file.suffix.lower() == ".safetensors":
        try:
            with safetensors.safe_open(file, "numpy") as tensors:
                return _chosen(tensors.keys(), tensors.get_tensor, wanted)
        except (safetensors.SafetensorError, TypeError, AttributeError) as error:
            raise ValueError(error) from None
    with file.open("rb") as stream:
        found = np.load(stream, allow_pickle=False)
        arrays = {file.stem: found} if isinstance(found, np.ndarray) else found
        return _chosen(arrays, arrays.__getitem__, wanted)


def _chosen(
    names: Collection[str], read: Callable[[str], np.ndarray], wanted: str
) -> dict[str, Loaded]:
    chosen = [wanted] if wanted in names else names
    return {name: Loaded.of(_usual(np.asarray(read(name)), name)) for name in chosen}


def _usual(array: np.ndarray, name: str) -> np.ndarray:
    """NumPy makes float64 unasked, where models take float32."""
    dtype = array.dtype
    if dtype.kind not in "biufc" and dtype != ml_dtypes.bfloat16:
        raise ValueError(f"{name} has values of the type {dtype}")
    try:
        with np.errstate(over="raise"):
            return array.astype(np.float32 if dtype.name == "float64" else dtype.name, copy=False)
    except FloatingPointError:
        raise ModelvizError(
            f"The array {name} has values too large for float32, which would become inf. "
            "Scale it, or pass it to modelviz.probe in Python, which keeps float64."
        ) from None
