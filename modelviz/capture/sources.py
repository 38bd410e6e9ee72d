"""Telling the user's code from library code, to find the line behind an op."""

import os
import sys
import sysconfig
from functools import lru_cache
from types import FrameType

_LIBRARIES = (
    *("modelviz", "modelviz.cli", "click", "tree", "numpy", "einops", "opt_einsum", "torch"),
    *("jax", "jaxlib", "haiku", "jmp", "flax", "equinox", "jaxtyping", "optax", "chex", "keras"),
)
_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen ", "<string>")


@lru_cache(maxsize=8192)
def library_of(filename: str) -> str:
    """The library that a file is part of: "python" for the standard one, "" for a user's file."""
    for name in _LIBRARIES:
        folders = getattr(sys.modules.get(name), "__path__", ())
        if any(filename.startswith(folder + os.sep) for folder in folders):
            return name
    installed = "site-packages" in filename or "dist-packages" in filename
    return "python" if filename.startswith(_STANDARD) and not installed else ""


def source_text(filename: str, line: int | None) -> str:
    """Without the folder, so that a trace is the same on every machine. A cell is `In[3]`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    # Older versions of IPython cannot name their cells.
    name_of = getattr(shell and shell.compile, "format_code_name", None)
    cell = name_of and name_of(filename)
    return f"{cell[1] if cell else os.path.basename(filename)}:{line}"


def caller_source() -> str:
    """The innermost line of the user's that is running now."""
    frame: FrameType | None = sys._getframe(1)
    while frame and library_of(frame.f_code.co_filename):
        frame = frame.f_back
    return source_text(frame.f_code.co_filename, frame.f_lineno) if frame else ""
