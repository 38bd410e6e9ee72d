"""Finds the config that an `hf:` target names, without importing a framework."""

import json
import os
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from modelviz.capture.error_texts import gist
from modelviz.errors import ModelvizError

ADAPTER, MODEL, PIPELINE = "adapter_config.json", "config.json", "model_index.json"
_DENOISERS = ("transformer", "unet")
_NO_MODELS = ("Scheduler", "Tokenizer", "Processor", "FeatureExtractor", "Guidance")


class Place(NamedTuple):
    """The fields have the names that `from_pretrained` gives them."""

    name: str
    subfolder: str = ""
    revision: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Place":
        """Reads `FOLDER` or `ORG/MODEL[/SUBFOLDER][@REVISION]`."""
        if not text:
            raise ModelvizError("hf: names no model. Write hf:ORG/MODEL or hf:FOLDER.")
        path = os.path.expanduser(text)
        if os.path.exists(path) or os.path.isabs(path) or path.startswith("."):
            return cls(os.path.abspath(path))
        name, _, revision = text.partition("@")
        parts = name.strip("/").split("/")
        return cls("/".join(parts[:2]), "/".join(parts[2:]), revision or None)

    @property
    def is_local(self) -> bool:
        return os.path.isabs(self.name)

    def __str__(self) -> str:
        name = PurePosixPath(Path(self.name).name if self.is_local else self.name, self.subfolder)
        return f"{name}@{self.revision}" if self.revision else str(name)

    def file(self, name: str) -> Path:
        """The file as it is now, or as it was last fetched if the Hub is out of reach."""
        if self.is_local:
            return Path(self.name, self.subfolder, name)
        from huggingface_hub import hf_hub_download

        return Path(
            hf_hub_download(self.name, name, subfolder=self.subfolder, revision=self.revision)
        )


class Config(NamedTuple):
    place: Place
    file: Path
    values: dict[str, Any]
    remark: str = ""
    base: "Config | None" = None
    """Of an adapter, that of the model which it adapts."""


def find_config(text: str) -> Config:
    """Of a pipeline, that of its denoiser."""
    place = Place.parse(text)
    if place.is_local and os.path.isfile(place.name):
        return _completed(_read(Place(os.path.dirname(place.name)), Path(place.name)))
    return _completed(_first(place, ADAPTER, MODEL, PIPELINE))


def _completed(config: Config) -> Config:
    if config.file.name == ADAPTER:
        return config._replace(base=_base(config))
    return _denoiser(config) if config.file.name == PIPELINE else config


def _first(place: Place, *names: str) -> Config:
    reasons = {}
    for name in names:
        try:
            return _read(place, place.file(name))
        except ImportError as error:
            raise ModelvizError(
                f"hf: targets need {error.name}. Install it: pip install torch transformers"
            ) from None
        except ModelvizError:
            raise
        except Exception as error:  # The Hub's errors have many types, and no common base.
            reasons[name] = gist(error)
    raise ModelvizError(
        f"Cannot read the config of {place}. Give a model on the Hugging Face Hub, as "
        f"ORG/MODEL[/SUBFOLDER][@REVISION], or a folder that has a config.json.\n{reasons[MODEL]}"
    )


def _read(place: Place, file: Path) -> Config:
    try:
        return Config(place, file, {**json.loads(file.read_bytes())})
    except (ValueError, TypeError, RecursionError) as error:
        raise ModelvizError(f"The {file.name} of {place} is no JSON object: {error}.") from None


def _base(adapter: Config) -> Config:
    name = adapter.values.get("base_model_name_or_path")
    if not name or not isinstance(name, str):
        raise ModelvizError(
            f'{adapter.place} names no base. Set "base_model_name_or_path" in its config.'
        )
    try:
        return _first(Place.parse(name)._replace(revision=adapter.values.get("revision")), MODEL)
    except ModelvizError as error:
        raise ModelvizError(f"{adapter.place} is an adapter for {name}. {error}") from None


def _denoiser(pipeline: Config) -> Config:
    place = pipeline.place
    parts = [
        name
        for name, value in pipeline.values.items()
        if isinstance(value, list) and len(value) == 2 and isinstance(value[1], str)
        if not any(word in value[1] for word in _NO_MODELS)
    ]
    if not (main := next((name for name in _DENOISERS if name in parts), None)):
        raise ModelvizError(
            f"{place} is a pipeline. Add one of its parts to the target, after a slash: "
            f"{', '.join(parts)}."
        )
    part = _first(place._replace(subfolder=str(PurePosixPath(place.subfolder, main))), MODEL)
    others = ", ".join(name for name in parts if name != main)
    return part._replace(remark=f"The pipeline also has {others}." * bool(others))
