"""Reads the models that `[tool.modelviz]` lists. See docs/ci.md."""

import contextlib
import re
import shlex
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelviz.drawing_keys import DrawingKeys, checked_keys, view_keywords
from modelviz.errors import ModelvizError, naming
from modelviz.escape import one_line
from modelviz.report.budgets import MEASURES, parse_budget
from modelviz.targets.scripts.launch import Script
from modelviz.validation import read_toml
from modelviz.view.options import Texts


class _SharedKeys(DrawingKeys):
    max_params: Any = None
    max_flops: Any = None
    max_bytes: Any = None
    max_activations: Any = None


class _SectionKeys(_SharedKeys):
    models: Any = None


class _ModelKeys(_SharedKeys):
    name: str | None = None
    target: str | None = None
    script: Texts | None = None
    model: str | None = None
    step: bool | None = None


_LONGEST_STEM = 200
"""In bytes. Most file systems take 255 for a name, and its ending needs some."""
_EXAMPLE = """For example:

[[tool.modelviz.models]]
name = "mlp"
target = "model.py:fn"
inputs = ["f32[8,784]"]"""


@dataclass(frozen=True)
class ModelConfig:
    name: str
    target: str
    inputs: tuple[str, ...]
    groups: tuple[str, ...]
    view: dict[str, Any]
    """The keywords of `Diagram.view`."""
    budgets: dict[str, int]
    script: Script | None = None
    """What to run, if the model is found as by `modelviz run`. `target` is then only its text."""

    @property
    def stem(self) -> str:
        """The name of the model's files, without a suffix. It has no dot, and is never index or
        report."""
        plain = re.sub(r"[^\w-]+", "-", unicodedata.normalize("NFC", self.name)).strip("-")
        stem = plain.encode()[:_LONGEST_STEM].decode(errors="ignore") or "model"
        return f"{stem}-model" if stem.lower() in ("index", "report") else stem


def find_config() -> Path:
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / "pyproject.toml").is_file():
            return folder / "pyproject.toml"
    raise ModelvizError(
        f"There is no pyproject.toml in {here} or above. List your models in one. {_EXAMPLE}"
    )


def read_config(file: Path) -> list[ModelConfig]:
    document = read_toml(file)
    with contextlib.chdir(file.parent), naming(str(file)):
        return _models(document)


def _models(document: dict[str, Any]) -> list[ModelConfig]:
    tool = document.get("tool")
    section = tool.get("modelviz") if isinstance(tool, dict) else None
    if not isinstance(section, dict):
        raise ModelvizError(f"there is no [tool.modelviz] table. {_EXAMPLE}")
    with naming("[tool.modelviz]"):
        for key in section.keys() & {"target", "script"}:
            raise ModelvizError(f"{key!r} belongs to one model. {_EXAMPLE}")
        shared = _with_budgets(section, _SectionKeys)
    listed = shared.pop("models", None)
    if not listed or not isinstance(listed, list | dict):
        raise ModelvizError(f"[tool.modelviz] lists no models. {_EXAMPLE}")
    if isinstance(listed, dict) and isinstance(
        listed.get("target", listed.get("script")), str | list
    ):
        listed = [listed]  # Written with single brackets.
    models: dict[str, ModelConfig] = {}
    for key, table in listed.items() if isinstance(listed, dict) else enumerate(listed, 1):
        with naming(f"model {table.get('name', key) if isinstance(table, dict) else key!r}"):
            model = _model(table, shared | ({"name": key} if isinstance(key, str) else {}))
            if (other := models.setdefault(model.stem.casefold(), model)) is not model:
                raise ModelvizError(
                    f"its files would replace those of {other.name!r}. Give it another name."
                )
    return list(models.values())


def _model(table: Any, shared: dict[str, Any]) -> ModelConfig:
    if not isinstance(table, dict):
        raise ModelvizError(f"it is {table!r}, not a table. {_EXAMPLE}")
    values = shared | _with_budgets(table, _ModelKeys)
    script = _script(values)
    if not (target := str(script or values.get("target", "")).strip()):
        raise ModelvizError(
            'it has no target. Add one, such as target = "model.py:fn", or script = "train.py".'
        )
    return ModelConfig(
        name=one_line(values.get("name", "").strip() or target),
        target=target,
        inputs=values.get("inputs", ()),
        groups=values.get("groups", ()),
        view=view_keywords(values),
        budgets={key: values[key] for key in MEASURES if key in values},
        script=script,
    )


def _script(values: dict[str, Any]) -> Script | None:
    if "script" not in values:
        for key in values.keys() & {"model", "step"}:
            raise ModelvizError(f'{key} chooses within a script. Add script = "train.py".')
        return None
    if "target" in values:
        raise ModelvizError("it has both a target and a script. Keep one.")
    words = values["script"]
    try:
        words = shlex.split(words) if isinstance(words, str) else words
    except ValueError as error:
        raise ModelvizError(f"script is {words!r}. {error}.") from None
    return Script.of(words, values.get("model", ""), values.get("step", False))


def _with_budgets(table: dict[str, Any], keys: type[DrawingKeys]) -> dict[str, Any]:
    values = checked_keys(table, keys)
    return values | {key: parse_budget(key, values[key]) for key in values if key in MEASURES}
