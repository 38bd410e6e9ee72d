"""Wires scan, while and cond, value by value, so that no path appears where none is."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

from modelviz.capture.builder import Port
from modelviz.capture.jax import internals
from modelviz.capture.jax.arrays import spec_of
from modelviz.capture.jax.call_sites import is_switch, site_of
from modelviz.capture.jax.jaxpr.expressions import Expression
from modelviz.capture.jax.jaxpr.ops import refs_written
from modelviz.capture.jax.jaxpr.subgraphs import Place
from modelviz.capture.jax.jaxpr.values import Value
from modelviz.capture.jax.jaxpr.wiring import Wiring
from modelviz.capture.names import path_under
from modelviz.ir.facts import REVERSE
from modelviz.ir.graph import Graph, GraphKind, Transform

Walk = Callable[[Any, Sequence[Value], Place, Expression | None], list[Value]]
"""Adds the ops of a jaxpr, given its operands, and returns its results."""


class Flow:
    """One control-flow equation. Inside a library function it gets no subgraph."""

    def __init__(
        self, wiring: Wiring, walk: Walk, equation: Any, place: Place, within: Expression | None
    ) -> None:
        self.wiring, self.equation, self.place, self.within = wiring, equation, place, within
        self.params, self.walk = equation.params, walk
        self.source = (within.site if within else site_of(equation)).source

    def open(self, parent: Place, title: str, kind: Transform, repeat: int = 1) -> Place:
        """Adds the subgraph of a loop, a cond or a branch."""
        if self.within:
            return parent.afresh()
        path = path_under(parent.graph.path, title)
        like = Graph(title, kind=GraphKind.TRANSFORM, path=path, type=kind, repeat=repeat)
        like.source = self.source
        return parent.afresh(self.wiring.builder.subgraph(parent.graph, like))

    def run(self, body: Any, given: Sequence[Value], at: Place, rounds: int | None) -> list[Value]:
        """Adds the ops of a body that runs `rounds` times, or an unknown number if that is None."""
        within = self.within
        if within:
            within = within._replace(rounds=rounds and within.rounds and rounds * within.rounds)
        return self.walk(body, given, at, within)

    def join(self, place: Place, title: str, values: Sequence[Value], variable: Any) -> Value:
        """Adds a node that no equation has, such as a carry. `variable` gives its shape."""
        call, call_id = "", f"{place.graph.id}{title}" * (title != "carry")
        if self.within:
            call, call_id = self.within.site.call, self.within.call_id
        fields = {"source": self.source, "call": call, "call_id": call_id}
        node = self.wiring.node(
            place.graph, title, values, outputs=(spec_of(variable.aval),), **fields
        )
        if self.params.get("reverse"):
            node.facts[REVERSE] = "True"
        return Value(Port(node))

    def carry(self, place: Place, body: Any, first: int, values: Sequence[Value]) -> list[Value]:
        """A node for each carried value that the body changes; `first` is the first's position."""
        jaxpr = body.jaxpr
        return [
            value if before is after else self.join(place, "carry", [value], before)
            for value, before, after in zip(
                values, jaxpr.invars[first:], jaxpr.outvars, strict=False
            )
        ]

    def carry_refs(self, place: Place, operands: Sequence[Value]) -> list[tuple[Value, Value]]:
        """Each mutable array that the body writes to, with a node that carries it."""
        carried = []
        for ref, variable in self.refs(operands):
            carried.append((ref, self.join(place, "carry", [ref], variable)))
            self.wiring.written[id(ref)] = carried[-1]
        return carried

    def refs(self, operands: Sequence[Value]) -> list[tuple[Value, Any]]:
        return refs_written(self.equation, list(zip(operands, self.equation.invars, strict=True)))

    def loop_back(self, place: Place, pairs: Iterable[tuple[Value, Value]]) -> None:
        for end, carry in pairs:
            assert carry.port
            self.wiring.link(end, carry.port.node, place.graph, 0, loop=place.graph.id)


def _changed(
    starts: Sequence[Value], carried: Sequence[Value], ends: Sequence[Value]
) -> list[bool]:
    """For each carried value, whether a round can make it anything but what it started as."""
    rows = list(zip(starts, carried, ends, strict=False))
    steady = {id(carry): start for start, carry, end in rows if end is carry}
    return [carry is not start and steady.get(id(end)) is not start for start, carry, end in rows]


def _scan(flow: Flow, operands: list[Value]) -> list[Value]:
    consts, count = internals.scan_counts(flow.equation)
    body, length = flow.params["jaxpr"], flow.params["length"]
    place = flow.open(flow.place, "scan", Transform.SCAN, length)
    starts = operands[consts : consts + count]
    carried, refs = flow.carry(place, body, consts, starts), flow.carry_refs(place, operands)
    results = flow.run(
        body, [*operands[:consts], *carried, *operands[consts + count :]], place, length
    )
    changed = _changed(starts, carried, results)
    if length > 1:
        flow.loop_back(place, [*compress(zip(results, carried, strict=False), changed), *refs])
    stacked = zip(results[count:], flow.equation.outvars[count:], strict=True)
    ys = [flow.join(flow.place, "scan_output", [y], variable) for y, variable in stacked]
    ends = zip(starts, results, changed, strict=False)
    return [*(end if length and is_new else start for start, end, is_new in ends), *ys]


def _while(flow: Flow, operands: list[Value]) -> list[Value]:
    tests, consts = flow.params["cond_nconsts"], flow.params["body_nconsts"]
    body, starts = flow.params["body_jaxpr"], operands[tests + consts :]
    place = flow.open(flow.place, "while", Transform.WHILE)
    carried, refs = flow.carry(place, body, consts, starts), flow.carry_refs(place, operands)
    test = flow.open(place, "condition", Transform.BRANCH)
    [go_on] = flow.run(flow.params["cond_jaxpr"], [*operands[:tests], *carried], test, None)
    results = flow.run(body, [*operands[tests : tests + consts], *carried], place, None)
    changed = _changed(starts, carried, results)
    flow.loop_back(place, [*compress(zip(results, carried, strict=True), changed), *refs])
    for (ref, carry), (_, variable) in zip(refs, flow.refs(operands), strict=True):
        flow.wiring.written[id(ref)] = ref, flow.join(place, "exit", [carry, go_on], variable)
    rows = zip(starts, carried, changed, flow.equation.outvars, strict=True)
    return [
        flow.join(place, "exit", [carry, go_on], variable) if is_new else start
        for start, carry, is_new, variable in rows
    ]


def _cond(flow: Flow, operands: list[Value]) -> list[Value]:
    index, *given = operands
    branches = flow.params["branches"]
    titles = [f"case {i}" for i in range(len(branches))]
    if len(branches) == 2 and not is_switch(flow.equation):
        titles = ["false", "true"]
    place = flow.open(flow.place, "cond", Transform.COND)
    wiring, refs, results = flow.wiring, flow.refs(operands), []
    before = dict(wiring.written)
    for title, branch in zip(titles, branches, strict=True):
        values = flow.run(branch, given, flow.open(place, title, Transform.BRANCH), 1)
        results.append([*values, *(wiring.latest(ref) for ref, _ in refs)])
        wiring.written = dict(before)  # A branch sees no other branch's writes.
    variables = [*flow.equation.outvars, *(variable for _, variable in refs)]
    chosen = [
        choices[0]
        if all(choice is choices[0] for choice in choices)
        else flow.join(place, "select", [index, *choices], variable)._replace(
            is_zero=all(choice.is_zero for choice in choices)
        )
        for variable, *choices in zip(variables, *results, strict=True)
    ]
    count = len(flow.equation.outvars)
    for (ref, _), value in zip(refs, chosen[count:], strict=True):
        wiring.written[id(ref)] = ref, value
    return chosen[:count]


FORMS = {"scan": _scan, "while": _while, "cond": _cond}
