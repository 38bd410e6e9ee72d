"""Imports a target's file or module as Python would run it, and forgets it afterwards."""

import importlib
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from modelviz.errors import ModelvizError, suggestion


@contextmanager
def imported(place: str) -> Iterator[ModuleType]:
    """Imports and yields the module at `file.py` or `package.module`.

    It sees its own name in `sys.argv` and its folder on `sys.path`. The user's modules leave
    `sys.modules` with the block, so two targets may have files of the same name.
    """
    is_file = place.lower().endswith(".py") or "/" in place or "\\" in place
    file = existing_file(place) if is_file else None
    folders = [Path.cwd()] if file is None else [file.parent, _package_of(file)[0]]
    before = sys.argv, sys.path[:], set(sys.modules)
    sys.argv = [place]
    sys.path[:0] = map(str, folders)
    sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    try:
        yield _run_file(file) if file else import_module(place)
    finally:
        forget_modules(set(sys.modules) - before[2], folders)
        sys.argv, sys.path[:] = before[:2]


def import_module(name: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise ModelvizError(f"{name!r} is neither a .py file nor a module's name.")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise ModelvizError(
            f"There is no module {name!r}. Install it, or give a file, such as model.py:fn."
        ) from None


def existing_file(place: str) -> Path:
    file = Path(os.path.expanduser(place))
    if os.path.isfile(file):
        return file.resolve()
    pattern = "*.pt2" if file.suffix == ".pt2" else "*.py"
    beside = [str(path) for path in file.parent.glob(pattern)] if os.path.isdir(file.parent) else []
    hint = suggestion(str(file), beside) if beside else "Check the path."
    raise ModelvizError(f"There is no file {place}. {hint}")


def _package_of(file: Path) -> tuple[Path, str]:
    """The folder above the file's outermost package, and the dotted name of its own package."""
    folder, names = file.parent, list[str]()
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        names.insert(0, folder.name)
        folder = folder.parent
    return folder, ".".join(names)


def _run_file(file: Path) -> ModuleType:
    package = _package_of(file)[1]
    name = file.stem.replace(".", "_")
    if package:
        parent = importlib.import_module(package)
        name = package if name == "__init__" else f"{package}.{name}"
        if getattr(sys.modules.get(name), "__file__", None) == str(file):
            return sys.modules[name] if name != package else parent
    while name in sys.modules or name == "__main__":
        name += "_"
    module = ModuleType(name)
    module.__file__, module.__package__ = str(file), package
    sys.modules[name] = module
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def forget_modules(names: set[str], folders: Collection[Path]) -> None:
    """Drops from `sys.modules` those of the named modules that were found in one of the folders.

    The next import runs them again. An environment that lies beneath a folder is left alone.
    """
    for name in [name for name in names if _was_found_in(name, folders)]:
        del sys.modules[name]


def _was_found_in(name: str, folders: Collection[Path]) -> bool:
    known = getattr(sys.modules[name], "__dict__", {})
    place = known.get("__file__") or next(iter(known.get("__path__") or ()), None)
    top = name.partition(".")[0]
    if not isinstance(place, str) or top == "modelviz":
        return False
    return any(f == Path(place).parent or Path(place).is_relative_to(f / top) for f in folders)
