"""The one definition of "the same computation", for folding, panels and diff alike.

A step hides much: the ops of a library function, the casts and slices on the way to it, and all
that was computed from constants alone for it. `add_digests` writes each step as a
formula over its operands, with all of that in it, and keeps a digest of the formula:

    scores.masked_fill(i - j > 4, -1e9)         masked_fill(_, gt(sub(arange, arange), 4), -1e9)
    x @ w.T                                     matmul(_, transpose(weight))

An operand (`_`) is known by its shape alone, so copies of a block have equal digests; which steps
are wired to which is for the caller to compare. Learned values and running statistics are in no
formula. The positions that slices take go to `part`, since they may move from copy to copy.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache, cached_property, lru_cache
from hashlib import blake2b
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from modelviz.ir.facts import FROZEN, NO_GRAD, PART, SAVED, STORED, VALUE, results_of
from modelviz.ir.graph import END_KINDS, Edge, Graph, Node, NodeKind
from modelviz.ir.measure import frozen_weights
from modelviz.ir.specs import Spec
from modelviz.ir.traverse import of_kind, predecessors, reach
from modelviz.passes.equality.numbers import numbers_in
from modelviz.passes.equality.spellings import Facts, number_from, one_form, turn_of
from modelviz.passes.records import Block, Number, Step
from modelviz.passes.simplifying.drop_statistics import without_statistics
from modelviz.passes.vocabulary import PLUMBING, RESHAPES, has_ordered_operands

_OF_TRAINING = frozenset({NO_GRAD, SAVED, STORED})
DIGEST = "digest"
"""The fact that `add_digests` gives each step."""

_FILLS = {"zeros": "0", "ones": "1", "empty": "0", "full": None, "broadcast_in_dim": None}
_BROADCASTS = frozenset({"broadcast_in_dim", "expand", "expand_as", "broadcast_to"})
_KEEPS_VALUES = PLUMBING | {"reshape", "view", "view_as", "reshape_as", "flatten", "unflatten"}
_COMPUTED = (NodeKind.OP, NodeKind.RANDOM, NodeKind.OUTPUT)
_ARITHMETIC = ("add", "sub", "mul", "div")
_INDEXED = ("dynamic_slice", "dynamic_update_slice", "gather", "scatter")
_TAKE_MASKS = ("scaled_dot_product_attention", "multi_head_attention_forward", "getitem", "setitem")
"""These do something else with truth values than with the same zeros and ones as numbers."""
_MOST_AXES = 6
"""A constant index with no more numbers than this is one position, and not a table."""


def identity(step: Step) -> Hashable:
    """Equal for steps that compute the same from their operands, whatever their names."""
    if step.kind in END_KINDS:
        return step.id
    what: Hashable = step.facts.get(DIGEST)
    if DIGEST not in step.facts:  # A traced node, in a view of every op.
        name = step.title if step.kind in (NodeKind.OP, NodeKind.RANDOM) else ""
        facts = (fact for fact in step.facts.items() if fact[0] != "part")
        what = name, *step.settings.items(), *facts
    return step.kind, what, step.outputs, step.flops, step.error, *step.weights.values()


def training_of(step: Step) -> tuple[tuple[bool, bool], ...]:
    """For each of its weights, whether it is declared frozen, and whether gradients are off."""
    if not step.weights:
        return ()
    return tuple(
        [
            (flag == "yes", NO_GRAD in part.facts)
            for part in (step.layer.all_nodes() if step.layer else [step])
            for flag in (part.facts[FROZEN].split(",") if FROZEN in part.facts else part.weights)
        ]
    )


def identity_at_any_size(step: Step) -> Hashable:
    """The same for an op whose sizes depend on the data. It lacks the digest, which has sizes."""
    facts = (fact for fact in step.facts.items() if fact[0] not in (DIGEST, PART))
    dtypes = (spec.dtype for spec in step.outputs)
    return step.title, step.numbers, *step.settings.items(), *facts, *dtypes, *step.weights.values()


def add_digests(simple: Block, traced: Graph) -> Block:
    """Gives each step, in place, the digest of its formula, and says which have frozen weights."""
    formulas = _Formulas(simple, traced)
    frozen = frozen_weights(traced)
    for step in simple.all_nodes():
        digest, part = formulas.of_step(step)
        facts = step.facts | {DIGEST: digest}
        facts.pop(STORED, None)
        if not step.weights:  # Whether gradients were on only matters to a weight.
            facts.pop(NO_GRAD, None)
        if frozen and not frozen.isdisjoint(step.weights):
            facts[FROZEN] = ",".join("yes" if name in frozen else "no" for name in step.weights)
        step.facts, step.part, step.numbers = facts, part, tuple(formulas.numbers.get(step.id, ()))
        step.turns = formulas.turns_in(step) if step.title in RESHAPES else ()
    return simple


def _of_values(facts: Facts) -> Facts:
    """The facts that decide an op's result, without those that only concern training."""
    if _OF_TRAINING.isdisjoint(facts):
        return facts
    return {name: text for name, text in facts.items() if name not in _OF_TRAINING}


def is_constant(step: Step) -> bool:
    """Whether it is a constant or a fixed buffer, and so is in the digests of its readers."""
    return step.kind == NodeKind.CONST or (step.kind == NodeKind.STATE and VALUE in step.facts)


def hidden_writes(simple: Block, traced: Graph) -> dict[str, list[str]]:
    """By step: the updates of state, such as a running mean, that follow it and are not drawn.

    An optimizer's updates are left out, since a diff compares those by its settings.
    """
    states = {node.id for node in of_kind(traced.all_nodes(), NodeKind.STATE)}
    edges = traced.all_edges() if states and traced.made_with else ()
    if not (writes := dict.fromkeys(edge.target for edge in edges if edge.target in states)):
        return {}
    nodes, found = {node.id: node for node in traced.all_nodes()}, defaultdict(list)
    steps = {name: step for step in simple.all_nodes() for name in step.covers}
    hidden = predecessors(edge for edge in traced.all_edges() if edge.target not in steps)
    for name in writes:
        behind = reach([name], hidden)
        shown = [steps[n] for n in behind & steps.keys() if steps[n].kind == NodeKind.OP]
        if shown and not any("optimizer" in nodes[other].facts for other in behind):
            found[max(shown, key=attrgetter("order")).id].append(name)
    return found


def digest(*parts: object) -> str:
    """A short text that differs wherever the parts do."""
    return blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def repeated_operands(origins: Sequence[Hashable]) -> list[str]:
    """Tells `f(a, a, b)` from `f(a, b, a)`, as edges cannot. Empty where they tell all."""
    if not 1 < len(set(origins)) < len(origins):
        return []
    numbers = {origin: str(number) for number, origin in enumerate(dict.fromkeys(origins))}
    return [numbers[origin] for origin in origins]


Start = tuple[int, tuple[int, ...]]
"""When the latest shown value behind an operand was made, and its shape."""


def in_one_order(texts: list[str], starts: Sequence[Start | None]) -> list[str]:
    """The operands of a sum or a product, in an order that does not depend on how it is written.

    Values of one shape go by age, or else `a.T * b` could not be told from `a * b.T`.
    """
    known = [start for start in starts if start]
    if len(known) == len(texts) == 2 and known[0][1] == known[1][1]:
        return [text for _, text in sorted(zip(known, texts, strict=True))]
    return sorted(texts)


class _Formula(Struct, frozen=True):
    text: str = ""
    """Empty for a mere operand."""
    is_constant: bool = False
    origin: tuple[str, int] | None = None
    """The node and port whose values it has, unless it is a constant."""
    dtype: str = ""
    """The least exact one that those values have been in."""
    part: str = ""
    start: Start | None = None


_IS_CONSTANT, _PART, _START = map(attrgetter, ("is_constant", "part", "start"))


class _Formulas:
    """The formula of each traced node, as far back as the start of its step."""

    def __init__(self, simple: Block, traced: Graph) -> None:
        self._has_facts = bool(traced.made_with)
        self._nodes = {n.id: n for n in sorted(traced.all_nodes(), key=attrgetter("order"))}
        self._ranks = {name: rank for rank, name in enumerate(self._nodes)}
        self._steps = {name: step.id for step in simple.all_nodes() for name in step.covers}
        self._into: dict[str, list[Edge]] = defaultdict(list)
        for edge in sorted(without_statistics(traced), key=attrgetter("operand")):
            self._into[edge.target].append(edge)
        for name in [
            name for step in simple.all_nodes() if step.covers[1:] for name in step.covers
        ]:
            self._adopt_plumbing(name)
        self._found: dict[str, _Formula] = {}
        self._reads: dict[str, list[_Formula]] = defaultdict(list)
        """By step: what its ops read from outside it."""
        self._results: dict[str, dict[tuple[str, int], None]] = defaultdict(dict)
        """By step: what others read of it, in the order in which they first do."""
        self.numbers: dict[str, list[Number]] = defaultdict(list)
        """By step: those that its ops apply to varying floats."""
        self._read_within: set[str] = set()
        self._writes = hidden_writes(simple, traced)
        for node in self._nodes.values():
            self._found[node.id] = self._of_node(node)

    def of_step(self, step: Step) -> tuple[str, str]:
        """Returns its digest, and the parts that it and the hidden ops before it take."""
        texts = sorted([self._found[n].text for n in step.covers if n not in self._read_within])
        if len(step.covers) > 1 and len(step.outputs) > 1:
            texts += [f"{self._found[name].text}:{port}" for name, port in self._results[step.id]]
        if writes := self._writes.get(step.id):
            texts += sorted(self._found[name].text for name in writes)
        reads = self._reads[step.id]
        if len(reads) > 2:
            texts += repeated_operands([read.origin for read in reads if read.origin])
        own = [self._nodes[name].facts.get(PART, "") for name in step.covers]
        parts = dict.fromkeys([step.part, *own, *map(_PART, reads)])
        return _step_digest((*texts,), results_of(step)), "".join(parts)

    def _adopt_plumbing(self, op: str) -> None:
        """Counts for an op's step the hidden ops that lie between it and another of that step."""
        chain, edges = [], self._into[op]
        while len(edges) == 1 and edges[0].source not in self._steps and not edges[0].loop:
            chain.append(edges[0].source)
            edges = self._into[chain[-1]]
        if chain and len(edges) == 1 and self._steps.get(edges[0].source) == self._steps[op]:
            self._steps.update(dict.fromkeys(chain, self._steps[op]))

    def _of_node(self, node: Node) -> _Formula:
        spec, edges = node.output(), self._into[node.id]
        operands = [*map(self._operand, edges)]
        if spec.dtype == "key":  # Which random key an op gets is no part of a model.
            return _Formula()
        if node.title == "carry" and operands and not operands[0].is_constant:
            start = node.facts.get("operand 0")  # A number, which has no edge.
            return replace(operands[0], text=f"from {start}") if start else operands[0]
        if not edges and node.kind not in _COMPUTED:
            if value := node.facts.get(VALUE):
                return _Formula(value, True, dtype=spec.dtype)
            text = "weight" if node.kind == NodeKind.PARAM else ""
            return _Formula(text, False, (node.id, 0), spec.dtype)
        facts = node.facts and _of_values(node.facts)
        facts = facts if self._has_facts else node.settings | node.facts
        if not edges and (fill := _fill(node, facts)):
            return _Formula(fill, True, dtype=spec.dtype)
        given = [self._nodes[edge.source].output(edge.port) for edge in edges]
        if not edges or any(map(_IS_CONSTANT, operands)):
            numbers = {
                edge.operand: operand.text
                for edge, operand, spec in zip(edges, operands, given, strict=True)
                if operand.is_constant and not spec.shape and _is_number(operand.text)
            }
            if len(numbers) == len(edges) and (number := number_from(node, facts, numbers)):
                return _Formula(number, True, dtype=spec.dtype)
            if len(numbers) == 1 and len(edges) == 2 and node.title in _ARITHMETIC:
                [(side, number)] = numbers.items()  # It counts as if it were written out.
                facts = facts | {"right" if side else "left": number}
                del operands[bool(side)], given[bool(side)]
        if len(given) == 1 and self._keeps_values(node, facts, given[0], operands[0]):
            return _cast(operands[0], spec.dtype)
        return self._of_op(node, spec, dict(facts), operands, given)

    def turns_in(self, step: Step) -> tuple[str, ...]:
        return tuple([turn for name in step.covers if (turn := turn_of(self._nodes[name]))])

    def _of_op(
        self, op: Node, spec: Spec, facts: Facts, operands: list[_Formula], given: list[Spec]
    ) -> _Formula:
        is_fixed = all(map(_IS_CONSTANT, operands)) and op.kind == NodeKind.OP
        texts = [
            operand.text + _form_text(form, operand.dtype, operand.is_constant, spec.dtype)
            for operand, form in zip(operands, given, strict=True)
        ]
        if op.title in _TAKE_MASKS:
            texts = [t + "?" * (form.dtype == "bool") for t, form in zip(texts, given, strict=True)]
        part = op.part + facts.pop("part", "")
        if not is_fixed and self._has_facts and op.title.startswith(_INDEXED):
            part += self._take_position(op, facts, operands, given, texts)
        if mask := facts.pop("mask", ""):  # Its name says all, however it was made.
            squares = (i for i, s in enumerate(given) if operands[i].is_constant and _is_square(s))
            place = next(squares, len(texts))
            texts[place : place + 1] = [mask]
        is_twice = len(texts) == 2 and texts[0] == texts[1]
        is_twice = is_twice and operands[0].origin == operands[1].origin
        starts = [*filter(None, map(_START, operands))]
        form = op.title, op.kind, op.outputs, results_of(op), op.call, op.part
        text, numbers = _written(
            form, (*facts.items(),), (*texts,), is_twice, _by_age(starts), is_fixed and part
        )
        if is_fixed:
            return _Formula(text, True, dtype=spec.dtype)
        if numbers and op.id in self._steps and self._may_have_numbers(op, given):
            self.numbers[self._steps[op.id]] += numbers
        part = "".join(map(_PART, operands)) + part
        start = max(starts) if starts else None
        return _Formula(text, False, (op.id, 0), spec.dtype, part, start)

    def _may_have_numbers(self, op: Node, given: list[Spec]) -> bool:
        """What is done to integers is about positions, and a mean divides its sum by a size."""
        if all(spec.is_discrete for spec in given):
            return False
        if op.title != "div":
            return True
        source = self._nodes[self._into[op.id][0].source]
        if source.title in _KEEPS_VALUES | _BROADCASTS and self._into[source.id]:
            source = self._nodes[self._into[source.id][0].source]
        return source.title not in ("sum", "reduce_sum")

    def _take_position(
        self, op: Node, facts: Facts, operands: list[_Formula], given: list[Spec], texts: list[str]
    ) -> str:
        """Moves the constant indices of a read or a write out of its facts and operands."""
        first = 2 if op.title == "dynamic_update_slice" else 1
        last = None if op.title.startswith("dynamic") else 2
        names = [f"operand {i}" for i in range(len(facts) + len(operands))[first:last]]
        fixed = [name for name in names if name in facts]
        found = [facts.pop(name) for name in fixed]
        facts |= {"fixed axes": ",".join(fixed)} if fixed else {}
        for i, (operand, spec) in enumerate(zip(operands, given, strict=True)):
            if i and operand.is_constant and spec.is_discrete and spec.size <= _MOST_AXES:
                found.append(operand.text)
                texts[i] = "position"
        part = f"[{','.join(found)}]" if found else ""
        if op.id in self._steps:
            self._reads[self._steps[op.id]].append(_Formula(part=part))
        return part

    def _operand(self, edge: Edge) -> _Formula:
        source, step = self._steps.get(edge.source), self._steps.get(edge.target)
        formula = self._found.get(edge.source)
        if formula and source and source == step and not edge.loop:
            self._read_within.add(edge.source)
            return _at_port(formula, edge.port) if edge.port else formula
        node = self._nodes[edge.source]
        if source:
            self._results[source][edge.source, edge.port] = None
        if not formula or edge.loop or (source and not formula.is_constant):
            spec, origin = node.output(edge.port), (edge.source, edge.port)
            formula = _Formula(
                origin=origin, dtype=spec.dtype, start=(self._ranks[node.id], spec.shape)
            )
        elif (
            formula.text == "0" and (_site(self._nodes[edge.target]), edge.operand) in self._starts
        ):
            formula = _Formula(dtype=formula.dtype)
        else:
            formula = _at_port(formula, edge.port)
        if step:
            self._reads[step].append(formula)
        return formula

    @cached_property
    def _starts(self) -> set[Hashable]:
        """The lines and operands where zeros stand for what an earlier round would have given.

        They are those of ops that also run, at another time, on nothing but varying values.
        """
        varying: set[str] = set()
        found: set[Hashable] = set()
        for node in self._nodes.values():
            edges = self._into[node.id]
            given = [edge.source in varying for edge in edges]
            if any(given) or node.kind in (NodeKind.INPUT, NodeKind.PARAM, NodeKind.RANDOM):
                varying.add(node.id)
                if len(edges) > 1 and all(given):
                    found.update((_site(node), edge.operand) for edge in edges)
                elif len(edges) == 1:
                    found.add((_site(node), edges[0].operand))
        return found

    def _keeps_values(self, op: Node, facts: Facts, given: Spec, operand: _Formula) -> bool:
        """Whether its result follows from its operand and from its own shape and dtype."""
        if op.title in _BROADCASTS and op.output().size != given.size:
            shape, before = op.output().shape, _shape(given)
            is_leading = not facts and shape[len(shape) - len(before) :] == before
            return is_leading or (operand.is_constant and _is_number(operand.text))
        if op.title in _KEEPS_VALUES or op.kind == NodeKind.STATE:
            return not (self._has_facts and facts) and op.kind != NodeKind.OUTPUT
        is_hidden = op.id not in self._steps and not facts and not op.part
        return is_hidden and (op.title in ("getitem", "slice") or "dropout" in op.title)


@lru_cache(maxsize=4096)
def _written(
    form: tuple[str, NodeKind, tuple[Spec, ...], tuple[Spec, ...], str, str],
    given_facts: tuple[tuple[str, str], ...],
    operands: tuple[str, ...],
    is_twice: bool,
    starts: tuple[Start, ...],
    part: str | bool,
) -> tuple[str, tuple[Number, ...]]:
    """The digest of an op on these operands, and its numbers. The copies of a block share them."""
    title, kind, outputs, results, call, own_part = form
    op, texts = Node("", title, kind, outputs, call=call, part=own_part), [*operands]
    name, facts = one_form(op, dict(given_facts), is_twice)
    if name == "pow" and title == "mul":
        del texts[1]
    elif name == "add" and len(texts) == 1 and not facts:  # A sum that starts from zero.
        texts.append(_form_text(op.output(), op.output().dtype, False, op.output().dtype))
    if not has_ordered_operands(op):
        if alpha := facts.get("alpha"):  # It scales the later operands.
            texts[1:] = [text + alpha for text in texts[1:]]
        texts = in_one_order(texts, starts)
    what = kind if kind in (NodeKind.OUTPUT, NodeKind.STATE) else name
    return digest(what, sorted(facts.items()), texts, results, part), (*numbers_in(name, facts),)


@lru_cache(maxsize=4096)
def _step_digest(texts: tuple[str, ...], results: tuple[Spec, ...]) -> str:
    return digest([*texts], sorted(results))


def _by_age(starts: list[Start]) -> tuple[Start, ...]:
    """All that `in_one_order` needs of them, which is the same in every copy of a block."""
    if len(starts) != 2:
        return ()
    (first, first_shape), (second, second_shape) = starts
    return (first > second, first_shape), (second > first, second_shape)


def _cast(operand: _Formula, dtype: str) -> _Formula:
    """A table of floats that is rounded is another table."""
    if dtype == operand.dtype or (least := min(operand.dtype, dtype, key=_exactness)) != dtype:
        return operand
    is_table = operand.is_constant and not _is_number(operand.text)
    if is_table and "float" in operand.dtype:
        return replace(operand, text=digest(operand.text, least), dtype=least)
    return replace(operand, dtype=least)


@lru_cache(maxsize=4096)
def _form_text(given: Spec, dtype: str, is_constant: bool, result_dtype: str) -> str:
    is_rounded = _exactness(dtype) < _exactness(result_dtype) and not is_constant
    return f"{_shape(given)}{dtype * is_rounded}"


def _at_port(formula: _Formula, port: int) -> _Formula:
    if not port:
        return formula
    origin = formula.origin and (formula.origin[0], port)
    return replace(formula, text=f"{formula.text}:{port}", origin=origin)


def _fill(op: Node, facts: Facts) -> str | None:
    """The number that an op such as `zeros_like` or `full` fills an array with."""
    name = op.title.removeprefix("new_").removesuffix("_like")
    return _FILLS[name] or ",".join(facts.values()) if name in _FILLS else None


def _site(op: Node) -> Hashable:
    return op.source, op.call, op.title


@lru_cache(maxsize=4096)
def _shape(spec: Spec) -> tuple[int, ...]:
    """Without leading axes of size 1, which broadcasting would add anyway."""
    shape = spec.shape
    while shape[:1] == (1,):
        shape = shape[1:]
    return shape


def _is_square(spec: Spec) -> bool:
    return len(spec.shape) > 1 and spec.shape[-1] == spec.shape[-2]


def _is_number(text: str) -> bool:
    """Whether a constant is one number throughout. Any other is a digest, of 16 characters."""
    return len(text.partition(":")[0]) != 16 or "." in text


@cache
def _exactness(dtype: str) -> tuple[bool, int]:
    """Sorts dtypes: truth values, then integers, then floats, each by their size."""
    spec = Spec((8,), dtype)
    return not spec.is_discrete, 0 if dtype == "bool" else spec.nbytes
