"""Writes a report's folder, over an earlier one if there is one."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from modelviz.files import write_together
from modelviz.report.baseline import MANIFEST, files_by_model
from modelviz.report.outcome import Outcome

FORMAT = "modelviz-report/1"


def write_folder(
    folder: Path, outcomes: Sequence[Outcome], removed: Sequence[str], pages: dict[str, str]
) -> None:
    """Writes a report whole or not at all, since the earlier one may be the next run's baseline.

    Then deletes what the earlier one wrote there and this one does not, and nothing else.
    """
    stale = {file for files in files_by_model(folder).values() for file in files}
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
                "errors": outcome.all_errors,
                "files": sorted(kept),
            }
        )
    manifest = json.dumps({"format": FORMAT, "models": models, "removed": removed}, indent=2)
    fresh |= {name: text.encode() for name, text in (pages | {MANIFEST: f"{manifest}\n"}).items()}
    write_together({folder / name: data for name, data in fresh.items()})
    for file in [file for file in folder.iterdir() if file.name in stale]:
        # Where case does not count, a model renamed from mlp to MLP has the same files.
        if file.is_file() and not any(file.samefile(folder / name) for name in fresh):
            with suppress(OSError):  # The report is complete, and must not end as a failure now.
                file.unlink()
