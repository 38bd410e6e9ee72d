"""What a reader is shown, in words. No record here holds a coordinate or a colour."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from enum import IntEnum, StrEnum
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from modelviz.ir.specs import NO_SPEC, Spec
from modelviz.passes.records import Item, Role
from modelviz.view.edits.records import UNTOUCHED, Touch
from modelviz.view.overlay import Tone


class Form(StrEnum):
    """The outline of a box."""

    BOX = "box"
    CLOSED = "closed"
    """A box that holds more than it shows."""
    PILL = "pill"
    """A small op."""
    END = "end"
    """An input or an output."""
    SUM = "sum"
    PRODUCT = "product"
    STUB = "stub"
    """A constant, or a stand-in for a distant box, beside the box that reads it."""
    PORT = "port"
    """Where a line enters or leaves a panel. It has no outline."""
    TAP = "tap"
    """An output that the model returns on its way, or one of many inputs, beside its box."""


SMALL_FORMS = (Form.STUB, Form.PORT, Form.TAP)
"""Such boxes only name what is at the other end of a line."""


class FrameForm(StrEnum):
    FRAME = "frame"
    COPIES = "copies"
    SHARED = "shared"
    LOOP = "loop"


class Calling(StrEnum):
    """How the blocks of a closed box relate to it. Each is the word between their letters."""

    IN_ORDER = "then"
    BY_TURNS = "alternating with"
    COUNTED = "and"
    """It is made of them, in an order too long to tell."""
    EITHER = "or"
    """It is one of them in some uses of its panel, and another in others."""
    HELD = ""
    """It holds them, among other things."""


class Call(Struct, frozen=True):
    """So many blocks of a closed box are drawn in the panel with this letter."""

    letter: str
    times: int
    name: str = ""
    """What they are called in a container that holds them, or among a box's alternatives."""
    by_turns: bool = False
    """Whether they alternate there with its other blocks."""
    rounds: int = 1
    """How often the row of all its box's calls comes. `times` counts the blocks of one round."""


class Word(NamedTuple):
    text: str
    is_letter: bool = False


class Health(IntEnum):
    FINE = 0
    NON_FINITE = 1
    CAUSE = 2


class Bar(Struct, frozen=True):
    height: float
    """From 0 to 1."""
    health: Health = Health.FINE


class Topic(StrEnum):
    VALUES = "values"
    GRADIENT = "gradient"
    CAUSE = "cause"


class Chart(NamedTuple):
    """One measure of a box or a frame, in words and with a bar for each copy or round."""

    text: str
    bars: tuple[Bar, ...] = ()
    topic: Topic = Topic.VALUES
    is_wrong: bool = False


class Box(Struct, eq=False):
    id: str
    title: str
    lines: tuple[str, ...] = ()
    role: Role = Role.OP
    form: Form = Form.BOX
    is_named: bool = False
    """Whether the title is a name that the model gives it, rather than what it is."""
    covers: tuple[str, ...] = ()
    """The ids of the traced nodes that it stands for."""
    uses: list[Item] = []
    """The steps or blocks that it stands for: one for each copy, and for each use of its panel."""
    copies: int = 1
    is_parallel: bool = False
    """Whether it stands for copies side by side, as experts are."""
    calls: tuple[Call, ...] = ()
    calling: Calling = Calling.IN_ORDER
    result: Spec = NO_SPEC
    """What mainly leaves it, in its first use."""
    contents: str = ""
    """What a closed box holds. It is the first thing to go where room is short."""
    shape: str = ""
    """What stands beside the line that leaves it."""
    keeps_shape: bool = False
    """Whether that shape goes last of all where room is short, as where two streams meet."""
    share: float = 0
    """Of the model's parameters or FLOPs, whichever is more."""
    tone: Tone | None = None
    heat: float | None = None
    """Under an overlay of shares, its share. It then takes the place of the role's colour."""
    touch: Touch = UNTOUCHED
    """The user's edits of it. Its title and lines have their words already."""
    is_faded: bool = False
    charts: tuple[Chart, ...] = ()

    def call_phrases(self) -> list[list[Word]]:
        """As in "(a) then (b) ×2"; or for a container, one phrase a name, as in "6 layers (a)"."""
        if self.calling == Calling.EITHER and all(call.name for call in self.calls):
            return [[Word(c.name), Word(c.letter, True)] for c in self.calls if c.letter]
        if self.calling != Calling.HELD:
            words = [word for call in self.calls for word in (Word(self.calling), *_words(call))]
            if words and (rounds := self.calls[0].rounds) > 1:
                return [[Word("("), *words[1:], Word(f") ×{rounds}")]]
            return [words[1:]] * bool(words)
        if len({call.name for call in self.calls if call.by_turns}) > 1:
            return [_pairs(*self.calls)]
        phrases = []
        for name, group in groupby(self.calls, lambda call: call.name):
            calls = list(group)
            count = sum(call.times for call in calls)
            drawn = [call for call in calls if call.letter]
            by_turns = calls[0].by_turns  # That needs no counts, nor does one letter a block.
            is_mixed = bool(calls[1:]) and len(drawn) < count and not by_turns
            title = f"{count} {name.removesuffix('s')}{'s' * (count > 1)}"
            mark = ":" if len(drawn) == len(calls) else ", of which"
            phrases.append([Word(title + mark * (is_mixed and bool(drawn)))])
            for call in drawn:
                phrases[-1] += *[Word(str(call.times))] * is_mixed, Word(call.letter, True)
            phrases[-1] += [Word("by turns")] * by_turns
        return phrases

    def details(self) -> list[str]:
        """Its lines, its calls and its shape, for a format that can only put text in a box."""
        calls = (
            " ".join(f"({text})" if is_letter else text for text, is_letter in phrase)
            for phrase in self.call_phrases()
        )
        charts, shape = (chart.text for chart in self.charts), self.shape and f"→ {self.shape}"
        return [*filter(None, (*self.lines, self.contents, *calls, *charts, shape))]


def _pairs(first: Call, second: Call) -> list[Word]:
    """As in "(resnet a → transformer b) ×2", or "resnet a → attention b → resnet a"."""
    one, two = (call.name.removesuffix("s") for call in (first, second))
    a, b = (Word(call.letter, True) for call in (first, second))
    if first.times > second.times:
        return [Word(one), a, Word(f"→ {two}"), b, Word(f"→ {one}"), a]
    return [Word(f"({one}"), a, Word(f"→ {two}"), b, Word(f") ×{first.times}")]


def _words(call: Call) -> list[Word]:
    count = [Word(f"×{call.times}")] * (call.times > 1)
    return [Word(call.letter or "other", bool(call.letter)), *count]


class Frame(Struct, eq=False):
    id: str
    title: str
    lines: tuple[str, ...] = ()
    form: FrameForm = FrameForm.FRAME
    items: list[Box | Frame] = []
    uses: list[Item] = []
    copies: int = 1
    tone: Tone | None = None
    touch: Touch = UNTOUCHED
    is_faded: bool = False
    charts: tuple[Chart, ...] = ()

    def frames(self) -> Iterator[Frame]:
        """This frame and all within it, outer ones first."""
        todo = [self]
        while todo:
            yield (frame := todo.pop())
            todo += [item for item in reversed(frame.items) if isinstance(item, Frame)]

    def walk(self) -> Iterator[Box | Frame]:
        """All within it, each frame before what it holds."""
        for item in self.items:
            yield item
            yield from item.walk() if isinstance(item, Frame) else ()

    def boxes(self) -> Iterator[Box]:
        """All within it, in the order they ran."""
        todo = self.items[::-1]
        while todo:
            if isinstance(item := todo.pop(), Frame):
                todo += reversed(item.items)
            else:
                yield item


Shown = Box | Frame


class Link(NamedTuple):
    """Data flows from one box to another."""

    source: str
    target: str
    specs: tuple[Spec, ...] = ()
    loop: str = ""
    """The id of the frame or block into whose next round or copy it goes, if it does."""
    is_implied: bool = False
    """Whether a frame's ×N says it all, so that no line is drawn."""
    is_saved: bool = False
    """Whether it is an activation that is kept for the gradient."""
    tone: Tone | None = None
    is_faded: bool = False
    values: frozenset[Hashable] = frozenset([None])
    """A key for each tensor that it carries. A fork would call two lines with none in common
    the same."""
    name: str = ""
    """What tells it from its source's other lines, or how many it is. Shown if there is room."""


class Panel(Struct, eq=False):
    """The overview, or one pattern of block for all its uses."""

    letter: str
    """The overview has none."""
    content: Frame
    """Its title and lines are the panel's heading."""
    links: list[Link]

    def called(self) -> list[str]:
        """The letters that its boxes refer to, in their order."""
        return [call.letter for box in self.content.boxes() for call in box.calls]


class View(Struct, eq=False):
    panels: list[Panel]
    """The overview first. Its heading is that of the whole figure."""
    hottest: float | None = None
    """Under an overlay of shares, the greatest share of any box."""
    has_title: bool = True
    footnote: tuple[str, ...] = ()
    legend: list[tuple[Box, str]] = []
    """Blank boxes, and what their looks mean."""
    unseen: list[str] = []
    """The places of the edits that match nothing with a box or a frame here."""

    @property
    def title(self) -> str:
        return self.panels[0].content.title

    def boxes(self) -> Iterator[Box]:
        return (box for panel in self.panels for box in panel.content.boxes())

    def panels_as_met(self) -> list[Panel]:
        """The overview, and each panel in the order in which boxes refer to them."""
        left = {panel.letter: panel for panel in self.panels[1:]}
        met = [self.panels[0]]
        for panel in met:
            met += (left.pop(letter) for letter in panel.called() if letter in left)
        return [*met, *left.values()]

    def names(self) -> dict[str, str]:
        """By id, the name of each box and frame in a file: n0, n1, ... and cluster_1, ..."""
        frames = (frame for panel in self.panels for frame in panel.content.frames())
        names = {frame.id: f"cluster_{number}" for number, frame in enumerate(frames)}
        return names | {box.id: f"n{number}" for number, box in enumerate(self.boxes())}
