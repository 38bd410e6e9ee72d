"""Reads the models that `[tool.modelviz]` lists. See docs/ci.md."""

import contextlib
import re
import shlex
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from modelviz.diagram import changed_options
from modelviz.errors import ModelvizError, naming
from modelviz.escape import one_line
from modelviz.report.budgets import MEASURES, parse_budget
from modelviz.targets.scripts import Script
from modelviz.validation import checked, kebab_keys, read_toml
from modelviz.view.options import Options, Texts, ViewKeys, keywords_in, theme_from

_Inputs = Annotated[
    tuple[str, ...] | str,
    Meta(description='a list of texts in quotes, such as ["f32[8,784]", "is_training=False"]'),
]


class DrawingKeys(ViewKeys):
    inputs: _Inputs | None = None
    groups: Texts | None = None
    edits: str | dict[str, Any] | None = None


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


_EXAMPLE = """For example:

[[tool.modelviz.models]]
name = "mlp"
target = "model.py:fn"
inputs = ["f32[8,784]"]"""


@dataclass(frozen=True)
class Model:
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
        """What its files are called. It has no dot, and is never index or report."""
        plain = re.sub(r"[^\w-]+", "-", unicodedata.normalize("NFC", self.name)).strip("-")
        stem = plain.encode()[:200].decode(errors="ignore") or "model"
        return f"{stem}-model" if stem.lower() in ("index", "report") else stem


def find_config() -> Path:
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / "pyproject.toml").is_file():
            return folder / "pyproject.toml"
    raise ModelvizError(
        f"There is no pyproject.toml in {here} or above. List your models in one. {_EXAMPLE}"
    )


def read_config(file: Path) -> list[Model]:
    document = read_toml(file)
    with contextlib.chdir(file.parent), naming(str(file)):
        return _models(document)


def _models(document: dict[str, Any]) -> list[Model]:
    tool = document.get("tool")
    section = tool.get("modelviz") if isinstance(tool, dict) else None
    if not isinstance(section, dict):
        raise ModelvizError(f"there is no [tool.modelviz] table. {_EXAMPLE}")
    with naming("[tool.modelviz]"):
        for key in section.keys() & {"target", "script"}:
            raise ModelvizError(f"{key!r} belongs to one model. {_EXAMPLE}")
        shared = checked_keys(section, _SectionKeys)
    listed = shared.pop("models", None)
    if not listed or not isinstance(listed, list | dict):
        raise ModelvizError(f"[tool.modelviz] lists no models. {_EXAMPLE}")
    if isinstance(listed, dict) and isinstance(
        listed.get("target", listed.get("script")), str | list
    ):
        listed = [listed]  # Written with single brackets.
    models: dict[str, Model] = {}
    for key, table in listed.items() if isinstance(listed, dict) else enumerate(listed, 1):
        with naming(f"model {table.get('name', key) if isinstance(table, dict) else key!r}"):
            model = _model(table, shared | ({"name": key} if isinstance(key, str) else {}))
            if (other := models.setdefault(model.stem.casefold(), model)) is not model:
                raise ModelvizError(
                    f"its files would replace those of {other.name!r}. Give it another name."
                )
    return list(models.values())


def _model(table: Any, shared: dict[str, Any]) -> Model:
    if not isinstance(table, dict):
        raise ModelvizError(f"it is {table!r}, not a table. {_EXAMPLE}")
    values = shared | checked_keys(table, _ModelKeys)
    script = _script(values)
    if not (target := str(script or values.get("target", "")).strip()):
        raise ModelvizError(
            'it has no target. Add one, such as target = "model.py:fn", or script = "train.py".'
        )
    return Model(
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


def view_keywords(values: dict[str, Any]) -> dict[str, Any]:
    return keywords_in(values) | ({"edits": values["edits"]} if "edits" in values else {})


def checked_keys(table: dict[str, Any], keys: type[Struct]) -> dict[str, Any]:
    """The table's values, tidied. Its paths are taken from the working folder."""
    values = kebab_keys(table)
    checked(values, keys)
    for key, value in values.items():
        if key in MEASURES:
            values[key] = parse_budget(key, value)
        elif key in ("inputs", "groups", "expand", "collapse"):
            values[key] = (value,) if isinstance(value, str) else tuple(value)
    changed_options(Options(), view_keywords(values))
    if "theme" in values:
        values["theme"] = theme_from(Path.cwd(), values["theme"])
    if isinstance(values.get("edits"), str):
        values["edits"] = Path(values["edits"]).expanduser().resolve()
    return values
