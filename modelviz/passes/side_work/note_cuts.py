"""Notes which part of an array a step reads, where the split between them has no box.

    text, image = joint[:, :226], joint[:, 226:]

The lines from `joint` to the readers of these two carry different tensors, so they must not fork.
"""

from modelviz.passes.equality.sameness import DIGEST
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import JOINS
from modelviz.passes.matching.units import Value
from modelviz.passes.records import Block, Step
from modelviz.passes.regroup import copied, with_steps


def note_cuts(net: Net, shown: Block) -> Block:
    """`shown`, with the `cuts` of its steps set."""

    def part(value: Value) -> str:
        if any(step.title in JOINS for step in value.via):  # It has been put together again.
            return ""
        cuts = ((net.steps[name], port) for name, port in value.part)
        return "".join(
            f"{cut.facts[DIGEST]}{cut.part}{port}{cut.output(port)}" for cut, port in cuts
        )

    def noted(step: Step) -> Step:
        operands = net.units[step.id].operands if step.id in net.units else ()
        if not any(value.part for value in operands):
            return step
        new = copied(step)
        new.cuts = tuple((value.origin.step.id, part(value)) for value in operands)
        return new

    return with_steps(shown, noted)
