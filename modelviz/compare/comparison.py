"""Everything that differs between two traces, item by item."""

from collections.abc import Iterable, Iterator

from modelviz.compare.detail import NONE, ChangeKind, Detail, What, differing
from modelviz.compare.differences import Differences, output_details
from modelviz.compare.matching.alignment import Alignment
from modelviz.compare.rewiring import Rewiring
from modelviz.compare.training import freezing, is_of_training, optimizer_details
from modelviz.compare.version import Version, is_model_itself
from modelviz.ir.graph import Graph
from modelviz.ir.traverse import ancestors
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.vocabulary import has_ordered_operands, is_backward, role_of

_Pair = tuple[Item, Item]


class Comparison:
    """Notes each difference once, on the item where it starts.

    A wider layer changes the shapes of all that follows it, and only that layer is noted. So the
    differences that have a name go first, and a later step is noted only if they do not explain it.
    """

    def __init__(self, old: Graph, new: Graph) -> None:
        self.old, self.new = Version(old), Version(new)
        self.alignment = alignment = Alignment(self.old, self.new)
        self.rewiring = Rewiring(alignment)
        self.details: dict[str, list[Detail]] = {}
        """By new id, for each item that changed."""
        self._differences = Differences(alignment)
        pairs = [(self.old.items[a], self.new.items[b]) for a, b in alignment.new_ids.items()]
        optimizer, frozen = optimizer_details(self.old, self.new), list(freezing(alignment))
        self._has_other_optimizer, self._is_freezing = bool(optimizer), bool(frozen)

        self._note_named(pairs)
        self._note_wrappers()
        unexplained = self._note_unnamed(pairs)
        self._note(new.id, optimizer)
        for item, detail in frozen:
            self._note(item.id, [detail])
        if not self.details and len(self.old.items) == len(self.new.items) == len(pairs):
            self._note_fallbacks(pairs, unexplained)

    def items(self, part: Block) -> Iterator[tuple[ChangeKind, Item]]:
        """The items of a new subgraph and those removed from it, in order, with their changes."""
        alignment = self.alignment
        wrappers = alignment.wrappers[self.new]
        yield from (
            (ChangeKind.REMOVED, item) for item in alignment.removed.get(("in", part.id), ())
        )
        for item in part.items():
            is_kept = item.id in alignment.old_ids or item.id in wrappers
            is_kept = is_kept or part.id in alignment.whole_layers
            kind = ChangeKind.CHANGED if item.id in self.details else ChangeKind.KEPT
            yield kind if is_kept else ChangeKind.ADDED, item
            yield from (
                (ChangeKind.REMOVED, gone) for gone in alignment.removed.get(("after", item.id), ())
            )

    def follows_from_training(self, kind: ChangeKind, item: Item) -> bool:
        """Whether an item differs only by another optimizer or a freeze, which is listed once."""
        version = self.old if kind == ChangeKind.REMOVED else self.new
        is_training = self._has_other_optimizer or self._is_freezing
        return is_training and is_of_training(version, item, self._is_freezing)

    def _note(self, name: str, details: Iterable[Detail]) -> None:
        for detail in details:
            if detail not in self.details.setdefault(name, []):
                self.details[name].append(detail)

    def _note_named(self, pairs: list[_Pair]) -> None:
        """Notes other settings, weights, shapes and wiring."""
        for before, after in pairs:
            if found := self._differences.of(before, after):
                self._note(self._subject(after, found), found)
        for name, found in self.rewiring.details.items():
            if not self._is_side_effect_on_gradients(name):
                self._note(name, found)

    def _note_unnamed(self, pairs: list[_Pair]) -> list[_Pair]:
        """Returns the pairs that compute something else and have no note to say why.

        It also notes what other shapes cannot be the reason for.
        """
        differences = self._differences
        found = [(a, b) for a, b in pairs if differences.differ(a, b) and not self._is_explained(b)]
        for before, after in found:
            if not differences.follows(before, after):
                self._note(after.id, differences.causes(before, after))
            else:
                self._note(after.id, differences.options(before, after))
        return found

    def _note_fallbacks(self, pairs: list[_Pair], unexplained: list[_Pair]) -> None:
        """Notes what seemed to follow from a change, if there is no change for it to follow."""
        for before, after in unexplained[:1]:
            self._note(after.id, self._differences.causes(before, after))
        for before, after in pairs:  # Nothing else explains a constant of another shape.
            if isinstance(after, Step) and not self.new.reads[after.id]:
                self._note(after.id, output_details(before, after))
        if not self.details:
            self._note_other_weights(pairs)
        old, new = self.old.trace, self.new.trace
        if old.params != new.params and not self.details:
            self._note(new.id, [Detail(What.PARAMETERS, f"{old.params:,}", f"{new.params:,}")])

    def _is_side_effect_on_gradients(self, name: str) -> bool:
        """Whether an item is rewired only because other layers save other tensors for the backward
        pass, or another optimizer reads other gradients."""
        if is_backward(self.new.items[name]) and self.details:
            return True
        around = [self.new.items[name], *ancestors(name, self.new.parents)]
        return self._has_other_optimizer and any(map(is_backward, around))

    def _is_explained(self, item: Item) -> bool:
        """Whether a change in what it computes is noted on it, or on the layer around it."""
        found = self.details.get(item.id, [])
        found = found + [
            d for d in self.details.get(self.new.parents[item.id].id, []) if d.what == What.DTYPE
        ]
        around = (
            d for p in ancestors(item.id, self.new.parents) for d in self.details.get(p.id, ())
        )
        found += [detail for detail in around if detail.what == What.DIRECTION]
        return any(detail.what not in (What.NAME, What.PARAMETER_NAME) for detail in found)

    def _subject(self, item: Item, details: list[Detail]) -> str:
        """The id to note details under: that of the item, or of its layer for a new dtype."""
        layer = self.new.parents.get(item.id)
        if layer and not layer.subgraphs and role_of(layer.type) and not is_model_itself(layer):
            return layer.id if all(detail.what == What.DTYPE for detail in details) else item.id
        return item.id

    def _note_other_weights(self, pairs: list[_Pair]) -> None:
        """Notes the first step that swaps its weights, or reads another that is used twice."""
        new_names: dict[str, str] = {}
        old_names: dict[str, str] = {}
        for before, after in sorted(pairs, key=lambda pair: pair[1].order):
            if isinstance(before, Step) and isinstance(after, Step) and after.weights:
                names = self.old.weights_read(before), self.new.weights_read(after)
                if names[0] != names[1] and sorted(names[0]) == sorted(names[1]):
                    return self._note(after.id, differing(What.READS, *map(", ".join, names)))
                if not has_ordered_operands(after) or len(after.covers) > 1:
                    names = sorted(set(names[0])), sorted(set(names[1]))
                for a, b in zip(*names, strict=False):
                    if new_names.setdefault(a, b) != b or old_names.setdefault(b, a) != a:
                        return self._note(after.id, [Detail(What.READS, a, b)])

    def _note_wrappers(self) -> None:
        """Notes the wrappers that came or went; a removed one on the first item that it held."""
        new_ids, wrappers = self.alignment.new_ids, self.alignment.wrappers
        for part in wrappers[self.new].values():
            if not is_model_itself(part):
                self._note(part.id, [Detail("wrapper", NONE, part.type)])
        for part in wrappers[self.old].values():
            kept = [new_ids[item.id] for item in part.items() if item.id in new_ids]
            if kept and not is_model_itself(part):
                self._note(kept[0], [Detail("wrapper", part.type, NONE)])
