"""For each library: its models, how a target asks for one, and how the library itself builds it."""

import importlib
import subprocess
import sys
from pathlib import Path
from typing import Any, Protocol

import torch

from modelviz.capture.libraries import diffusion, huggingface
from modelviz.capture.libraries.hub import Config, Place
from modelviz.capture.request import Request
from modelviz.targets.library_targets import library_request


class Library(Protocol):
    """Making one imports the library. Transformers must not find torchvision's stand-in ops, so
    a process makes only one."""

    small: str
    """A model that is quick to draw."""

    def names(self) -> list[str]: ...

    def request(self, name: str) -> Request:
        """What modelviz makes of the model when it is given no options."""

    def build(self, name: str) -> Any:
        """The model, with no part of modelviz involved."""


class Transformers:
    small = "distilbert"

    def __init__(self) -> None:
        self._library = importlib.import_module("transformers")
        self._library.logging.set_verbosity_error()

    def names(self) -> list[str]:
        return list(self._library.CONFIG_MAPPING.keys())

    def request(self, name: str) -> Request:
        return huggingface.request_from(self._config(name), name, (), {})

    def build(self, name: str) -> Any:
        config = self._config(name)
        return getattr(self._library, config.architectures[0])(config)

    def _config(self, name: str) -> Any:
        config = self._library.CONFIG_MAPPING[name]()
        config.architectures = [self._class_for(type(config)).__name__]
        return config

    def _class_for(self, config: type) -> type:
        """AutoModel's, or else the public class with the shortest name that takes this config."""
        if found := self._library.MODEL_MAPPING.get(config, None):
            return found[0] if isinstance(found, tuple) else found
        package = importlib.import_module(config.__module__.rpartition(".")[0])
        names = (n for n in dir(package) if n[0].isupper() and not n.endswith("PreTrainedModel"))
        for name in sorted(names, key=len):
            if name.endswith(("Processor", "Fast", "Pil", "Extractor", "Tokenizer")):
                continue
            cls = getattr(package, name)
            is_model = isinstance(cls, type) and issubclass(cls, self._library.PreTrainedModel)
            if is_model and cls.config_class is config and hasattr(self._library, name):
                return cls
        raise LookupError("No public model class takes this config.")


class Diffusers:
    small = "UNet2DModel"

    def __init__(self) -> None:
        self._library = importlib.import_module("diffusers")
        self._library.logging.set_verbosity_error()

    def names(self) -> list[str]:
        models, base = self._library.models, self._library.ModelMixin
        classes = {name: getattr(models, name) for name in dir(models) if name[0].isupper()}
        return [name for name, cls in classes.items() if base in getattr(cls, "__mro__", ())[1:]]

    def request(self, name: str) -> Request:
        return diffusion.request_for(Config(Place(name), Path(), {"_class_name": name}), (), {})

    def build(self, name: str) -> Any:
        return getattr(self._library.models, name)()


class Timm:
    small = "resnet18"

    def __init__(self) -> None:
        _import_torchvision()
        self._library = importlib.import_module("timm")

    def names(self) -> list[str]:
        """Of each family, the first model that has published weights, or else the first."""
        timm = self._library
        families = (
            timm.list_models(module=family, pretrained=True) or timm.list_models(module=family)
            for family in timm.list_modules()
        )
        return [models[0].partition(".")[0] for models in families if models]

    def request(self, name: str) -> Request:
        return library_request(f"timm:{name}", ())

    def build(self, name: str) -> Any:
        return self._library.create_model(name)


class Torchvision:
    small = "resnet18"

    def __init__(self) -> None:
        self._models = _import_torchvision().models

    def names(self) -> list[str]:
        return self._models.list_models()

    def request(self, name: str) -> Request:
        return library_request(f"torchvision:{name}", ())

    def build(self, name: str) -> Any:
        has_backbone = name in [
            *self._models.list_models(self._models.detection),
            *self._models.list_models(self._models.segmentation),
        ]
        return self._models.get_model(name, **{"weights_backbone": None} if has_backbone else {})


def _import_torchvision() -> Any:
    """A build that does not match this PyTorch imports once two of its ops are declared."""
    if subprocess.run([sys.executable, "-c", "import torchvision"], capture_output=True).returncode:
        for op in ("nms", "qnms"):
            torch.library.define(f"torchvision::{op}", "(Tensor a, Tensor b, float c) -> Tensor")
    return importlib.import_module("torchvision")


LIBRARIES: dict[str, type[Library]] = {
    cls.__name__.lower(): cls for cls in (Transformers, Diffusers, Timm, Torchvision)
}
