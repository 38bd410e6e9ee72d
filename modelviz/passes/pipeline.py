"""The order of the passes."""

from collections.abc import Set

from modelviz.gc_pause import paused_collector
from modelviz.ir.graph import Edge, Graph
from modelviz.passes.equality.sameness import add_digests
from modelviz.passes.idioms import name_the_rest, recognise
from modelviz.passes.matching.grouping import dissolve_helpers, dissolve_sums
from modelviz.passes.matching.net import Net
from modelviz.passes.records import Block
from modelviz.passes.side_work.digest_side_work import digest_side_work
from modelviz.passes.side_work.drop_side_work import drop_side_work, side_work
from modelviz.passes.side_work.lift_shared_work import lift_shared_work
from modelviz.passes.side_work.note_cuts import note_cuts
from modelviz.passes.side_work.note_handed_on import note_handed_on
from modelviz.passes.side_work.show_false_turns import show_false_turns
from modelviz.passes.side_work.show_lost_parts import show_lost_parts
from modelviz.passes.side_work.show_moves import show_moves
from modelviz.passes.simplifying.absorb_weights import absorb_weights, note_sharing
from modelviz.passes.simplifying.mark_layer_scans import mark_layer_scans
from modelviz.passes.simplifying.mark_phases import mark_phases
from modelviz.passes.simplifying.merge_expressions import simplify
from modelviz.passes.simplifying.merge_layers import join_pairs


@paused_collector()
def simplified(graph: Graph, left_out: Set[Edge] = frozenset()) -> Block:
    """The whole trace in the user's vocabulary: a step for each expression, and no plumbing."""
    steps = join_pairs(absorb_weights(mark_layer_scans(simplify(graph, left_out), graph)))
    return note_sharing(mark_phases(add_digests(steps, graph)))


@paused_collector()
def recognised(
    simple: Block, traced: Graph, keep: Set[str] = frozenset(), cuts_calls: bool = False
) -> Block:
    """What `simplified` made of a trace, in the field's words and without its side work.

    The steps in `keep` stay, whatever they do. With `cuts_calls`, a module that holds the end of
    an attention or an MLP and the residual sum after it gives way to those, and so does a module
    that only adds, or only computes with its caller's weights; and a large model's norms that
    lead to no output are left out.
    """
    net = Net(simple, traced, cuts_calls)
    if cuts_calls:
        dissolve_helpers(net)
        dissolve_sums(net)
    recognise(net)
    net.side = side_work(net) - keep
    name_the_rest(net)
    show_lost_parts(net)
    show_moves(net)
    show_false_turns(net)
    note_handed_on(net)
    lift_shared_work(net)
    whole = net.tree.built(net.edges)
    return note_cuts(net, digest_side_work(whole, drop_side_work(whole, net.side)))
