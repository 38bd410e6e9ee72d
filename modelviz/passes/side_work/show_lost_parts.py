"""Shows the cuts that leave a part of an array behind.

A split whose parts all go on is mere wiring. If one goes nowhere, the data has become smaller, and
a reader must see where: an autoencoder keeps its means, and a denoiser its image tokens.
"""

from collections import defaultdict

from modelviz.ir.traverse import reach
from modelviz.passes.idioms.selections import slice_idiom
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS
from modelviz.passes.records import Idiom, Role, Step
from modelviz.passes.vocabulary import is_call


def show_lost_parts(net: Net) -> None:
    """If only the last of several blocks loses a part of its result, the cut goes after it."""
    read = {(edge.source, edge.port) for edge in net.edges if edge.target in net.needed}
    splits: dict[tuple[str, int], list[Step]] = defaultdict(list)
    for step in net.steps.values():
        is_data = step.id in net.learned or step.id in net.live
        if step.title in CUTS and step.id in net.passive and is_data:
            splits[net.into[step.id][0].source, net.into[step.id][0].port].append(step)
    losing = []
    whole: set[str] = set()
    for cuts in splits.values():
        parts = [
            (cut.id, port) for cut in cuts for port, spec in enumerate(cut.outputs) if spec.size
        ]
        kept = [part for part in parts if part in read]
        if len(kept) == 1 < len(parts):
            losing.append((kept[0], parts))
        else:
            whole.update(cut.source for cut in cuts)
    for (name, port), parts in losing:
        step, parent = net.steps[name], net.tree.parents[name]
        if step.output(port).is_discrete or any(b.idiom for b in net.tree.around(name)):
            continue
        if step.source in whole:
            if not is_call(parent) or any(net.tree.holds(parent.id, r) for r in net.after[name]):
                continue
            net.tree.move(step, net.tree.parents[parent.id])
        net.side.discard(name)
        net.tree.wrap([step]).idiom = _described(net, step, parts.index((name, port)), len(parts))


def _described(net: Net, cut: Step, place: int, count: int) -> Idiom:
    """Of two halves, the second is a log-variance if an exponential is taken of it."""
    others = (name for name in net.after[cut.id] if name not in net.needed)
    if (place, count) == (0, 2) and any(
        net.steps[n].title == "exp" for n in reach(others, net.after)
    ):
        return Idiom("mean of the Gaussian", Role.OP)
    part = cut.part if not cut.outputs[1:] else f"{place + 1} of {count}"
    return slice_idiom(part, net.given(net.ops_of(cut)[0])[0], cut.output())
