"""What the libraries' targets share: importing one, reading a config, and amending inputs."""

import importlib
from collections.abc import Iterator, Sequence
from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.error_texts import gist
from modelviz.capture.minimums import too_old
from modelviz.errors import ModelvizError, suggestion
from modelviz.ir.specs import Spec


def library(name: str, needed_by: str) -> Any:
    """Imports PyTorch, and a library that is built on it."""
    try:
        importlib.import_module("torch")
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        missing = (error.name or name).partition(".")[0]
        raise ModelvizError(
            f"{needed_by} needs {missing}. Install it: pip install {missing}"
        ) from None
    except (ImportError, RuntimeError) as error:
        raise ModelvizError(
            f"{name} is installed, but fails to import: {gist(error)}\n"
            "Install a release of it, and of torchvision, that matches your PyTorch."
        ) from error
    if reason := too_old("torch") or too_old(name):
        raise ModelvizError(reason)
    return module


def configs(config: Any) -> Iterator[Any]:
    """A config and those within it."""
    yield config
    for part in [*getattr(config, "__dict__", {}).values()]:
        if hasattr(part, "to_diff_dict"):
            yield from configs(part)


def setting(config: Any, *names: str, default: Any = None) -> Any:
    """The first of these settings in a config or in those within it."""
    values = (getattr(part, name, None) for name in names for part in configs(config))
    return next((value for value in values if value), default)


def by_name(title: str, names: Sequence[str], args: Args, kwargs: Kwargs) -> Kwargs:
    """The inputs that the user gave. Those without a name take the `names` in order."""
    for name in kwargs:
        if name not in names:
            raise ModelvizError(f"{title} has no input {name!r}. {suggestion(name, names)}")
    given = dict(zip(names, args, strict=False))
    if len(given) < len(args) or given.keys() & kwargs.keys():
        raise ModelvizError(f"Name each input of {title}, as in --input '{names[0]}=...'.")
    return given | kwargs


def in_batch_of(given: Kwargs, value: Any) -> Any:
    """A usual input, with the batch size of the first array that was given."""
    if isinstance(value, dict):
        return {name: in_batch_of(given, part) for name, part in value.items()}
    first = next((v for v in given.values() if isinstance(v, Spec) and v.shape), None)
    if first is None or not isinstance(value, Spec) or value.shape[:1] != (1,):
        return value
    if first.axes[0] == "1":
        return value
    spec = Spec((first.shape[0], *value.shape[1:]), value.dtype)
    return spec.with_axes((first.axes[0], *value.axes[1:]))
