"""Decides which traced nodes a reader does not need to see."""

from collections import defaultdict

from modelviz.ir.graph import Edge, Graph, GraphKind, Node, NodeKind
from modelviz.ir.specs import Spec
from modelviz.ir.traverse import parent_map, predecessors, reach, successors
from modelviz.passes.records import Role
from modelviz.passes.vocabulary import PLUMBING, RESHAPES, SLICES, picks_by_list, role_of

_STAYING = (NodeKind.INPUT, NodeKind.OUTPUT, NodeKind.PARAM, NodeKind.RANDOM)
_MAY_DO_NOTHING = ("getitem", "slice", "reshape", "view", "flatten")


def find_plumbing(graph: Graph, edges: list[Edge]) -> tuple[set[str], set[str]]:
    """The ids of the nodes that vanish, and of the ops that remain but only make a constant."""
    nodes = {node.id: node for node in graph.all_nodes()}
    after, before = successors(edges), predecessors(edges)

    by_kind = defaultdict(list)
    for node in nodes.values():
        by_kind[node.kind].append(node.id)

    def of_kind(*kinds: NodeKind) -> list[str]:
        return [name for kind in kinds for name in by_kind[kind]]

    def starts_stream(node: Node) -> bool:
        """Whether it is the zeros that a residual block gets for an input, as in a detector."""
        readers = [nodes[name] for name in after[node.id]]
        return any(op.flops for op in readers) and any(op.title == "add" for op in readers)

    zeros = [n.id for n in nodes.values() if "zeros" in (n.call or n.title) and starts_stream(n)]
    failed = [node.id for node in nodes.values() if node.error]
    ends = of_kind(NodeKind.OUTPUT) + failed
    live = reach(of_kind(NodeKind.INPUT, NodeKind.RANDOM) + ends + zeros, after)
    learned = reach(of_kind(NodeKind.PARAM), after)
    lines = {(nodes[name].source, nodes[name].title) for name in live}
    queries = reach((name for name in learned - live if nodes[name].flops), after) - live
    # A block that first runs on learned queries must keep the steps that it has on data.
    as_if_live = {name for name in queries if (nodes[name].source, nodes[name].title) in lines}
    stores = {node for node in of_kind(NodeKind.STATE) if before[node]}
    work = [node.id for node in nodes.values() if node.flops != 0]
    work += [user for param in of_kind(NodeKind.PARAM) for user in after[param]]
    needed = reach(ends + work, before)
    bookkeeping = reach(stores, before) - needed
    last_into = {edge.target: edge for edge in edges}
    outputs = {*of_kind(NodeKind.OUTPUT)}
    has_inputs = bool(of_kind(NodeKind.INPUT))

    # Random numbers that nothing uses, such as the first values of a weight that is then replaced.
    wasted = reach(of_kind(NodeKind.RANDOM), after) if ends else set()
    if wasted:
        of_data = reach(of_kind(NodeKind.INPUT, NodeKind.PARAM, NodeKind.STATE), after)
        wasted -= reach([*ends, *of_data], before)

    # The last of a stack may turn a result that nothing reads, and is like the others all the same.
    turns = {_turn(nodes[name]) for name in needed if nodes[name].title == "transpose"}

    def vanishes(node: Node) -> bool:
        if node.id in wasted and not node.flops:
            return True
        if node.error or node.kind in _STAYING:
            return False
        if node.id in stores:
            return True
        is_idle = ends and node.id not in needed and _is_reshape_or_check(node)
        if node.id in bookkeeping or (is_idle and _turn(node) not in turns):
            return True
        if node.title in PLUMBING and node.kind == NodeKind.OP:
            is_start = not before[node.id]
            is_result = is_start and not outputs.isdisjoint(after[node.id])
            is_data = is_result or (is_start and not (has_inputs or _is_scalar(node)))
            return not (is_data or node.id in zeros)  # Elsewhere zeros and ones say nothing.
        if node.settings and _never_drops(node):
            return True
        if node.title in _MAY_DO_NOTHING and len(before[node.id]) == 1:
            edge = last_into[node.id]
            if _does_nothing(node, nodes[edge.source].outputs[edge.port :][:1]):
                return True
        if node.id not in live and node.id not in as_if_live:
            is_layout = node.title in RESHAPES or node.title in SLICES or node.call == "index"
            arrays = sum(not _is_scalar(nodes[source]) for source in before[node.id])
            return (is_layout and arrays < 2) or (node.id not in learned and _is_scalar(node))
        return node.output().dtype == "key" and all(spec.dtype == "key" for spec in node.outputs)

    gone = {node.id for node in nodes.values() if vanishes(node)}
    constants = nodes.keys() - live - learned - gone if has_inputs else set()

    # Of the ops that make a constant, only the last remains: the one that something else reads.
    parent = parent_map(graph) if constants else {}
    last = set()
    for constant in constants:
        seen, todo = {constant}, [constant]
        while todo and constant not in last:
            for target in after[todo.pop()]:
                if target in gone and target not in seen:
                    seen.add(target)
                    todo.append(target)
                elif target not in gone and (
                    target not in constants or parent[target] is not parent[constant]
                ):
                    last.add(constant)
    gone |= constants - last
    _keep_modules(graph, gone, live - bookkeeping)
    return gone, last


def _is_reshape_or_check(node: Node) -> bool:
    """Whether it only rearranges or compares values. Such an op vanishes if nothing reads it,
    which is what becomes of the checks that libraries make of their arguments."""
    return node.title in RESHAPES or all(spec.short_dtype == "bool" for spec in node.outputs)


def _does_nothing(node: Node, given: tuple[Spec, ...]) -> bool:
    """Such as a reshape to the same shape, or `x[:, None]`."""
    if node.title in ("getitem", "slice"):
        is_whole = [spec.size for spec in node.outputs] == [spec.size for spec in given]
        return is_whole and not picks_by_list(node)
    return node.outputs == given


def _never_drops(item: Node | Graph) -> bool:
    """Of a module it is asked only if that has no op left, so its class does not matter."""
    is_off = item.settings.get("rate") in ("0", "0.0")
    return is_off and (isinstance(item, Graph) or role_of(item.title) == Role.RANDOM)


def _is_scalar(node: Node) -> bool:
    """Raw random keys, which are two unsigned numbers each, count too."""
    return all(s.size <= 1 or s.short_dtype in ("key", "u32") for s in node.outputs)


def _keep_modules(graph: Graph, gone: set[str], live: set[str]) -> None:
    """A module that only casts its input, or passes it on, is still a box on the way."""
    shown: set[str] = set()
    for part in reversed(list(graph.walk())):
        if any(n.id not in gone for n in part.nodes) or any(g.id in shown for g in part.subgraphs):
            shown.add(part.id)
        elif part.kind == GraphKind.MODULE and part.type != "Identity" and not _never_drops(part):
            passing = {node.id for node in part.nodes} & live
            gone -= passing
            if passing:
                shown.add(part.id)


def _turn(node: Node) -> tuple[object, ...]:
    return node.source, node.title, node.outputs
