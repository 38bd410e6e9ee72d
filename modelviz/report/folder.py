"""A report's folder: the traces in an earlier one, and writing a new one over it."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from modelviz.errors import ModelvizError
from modelviz.files import write_together
from modelviz.ir.trace_file import read_trace
from modelviz.report.outcome import Outcome

FORMAT = "modelviz-report/1"
_MANIFEST = "report.json"


def baseline_traces(folder: Path, out: Path) -> dict[str, Path]:
    """Returns a folder's traces by their stems. The folder `out` need not exist yet."""
    if not os.path.isdir(folder) and folder != out:
        raise ModelvizError(
            f"There is no folder {folder}. Give --baseline the --out folder of an earlier report."
        )
    files = (file for file in sorted(folder.glob("*.json")) if file.name != _MANIFEST)
    return {file.stem: file for file in files if "." not in file.stem}


def removed_models(baseline: dict[str, Path], outcomes: Sequence[Outcome]) -> list[str]:
    """The names of the models that only the baseline has. Other JSON files there are no models."""
    listed, names = {outcome.model.stem for outcome in outcomes}, []
    for stem in sorted(baseline.keys() - listed):
        try:
            read_trace(baseline[stem])
        except ModelvizError:
            continue
        written = _manifest(baseline[stem].parent).items()
        names.append(next((name for name, files in written if f"{stem}.json" in files), stem))
    return names


def write_folder(
    folder: Path, outcomes: Sequence[Outcome], removed: Sequence[str], pages: dict[str, str]
) -> None:
    """Writes a report whole or not at all, since the earlier one may be the next run's baseline.

    Then deletes what the earlier one wrote there and this one does not, and nothing else.
    """
    stale = {file for files in _manifest(folder).values() for file in files}
    models, fresh = [], dict[str, bytes]()
    for outcome in outcomes:
        stem = outcome.model.stem
        files = {f"{stem}.{suffix}": data for suffix, data in outcome.files.items()}
        kept = {*files, *stale & {f"{stem}.json"}}  # A model that fails keeps its last good trace.
        fresh |= files
        stale -= kept
        models.append(
            {
                "name": outcome.model.name,
                "verdicts": outcome.verdicts,
                "total": outcome.summary.total if outcome.summary else None,
                "budgets": outcome.model.budgets,
                "errors": outcome.errors,
                "files": sorted(kept),
            }
        )
    manifest = json.dumps({"format": FORMAT, "models": models, "removed": removed}, indent=2)
    fresh |= {name: text.encode() for name, text in (pages | {_MANIFEST: f"{manifest}\n"}).items()}
    write_together({folder / name: data for name, data in fresh.items()})
    for file in [file for file in folder.iterdir() if file.name in stale]:
        # Where case does not count, a model renamed from mlp to MLP has the same files.
        if file.is_file() and not any(file.samefile(folder / name) for name in fresh):
            with suppress(OSError):  # The report is complete, and must not end as a failure now.
                file.unlink()


def _manifest(folder: Path) -> dict[str, list[str]]:
    """The files of each model in the report that is there, if one is."""
    try:
        models = json.loads((folder / _MANIFEST).read_bytes())["models"]
        return {str(model["name"]): [*map(str, model["files"])] for model in models}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return {}
