"""The most memory that a traced call needs at one time. docs/training.md gives its error."""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from modelviz.analysis.allocation import Compiled, Eager
from modelviz.analysis.lifetimes import Buffer, Lifetimes
from modelviz.gc_pause import paused_collector
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.measure import bytes_text
from modelviz.ir.traverse import ancestors, error_in


class PeakMemory(NamedTuple):
    """The peak and its parts, in bytes. A train step's parts are not all there at the same time."""

    peak: int
    path: str
    """The call in which it is reached."""
    has_backward: bool
    weights: int
    """Parameters, and the model's state and constants."""
    inputs: int
    optimizer_state: int
    gradients: int
    activations: int
    """In a train step, what is kept for the backward pass. Otherwise, all the rest of the peak."""
    is_per_device: bool

    @property
    def text(self) -> str:
        what = "training" if self.has_backward else "inference"
        return f"about {bytes_text(self.peak)}{' per device' * self.is_per_device} for {what}"

    def parts(self) -> list[tuple[str, str]]:
        """Returns the name and the size, as text, of each part that is not zero."""
        sizes = {
            "weights": self.weights,
            "inputs": self.inputs,
            "optimizer state": self.optimizer_state,
            "gradients": self.gradients,
            f"{'kept' if self.has_backward else 'live'} activations": self.activations,
        }
        return [(name, bytes_text(size)) for name, size in sizes.items() if size]


@paused_collector()
def peak_memory(graph: Graph) -> PeakMemory | None:
    """Estimates the peak of memory for a trace, or returns None if the trace does not tell.

    That is so if it ends at an error, is too old to name its framework, or has a backward pass as
    one op.
    """
    if not graph.made_with or error_in(graph) or not any(graph.all_nodes()):
        return None
    lifetimes = Eager(graph) if graph.made_with.startswith("torch") else Compiled(graph)
    if lifetimes.phases.is_opaque:
        return None
    lifetimes.follow()
    times = [lifetimes.times[name] for name in lifetimes.phases.backward]
    first = min(times, default=0)
    changes = [0] * (len(lifetimes.nodes) + 2)
    for buffer in (buffer for buffer in lifetimes.buffers if not buffer.is_borrowed):
        changes[0 if buffer.is_reserved else buffer.start] += buffer.size
        changes[buffer.end + 1] -= buffer.size
    levels = [own + lifetimes.gathered.get(time, 0) for time, own in enumerate(accumulate(changes))]
    peak, states = max(levels), _optimizer_state(lifetimes)

    def total(wanted: Callable[[Buffer], bool]) -> int:
        return sum(buffer.size for buffer in lifetimes.buffers if wanted(buffer))

    given = total(lambda b: b.is_given and b not in states)
    inputs = total(lambda b: b.node.kind == NodeKind.INPUT and b not in states)
    kept = total(lambda b: not b.is_given and b.start < first <= b.end)
    at = lifetimes.nodes[min(levels.index(peak), len(lifetimes.nodes) - 1)]
    return PeakMemory(
        peak=peak,
        path=next((part.path for part in ancestors(at.id, lifetimes.parents) if part.path), ""),
        has_backward=bool(times),
        weights=given - inputs,
        inputs=inputs,
        optimizer_state=total(states.__contains__),
        gradients=sum(buffer.size for buffer in lifetimes.gradients()),
        activations=kept if times else peak - given,
        is_per_device=lifetimes.is_sharded,
    )


def _optimizer_state(lifetimes: Lifetimes) -> set[Buffer]:
    """Returns the given buffers that are no weights, and are read only after the gradients."""
    phases = lifetimes.phases
    states, others = set(), set()
    for node in lifetimes.nodes if phases.backward else ():
        readers = {edge.target for edge in lifetimes.out_of[node.id]}
        is_early = not (readers.isdisjoint(phases.forward) and readers.isdisjoint(phases.backward))
        for buffer in lifetimes.held.get((node.id, 0), ()):
            if buffer.is_given and is_early:
                others.add(buffer)
            elif buffer.is_given and readers and buffer.node.kind != NodeKind.PARAM:
                states.add(buffer)
    return states - others
