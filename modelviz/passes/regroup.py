"""Making blocks that hold other items than they did."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from modelviz.ir.graph import Edge, GraphKind, Node
from modelviz.passes.records import Block, Group, Item, Step


def holding(block: Block, items: Iterable[Item]) -> Block:
    """A block like this one, with other items and no edges."""
    items = list(items)
    steps = [item for item in items if isinstance(item, Step)]
    blocks = [item for item in items if isinstance(item, Block)]
    return replace(block, nodes=steps, subgraphs=blocks, edges=[])


def rebuilt(
    root: Block, change: Callable[[Block], Block], edges: Iterable[Edge] | None = None
) -> Block:
    """Applies `change` to a copy of each block, innermost first. The edges stay, unless given."""
    done: dict[str, Block] = {}
    for part in reversed(list(root.walk())):
        subgraphs = [done.pop(subgraph.id) for subgraph in part.subgraphs]
        done[part.id] = change(replace(part, subgraphs=subgraphs, edges=[]))
    return replace(done[root.id], edges=list(root.all_edges() if edges is None else edges))


def wrapped(items: Sequence[Item], title: str, kind: GraphKind | Group, type: str = "") -> Block:
    """A new block around neighbours."""
    name = f"{type or kind}-{items[0].id}-{items[-1].id}"
    return holding(Block(title, id=name, kind=kind, type=type, order=items[0].order), items)


def depth_first(items: Sequence[Item]) -> Iterator[Item]:
    """The items and all within them, each block before its content, in the order they ran."""
    todo = list(reversed(items))
    while todo:
        yield (item := todo.pop())
        if not isinstance(item, Node):
            todo += reversed(item.items())
