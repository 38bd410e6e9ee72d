"""Takes many inputs or outputs together, by the containers that they came in."""

import re
from collections import defaultdict

from msgspec.structs import replace

from modelviz.ir.graph import NodeKind
from modelviz.passes.records import Block, Group, Item, Step
from modelviz.passes.regroup import holding, wrapped
from modelviz.passes.vocabulary import is_end

_FEW_ENDS = 5
"""So many inputs, or outputs, always have a box each."""
_MANY_ENDS = 10
"""Beyond this even one box for each container is too many, and the last takes the rest."""


def group_ends(root: Block) -> Block:
    """The root, with a block of the kind `ENDS` around each such container."""
    items: list[Item] = [step for step in root.nodes if not is_end(step)]
    for kind in (NodeKind.INPUT, NodeKind.OUTPUT):
        ends = [step for step in root.nodes if step.kind == kind]
        for name, members in _containers(ends, kind).items():
            items.append(wrapped(members, name, Group.ENDS) if members[1:] else members[0])
    return replace(holding(root, [*items, *root.subgraphs]), edges=root.edges)


def _containers(ends: list[Step], kind: str) -> dict[str, list[Step]]:
    groups = _split(ends, 1)
    if len(ends) <= _FEW_ENDS:  # Only a container of extra results is one box.
        groups |= _split(groups.pop(kind, []), 2)  # A returned tuple has no name itself.
        extra = {name: members for name, members in groups.items() if 2 < len(members) < len(ends)}
        taken = {node.id for members in extra.values() for node in members}
        return {node.id: [node] for node in ends if node.id not in taken} | extra
    if len(groups) > _MANY_ENDS:
        names = list(groups)
        rest = [node for name in names[_FEW_ENDS - 1 :] for node in groups.pop(name)]
        return groups | {f"{names[_FEW_ENDS - 1]} … {names[-1]}": rest}
    for name in [name for name in groups if name == kind]:  # A returned tuple has no name itself.
        if len(parts := _split(groups[name], 2)) <= _FEW_ENDS:
            del groups[name]
            groups |= parts
    return groups


def _split(ends: list[Step], depth: int) -> dict[str, list[Step]]:
    groups = defaultdict(list)
    for node in ends:
        groups[".".join(re.split("[./]", node.title)[:depth])].append(node)
    return dict(groups)
