"""Says which item of the new model each item of the old one has become."""

import re
from collections import Counter, defaultdict
from functools import cache

from modelviz.compare.matching.siblings import Siblings, paired
from modelviz.compare.matching.traits import Codes, Traits, traits_in
from modelviz.compare.version import Version, is_model_itself
from modelviz.ir.measure import weights_of
from modelviz.ir.specs import NO_SPEC, Spec
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.vocabulary import is_call

_BEFORE = Traits("input", " before", structure=-2, signature=-2)
_AFTER = Traits("output", " after")
"""Stand-ins for all that runs before a subgraph and all that runs after it."""


class Alignment:
    """Pairs the items of two versions from the root down, one pair of subgraphs at a time."""

    def __init__(self, old: Version, new: Version) -> None:
        self.old, self.new = old, new
        self.new_ids: dict[str, str] = {}
        """From the id of each old item that is still there to its new id."""
        self.whole_layers: set[str] = set()
        """The new ids of layers that are compared as one thing, and not op by op."""
        self.wrappers: dict[Version, dict[str, Block]] = {old: {}, new: {}}
        """Modules that only one version has, around items that both have."""
        self.removed: dict[tuple[str, str], list[Item]] = defaultdict(list)
        """Old items by their place: ("in", a new subgraph's id) or ("after", a new item's)."""
        self.moved: dict[str, str] = {}
        """From new id to old, for items that count as removed in one place and added in another."""
        codes: Codes = {}
        self._traits = {version: traits_in(version, codes) for version in (old, new)}
        self._paired = cache(paired)
        todo: list[tuple[Item, Item]] = [(old.graph, new.graph)]
        while todo:
            before, after = todo.pop()
            self.new_ids[before.id] = after.id
            if isinstance(before, Block) and isinstance(after, Block):
                if self._is_whole(before, after):
                    self.whole_layers.add(after.id)
                else:
                    todo += self._pair_contents(before, after)
        self.old_ids = {after: before for before, after in self.new_ids.items()}
        """The reverse of `new_ids`."""

    def weights(self, old: Item, new: Item, inner: bool) -> tuple[dict[str, Spec], dict[str, Spec]]:
        """Returns the specs of an old and a new item's parameters, by short name.

        With `inner`, those of the items within count too. If a scan's length has changed, the specs
        are for one round.
        """
        before, after = (
            _by_short_name(weights_of(item) if inner else item.weights, version)
            for version, item in ((self.old, old), (self.new, new))
        )
        names = before.keys() & after.keys()
        rounds = (self.old.rounds(old), self.new.rounds(new)) if names else ([], [])
        for name in names if rounds[0] != rounds[1] else ():
            specs = _unstacked(before[name], rounds[0]), _unstacked(after[name], rounds[1])
            if all(specs):
                before[name], after[name] = specs
        return before, after

    def _is_whole(self, old: Block, new: Block) -> bool:
        """Whether to compare two layers by class, settings and weights, and not op by op."""
        if old.subgraphs or new.subgraphs or not is_call(new) or is_model_itself(new):
            return False
        before, after = self._traits[self.old][old.id], self._traits[self.new][new.id]
        if before.type != after.type:
            return before.structure != after.structure or bool(after.role)
        specs = [sorted(side.values()) for side in self.weights(old, new, inner=True)]
        return bool(after.role) and (old.settings != new.settings or specs[0] != specs[1])

    def _pair_contents(self, old: Block, new: Block) -> list[tuple[Item, Item]]:
        """Returns the pairs among two blocks' items, and records wrappers, moves and removals."""
        olds, news = old.items(), new.items()
        pairs, moves = self._pairs(olds, news)
        sure = [(a, b) for a, b in pairs + moves if _holds_calls(a) == _holds_calls(b)]
        taken = {a.id for a, _ in sure}, {b.id for _, b in sure}
        old_unpaired = [item for item in olds if item.id not in taken[0]]
        new_unpaired = [item for item in news if item.id not in taken[1]]
        if old_unpaired and new_unpaired:
            before, after = self._traits[self.old], self._traits[self.new]
            old_signatures = Counter(before[i.id].signature for i in old_unpaired)
            new_signatures = Counter(after[i.id].signature for i in new_unpaired)
            partners = {a.id: after[b.id].signature for a, b in pairs}
            olds = self._unwrapped(self.old, olds, old_unpaired, new_signatures, partners)
            partners = {b.id: before[a.id].signature for a, b in pairs}
            news = self._unwrapped(self.new, news, new_unpaired, old_signatures, partners)
            pairs, moves = self._pairs(olds, news)
        for a, b in moves:
            if self._traits[self.old][a.id].signature == self._traits[self.new][b.id].signature:
                self.moved[b.id] = a.id
        new_ids, place = {a.id: b.id for a, b in pairs}, ("in", new.id)
        for item in olds:
            if item.id in new_ids:
                place = "after", new_ids[item.id]
            else:
                self.removed[place].append(item)
        return pairs

    def _unwrapped(
        self,
        version: Version,
        items: list[Item],
        unpaired: list[Item],
        unpaired_there: Counter[int],
        partners: dict[str, int],
    ) -> list[Item]:
        """The items, with each module that seems to be a mere wrapper replaced by its content.

        An `unpaired` module is one if it holds the item that has its place in the other version
        (`partners`), or if half of its content is among the `unpaired_there`. Those two describe
        items by `Traits.signature`.
        """
        opened: dict[str, Block] = {}
        for part in unpaired:
            if isinstance(part, Block) and is_call(part):
                content = Counter(self._traits[version][item.id].signature for item in part.items())
                common = content & unpaired_there
                is_alone = is_model_itself(part) and part.id not in partners
                is_around = partners.get(part.id) in common
                if is_alone or is_around or 2 * common.total() >= max(content.total(), 1):
                    unpaired_there -= common
                    opened[part.id] = part
        self.wrappers[version] |= opened
        return [
            i for item in items for i in (opened[item.id].items() if item.id in opened else [item])
        ]

    def _pairs(self, olds: list[Item], news: list[Item]) -> list[list[tuple[Item, Item]]]:
        """The items that stayed in their places, and those that moved."""
        return [
            [(olds[i - 1], news[j - 1]) for i, j in pairing.items() if 0 < i <= len(olds)]
            for pairing in self._paired(
                self._siblings(self.old, olds), self._siblings(self.new, news)
            )
        ]

    def _siblings(self, version: Version, items: list[Item]) -> Siblings:
        """Returns the items' traits and wiring, between stand-ins for all before and all after
        them."""
        index = {
            node.id: i
            for i, item in enumerate(items, 1)
            for node in ([item] if isinstance(item, Step) else item.all_nodes())
        }
        sources = (sorted({index.get(name, 0) for name in version.reads[i.id]}) for i in items)
        results = (i for i, item in enumerate(items, 1) if item.id in version.results)
        return Siblings(
            (_BEFORE, *(self._traits[version][item.id] for item in items), _AFTER),
            ((), *map(tuple, sources), tuple(results)),
        )


def _holds_calls(item: Item) -> bool:
    return isinstance(item, Block) and bool(item.subgraphs)


def _by_short_name(weights: dict[str, int], version: Version) -> dict[str, Spec]:
    """Returns the weights' specs, by the shortest end of their names that tells them apart."""
    paths = [re.split("[./]", name) for name in weights]
    names = list(weights)
    for length in range(1, max(map(len, paths), default=0) + 1):
        ends = [".".join(path[-length:]) for path in paths]
        if len(set(ends)) == len(ends):
            names = [f"parameter {end}" if end.isdigit() else end for end in ends]
            break
    return dict(
        zip(names, (version.weight_specs.get(name, NO_SPEC) for name in weights), strict=True)
    )


def _unstacked(spec: Spec, rounds: list[int]) -> Spec:
    """Returns the spec of one round's slice, or `NO_SPEC` if it is no stack of these rounds."""
    shape = spec.shape
    is_stack = list(shape[: len(rounds)]) == rounds
    return Spec(shape[len(rounds) :], spec.short_dtype) if is_stack else NO_SPEC
