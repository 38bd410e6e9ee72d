"""Reads the arrays of `--input NAME=@FILE`. No format here can hold code."""

import re
import zipfile
from pathlib import Path
from typing import Any

from modelviz.errors import ModelvizError, suggestion

_PLACE = re.compile(r"(?P<file>.*\.(?:npy|npz|safetensors))(?::(?P<key>.+))?", re.IGNORECASE)


def is_array_file(text: str) -> bool:
    return bool(_PLACE.fullmatch(text))


def read_arrays(text: str, name: str) -> Any:
    """One array; or a dict, if the file has several and neither `:KEY` nor the name picks one."""
    from modelviz.capture.probing.array_files import arrays_in

    if not (place := _PLACE.fullmatch(text)):
        raise ModelvizError(
            f"@{text} is no .npy, .npz or .safetensors file. Pickles, such as .pt and .pkl, can "
            "run code and are not read. Save the array with numpy.save."
        )
    file = Path(place["file"]).expanduser()
    try:
        arrays = arrays_in(file, place["key"] or name)
    except OSError as error:
        raise ModelvizError(f"Cannot read {file}: {error.strerror or error}.") from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise ModelvizError(
            f"{file} holds no plain arrays of numbers ({error}). Save them with numpy.save"
            + f", or pick one as @{file}:NAME" * (file.suffix.lower() == ".npz")
            + "."
        ) from None
    if (key := place["key"]) and key not in arrays:
        raise ModelvizError(f"{file} has no array {key!r}. {suggestion(key, arrays)}")
    if key or name in arrays:
        return arrays[key or name]
    return next(iter(arrays.values())) if len(arrays) == 1 else arrays
