"""Finds the edges that changed, and the items that now read something else."""

from collections import defaultdict

from modelviz.compare.detail import NONE, Detail, What
from modelviz.compare.matching.alignment import Alignment
from modelviz.compare.matching.lost_edges import unexplained
from modelviz.compare.version import Version
from modelviz.ir.graph import Edge
from modelviz.ir.traverse import ancestors
from modelviz.passes.equality.sameness import DIGEST
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.vocabulary import has_ordered_operands


class Rewiring:
    """Compares edges by their ends. An end is a step, or a layer that is compared as a whole."""

    def __init__(self, alignment: Alignment) -> None:
        self._alignment, old, new = alignment, alignment.old, alignment.new
        self.old_ends = _ends(old, {alignment.old_ids[name] for name in alignment.whole_layers})
        self.new_ends = _ends(new, alignment.whole_layers)
        before, after = _sources(old, self.old_ends), _sources(new, self.new_ends)
        new_ids = {end: alignment.new_ids[end] for end in before if end in alignment.new_ids}
        self.lost = dict.fromkeys(unexplained(before, after, new_ids))
        """Pairs of old ends."""
        self.gained = dict.fromkeys(unexplained(after, before, {b: a for a, b in new_ids.items()}))
        """Pairs of new ends."""

        self.details: dict[str, list[Detail]] = defaultdict(list)
        """By new id."""
        rewired: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for source, target in self.lost:
            rewired[new_ids[target]][0].append(source)
        for source, target in self.gained:
            rewired[target][1].append(source)
        for target, (lost, gained) in rewired.items():
            if lost and gained and self._note_result(target, lost, gained):
                continue
            fresh = [source for source in after[target] if source not in alignment.old_ids]
            gone = [s for s in before[alignment.old_ids[target]] if s not in alignment.new_ids]
            self._note(self._reader(target, lost, gained), lost or gone, gained or fresh)
        for end, twin in new_ids.items():
            if twin not in rewired and end in old.nodes:
                self._compare_operands(old.nodes[end], new.nodes[twin])

    def move(self, name: str) -> Detail:
        """What a moved item read in its old place, and what it reads in its new one."""
        alignment = self._alignment
        sides = (alignment.old, alignment.moved[name]), (alignment.new, name)
        return _detail(
            What.READS, *(sorted({_name(v, s, i) for s in v.reads[i]}) for v, i in sides)
        )

    def _note_result(self, target: str, lost: list[str], gained: list[str]) -> bool:
        """Notes that a module returns something else, if one holds all the sources; True if so."""
        new = self._alignment.new
        before = [self._alignment.new_ids[source] for source in lost]
        chains = [new.apart(source, target)[0] for source in (*before, *gained)]
        holders = [name for name in chains[0][1:] if all(name in chain for chain in chains)]
        if holders:
            inner = [_title(new.items[chain[chain.index(holders[0]) - 1]]) for chain in chains]
            detail = _detail("returns", inner[: len(lost)], inner[len(lost) :])
            self.details[holders[0]].append(detail)
        return bool(holders)

    def _reader(self, target: str, lost: list[str], gained: list[str]) -> str:
        """The largest item around `target` that no longer reads `lost` and now reads `gained`."""
        alignment, reader = self._alignment, target
        old, new = alignment.old, alignment.new
        ends = [alignment.new_ids[source] for source in lost], gained
        holders = {part.id for end in (*ends[0], *gained) for part in ancestors(end, new.parents)}
        for part in ancestors(target, new.parents):
            if part.id in holders or part.id not in alignment.old_ids:
                break
            now = {self.new_ends[name] for name in new.reads[part.id]}
            then = {self.old_ends[name] for name in old.reads[alignment.old_ids[part.id]]}
            if now.intersection(ends[0]) or any(alignment.old_ids[s] in then for s in gained):
                break
            reader = part.id
        return reader

    def _note(self, reader: str, lost: list[str], gained: list[str]) -> None:
        """Notes what `reader` read and now reads. A source that was kept goes by its new name."""
        new_ids, old, new = self._alignment.new_ids, self._alignment.old, self._alignment.new
        origin = self._alignment.old_ids[reader]
        before = [
            _name(new, new_ids[s], reader) if s in new_ids else _name(old, s, origin) for s in lost
        ]
        after = [_name(new, source, reader) for source in gained]
        self.details[reader].append(_detail(What.READS, before, after))

    def _compare_operands(self, old: Step, new: Step) -> None:
        """Notes if a step reads its sources in another order, or reads other outputs of them."""
        alignment = self._alignment
        before, after = alignment.old.entering[old.id], alignment.new.entering[new.id]
        then = [(alignment.new_ids.get(self.old_ends[e.source]), e.port) for e in before]
        now = [(self.new_ends[e.source], e.port) for e in after]
        if then == now or {source for source, _ in then} != {source for source, _ in now}:
            return
        sides = (alignment.old, before, old.id), (alignment.new, after, new.id)
        if not all(self._has_same_ports(alignment.new.nodes[edge.source]) for edge in after):
            return
        if set(then) != set(now) or (old.title == new.title and has_ordered_operands(new)):
            texts = [", ".join(_operand(v, e, name) for e in edges) for v, edges, name in sides]
            if texts[0] == texts[1]:
                texts[1] = "in another order"
            self.details[new.id].append(Detail(What.READS, *texts))

    def _has_same_ports(self, source: Step) -> bool:
        """Whether a step's outputs are numbered alike in both versions.

        Merged ops number theirs in the order of use, which may differ.
        """
        origin = self._alignment.old.nodes.get(self._alignment.old_ids.get(source.id, ""), source)
        is_plain = all(len(s.covers) == 1 or len(s.outputs) == 1 for s in (origin, source))
        has_same_digest = (
            self._alignment.old.made_with and origin.facts[DIGEST] == source.facts[DIGEST]
        )
        return is_plain or bool(has_same_digest)


def _detail(what: str, *sides: list[str]) -> Detail:
    before, after = (", ".join(names) or NONE for names in sides)
    return Detail(what, before, f"another {after}" if before == after else after)


def _ends(version: Version, whole_layers: set[str]) -> dict[str, str]:
    layers = {name: version.parents[name].id for name in version.nodes}
    return {name: layer if layer in whole_layers else name for name, layer in layers.items()}


def _sources(version: Version, ends: dict[str, str]) -> dict[str, dict[str, None]]:
    found: dict[str, dict[str, None]] = {end: {} for end in ends.values()}
    for edge in version.graph.edges:
        if ends[edge.source] != ends[edge.target] or edge.loop:
            found[ends[edge.target]][ends[edge.source]] = None
    return found


def _operand(version: Version, edge: Edge, reader: str) -> str:
    is_one_of_several = len(version.nodes[edge.source].outputs) > 1
    return _name(version, edge.source, reader) + f"[{edge.port}]" * is_one_of_several


def _name(version: Version, source: str, reader: str) -> str:
    """What the reader's module calls the source: an argument, or the item that it comes from."""
    sources, readers = version.apart(source, reader)
    caller = version.items[readers[1]] if readers[1:] else None
    if isinstance(caller, Block):
        names = [n for n, spec in caller.inputs.items() if spec in version.items[source].outputs]
        if len(names) == 1:
            return names[0]
    return _title(version.items[sources[-1]])


def _title(item: Item) -> str:
    if isinstance(item, Block) and item.title.isdigit():
        return f"{item.title} ({item.type})"
    return item.title
