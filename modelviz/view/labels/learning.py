"""What the figure says of frozen and trainable weights. Where all learn, it says nothing."""

from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple
from weakref import WeakKeyDictionary

from modelviz.ir.graph import Transform
from modelviz.ir.measure import count_text, share_text, weights_of
from modelviz.passes.equality.sameness import training_of
from modelviz.passes.records import Block, Item, Role, block_of, idiom_of
from modelviz.passes.vocabulary import is_call, is_transform
from modelviz.view.labels.names import noun_for
from modelviz.view.labels.phrases import which_of
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot


class Counts(NamedTuple):
    """Numbers of parameters."""

    trainable: int
    frozen: int

    @property
    def share(self) -> float:
        return self.trainable / sum(self)

    @property
    def word(self) -> str:
        if self.trainable and self.frozen:
            return "partly frozen"
        return "frozen" if self.frozen else "trainable" * bool(self.trainable)

    @property
    def text(self) -> str:
        """As in "frozen" or "65.5k trainable". It counts the smaller part."""
        if not (self.trainable and self.frozen):
            return self.word
        if self.trainable <= self.frozen:
            return f"{count_text(self.trainable)} trainable"
        return f"{count_text(self.frozen)} frozen"


_wholes: WeakKeyDictionary[Outline, Counts] = WeakKeyDictionary()


def counts_of(items: Iterable[Item], frozen: Set[str]) -> Counts:
    weights = {name: size for item in items for name, size in _weights(item, frozen).items()}
    still = sum(size for name, size in weights.items() if name in frozen)
    return Counts(sum(weights.values()) - still, still)


def _weights(item: Item, frozen: Set[str]) -> Mapping[str, int]:
    """One that no step reads cannot learn, and so does not make a frozen call partly trainable."""
    weights = weights_of(item)
    if isinstance(item, Block) and item.weights and is_call(item):
        read = weights.keys() - item.weights.keys()
        if read and read <= frozen:
            return {name: size for name, size in weights.items() if name in frozen}
    return weights


def _of_whole(outline: Outline) -> Counts:
    if outline not in _wholes:
        _wholes[outline] = counts_of([outline.root], outline.overlay.frozen)
    return _wholes[outline]


def trainable_share(outline: Outline) -> str:
    """For the heading of the figure."""
    if not outline.overlay.frozen or not (counts := _of_whole(outline)).frozen:
        return ""
    if not counts.trainable:
        return "all frozen"
    if count_text(counts.trainable) == count_text(sum(counts)):
        return f"{count_text(counts.frozen)} frozen"
    return f"{count_text(counts.trainable)} trainable ({share_text(counts.share)})"


def state_of(slot: Slot) -> str:
    """The one word that holds wherever it is used, if one does."""
    frozen = slot.outline.overlay.frozen
    starts = range(0, len(slot.uses), slot.copies) if frozen else ()
    words = {counts_of(slot.uses[i : i + slot.copies], frozen).word for i in starts}
    return words.pop() if len(words) == 1 else ""


def is_partly_frozen(slot: Slot) -> bool:
    """Whether one of its uses has both weights that learn and weights that do not."""
    frozen = slot.outline.overlay.frozen
    return bool(frozen) and any(all(counts_of([use], frozen)) for use in slot.uses)


def is_what_learns(slots: list[Slot]) -> bool:
    """Whether they have most of what learns in a mostly frozen model, and nothing frozen."""
    outline = slots[0].outline
    if not outline.overlay.frozen or any(map(reuses_weights, slots)):
        return False
    own = counts_of((use for slot in slots for use in slot.uses), outline.overlay.frozen)
    whole = _of_whole(outline)
    is_most = own.trainable > whole.trainable - own.trainable
    return is_most and not own.frozen and whole.frozen > whole.trainable


def is_left_out(slot: Slot, around: Slot) -> bool:
    """Whether it is frozen while others learn. Those keep their colours, and so stand out.

    What has no weights goes with the frame or panel `around` it, if most of that is frozen.
    """
    frozen = slot.outline.overlay.frozen
    if not frozen or not _of_whole(slot.outline).trainable or reuses_weights(slot):
        return False
    if any(map(slot.outline.params, slot.uses)):
        return state_of(slot) == "frozen"
    outer = counts_of(around.uses, frozen)
    return bool(state_of(around)) and outer.frozen > outer.trainable


def panel_note(slot: Slot, others: Iterable[Slot]) -> str:
    """That a panel is frozen while others learn; or that it is not, beside one that is."""
    word = state_of(slot)
    if word == "frozen":
        return word * bool(_of_whole(slot.outline).trainable)
    return word * (word == "trainable" and "frozen" in map(state_of, others))


def learning_note(slot: Slot, around: Slot) -> str:
    """What a box or frame adds to what the frame or heading `around` it has said.

    "trainable" is news only where most is frozen. There a frozen norm goes without saying.
    """
    outline, word = slot.outline, state_of(slot)
    if (followed := _followed(slot)) and not _followed(around):
        return f"moving average of {followed}"
    if _updates_averages(slot):
        return "moving average"
    if not outline.overlay.frozen and _is_fixed_table(slot):
        return "fixed"
    if not word or reuses_weights(slot) or word == state_of(around) != "partly frozen":
        return ""
    outer = counts_of(around.uses, outline.overlay.frozen)
    is_mostly_frozen = outer.frozen > outer.trainable
    if word == "trainable":
        whole = _of_whole(outline)
        return word * (is_mostly_frozen or whole.frozen > whole.trainable)
    if word == "frozen":
        idiom = idiom_of(slot.first)
        return "" if is_mostly_frozen and idiom and idiom.role == Role.NORM else word
    if which := _frozen_members(slot):
        return f"{which} frozen"
    each = {counts_of([use], outline.overlay.frozen) for use in slot.uses}
    if len(each) > 1 or not outline.wishes.prints.params:
        return word
    return Counts(*(count // stacked_rounds(slot) for count in each.pop())).text


def _followed(slot: Slot) -> str:
    """The name of the module whose moving average it is, if it is that in all its weights."""
    averaged = slot.outline.overlay.averaged
    own = {name for use in slot.uses for name in weights_of(use)} if averaged else set()
    if not own or not own <= averaged.keys():
        return ""
    sources = {averaged[name] for name in own}
    modules = filter(is_call, slot.outline.given.walk())
    title = next((m.title for m in modules if weights_of(m).keys() == sources), "other weights")
    return "the trained " * (title == slot.first.title) + title


def _updates_averages(slot: Slot) -> bool:
    averaged, block = slot.outline.overlay.averaged, block_of(slot.first)
    is_update = averaged and block and is_transform(block, Transform.UPDATE)
    return bool(is_update and block and averaged.keys() & weights_of(block).keys())


def _frozen_members(slot: Slot) -> str:
    """As in "first 8", if some of its blocks are frozen throughout, and others not at all.
    One that is partly frozen has a panel of its own."""
    words = [counts_of([member], slot.outline.overlay.frozen).word for member in slot.members]
    own = words[: slot.count]
    if not {*own} >= {"frozen", "trainable"} or words != own * (len(words) // len(own)):
        return ""
    return which_of([i for i, word in enumerate(own) if word == "frozen"], len(own), noun_for(slot))


def reuses_weights(slot: Slot) -> bool:
    """Whether it is a loss, a backward pass or an update. Weights are told on the way forward."""
    block = block_of(slot.first)
    return block is not None and slot.outline.is_phase(block)


def stacked_rounds(slot: Slot) -> int:
    """For how many rounds of a scan over layers its weights are. A label speaks of one."""
    return slot.outline.params(slot.first) // (slot.outline.params_each(slot.first) or 1) or 1


def _is_fixed_table(slot: Slot) -> bool:
    """Whether it is a table that asks for no gradient, in a model that is not called frozen."""
    idiom = idiom_of(slot.first)
    if not (idiom and idiom.role == Role.EMBEDDING) or slot.outline.overlay.is_diff:
        return False
    flags = [is_frozen for step in slot.steps for is_frozen, _ in training_of(step)]
    return bool(flags) and all(flags)
