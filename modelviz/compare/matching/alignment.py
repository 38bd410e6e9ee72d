"""Says which item of the new model each item of the old one has become."""

import re
from collections import Counter, defaultdict
from functools import cache

from modelviz.compare.matching.siblings import Level, paired
from modelviz.compare.matching.traits import Codes, Traits, traits_in
from modelviz.compare.version import Version, is_model_itself
from modelviz.ir.measure import weights_of
from modelviz.ir.specs import NO_SPEC, Spec
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.vocabulary import is_call

_BEFORE, _AFTER = Traits("input", " before", form=-2, build=-2), Traits("output", " after")


class Alignment:
    def __init__(self, old: Version, new: Version) -> None:
        self.old, self.new = old, new
        self.twins: dict[str, str] = {}
        """From the id of each old item that is still there to its new id."""
        self.wholes: set[str] = set()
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
            self.twins[before.id] = after.id
            if isinstance(before, Block) and isinstance(after, Block):
                if self._is_whole(before, after):
                    self.wholes.add(after.id)
                else:
                    todo += self._contents(before, after)
        self.origins = {after: before for before, after in self.twins.items()}
        """The reverse of `twins`."""

    def weights(self, old: Item, new: Item, inner: bool) -> tuple[dict[str, Spec], dict[str, Spec]]:
        """Each one's parameter specs by short name; for one round, if a scan's length changed."""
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
        if before.sort != after.sort:
            return before.form != after.form or bool(after.role)
        specs = [sorted(side.values()) for side in self.weights(old, new, inner=True)]
        return bool(after.role) and (old.settings != new.settings or specs[0] != specs[1])

    def _contents(self, old: Block, new: Block) -> list[tuple[Item, Item]]:
        olds, news = old.items(), new.items()
        pairs, moves = self._pairs(olds, news)
        sure = [(a, b) for a, b in pairs + moves if _holds_calls(a) == _holds_calls(b)]
        taken = {a.id for a, _ in sure}, {b.id for _, b in sure}
        gone = [item for item in olds if item.id not in taken[0]]
        fresh = [item for item in news if item.id not in taken[1]]
        if gone and fresh:
            before, after = self._traits[self.old], self._traits[self.new]
            loose = (
                Counter(before[i.id].build for i in gone),
                Counter(after[i.id].build for i in fresh),
            )
            partners = {a.id: after[b.id].build for a, b in pairs}
            olds = self._unwrapped(self.old, olds, gone, loose[1], partners)
            partners = {b.id: before[a.id].build for a, b in pairs}
            news = self._unwrapped(self.new, news, fresh, loose[0], partners)
            pairs, moves = self._pairs(olds, news)
        for a, b in moves:
            if self._traits[self.old][a.id].build == self._traits[self.new][b.id].build:
                self.moved[b.id] = a.id
        twins, place = {a.id: b.id for a, b in pairs}, ("in", new.id)
        for item in olds:
            if item.id in twins:
                place = "after", twins[item.id]
            else:
                self.removed[place].append(item)
        return pairs

    def _unwrapped(
        self,
        version: Version,
        items: list[Item],
        free: list[Item],
        loose: Counter[int],
        partners: dict[str, int],
    ) -> list[Item]:
        """The items, with each module that seems to be a mere wrapper replaced by its content.

        An unpaired (`free`) module is one if it holds the item that has its place in the other
        version (`partners`), or if half of its content is unpaired there (`loose`). Those two
        describe items by `Traits.build`.
        """
        opened: dict[str, Block] = {}
        for part in free:
            if isinstance(part, Block) and is_call(part):
                builds = Counter(self._traits[version][item.id].build for item in part.items())
                common = builds & loose
                is_alone = is_model_itself(part) and part.id not in partners
                is_around = partners.get(part.id) in common
                if is_alone or is_around or 2 * common.total() >= max(builds.total(), 1):
                    loose -= common
                    opened[part.id] = part
        self.wrappers[version] |= opened
        return [
            i for item in items for i in (opened[item.id].items() if item.id in opened else [item])
        ]

    def _pairs(self, olds: list[Item], news: list[Item]) -> list[list[tuple[Item, Item]]]:
        """The items that stayed in their places, and those that moved."""
        return [
            [(olds[i - 1], news[j - 1]) for i, j in twins.items() if 0 < i <= len(olds)]
            for twins in self._paired(self._level(self.old, olds), self._level(self.new, news))
        ]

    def _level(self, version: Version, items: list[Item]) -> Level:
        """The items, between two that stand for all that comes before and all that comes after."""
        index = {
            node.id: i
            for i, item in enumerate(items, 1)
            for node in ([item] if isinstance(item, Step) else item.all_nodes())
        }
        sources = (sorted({index.get(name, 0) for name in version.reads[i.id]}) for i in items)
        results = (i for i, item in enumerate(items, 1) if item.id in version.results)
        return Level(
            (_BEFORE, *(self._traits[version][item.id] for item in items), _AFTER),
            ((), *map(tuple, sources), tuple(results)),
        )


def _holds_calls(item: Item) -> bool:
    return isinstance(item, Block) and bool(item.subgraphs)


def _by_short_name(weights: dict[str, int], version: Version) -> dict[str, Spec]:
    """Specs, under as short an end of each name as tells them apart."""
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
    """Empty unless the spec is that of one array for each round."""
    shape = spec.shape
    is_stack = list(shape[: len(rounds)]) == rounds
    return Spec(shape[len(rounds) :], spec.short_dtype) if is_stack else NO_SPEC
