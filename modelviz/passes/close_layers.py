"""Makes one step of each block that a reader takes for one thing."""

from collections import defaultdict
from collections.abc import Callable
from operator import itemgetter

from msgspec.structs import replace

from modelviz.ir.graph import Edge, NodeKind
from modelviz.ir.measure import flops_of, weights_of
from modelviz.ir.specs import NO_SPEC
from modelviz.passes.equality.sameness import repeated_operands
from modelviz.passes.records import Block, Group, Item, Role, Sharing, Step
from modelviz.passes.regroup import depth_first, holding


def close_layers(root: Block, is_layer: Callable[[Block], bool]) -> Block:
    """Each outermost block that `is_layer` becomes a step, whose outputs are what leaves it."""
    closed: dict[str, Step] = {}
    inner: dict[str, tuple[Step, int]] = {}
    loops = set()

    def visit(block: Block) -> Block:
        items: list[Item] = [*block.nodes]
        loops.add(block.id)
        for part in block.subgraphs:
            if is_layer(part):
                within = depth_first([part])
                steps = [item for item in within if isinstance(item, Step)]
                items.append(layer := _as_step(part, within, steps))
                for place, step in enumerate(steps):
                    closed[step.id], inner[step.id] = layer, (step, place)
            else:
                items.append(visit(part))
        return holding(block, items)

    result = visit(root)
    ports: dict[str, dict[str, int]] = defaultdict(dict)
    wiring: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
    inlets: dict[str, list[tuple[int, str, int]]] = defaultdict(list)
    edges: dict[Edge, None] = {}
    for edge in root.edges:
        source, target = closed.get(edge.source), closed.get(edge.target)
        if source is not None and source is target and edge.loop not in loops:
            wiring[source.id].append((inner[edge.source][1], edge.port, inner[edge.target][1]))
            continue
        if (
            target
            and target.layer
            and (idiom := target.layer.idiom)
            and idiom.role == Role.ATTENTION
        ):
            inlets[target.id].append((inner[edge.target][1], edge.source, edge.port))
        port = edge.port
        if source:
            taken = ports[source.id]
            if edge.source not in taken:  # All its outputs count, so that a cell's h is not its c.
                taken[edge.source] = len(source.outputs)
                source.outputs += inner[edge.source][0].outputs or (NO_SPEC,)
            port += taken[edge.source]
        ends = source.id if source else edge.source, target.id if target else edge.target
        edges[Edge(*ends, port, edge.loop)] = None
    for layer in {layer.id: layer for layer in closed.values()}.values():
        assert layer.layer
        layer.outputs = layer.outputs or layer.layer.outputs
        # Copies must be wired alike within, too: attention on `a, a, b` is not that on `a, b, a`.
        given = [inlet[1:] for inlet in sorted(inlets[layer.id], key=itemgetter(0))]
        layer.facts["wiring"] = str([*wiring[layer.id], *repeated_operands(given)])
    return replace(result, edges=list(edges))


def _as_step(block: Block, within: list[Item], steps: list[Step]) -> Step:
    flops = flops_of(block)
    sharers = (item for item in within if item.sharing and not _is_shared_within(item, within))
    shared = next(sharers, block)
    return Step(
        block.id,
        block.title,
        steps[0].kind if block.kind == Group.ENDS else NodeKind.OP,
        order=block.order,
        source=block.source,
        settings=block.settings,
        part="".join(step.part for step in steps),
        weights=weights_of(block),
        flops=flops.known if flops.complete else None,
        covers=tuple(covered for step in steps for covered in step.covers),
        sharing=shared.sharing,
        tied_to=shared.tied_to,
        layer=block,
        cuts=_cuts_outside(steps),
    )


def _cuts_outside(steps: list[Step]) -> tuple[tuple[str, str], ...]:
    cuts = [cut for step in steps for cut in step.cuts]
    own = {step.id for step in steps} if cuts else set()
    return tuple(cut for cut in cuts if cut[0] not in own)


def _is_shared_within(item: Item, layer: list[Item]) -> bool:
    """Whether its other call, or the owner of its weight, is in the same layer, as a codebook's
    lookup is."""
    if item.sharing == Sharing.TIED:
        return any(other.title == item.tied_to and not other.sharing for other in layer)
    calls = (other for other in layer if isinstance(other, Block) and other is not item)
    return isinstance(item, Block) and any(other.path == item.path != "" for other in calls)
