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
        """Reads an earlier report's folder. If that is the folder `out`, it need not exist yet."""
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
        """Whether the earlier report had this model, with a trace or as a failure."""
        written = self._written.get(model.name)
        has_failed = written is not None and f"{model.stem}.json" not in written
        return model.stem in self.traces or has_failed

    def removed(self, models: Iterable[ModelConfig]) -> list[str]:
        """Returns the names of the baseline's models that are not among `models`.

        A JSON file that is no trace does not count.
        """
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
    """Returns the file names of each model in the folder's report, or nothing if it has none."""
    try:
        models = json.loads((folder / MANIFEST).read_bytes())["models"]
        return {str(model["name"]): [*map(str, model["files"])] for model in models}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return {}
