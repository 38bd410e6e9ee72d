"""The order of the passes."""

from modelviz.gc_pause import paused_collector
from modelviz.ir.graph import Graph
from modelviz.passes.absorb_weights import absorb_weights, note_sharing
from modelviz.passes.mark_phases import mark_phases
from modelviz.passes.merge_expressions import simplify
from modelviz.passes.merge_layers import join_pairs
from modelviz.passes.records import Block


@paused_collector()
def simplified(graph: Graph) -> Block:
    """The whole trace in the user's vocabulary: a step for each expression, and no plumbing."""
    return note_sharing(mark_phases(join_pairs(absorb_weights(simplify(graph)))))
