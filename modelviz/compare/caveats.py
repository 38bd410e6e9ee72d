"""What a comparison could not see, in one sentence each."""

from modelviz.compare.one_op_backward import needs_one_op
from modelviz.ir.facts import ONE_PATH, UNKNOWN, VALUE
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.traverse import error_in
from modelviz.wording import listed

_MOST_NAMES = 3
"""More would not keep a caveat on one line."""
_UNSEEN = {"pure_callback", "io_callback", "numpy", "dlpack"}
_UNSEEN |= {"while_loop", "scan", "associative_scan", "map_impl"}
"""The ops that hand arrays to code which is in no trace. JAX's loops are subgraphs, not ops."""


def caveats(old: Graph, new: Graph) -> list[str]:
    """Returns a sentence for each thing that cannot be compared between two traces as recorded."""
    sides = {"old": old, "new": new}
    found = [
        f"The {side} trace is partial, so what follows its failure was not compared: {error}"
        for side, trace in sides.items()
        if (error := error_in(trace))
    ]
    if not (old.made_with and new.made_with):
        found.append(
            "A trace from an earlier modelviz lacks constants, masks and some settings. "
            "Save a new baseline to have them compared too."
        )
    elif old.made_with != new.made_with and "jax" in old.made_with + new.made_with:
        found.append(
            f"Traced with {old.made_with} and {new.made_with}, so the constants within library "
            "functions were not compared. Save a new baseline to have them compared too."
        )
    elif needs_one_op(old, new):
        found.append(
            "The traces are from other releases of modelviz or PyTorch, so the ops within the "
            "backward pass were not compared. Save a new baseline to have them compared too."
        )
    if any(ONE_PATH in trace.remark for trace in (old, new)):
        found.append(
            "The model's path depends on values, so its conditions, the branches that did not run "
            "and the sizes that follow from values were not compared."
        )
    unknown = (n.title for g in (old, new) for n in g.all_nodes() if n.facts.get(VALUE) == UNKNOWN)
    if names := list(dict.fromkeys(unknown)):
        some = listed(names, _MOST_NAMES)
        found.append(f"The values of {some} are unknown, and were not compared.")
    ops = {n.title for g in (old, new) for n in g.all_nodes() if n.kind == NodeKind.OP}
    if unseen := " and ".join(sorted(ops & _UNSEEN)):
        found.append(f"The code behind {unseen} cannot be seen, and was not compared.")
    return found
