"""What the folder of an earlier report tells of its models."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from modelviz.errors import ModelvizError
from modelviz.ir.trace_file import read_trace
from modelviz.report.config import ModelConfig

MANIFEST = "report.json"


class Baseline:
    def __init__(self, folder: Path, out: Path) -> None:
        """If it is the folder `out`, it need not exist yet."""
        if not os.path.isdir(folder) and folder != out:
            raise ModelvizError(
                f"There is no folder {folder}. "
                "Give --baseline the --out folder of an earlier report."
            )
        files = (file for file in sorted(folder.glob("*.json")) if file.name != MANIFEST)
        self.traces = {file.stem: file for file in files if "." not in file.stem}
        """By the stem of the model's files."""
        self._written = files_by_model(folder)

    def lists(self, model: ModelConfig) -> bool:
        """Whether it has the model's trace, or else tells of its failure."""
        written = self._written.get(model.name)
        has_failed = written is not None and f"{model.stem}.json" not in written
        return model.stem in self.traces or has_failed

    def removed(self, models: Iterable[ModelConfig]) -> list[str]:
        """The names of the models that only it has. Other JSON files there are no models."""
        names = []
        for stem in sorted(self.traces.keys() - {model.stem for model in models}):
            try:
                read_trace(self.traces[stem])
            except ModelvizError:
                continue
            owners = (name for name, files in self._written.items() if f"{stem}.json" in files)
            names.append(next(owners, stem))
        return names


def files_by_model(folder: Path) -> dict[str, list[str]]:
    """The files of each model in the report that is there, if one is."""
    try:
        models = json.loads((folder / MANIFEST).read_bytes())["models"]
        return {str(model["name"]): [*map(str, model["files"])] for model in models}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return {}
