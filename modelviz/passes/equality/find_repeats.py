"""Finds runs of neighbours that are equal in ops, shapes, settings and wiring.

Nodes are numbered depth first, so each item of a graph, and each copy in a run, is a span of
numbers. Two copies are compared node by node, at equal offsets in their spans.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Set

from msgspec import Struct
from msgspec.structs import replace

from modelviz.ir.graph import GraphKind, NodeKind
from modelviz.ir.measure import flops_of, weights_of
from modelviz.passes.equality.sameness import training_of
from modelviz.passes.equality.signatures import block_signature, step_signature
from modelviz.passes.records import Block, Item, Step, block_of
from modelviz.passes.regroup import rebuilt
from modelviz.passes.vocabulary import has_ordered_operands, is_backward, is_call, stem

_ENTRY = re.compile(r"[\w.]+?\.\d+\.")
"""The start of a weight's name, as in `params.layers.3.`."""
_MAX_PERIOD = 600
"""The most neighbours in one copy. It bounds the search, and no block in use comes near it."""
_MAX_TRIES = 40
"""How many later likes of an item are tried as the start of a second copy."""
_LONG_FORMULA = 6
"""Two equal halves of so many steps each are no coincidence, with or without a module."""
_MANY_SIDE_BY_SIDE = 4
"""Fewer equal branches than this, such as q, k and v, each have a meaning of their own."""


class Run(Struct, frozen=True):
    start: int
    """Among the graph's items."""
    period: int
    copies: int
    carried: int
    """How many values each copy hands to the next. With none, the copies run side by side."""

    @property
    def stop(self) -> int:
        return self.start + self.period * self.copies


class _Wiring(Struct, frozen=True):
    """Where one node of a copy gets its data."""

    inside: Set[tuple[int, int]]
    carried: Set[tuple[int, int]]
    common: int
    """Sources outside the run that the copy before has too."""
    own: int
    owners: tuple[int | None, ...]
    """For each weight, the offset of its first reader; -1 if that lies before the copy; and None
    if the copy before reads it at this same place."""
    same_part: bool
    operands: tuple[tuple[str, int, int], ...]
    """Where each comes from, if their order matters."""


class Repeats:
    def __init__(self, root: Block, apart: Mapping[str, Hashable]) -> None:
        """An item in `apart` equals only those that have the same value there."""
        self.nodes: list[Step] = []
        self.spans: dict[str, range] = {}
        """By id, the numbers of the steps in each item."""
        self.signatures: dict[str, int] = {}
        """By id: equal for items with equal ops, shapes and settings. Wiring is not in it."""
        self.computations: list[int] = []
        """For each step, the same but for what is frozen."""
        self.training: list[tuple[tuple[bool, bool], ...]] = []
        """For each step, what is frozen."""
        self.apart = apart
        self._codes: dict[Hashable, int] = {}
        self._number(root)
        blocks: list[Item] = [*root.walk(), *(step for step in self.nodes if step.layer)]
        late = (item for item in blocks if is_backward(block_of(item) or item))
        self.late = {number for item in late for number in self.spans[item.id]}
        """The numbers of the steps in a backward pass."""
        self.sources: list[dict[tuple[int, int], None]] = [{} for _ in self.nodes]
        """For each step, the numbers and ports that it reads, in the order of its operands."""
        self.readers: list[list[int]] = [[] for _ in self.nodes]
        for edge in root.edges:
            source, target = self.spans[edge.source].start, self.spans[edge.target].start
            self.sources[target][source, edge.port] = None
            self.readers[source].append(target)
        self._owners: dict[str, int] = {}
        """By weight, the first step that reads it."""
        for number, step in enumerate(self.nodes):
            for name in step.weights:
                self._owners.setdefault(name, number)
        self._last_use = [max(readers, default=-1) for readers in self.readers]

    def is_saved(self, source: int, reader: int) -> bool:
        """Whether the edge between these steps leads from the forward pass to the backward."""
        return reader in self.late and source not in self.late

    def _number(self, item: Item) -> int:
        first = len(self.nodes)
        key: Hashable
        if isinstance(item, Step):
            self.nodes.append(item)
            what = step_signature(item), self.apart.get(item.id)
            self.computations.append(self._codes.setdefault(what, len(self._codes)))
            self.training.append(training_of(item))
            key = self.computations[-1], self.training[-1], "step"
        else:
            children = tuple([self._number(child) for child in item.items()])
            key = block_signature(item), *item.settings.items(), children
        key = key, self.apart.get(item.id)
        self.spans[item.id] = range(first, len(self.nodes))
        self.signatures[item.id] = self._codes.setdefault(key, len(self._codes))
        return self.signatures[item.id]

    def runs(self, items: list[Item]) -> Iterator[Run]:
        """From first to last, the run that covers most at each place."""
        signatures = [self.signatures[item.id] for item in items]
        places = defaultdict(list)
        for index, signature in enumerate(signatures):
            places[signature].append(index)

        def longest(start: int) -> Run | None:
            same = places[signatures[start]]
            later = bisect_right(same, start)
            best = None
            for period in (index - start for index in same[later : later + _MAX_TRIES]):
                if period > _MAX_PERIOD:
                    break
                if best and best.stop >= start + 2 * period and period % best.period == 0:
                    continue
                run = self._run(items, signatures, start, period)
                if run and (best is None or run.stop > best.stop):
                    best = run
            return best

        start = 0
        while start < len(items):
            best = longest(start)
            if best and best.copies == 2:  # Its second copy may be how a longer block starts.
                later = longest(start + best.period)
                best = None if later and later.copies > 2 and later.period > best.period else best
            if best:
                best = self._neatest(items, signatures, best)
                yield best
            start = best.stop if best else start + 1

    def _neatest(self, items: list[Item], signatures: list[int], run: Run) -> Run:
        """A run can often start later: where less crosses between its copies, where each has the
        weights of one entry of a list, or at a layer, best at one that does more than a norm."""

        def merit(option: Run) -> tuple[int, int, int, bool, bool]:
            first, *_ = copy = items[option.start : option.start + option.period]
            names = (name for item in copy for name in weights_of(item))
            entries = {found[0] for name in names if (found := _ENTRY.match(name))}
            is_layer = bool(_call_of(first) or first.weights)
            return (
                option.copies,
                -option.carried,
                -len(entries),
                is_layer,
                flops_of(first).known > 0,
            )

        best = run
        for shift in range(1, run.period):
            if signatures[run.stop + shift - 1 : run.stop + shift] != [
                signatures[run.start + shift - 1]
            ]:
                break
            other = self._run(items, signatures, run.start + shift, run.period)
            if other and merit(other) > merit(best):
                best = other
        return best

    def _run(self, items: list[Item], signatures: list[int], start: int, period: int) -> Run | None:
        unit = signatures[start : start + period]

        def matches(copy: int) -> bool:
            return signatures[start + copy * period : start + (copy + 1) * period] == unit

        if not matches(1):
            return None
        first = self.spans[items[start].id].start
        size = self.spans[items[start + period].id].start - first
        seen: set[object] = {
            (offset, used)
            for offset in range(size)
            for node in [self.nodes[first + offset]]
            for used in (*self.sources[first + offset], *node.weights, node.part)
        }
        wiring = self._wiring(first, size, 1, seen)
        if not wiring or not self._starts_like(first, wiring):
            return None
        taps, count = self._taps(first, size), 2
        while (
            matches(count)
            and self._taps(first + (count - 1) * size, size) == taps
            and self._wiring(first, size, count, seen) == wiring
        ):
            count += 1
        carried = {source for node in wiring for source in node.carried}
        usual = {*taps, *(offset for offset, _ in carried)}
        if carried and not {*taps} <= {*self._taps(first + (count - 1) * size, size, 1)} <= usual:
            count -= 1  # Something reads from within the last copy only, or from all but it.
        ends = [{self._last_use[first + c * size + tap] for c in range(count)} for tap in taps]
        if not carried:  # Heads or experts: only if they all end in the same place.
            users = {
                max(self._last_use[first + c * size : first + (c + 1) * size]) for c in range(count)
            }
            is_run = count >= _MANY_SIDE_BY_SIDE and len(users) == 1
        elif count == 2:  # Two of anything look like a pattern, so ask for more.
            is_skip = any(len(e) > 1 and (t, 0) in carried for t, e in zip(taps, ends, strict=True))
            is_skip = is_skip or (bool(taps) and period > 1 and len(set(unit)) == 1)
            is_run = not is_skip and all(node.same_part and not node.own for node in wiring)
            is_run = is_run and _is_pair(items[start : start + 2 * period])
        else:
            is_run = count > 2
        return Run(start, period, count, len(carried)) if is_run else None

    def _wiring(self, first: int, size: int, copy: int, seen: set[object]) -> list[_Wiring] | None:
        """None if it reads a copy other than the last, or returns to an earlier outside source."""
        start, found = first + copy * size, []
        for offset in range(size):
            inside, carried, common, own = set(), set(), 0, []
            operands = []
            for source in self.sources[start + offset]:
                number, port = source
                if start <= number < start + size:
                    inside.add((number - start, port))
                    operands.append(("inside", number - start, port))
                elif source in self.sources[start + offset - size] and not first <= number < start:
                    common += 1
                    operands.append(("common", number, port))
                elif start - size <= number < start:
                    carried.add((number - start + size, port))
                    operands.append(("carried", number - start, port))
                elif first <= number < start:
                    return None
                else:
                    own.append(source)
                    operands.append(("own", 0, 0))
            node, earlier = (self.nodes[start + offset - back] for back in (0, size))
            other = (node.weights.keys() - earlier.weights.keys()) | ({node.part} - {earlier.part})
            fresh = {(offset, used) for used in (*own, *other)}
            if not seen.isdisjoint(fresh):
                return None
            seen |= fresh
            owners = tuple(
                None if name in earlier.weights else max(self._owners[name] - start, -1)
                for name in node.weights
            )
            order = tuple(operands) if operands[1:] and has_ordered_operands(node) else ()
            found.append(
                _Wiring(inside, carried, common, len(own), owners, node.part == earlier.part, order)
            )
        return found

    def _starts_like(self, first: int, wiring: list[_Wiring]) -> bool:
        """The first copy may lack a carried value, everywhere: a state of zeros has vanished."""
        given: list[tuple[Set[tuple[int, int]], int]] = []
        for offset, expected in enumerate(wiring):
            sources = {(number - first, port) for number, port in self.sources[first + offset]}
            inside = {source for source in sources if 0 <= source[0] < len(wiring)}
            outside = len(sources) - len(inside) - expected.common - expected.own
            if inside != expected.inside or outside < 0:
                return False
            names = zip(self.nodes[first + offset].weights, expected.owners, strict=True)
            if any(o not in (None, max(self._owners[name] - first, -1)) for name, o in names):
                return False
            if not self._is_in_order(first, offset, expected):
                return False
            given.append((expected.carried, outside))
        lacking = {value for carried, outside in given if not outside for value in carried}
        return not any(outside and carried <= lacking for carried, outside in given)

    def _is_in_order(self, first: int, offset: int, expected: _Wiring) -> bool:
        """In the first copy, a carried value cannot be told from one that only it reads."""
        sources = self.sources[first + offset]
        base = {"inside": first, "common": 0}
        return len(sources) != len(expected.operands) or all(
            origin not in base or source == (base[origin] + number, port)
            for source, (origin, number, port) in zip(sources, expected.operands, strict=True)
        )

    def _taps(self, start: int, size: int, ahead: int = 2) -> list[int]:
        """The offsets of a copy's nodes that are read at least this many copies ahead."""
        return [o for o in range(size) if self._last_use[start + o] >= start + ahead * size]


def _call_of(item: Item) -> Block | None:
    block = block_of(item)
    return block if block and (is_call(block) or block.subgraphs or block.title) else None


def _is_pair(items: list[Item]) -> bool:
    """Whether two equal halves are blocks, named alike, rather than a coincidence."""
    calls = [
        call for item in items if (call := _call_of(item)) and call.kind != GraphKind.TRANSFORM
    ]
    names = [stem(call.title) for call in calls]
    half = len(calls) // 2
    is_deep = any(
        item.subgraphs or any(n.layer for n in item.nodes)
        for item in items
        if isinstance(item, Block)
    )
    is_block = half > 1 or is_deep or (bool(calls) and len(items) > _LONG_FORMULA)
    return (is_block or len(items) >= 2 * _LONG_FORMULA) and names[:half] == names[half:]


def hoist_constants(root: Block) -> Block:
    """Moves a constant that several ops read to the start of its block, out of the first copy."""
    fed = {edge.target for edge in root.edges}
    readers = Counter(edge.source for edge in root.edges)

    def hoisted(step: Step) -> Step:
        is_given = step.kind in (NodeKind.CONST, NodeKind.PARAM, NodeKind.STATE)
        is_common = is_given and readers[step.id] > 1 and step.id not in fed
        return replace(step, order=0) if is_common else step

    return rebuilt(root, lambda part: replace(part, nodes=[*map(hoisted, part.nodes)]))
