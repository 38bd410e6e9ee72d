"""Telling the user's code from library code, to find the line behind an op."""

import inspect
import os
import sys
import sysconfig
from collections.abc import Iterable
from functools import lru_cache
from types import CodeType, FrameType

_LIBRARIES = (
    *("modelviz", "modelviz.cli", "click", "tree", "numpy", "einops", "opt_einsum", "torch"),
    *("jax", "jaxlib", "haiku", "jmp", "flax", "equinox", "jaxtyping", "optax", "chex", "keras"),
)
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_STANDARD_FOLDER = sysconfig.get_path("stdlib") + os.sep
_STANDARD_NAMES = sys.stdlib_module_names | {"lib-dynload"}
"""The folder may hold more than these: site-packages, and whatever a user has put there."""
_basename = lru_cache(maxsize=1024)(os.path.basename)


@lru_cache(maxsize=8192)
def library_of(filename: str) -> str:
    """The library that a file is part of: "python" for the standard one, "" for a user's file."""
    for name in _LIBRARIES:
        if any(filename.startswith(folder + os.sep) for folder in _folders(name)):
            return name
    if filename.startswith(_STANDARD_FOLDER):
        top = filename.removeprefix(_STANDARD_FOLDER).partition(os.sep)[0].removesuffix(".py")
        return "python" if top in _STANDARD_NAMES else ""
    return "python" if filename.startswith("<frozen ") else ""


def library_of_code(code: CodeType) -> str:
    """As `library_of`. The methods of a dataclass or a named tuple have the same file, "<string>",
    as a user's code from `exec` or `python -c`, so only the code itself tells them apart."""
    if code.co_filename == "<string>" and (
        code.co_qualname.startswith("__create_fn__") or "_tuple_new" in code.co_names
    ):
        return "python"
    return library_of(code.co_filename)


def is_installed(filename: str) -> bool:
    return "site-packages" in filename or "dist-packages" in filename


def is_function(code: CodeType) -> bool:
    """False for a generator, and for the body of a class or a module."""
    return bool(code.co_flags & inspect.CO_OPTIMIZED) and not code.co_flags & _SUSPENDS


def is_method(qualified_name: str) -> bool:
    return "." in qualified_name.rpartition("<locals>.")[2]


def _folders(library: str) -> Iterable[str]:
    module = sys.modules.get(library)
    if library == "tree" and not hasattr(module, "map_structure"):  # A user's, and not dm-tree.
        return ()
    return getattr(module, "__path__", ())


def source_text(filename: str, line: int | None) -> str:
    """Without the folder, so that a trace is the same on every machine. A cell is `In[3]`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    # Older versions of IPython cannot name their cells.
    name_of = getattr(shell and shell.compile, "format_code_name", None)
    cell = name_of and name_of(filename)
    return f"{cell[1] if cell else _basename(filename)}:{line}"


def caller_source() -> str:
    """The innermost line of the user's that is running now."""
    frame: FrameType | None = sys._getframe(1)
    while frame and library_of_code(frame.f_code):
        frame = frame.f_back
    return source_text(frame.f_code.co_filename, frame.f_lineno) if frame else ""


def home_of(cls: type) -> str:
    """The name of its module. A class of jaxlib's, which a `pmap` holds, has none."""
    return getattr(cls, "__module__", "")
