"""The sorts of change, and how a list says one difference in one item."""

from enum import StrEnum
from typing import NamedTuple

NONE = "none"


class ChangeKind(StrEnum):
    """What happened to an item."""

    KEPT = ""
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"
    RENAMED = "renamed"
    MOVED = "moved"


class What(StrEnum):
    """The sorts of difference that code tells apart. Any setting's or weight's name is one too."""

    NAME = "name"
    PARAMETER_NAME = "parameter name"
    PARAMETERS = "parameters"
    SHAPE = "shape"
    DTYPE = "dtype"
    READS = "reads"
    ROUNDS = "rounds"
    DIRECTION = "runs"
    SHARING = "sharing"
    WEIGHTS = "weights"
    """Trainable or frozen."""
    ATTENTION_MASK = "attention mask"
    CONTENTS = "contents of"
    """The name of a buffer follows. Before and after are digests."""
    OPERANDS = "operands"


class Detail(NamedTuple):
    what: str
    before: str
    after: str

    def __str__(self) -> str:
        if self.what == What.ATTENTION_MASK and {self.before, self.after} == {"causal", NONE}:
            return f"attention is {'no longer' if self.after == NONE else 'now'} causal"
        if self.what == What.WEIGHTS:
            return self.after if self.after == "frozen" else "no longer frozen"
        if self.what == What.OPERANDS:
            return "its operands are cast, laid out or ordered otherwise"
        if self.what.startswith(What.CONTENTS):
            return f"other {self.what}"
        return f"{self.what} {self.before} → {self.after}"


def differing(what: str, *sides: str) -> list[Detail]:
    """Returns one detail if the texts before and after differ. An empty text reads "none"."""
    before, after = sides
    return [Detail(what, before or NONE, after or NONE)] if before != after else []
