"""What a summary says of the peak of memory."""

from modelviz.analysis.peak_memory import PeakMemory
from modelviz.tables.extra import Extra


def memory_note(memory: PeakMemory | None) -> Extra:
    if memory is None:
        return Extra(document={"memory": None}, totals={"peak_bytes": None})
    parts = ", ".join(f"{name} {size}" for name, size in memory.parts())
    return Extra(
        notes=[f"Peak memory: {memory.text}" + f"; {parts}" * bool(parts) + "."],
        document={"memory": memory._asdict()},
        totals={"peak_bytes": memory.peak},
    )
