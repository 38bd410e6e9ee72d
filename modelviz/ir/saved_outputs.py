"""The outputs of a PyTorch op that only its gradient reads, such as the mask of a dropout."""

from modelviz.ir.graph import Node
from modelviz.ir.specs import Spec

SAVED = "saved"
"""In `Node.facts`: how many of an op's outputs, the last ones, are of this kind. Optional."""


def results_of(node: Node) -> tuple[Spec, ...]:
    """The outputs that the model's own code got."""
    count = node.facts.get(SAVED, "")
    return node.outputs[: len(node.outputs) - int(count)] if count.isdecimal() else node.outputs
