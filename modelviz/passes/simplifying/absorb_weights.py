"""Puts parameters inside the ops that use them, and says which are tied or shared."""

import re
from collections import Counter, defaultdict

from msgspec.structs import replace

from modelviz.ir.graph import Graph, GraphKind, NodeKind, Transform
from modelviz.ir.measure import weights_of
from modelviz.ir.traverse import ancestors, of_kind, parent_map, predecessors, successors
from modelviz.passes.matching.op_names import LOOKUPS, MOMENTS
from modelviz.passes.records import Block, Sharing, Step
from modelviz.passes.regroup import copied, rebuilt
from modelviz.passes.vocabulary import is_call, is_method, is_transform

_JOINS = ("add", "concat", "stack")
_FEW_USERS = 3
"""A parameter of high rank with more users than this is a stack, of which each takes a slice."""


def absorb_weights(graph: Block) -> Block:
    """A parameter keeps a node of its own only where it is data, such as learned positions, or
    where its module hands it out."""
    nodes, parent = {node.id: node for node in graph.all_nodes()}, parent_map(graph)
    after, before = successors(graph.edges), predecessors(graph.edges)
    params = {node.id for node in of_kind(nodes.values(), NodeKind.PARAM)}

    def is_within(user: Step, home: Block) -> bool:
        return any(outer is home for outer in ancestors(user.id, parent))

    def is_input_of_layer(param: Step, user: Step) -> bool:
        """Whether a layer with weights of its own is given nothing but this, from further out."""
        others = set(before[user.id]) - {param.id}
        homes = {parent[name].id for name in others}
        return others <= params and homes == {parent[user.id].id} != {parent[param.id].id}

    def starts_residual(param: Step, users: list[Step]) -> bool:
        """Whether a norm or an attention within reads it, and a residual sum takes it as it is."""
        inner = (user for user in users if parent[user.id] is not parent[param.id])
        is_read = any(user.title in MOMENTS or "attention" in user.title for user in inner)
        return is_read and any(user.title == "add" for user in users)

    sources: dict[tuple[str, str], str] = {}  # By parameter and user: its node now, or "".
    own: dict[str, list[Step]] = defaultdict(list)
    for param in of_kind(nodes.values(), NodeKind.PARAM):
        users = [nodes[target] for target in dict.fromkeys(after[param.id])]
        rank = len(param.outputs[0].shape) if param.outputs else 0
        if len(users) > _FEW_USERS and rank > 2:
            continue
        del nodes[param.id]
        home = parent[param.id]
        outside = {user.id for user in users if not is_within(user, home)}
        if (
            rank > 1
            and users[1:]
            and not outside
            and (any(is_input_of_layer(param, u) for u in users) or starts_residual(param, users))
        ):
            own[home.id].append(param)  # They are learned tokens, and start a stream.
            continue
        handed_out = ""  # One node serves all the users outside.
        for user in users:
            is_data = rank > 1 and (user.title in _JOINS or is_input_of_layer(param, user))
            if user.id in outside and handed_out:
                sources[param.id, user.id] = handed_out
            elif is_data or user.kind == NodeKind.OUTPUT or user.id in outside:
                twin = replace(param, id=f"{param.id}-{user.id}", order=user.order - 1, covers=())
                twin = twin if len(users) > max(len(outside), 1) else param
                is_at_home = user.id in outside or twin is param
                own[(home if is_at_home else parent[user.id]).id].append(twin)
                sources[param.id, user.id] = twin.id
                handed_out = twin.id if user.id in outside else handed_out
            else:
                owner = nodes[user.id] = copied(nodes[user.id])
                owner.weights = owner.weights | param.weights
                sources[param.id, user.id] = ""

    def step(part: Block) -> Block:
        unused = [node for node in part.nodes if node.id not in nodes and not after[node.id]]
        part.weights = {name: size for node in unused for name, size in node.weights.items()}
        part.nodes = own[part.id] + [nodes[node.id] for node in part.nodes if node.id in nodes]
        for subgraph in part.subgraphs:
            if not subgraph.nodes and not subgraph.subgraphs:
                part.weights |= subgraph.weights
        part.subgraphs = [sub for sub in part.subgraphs if sub.nodes or sub.subgraphs]
        return part

    ends = ((edge, sources.get((edge.source, edge.target))) for edge in graph.edges)
    edges = (
        replace(e, source=source) if source and source != e.source else e
        for e, source in ends
        if source != ""
    )
    return rebuilt(graph, step, edges)


def note_sharing(graph: Block) -> Block:
    """Notes `shared` on a module called again, and `tied` on a second layer that uses a weight."""
    parent = parent_map(graph)
    parts = _forward_parts(graph)
    modules = [part for part in parts if is_call(part) and not is_method(part)]
    uses = Counter(map(_call, modules))
    keys = {p.id: (*_call(p), *sorted(weights_of(p))) for p in modules if uses[_call(p)] > 1}
    calls = Counter(  # A wrapper that calls its like is one use.
        key
        for name, key in keys.items()
        if all(keys.get(outer.id) != key for outer in ancestors(name, parent))
    )
    shared = {name for name, key in keys.items() if calls[key] > 1 and key[2:]}
    notes = {name: (Sharing.SHARED, "") for name in shared if parent[name].id not in shared}

    def is_handed_down(one: Step, other: Step) -> bool:
        """Whether a module and its helper both compute with a weight that is no layer's."""
        pairs = (one, other), (other, one)
        is_nested = any(any(b is parent[x.id] for b in ancestors(y.id, parent)) for x, y in pairs)
        return is_nested and not (one.flops or other.flops)

    owners: dict[str, tuple[Step | Block, Step]] = {}
    users = [node for part in parts for node in part.nodes if node.weights]
    # A weight belongs to the layer that holds it, even if an op outside reads it first.
    for node in sorted(users, key=lambda node: (bool(parent[node.id].subgraphs), node.order)):
        layer = next(filter(is_call, ancestors(node.id, parent)), None)
        user = layer if layer and not layer.subgraphs else node
        for name in node.weights:
            owner, other = owners.setdefault(name, (user, node))
            first = owner if isinstance(owner, Block) else parent[owner.id]
            is_same = owner is user or (layer is not None and _call(first) == _call(layer))
            is_same &= not (owner is other and other.title in LOOKUPS and node.flops)
            if not (is_same or is_handed_down(node, other)):
                notes[user.id] = (
                    Sharing.TIED,
                    owner.title if isinstance(owner, Block) else _key(name),
                )

    def step(part: Block) -> Block:
        part.nodes = [replace(node) if node.id in notes else node for node in part.nodes]
        items: list[Step | Block] = [part, *part.nodes]
        for item in items:
            if item.id in notes:
                item.sharing, item.tied_to = notes[item.id]
        return part

    return rebuilt(graph, step) if notes else graph


def _call(block: Graph) -> tuple[str, str]:
    return block.path if block.kind == GraphKind.MODULE else block.type, block.method


def _key(weight: str) -> str:
    """The last part of a weight's name that tells it from others: `wte` of `params.wte.weight`."""
    keys = [key for key in re.split("[./]", weight) if key not in ("w", "weight", "kernel")]
    return keys[-1] if keys else ""


def _forward_parts(graph: Block) -> list[Block]:
    """Gradients and updates use every weight again, and that ties nothing."""
    parts, todo = [], [graph]
    while todo:
        parts.append(todo.pop())
        todo += [
            subgraph
            for subgraph in parts[-1].subgraphs
            if not is_transform(subgraph, Transform.BACKWARD, Transform.UPDATE)
        ]
    return parts
