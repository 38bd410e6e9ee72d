"""Gives a convolutional network the blocks that its figure has, where its code has others."""

from collections import defaultdict

from modelviz.passes.records import Block
from modelviz.passes.regroup import rebuilt
from modelviz.passes.regrouping.arms import without_arms
from modelviz.passes.regrouping.cells import with_cells
from modelviz.passes.regrouping.levels import with_levels
from modelviz.passes.regrouping.neighbours import Wiring, convolves
from modelviz.passes.regrouping.recursion import unrolled


def regrouped(root: Block) -> Block:
    """The same steps and edges, in those blocks."""
    if not convolves(root):
        return root
    wiring = Wiring({step.id: step for step in root.all_nodes()}, defaultdict(list))
    for edge in root.edges:
        wiring.leaving[edge.source].append(edge)
    return rebuilt(
        without_arms(unrolled(root)), lambda block: with_cells(with_levels(block, wiring), wiring)
    )
