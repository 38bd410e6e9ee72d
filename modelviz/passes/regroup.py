"""Making blocks that hold other items than they did."""

from collections.abc import Callable, Iterable, Sequence, Set

from msgspec.structs import replace

from modelviz.ir.graph import Edge, GraphKind, Node
from modelviz.passes.records import Block, Group, Item, Step

copied = replace
"""Makes a shallow copy."""


def holding(block: Block, items: Iterable[Item]) -> Block:
    """A block like this one, with other items and no edges."""
    new = replace(block, nodes=[], subgraphs=[], edges=[])
    for item in items:
        if isinstance(item, Step):
            new.nodes.append(item)
        else:
            new.subgraphs.append(item)
    return new


def rebuilt(
    root: Block, change: Callable[[Block], Block], edges: Iterable[Edge] | None = None
) -> Block:
    """Applies `change` to a copy of each block, innermost first. The edges stay, unless given."""
    done: dict[str, Block] = {}
    for part in reversed(list(root.walk())):
        new = copied(part)
        new.subgraphs, new.edges = [done.pop(subgraph.id) for subgraph in part.subgraphs], []
        done[part.id] = change(new)
    return replace(done[root.id], edges=list(root.all_edges() if edges is None else edges))


def with_steps(root: Block, change: Callable[[Step], Step]) -> Block:
    """The same blocks and edges, with what `change` makes of each step."""

    def changed(block: Block) -> Block:
        block.nodes = [*map(change, block.nodes)]
        return block

    return rebuilt(root, changed)


def wrapped(items: Sequence[Item], title: str, kind: GraphKind | Group, type: str = "") -> Block:
    """A new block around neighbours."""
    name = f"{type or kind}-{items[0].id}-{items[-1].id}"
    return holding(Block(title, id=name, kind=kind, type=type, order=items[0].order), items)


def depth_first(items: Sequence[Item]) -> list[Item]:
    """The items and all within them, each block before its content, in the order they ran."""
    found, todo = [], list(reversed(items))
    while todo:
        found.append(item := todo.pop())
        if not isinstance(item, Node):
            todo += reversed(item.items())
    return found


def dissolved(root: Block, gone: Set[str]) -> Block:
    """With the items of these blocks in their places."""

    def opened(block: Block) -> Block:
        inner = [part for part in block.subgraphs if part.id in gone]
        kept = [item for item in block.items() if item.id not in gone]
        new = holding(block, [*kept, *(item for part in inner for item in part.items())])
        new.weights = new.weights | {k: size for part in inner for k, size in part.weights.items()}
        return new

    return rebuilt(root, opened)
