"""Puts the block of a `[[group]]` around neighbours. All here change the finder's tree in place."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from modelviz.errors import ModelvizError
from modelviz.ir.graph import GraphKind
from modelviz.ir.traverse import predecessors, reach, successors
from modelviz.passes.records import Block, Group, Item, Step
from modelviz.passes.regroup import copied, depth_first, wrapped
from modelviz.view.edits.finder import Finder, names_of


def open_layers(finder: Finder, item: Item) -> None:
    """Takes apart the layers around an item, so that it gets a box of its own."""
    for layer in finder.layers_around(item):
        _dissolve(finder, layer)


def wrap(finder: Finder, items: list[Item]) -> None:
    """Puts the block of one copy around neighbours that ran in a row."""
    parent, block = finder.parents[items[0].id], wrapped(items, "", Group.REPEAT)
    taken = {item.id for item in items}
    _set_items(finder, parent, [block, *(i for i in parent.items() if i.id not in taken)])


def add_groups(finder: Finder, name: str, matches: list[list[Item]]) -> list[Block]:
    """One group in each innermost block that holds a match of every pattern.

    `["norm1", "attn"]` makes one in each layer, and `["final_norm", "head"]` one in the model.
    """
    members = finder.outermost(item for found in matches for item in found)
    for item in members:
        open_layers(finder, item)
    patterns, ids = defaultdict(set), {item.id for item in members}
    for number, found in enumerate(matches):
        for item in found:
            patterns[next(i.id for i in (item, *finder.ancestors(item)) if i.id in ids)].add(number)
    waiting: dict[str, list[Item]] = defaultdict(list)
    for item in members:
        waiting[finder.parents[item.id].id].append(item)
    grouper, groups = _Grouper(finder, name), []
    for block in reversed(list(finder.root.walk())):
        own = waiting[block.id]
        if len({number for item in own for number in patterns[item.id]}) == len(matches):
            groups.append(grouper.group(block, own))
        elif block is not finder.root:
            waiting[finder.parents[block.id].id] += own
    finder.reindex()
    return groups


class _Grouper:
    def __init__(self, finder: Finder, name: str) -> None:
        self._finder, self._name = finder, name
        forward = [edge for edge in finder.root.edges if not edge.loop]
        self._after, self._before = successors(forward), predecessors(forward)

    def group(self, container: Block, members: list[Item]) -> Block:
        """Plain ops between the members join them. A member leaves the modules that it was in."""
        members = [*members, *self._between(container, members)]
        for item in members:
            self._lift(item, container)
        group = wrapped(sorted(members, key=lambda item: item.order), self._name, Group.NAMED)
        group.id += f"-in-{container.id}"  # Another group may have the same members.
        _set_items(self._finder, group, members)
        _set_items(self._finder, container, self._in_order([*container.items(), group], group))
        return group

    def _between(self, container: Block, members: list[Item]) -> Iterator[Item]:
        steps = {step.id: step for step in container.all_nodes()}
        inside = {item.id for item in depth_first(members)} & steps.keys()
        later, earlier = (
            reach(inside, {name: [n for n in near[name] if n in steps] for name in steps})
            for near in (self._after, self._before)
        )
        holders = {block.id for item in members for block in self._finder.ancestors(item)}
        found: dict[str, Item] = {}
        for step in sorted(map(steps.__getitem__, later & earlier - inside), key=lambda s: s.order):
            outer = [block for block in self._finder.ancestors(step) if block.id not in holders]
            item: Item = outer[-1] if outer else step
            found[item.id] = item
        for item in found.values():
            if any(inner.weights or _path(inner) for inner in depth_first([item])):
                raise _cycle(item)
            yield item

    def _lift(self, item: Item, container: Block) -> None:
        finder = self._finder
        around = finder.ancestors(item)
        _remove(finder, item)
        for block in around[: [block.id for block in around].index(container.id)]:
            if block.kind == GraphKind.TRANSFORM:
                raise ModelvizError(
                    f"{_name(item)} lies within {block.title}, and other members do not. "
                    "Group only what is inside it, or all of it."
                )
            if block.kind == Group.NAMED:
                raise ModelvizError(
                    f"{_name(item)} is in the group {block.title!r} already. "
                    "Match that group by its name, or take this out of one of the two."
                )
            block.idiom = None  # What is left of an MLP is none.
            if block.kind == Group.IDIOM or not block.items():
                _dissolve(finder, block)

    def _in_order(self, items: list[Item], group: Block) -> list[Item]:
        """What the group reads comes before it, though it may have run after its first member.

        With q, k and v in that order, the group of q and v takes the place of q. If v read k, then
        k would move before it.
        """
        owners = {step.id: item.id for item in items for step in depth_first([item])}
        after, before = defaultdict(list), defaultdict(list)
        for source, owner in owners.items():
            for other in {owners.get(target, owner) for target in self._after[source]} - {owner}:
                after[owner].append(other)
                before[other].append(owner)
        earlier, later = reach(before[group.id], before), reach(after[group.id], after)
        items.sort(key=lambda item: item.order)
        for item in (item for item in items if item is not group):
            if item.id in earlier and item.id in later:
                raise _cycle(item)
        orders = [item.order for item in items]
        for first, second in pairwise(range(len(orders))):
            orders[second] = max(orders[second], orders[first] + 1)
        place = next(place for place, item in enumerate(items) if item is group)
        items[place:] = sorted(items[place:], key=lambda item: item.id not in earlier)
        items = [copied(item) if isinstance(item, Step) else item for item in items]
        for item, order in zip(items, orders, strict=True):
            item.order = order
        return items


def _cycle(between: Item) -> ModelvizError:
    return ModelvizError(
        f"{_name(between)} lies between its members, so a line would leave the group and come "
        "back. Add that to its match, or make two groups."
    )


def _path(item: Item) -> str:
    return item.path if isinstance(item, Block) else ""


def _name(item: Item) -> str:
    paths = map(_path, depth_first([item]))
    return repr(next(filter(None, (*paths, *names_of(item), item.title)), "a step"))


def _set_items(finder: Finder, block: Block, items: list[Item]) -> None:
    block.nodes = [item for item in items if isinstance(item, Step)]
    block.subgraphs = [item for item in items if isinstance(item, Block)]
    finder.parents.update((item.id, block) for item in items)


def _remove(finder: Finder, item: Item) -> None:
    parent = finder.parents[item.id]
    _set_items(finder, parent, [other for other in parent.items() if other.id != item.id])


def _dissolve(finder: Finder, block: Block) -> None:
    """A call stays, but is no layer any more. Any other block gives way to what it holds."""
    block.idiom = None
    if isinstance(block.kind, Group) or not block.items():
        parent = finder.parents[block.id]
        _remove(finder, block)
        _set_items(finder, parent, [*parent.items(), *block.items()])
        parent.weights = parent.weights | block.weights
