"""The explorer's pictures: one for each distinct part, with what its boxes stand for.

A scene refers to things by their distance from its base, so it serves every part that is built
alike. The page puts in each one's own names.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from modelviz.explorer.facts import Facts
from modelviz.explorer.marks import Pieces, heat_marks, name_slots
from modelviz.explorer.parts import OPS, Neighbour, Parts, short_name
from modelviz.figure import Figure, scene_of
from modelviz.ir.graph import NodeKind
from modelviz.layout.page_layout import Layout
from modelviz.layout.placing.run_graphviz import Graphviz
from modelviz.layout.scene import Text
from modelviz.passes.records import Block, Group, Item, Step
from modelviz.passes.regroup import depth_first, holding
from modelviz.render.svg import screen_scale, to_svg
from modelviz.render.theme import load_theme
from modelviz.view.labels.marks import SIGNS
from modelviz.view.labels.readings import result_id
from modelviz.view.options import Options
from modelviz.view.page import Page
from modelviz.view.records import Box, Form, Frame, View

_FEW_STEPS = 2


class _Scene(NamedTuple):
    parts: Parts
    part: Sequence[Item]
    base: int
    figure: Figure | None = None


class Scenes:
    def __init__(self, simple: Parts, raw: Parts, facts: Facts, options: Options) -> None:
        self._simple, self._raw, self._facts, self._options = simple, raw, facts, options
        self._theme, self._numbers = load_theme("light"), raw.numbers
        self._scenes: list[_Scene] = []
        self._known: dict[Hashable, int] = {}
        self._roots: list[int] = []

    def open_on(self, figure: Figure, ops: bool) -> None:
        """Scene 0 is this figure of the whole model, and scene 1 shows it the other way."""
        first, second = (self._raw, self._simple) if ops else (self._simple, self._raw)
        self._scenes += _Scene(first, [first.graph], 0, figure), _Scene(second, [second.graph], 0)
        self._roots = [1, 0] if ops else [0, 1]

    def insides(self, item: Item) -> list[int]:
        """For a traced subgraph, its plain scene and the one with every op.

        For an op that stands for several, their scene and the distance to its base.
        """
        shown, whole = self._simple.by_id.get(item.id), self._raw.by_id[item.id]
        if isinstance(shown, Step) and len(shown.covers) > 1 and shown is not whole:
            names = sorted({*shown.covers, *self.weights(shown)}, key=self._numbers.__getitem__)
            base, scene = self._link(self._raw, [self._raw.by_id[name] for name in names])
            return [scene, base - self._numbers[item.id]]
        if whole is self._raw.graph:
            return self._roots
        if isinstance(whole, Step) or not any(whole.all_nodes()):
            return []
        if not isinstance(shown, Block) or _is_small(shown):
            return [self._link(self._raw, [whole])[1]] * 2
        plain = self._link(self._simple, [shown])[1]
        is_same = shown is whole or (not whole.nodes and len(whole.items()) == len(shown.items()))
        return [plain, plain if is_same else self._link(self._raw, [whole])[1]]

    def weights(self, node: Step) -> list[str]:
        """The ids of the parameters that a simplified op has absorbed, in its label's order."""
        if not node.weights or node.kind == NodeKind.PARAM or node is self._raw.by_id[node.id]:
            return []
        found, todo = {}, list(node.covers)
        while todo:
            for name in self._raw.sources(todo.pop()):
                source = self._raw.by_id[name]
                if name not in self._simple.by_id and name not in found:
                    found[name] = source
                    todo.append(name)
        ids = {weight: name for name, source in found.items() for weight in source.weights}
        return [ids[weight] for weight in node.weights if weight in ids]

    def drawn(self) -> list[dict[str, Any]]:
        """A record of each scene."""
        records = []
        page = Page(math.inf, math.inf, direction=self._options.sheet.direction)
        with Graphviz() as graphviz:
            for scene in self._scenes:  # It grows: pictures lead to the ranges and copies in them.
                if scene.figure:
                    records.append(self._record(scene, scene.figure, scene.parts.graph, {}))
                    continue
                view, root, ends = scene.parts.view(scene.part, self._options.fold)
                _name_by_ends(view)
                layout = Layout(page, graphviz, wraps_text=False)
                figure = Figure(view, scene_of(view, layout, self._options))
                records.append(self._record(scene, figure, root, ends))
        return records

    def _link(self, parts: Parts, part: Sequence[Item]) -> tuple[int, int]:
        """The part's base, and its scene."""
        base = parts.members(part)[0]
        absorbed: list[Hashable] = []
        for node in depth_first(part):
            if isinstance(node, Step) and node.weights and node.kind != NodeKind.PARAM:
                offsets = [self._numbers[name] - base for name in self.weights(node)]
                # A weight that has no node cannot be renamed, so its name must be the same.
                absorbed += offsets if len(offsets) == len(node.weights) else node.weights
        key = parts is self._raw, parts.signature(part, base), *absorbed
        scene = self._known.setdefault(key, len(self._scenes))
        if scene == len(self._scenes):
            self._scenes.append(_Scene(parts, part, base))
        return base, scene

    def _record(
        self, scene: _Scene, figure: Figure, root: Block, ends: dict[str, Neighbour]
    ) -> dict[str, Any]:
        boxes, names = {}, figure.view.names()
        for group in figure.scene.groups:
            if isinstance(item := group.subject, Box | Frame):
                lines = [mark.text for mark in group.marks if isinstance(mark, Text)]
                boxes[names[item.id]] = self._box(scene, item, lines, ends)
                boxes[names[item.id]] |= {} if item.id in ends else self._measured(scene, item)
        svg = to_svg(*figure, self._theme, screen_scale(figure.scene), has_tips=False)
        is_diff = scene.parts.overlay.mutes  # Its colours show the changes.
        return {
            "ops": scene.parts is self._raw,
            "spans": _spans(scene.parts.members(scene.part), scene.base),
            "facts": self._facts.add(holding(Block("", kind=Group.RANGE), scene.part)),
            "boxes": boxes,
            "heat": {} if is_diff else heat_marks(figure.view, root, self._theme),
            "svg": svg.replace("\n", ""),
        }

    def _box(
        self, scene: _Scene, box: Box | Frame, lines: list[str], ends: dict[str, Neighbour]
    ) -> dict[str, Any]:
        """What it stands for. In a panel or an open fold, that is its first use."""
        if box.uses and box.uses[0].id in ends:
            inside, place = ends[box.uses[0].id]
            return {"beside": self._numbers[inside] - scene.base, "source": place} if inside else {}
        groups = [*filter(None, map(scene.parts.part_for, _copies(box)))]
        if scene.figure:
            groups = [*map(scene.parts.widened, groups)]
        if not groups:
            return {}
        first, found = groups[0][0], dict[str, Any]()
        if len(groups) == len(groups[0]) == 1 and first.id in self._numbers:
            found["item"] = self._numbers[first.id] - scene.base
            found |= {"stub": True} if box.form == Form.STUB else {}
        elif [[item.id for item in group] for group in groups] == [[i.id for i in scene.part]]:
            return {}  # The frame of the part itself.
        else:
            found["links"] = [self._relative_link(scene, group) for group in groups]
            found["facts"] = self._facts.add(_together(groups))
        texts = self._texts(scene, box, first, lines) if scene.base else {}
        found |= {"texts": texts} if texts else {}
        if len(found.get("links", ())) == 1:
            found["title"] = texts.get(0, [box.title])
        return found

    def _measured(self, scene: _Scene, box: Box | Frame) -> dict[str, Any]:
        """For a probe: the ops in all its uses, and the result of each use."""
        if not (readings := scene.parts.overlay.readings):
            return {}
        parts = [scene.parts.widened(p) for p in map(scene.parts.part_for, _members(box.uses)) if p]
        is_one_thing = bool(box.uses) and box.uses[0].kind not in (Group.RANGE, Group.ENDS)
        results = (result_id(part[-1], readings) for part in parts if is_one_thing)
        names = [*box.covers, *(i.id for p in parts for i in p)] if isinstance(box, Box) else []
        whole = [self._raw.by_id[name] for name in dict.fromkeys(names) if name in self._numbers]
        return {
            "covers": _spans(sorted(set(self._raw.members(whole))), scene.base),
            "results": [self._numbers[name] - scene.base for name in results if name],
        }

    def _texts(
        self, scene: _Scene, box: Box | Frame, first: Item, lines: list[str]
    ) -> dict[int, Pieces]:
        """The lines that name something, with a slot for each name."""

        def slots(named: Sequence[Item], joiner: str) -> tuple[str, Pieces]:
            own = (
                self._numbers[item.id] - scene.base
                if item.id in self._numbers and item.kind not in OPS
                else short_name(item)
                for item in named
            )
            pieces: Pieces = [piece for name in own for piece in (joiner, name)]
            return joiner.join(map(short_name, named)), pieces[1:]

        texts = name_slots(lines, *slots(_ends_of(box), " … "))
        if isinstance(first, Step) and (weights := self.weights(first)):
            texts = name_slots(lines, *slots([self._raw.by_id[n] for n in weights], ", ")) | texts
        return name_slots(lines[:1], *slots([first], "")) | texts

    def _relative_link(self, scene: _Scene, part: list[Item]) -> list[int]:
        """A traced subgraph has scenes of its own, so its number is enough."""
        if len(part) == 1 and isinstance(part[0], Block) and part[0].id in self._numbers:
            return [self._numbers[part[0].id] - scene.base]
        base, target = self._link(scene.parts, part)
        return [base - scene.base, target]


def _spans(numbers: list[int], base: int) -> list[list[int]]:
    """Ascending numbers as [start, stop) spans, counted from the base."""
    spans: list[list[int]] = []
    for number in numbers:
        if not spans or spans[-1][1] != number - base:
            spans.append([number - base] * 2)
        spans[-1][1] += 1
    return spans


def _is_small(block: Block) -> bool:
    """Such as a linear layer: a picture in between would only repeat its box."""
    return not block.subgraphs and len(block.nodes) <= _FEW_STEPS


def _copies(box: Box | Frame) -> list[Item]:
    """What its ×N counts."""
    return _members(box.uses[: box.copies])


def _members(uses: list[Item]) -> list[Item]:
    """The calls in a stage are its copies, though they differ."""
    stages = [use for use in uses if isinstance(use, Block) and use.kind == Group.STAGE]
    return [item for stage in stages for item in stage.items()] or uses


def _together(groups: list[list[Item]]) -> Block:
    """One block of all the copies, with what they have in common."""
    items = [item for group in groups for item in group]
    block = holding(Block("", kind=Group.REPEAT if groups[1:] else Group.RANGE), items)
    for name in ("type", "settings", "inputs", "outputs") if len(items) == len(groups) else ():
        values = [getattr(item, name, None) for item in items]
        if values[0] and values.count(values[0]) == len(values):
            setattr(block, name, values[0])
    return block


def _ends_of(box: Box | Frame) -> list[Item]:
    """The first and the last thing in a range, or module in a fold, unless they have one name."""
    first = box.uses[0]
    if isinstance(first, Block) and first.kind == Group.RANGE:
        items = first.items()
        return [items[0], items[-1]]
    items = box.uses[: box.copies] if isinstance(first, Block) and first.path else [first]
    return [first, items[-1]] if first.title != items[-1].title else []


def _name_by_ends(view: View) -> None:
    """A range is called after its ends, in full, and a fold of modules names its ends too."""
    for box in view.boxes():
        if box.form != Form.STUB and (ends := _ends_of(box)):
            names = " … ".join(map(short_name, ends))
            if box.copies > 1:
                box.lines = names, *box.lines
            else:
                box.lines = () if box.form == Form.END else box.lines
                box.title, box.form = (SIGNS[box.tone] if box.tone else "") + names, Form.CLOSED
