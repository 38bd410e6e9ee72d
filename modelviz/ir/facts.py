"""The keys of `Node.facts` that one package writes and another reads. A trace may lack any."""

from modelviz.ir.graph import Node
from modelviz.ir.specs import Spec

VALUE = "value"
"""Of a constant or a fixed buffer: the one number in it, a digest, or `UNKNOWN`."""
UNKNOWN = "unknown"
MASK = "mask"
"""The name of the constant mask that an op is given, such as "causal"."""
CAUSAL, LOOKS_AHEAD = "causal", "looks ahead"
"""How that name starts if row i sees no column after i, or none before i."""
PART = "part"
"""What a slice takes, where `Node.part` does not say."""
OPTIMIZER = "optimizer"
"""The name of the optimizer that an op is part of."""
CLIPS = "clips"
"""Of an op of an optimizer's that clips: the words for how."""
STORED = "stored"
"""Of the last op that PyTorch wrote into a parameter: that parameter's name."""
FROZEN = "frozen"
"""Marks a parameter that training leaves as it is."""
NO_GRAD = "no_grad"
"""Marks an op for which the model switched gradients off."""
DONATED = "donated"
"""Marks an argument whose memory a `jit` may use for a result."""
MAPPED = "mapped"
"""Marks an argument of which a `pmap` gives each device one entry along the first axis."""
HELD = "held"
"""Marks an input or output in a plain object."""
RETURNED_AS = "returned as"
"""Of an output: the variable that is its member of the returned tuple."""
STATISTIC = "statistic"
"""Marks an output of a figure that is a running statistic, and has no line. No trace has it."""
REVERSE = "reverse"
"""Of a scan's carry: that the scan runs from its last step to its first."""
SAVED = "saved"
"""How many of a PyTorch op's outputs, the last ones, only its gradient reads: a dropout's mask."""
ONE_PATH = "so the picture shows one path through it"
"""Is in the `remark` of a trace whose ops depend on values. Saved traces have these words."""


def results_of(node: Node) -> tuple[Spec, ...]:
    """The outputs that the model's own code got."""
    count = node.facts.get(SAVED, "")
    return node.outputs[: len(node.outputs) - int(count)] if count.isdecimal() else node.outputs
