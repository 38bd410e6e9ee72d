"""What the sweep found for one model. Each is a file of its own, so that a run can resume."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from modelviz.files import write_atomically

CHECKS = ("draws", "parameters", "inputs", "fits")


@dataclass
class Result:
    library: str
    name: str
    faults: dict[str, str] = field(default_factory=dict)
    """The cause, for each of the `CHECKS` that fails."""
    set_aside: str = ""
    """Why the library itself cannot build or run this config."""
    bare_share: float | None = None
    unconfirmed: list[str] = field(default_factory=list)
    """What its figure says, and its config does not."""
    remark: str = ""
    traceback: str = ""
    seconds: float = 0
    """Of CPU time."""

    @property
    def verdict(self) -> str:
        return "set aside" if self.set_aside else "fails" if self.faults else "passes"

    @property
    def cause(self) -> str:
        return self.set_aside or "; ".join(self.faults.values())

    def file(self, folder: Path, suffix: str = "json") -> Path:
        return folder / self.library / f"{self.name}.{suffix}"

    def save(self, folder: Path) -> None:
        write_atomically(self.file(folder), json.dumps(asdict(self), indent=1).encode())


def read(file: Path) -> Result:
    return Result(**json.loads(file.read_bytes()))


def read_all(folder: Path, library: str = "*") -> list[Result]:
    return [read(file) for file in sorted(folder.glob(f"{library}/*.json"))]


def tally(results: list[Result]) -> str:
    counted = [result for result in results if not result.set_aside]
    drawn = [result for result in counted if "draws" not in result.faults]
    passed = sum(not result.faults for result in counted)
    checks = ", ".join(f"{c} {sum(c not in r.faults for r in drawn)}" for c in CHECKS)
    bare = sum(result.bare_share or 0 for result in drawn) / max(len(drawn), 1)
    return (
        f"{passed} of {len(counted)} pass ({passed / max(len(counted), 1):.1%}): {checks}; "
        f"{bare:.0%} bare ops on average; "
        f"{sum(bool(r.unconfirmed) for r in drawn)} with unconfirmed facts; "
        f"{len(results) - len(counted)} set aside"
    )
