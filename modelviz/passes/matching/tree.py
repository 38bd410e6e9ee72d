"""A copy of the tree of blocks, in which neighbours can be regrouped at small cost."""

from collections import Counter
from collections.abc import Iterable, Set
from itertools import chain

from msgspec.structs import replace

from modelviz.ir.graph import Edge, GraphKind
from modelviz.ir.traverse import ancestors
from modelviz.passes.records import Block, Group, Item, Step
from modelviz.passes.regroup import copied, holding, wrapped


class Tree:
    """The blocks' own lists of items are out of date until `built` fills them in."""

    def __init__(self, root: Block, essential: Set[str]) -> None:
        """`essential` are the steps that a group cannot take along unasked."""
        copies = {block.id: copied(block) for block in root.walk()}
        self.root, self.essential = copies[root.id], essential
        self.items: dict[str, dict[str, Item]] = {
            name: {item.id: copies.get(item.id, item) for item in block.items()}
            for name, block in copies.items()
        }
        self.parents = {item: copies[name] for name, items in self.items.items() for item in items}
        self.sizes = Counter(self.parents[name].id for name in essential)
        for name in reversed([*copies][1:]):
            self.sizes[self.parents[name].id] += self.sizes[name]

    def around(self, name: str) -> list[Block]:
        """The blocks around an item, innermost first."""
        return ancestors(name, self.parents)

    def blocks(self) -> list[Block]:
        items = chain.from_iterable(map(dict.values, self.items.values()))
        return [item for item in items if type(item) is Block]

    def outermost_within(self, parent: Block, name: str) -> Item:
        """The item of `parent` that is or holds the one with this id."""
        while self.parents[name] is not parent:
            name = self.parents[name].id
        return self.items[parent.id][name]

    def holds(self, block: str, name: str) -> bool:
        return any(outer.id == block for outer in self.around(name))

    def steps(self, items: Iterable[Item]) -> list[Step]:
        found = []
        for item in items:
            found += [item] if isinstance(item, Step) else self.steps(self.items[item.id].values())
        return found

    def common(self, steps: Set[str]) -> Block:
        """The innermost block that holds all these steps."""
        first, *others = {self.parents[name].id: name for name in steps}.values()
        if not others:
            return self.parents[first]
        shared = self.around(first)
        places = {block.id: place for place, block in enumerate(shared)}
        meetings = (next(places[b.id] for b in self.around(o) if b.id in places) for o in others)
        return shared[max(meetings, default=0)]

    def neighbours(self, steps: Set[str], parent: Block) -> list[Item]:
        """The items of `parent` that hold these steps, or none if they hold essential others."""
        counts: Counter[str] = Counter()
        for name in steps:
            counts[self.outermost_within(parent, name).id] += name in self.essential
        items = [self.items[parent.id][name] for name in counts]
        if any(isinstance(i, Block) and self.sizes[i.id] != counts[i.id] for i in items):
            return []
        return sorted(items, key=lambda item: (item.order, item.id))

    def is_all(self, steps: Set[str], block: Block) -> bool:
        """Whether these steps are all that a module or a function does."""
        is_call = block.kind in (GraphKind.MODULE, GraphKind.FUNCTION)
        return is_call and self.sizes[block.id] == len(steps & self.essential)

    def wrap(self, items: list[Item]) -> Block:
        """Puts neighbours in a new block, which stands where the last of them stood."""
        parent, block = self.parents[items[0].id], wrapped(items, "", Group.IDIOM)
        block.order = items[-1].order
        while block.id in self.items:  # It lies within another around the same items.
            block.id += "-inner"
        self.items[block.id] = {}
        for item in items:
            self.move(item, block)
        self.items[parent.id][block.id], self.parents[block.id] = block, parent
        self.sizes[block.id] = sum(self.sizes[i.id] + (i.id in self.essential) for i in items)
        return block

    def move(self, item: Item, block: Block) -> None:
        del self.items[self.parents[item.id].id][item.id]
        self.items[block.id][item.id], self.parents[item.id] = item, block

    def change(self, step: Step) -> None:
        """Puts a step in the place of the one with its id."""
        self.items[self.parents[step.id].id][step.id] = step

    def put_before(self, item: Item, other: Item) -> None:
        """Moves an item next to another. Of equal orders, `Graph.items` keeps the sequence."""
        self.move(item, parent := self.parents[other.id])
        self.items[parent.id][item.id] = replace(item, order=other.order)
        self.items[parent.id][other.id] = self.items[parent.id].pop(other.id)

    def dissolve(self, block: Block) -> None:
        """Puts a block's items in its place."""
        parent = self.parents.pop(block.id)
        for item in list(self.items[block.id].values()):
            self.move(item, parent)
        del self.items[parent.id][block.id]

    def built(self, edges: list[Edge]) -> Block:
        def build(block: Block) -> Block:
            items = sorted(self.items[block.id].values(), key=lambda item: item.order)
            return holding(block, [build(i) if isinstance(i, Block) else i for i in items])

        return replace(build(self.root), edges=edges)
