"""The explorer's pictures: one for each distinct part, with what its boxes stand for.

A scene refers to things by their distance from its base, so it serves every part that is built
alike. The page puts in each one's own names.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from modelviz.emit.drawing import draw
from modelviz.emit.plan import Plan
from modelviz.explorer.facts import Facts
from modelviz.explorer.marks import bare, heat_marks, name_slots
from modelviz.explorer.parts import Neighbour, Parts, depth_first, short_name
from modelviz.ir.graph import Graph, Node
from modelviz.passes.records import Item
from modelviz.passes.regroup import holding
from modelviz.render.theme import load_theme
from modelviz.view.options import Options

_FEW_STEPS = 2
_PICTURES_A_RUN = 500
"""So that a model with thousands of distinct parts stays within Graphviz's time limit."""


class _Scene(NamedTuple):
    parts: Parts
    part: Sequence[Item]
    base: int
    picture: Graph | None = None


class Scenes:
    def __init__(self, simple: Parts, raw: Parts, facts: Facts, options: Options) -> None:
        self._simple, self._raw, self._facts = simple, raw, facts
        self._options = replace(options, theme="light", color_by=None)
        self._theme, self._numbers = load_theme("light"), raw.numbers
        self._scenes: list[_Scene] = []
        self._known: dict[Hashable, int] = {}
        self._roots: list[int] = []

    def open_on(self, picture: Graph, ops: bool) -> None:
        """Scene 0 is this picture of the whole model, and scene 1 shows it the other way."""
        first, second = (self._raw, self._simple) if ops else (self._simple, self._raw)
        self._scenes += _Scene(first, [first.graph], 0, picture), _Scene(second, [second.graph], 0)
        self._roots = [1, 0] if ops else [0, 1]

    def insides(self, item: Item) -> list[int]:
        """For a traced subgraph, its plain scene and the one with every op.

        For an op that stands for several, their scene and the distance to its base.
        """
        shown, whole = self._simple.by_id.get(item.id), self._raw.by_id[item.id]
        if isinstance(shown, Node) and len(shown.covers) > 1 and shown is not whole:
            names = sorted({*shown.covers, *self.weights(shown)}, key=self._numbers.__getitem__)
            base, scene = self._link(self._raw, [self._raw.by_id[name] for name in names])
            return [scene, base - self._numbers[item.id]]
        if whole is self._raw.graph:
            return self._roots
        if isinstance(whole, Node) or not any(whole.all_nodes()):
            return []
        if not isinstance(shown, Graph) or _is_small(shown):
            return [self._link(self._raw, [whole])[1]] * 2
        plain = self._link(self._simple, [shown])[1]
        is_same = shown is whole or (not whole.nodes and len(whole.items()) == len(shown.items()))
        return [plain, plain if is_same else self._link(self._raw, [whole])[1]]

    def weights(self, node: Node) -> list[str]:
        """The ids of the parameters that a simplified op has absorbed, in its label's order."""
        if not node.weights or node.kind == "param" or node is self._raw.by_id[node.id]:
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

    def drawn(self) -> tuple[list[dict[str, Any]], str]:
        """A record of each scene, and the first one's SVG as it would be saved."""
        plans, records = [], []
        for scene in self._scenes:  # It grows, as pictures lead to the ranges and copies in them.
            picture, neighbours = (
                (scene.picture, {})
                if scene.picture
                else scene.parts.picture(scene.part, self._options.fold)
            )
            plans.append(Plan(picture, self._options.direction))
            records.append(self._record(scene, plans[-1], neighbours))
        svgs = [
            drawing.svg
            for start in range(0, len(plans), _PICTURES_A_RUN)
            for drawing in draw(
                [p.picture for p in plans[start : start + _PICTURES_A_RUN]], self._options
            )
        ]
        for record, svg in zip(records, svgs, strict=True):
            record["svg"] = bare(svg)
        return records, svgs[0]

    def _link(self, parts: Parts, part: Sequence[Item]) -> tuple[int, int]:
        """The part's base, and its scene."""
        base = parts.members(part)[0]
        absorbed: list[Hashable] = []
        for node in depth_first(part):
            if isinstance(node, Node) and node.weights and node.kind != "param":
                offsets = [self._numbers[name] - base for name in self.weights(node)]
                # A weight that has no node cannot be renamed, so its name must be the same.
                absorbed += offsets if len(offsets) == len(node.weights) else node.weights
        key = parts is self._raw, parts.signature(part, base), *absorbed
        scene = self._known.setdefault(key, len(self._scenes))
        if scene == len(self._scenes):
            self._scenes.append(_Scene(parts, part, base))
        return base, scene

    def _record(self, scene: _Scene, plan: Plan, ends: dict[str, Neighbour]) -> dict[str, Any]:
        originals = {node.covers: node for node in plan.nodes.values() if node.kind != "stub"}
        boxes = {}
        items: list[Item] = [*plan.nodes.values(), *list(plan.picture.walk())[1:]]
        for item in items:
            if item.kind == "stub" and isinstance(item, Node):
                source = originals.get(item.covers) or scene.parts.by_id.get(item.covers[0])
                box = self._stub(scene, source, ends)
            elif item.id in ends:
                box = self._stub(scene, item, ends)
            elif item.kind != "junction":
                box = self._box(scene, item, plan)
            else:
                continue
            boxes[plan.names[item.id]] = box
        spans: list[list[int]] = []
        for number in scene.parts.members(scene.part):
            if not spans or spans[-1][1] != number - scene.base:
                spans.append([number - scene.base] * 2)
            spans[-1][1] += 1
        return {
            "ops": scene.parts is self._raw,
            "spans": spans,
            "facts": self._facts.add(holding(Graph("", kind="range"), scene.part)),
            "boxes": boxes,
            "lines": [[plan.names[line.source], plan.names[line.target]] for line in plan.lines],
            "heat": heat_marks(plan, self._theme),
        }

    def _stub(self, scene: _Scene, source: Item | None, ends: dict[str, Neighbour]) -> Any:
        """A stand-in for something outside the part, or far away in it."""
        if source and source.id in ends:
            inside, place = ends[source.id]
            return {"beside": self._numbers[inside] - scene.base, "source": place} if inside else {}
        if not source or source.id not in self._numbers:
            return {}
        found: dict[str, Any] = {"item": self._numbers[source.id] - scene.base, "stub": True}
        if source.kind in ("box", "param", "state"):
            found["texts"] = {0: [found["item"]]}
        return found

    def _box(self, scene: _Scene, item: Item, plan: Plan) -> dict[str, Any]:
        parts = scene.parts
        subject = item.inner if isinstance(item, Node) and item.inner else item
        found: dict[str, Any] = {}
        named: list[Item]
        joiner = " … "
        if isinstance(subject, Graph) and (subject.copies or subject.id not in self._numbers):
            groups = [parts.copy(copy) for copy in subject.copies] or [parts.unfolded(subject)]
            if len(groups) == 1 and [m.id for m in groups[0]] == [m.id for m in scene.part]:
                return {}  # The frame of the part itself.
            found["links"] = [self._relative_link(scene, group) for group in groups]
            found["facts"] = self._facts.add(replace(subject, source=""))  # Blocks differ in it.
            named = _ends_of(subject, groups, parts)
        else:
            found["item"] = self._numbers[subject.id] - scene.base
            named = [parts.by_id[subject.id]]
            if isinstance(subject, Node) and subject.kind != "param" and subject.weights:
                named, joiner = [self._raw.by_id[name] for name in self.weights(subject)], ", "
        named = [item for item in named if item.id in self._numbers]
        names = [(short_name(item), self._numbers[item.id] - scene.base) for item in named]
        is_range = isinstance(subject, Graph) and subject.kind == "range" and not subject.type
        if scene.base and (texts := name_slots(plan.labels[item.id], names, joiner, is_range)):
            found["texts"] = texts
        if isinstance(subject, Graph) and len(found.get("links", ())) == 1:
            found["title"] = found.get("texts", {}).get(0, [subject.title])
        return found

    def _relative_link(self, scene: _Scene, part: list[Item]) -> list[int]:
        """A traced subgraph has scenes of its own, so its number is enough."""
        if len(part) == 1 and isinstance(part[0], Graph) and part[0].id in self._numbers:
            return [self._numbers[part[0].id] - scene.base]
        base, target = self._link(scene.parts, part)
        return [base - scene.base, target]


def _is_small(graph: Graph) -> bool:
    """Such as a linear layer: a picture in between would only repeat its box."""
    return not graph.subgraphs and len(graph.nodes) <= _FEW_STEPS


def _ends_of(graph: Graph, groups: list[list[Item]], parts: Parts) -> list[Item]:
    """What a fold or a range is named after."""
    if not graph.copies:
        items = graph.items()
        return [parts.unfolded(item)[0] for item in (items[0], items[-1])]
    ends = [next((i for i in g if isinstance(i, Graph)), None) for g in (groups[0], groups[-1])]
    return list({end.title: end for end in ends if end}.values())
