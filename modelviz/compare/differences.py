"""How an item differs from its earlier self, leaving out what only follows from other changes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from modelviz.compare.causes import named_causes, other_causes
from modelviz.compare.detail import NONE, Detail, What, differing
from modelviz.compare.matching.alignment import Alignment
from modelviz.compare.matching.traits import is_automatic
from modelviz.compare.options import other_entry, other_options
from modelviz.compare.version import Version, is_model_itself
from modelviz.ir.graph import OP_KINDS, Node, NodeKind
from modelviz.ir.measure import weights_of
from modelviz.ir.specs import NO_SPEC, Spec
from modelviz.ir.traverse import reach, successors
from modelviz.passes.equality.sameness import DIGEST, identity_at_any_size, is_constant
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.vocabulary import role_of, stem

_DIRECTIONS = "forwards", "backwards"
_FINDING = ("nonzero", "argwhere", "masked_select", "unique", "unique_consecutive")
_NAMES = (What.NAME, What.PARAMETER_NAME)
_UNSET = {"stride": "1", "dilation": "1", "groups": "1"}


def _shape_text(spec: Spec) -> str:
    return spec.removeprefix(spec.short_dtype)


_ASPECTS: dict[str, Callable[[Spec], str]] = {
    What.SHAPE: _shape_text,
    What.DTYPE: attrgetter("short_dtype"),
}


class Differences:
    """Compares an old item with the new one that the alignment pairs it with."""

    def __init__(self, alignment: Alignment) -> None:
        self._alignment, old, new = alignment, alignment.old, alignment.new
        inputs = [node for node in new.graph.nodes if node.kind == NodeKind.INPUT]
        readers = successors(new.graph.edges)
        self._live = reach((node.id for node in inputs), readers)
        self._picks = {
            step.id for step in new.nodes.values() if _is_sized_by_values(new, step, self._live)
        }
        self._sized_by_values = reach(self._picks, readers)
        """The steps whose shapes may differ between two runs of one model."""
        self._has_facts = bool(old.made_with and new.made_with)
        unpaired = [part for part in old.graph.walk() if part.id not in alignment.new_ids]
        unpaired += [part for part in new.graph.walk() if part.id not in alignment.old_ids]
        self._called_again = {part.path for part in unpaired}
        self._renumbered = {stem(part.title) for part in unpaired}
        kept = [
            (old.items[alignment.old_ids[n.id]], n) for n in inputs if n.id in alignment.old_ids
        ]
        self._everywhere = {detail.what for pair in kept for detail in output_details(*pair)}
        """Shape or dtype, if its change at the start of the model explains any later one."""
        before, after = ({s.short_dtype for s in side.weight_specs.values()} for side in (old, new))
        self._everywhere |= {What.DTYPE} if before and after and before != after else set()

    def of(self, old: Item, new: Item) -> list[Detail]:
        """Returns the differences that have a name. `differ` and `causes` deal with any others."""
        is_whole = new.id in self._alignment.whole_layers
        weights = [*_weights(*self._alignment.weights(old, new, is_whole))]
        if isinstance(new, Block) and not is_whole:  # Its own weights are those no op reads.
            counts = [detail for detail in weights if detail.what == What.PARAMETERS]
            weights = [count._replace(what="unused parameters") for count in counts] or weights
        is_same = self._is_same(old, new)
        settings = [] if weights and isinstance(new, Step) else self._part(old, new)
        settings = settings or [
            detail
            for detail in self._settings(old, new)
            if not (is_same and (isinstance(new, Step) or detail.what in ("axis", "padding")))
        ]
        sizes = [*settings, *weights]
        found = [*(d for d in _kind(old, new) if not (is_same and isinstance(new, Step))), *sizes]
        if self._has_facts and (is_whole or isinstance(new, Step)) and not any(_kind(old, new)):
            named = named_causes(self._alignment.old, _steps(old), self._alignment.new, _steps(new))
            listed = {detail.what for detail in found}
            found = [d for d in found if not (named and d.what == "causal")]
            found += [detail for detail in named if detail.what not in listed]
        if is_whole and isinstance(old, Block) and isinstance(new, Block) and old.type == new.type:
            before, after = _plain_ops(old), _plain_ops(new)
            found += differing("ops", _distinct(before - after), _distinct(after - before))
        if (is_whole or isinstance(new, Step)) and old.outputs != new.outputs:
            found += self._outputs(old, new, is_cause=bool(sizes))
        found = [*self._name(old, new), *found, *self._sharing(old, new)]
        if any(detail.what in _NAMES for detail in found) and self._reads_others(old, new):
            return [d._replace(what=What.READS) if d.what in _NAMES else d for d in found]
        return found

    def _reads_others(self, old: Item, new: Item) -> bool:
        """Whether the weights of each are in the other model too, so that none was renamed."""
        before, after = weights_of(old).keys(), weights_of(new).keys()
        is_kept = before <= self._alignment.new.weight_specs.keys()
        return bool(before) and is_kept and after <= self._alignment.old.weight_specs.keys()

    def differ(self, old: Item, new: Item) -> bool:
        """Whether two steps, or two layers that are compared whole, are other computations."""
        if not self._can_compare_digests(old, new) or _digests(old) == _digests(new):
            return False
        is_uncertain = any(step.id in self._sized_by_values for step in _steps(new))
        if not (is_uncertain and self.follows(old, new)):
            return True
        before, after = (Counter(map(identity_at_any_size, _steps(item))) for item in (old, new))
        return before != after

    def follows(self, old: Item, new: Item) -> bool:
        """Whether two items that `differ` may do so only because of other shapes or dtypes."""
        alignment = self._alignment
        if self._everywhere or old.outputs != new.outputs:
            return True
        before, after = (
            sorted([*version.given(item), *map(version.weight_specs.__getitem__, weights_of(item))])
            for version, item in ((alignment.old, old), (alignment.new, new))
        )
        return before != after

    def causes(self, old: Item, new: Item) -> list[Detail]:
        """Why two items `differ`, as far as their traced ops tell."""
        return other_causes(*self._ops_behind(old, new))

    def options(self, old: Item, new: Item) -> list[Detail]:
        """Those differences of two items that cannot follow from other shapes or dtypes."""
        return other_options(*self._ops_behind(old, new))

    def _ops_behind(self, old: Item, new: Item) -> Iterator[list[Node]]:
        yield self._alignment.old.ops_behind(_steps(old))
        yield self._alignment.new.ops_behind(_steps(new))

    def _is_same(self, old: Item, new: Item) -> bool:
        return self._can_compare_digests(old, new) and _digests(old) == _digests(new)

    def _can_compare_digests(self, old: Item, new: Item) -> bool:
        """Whether digests can be compared. Another JAX may build a function from other ops."""
        if not self._has_facts or not (
            isinstance(new, Step) or new.id in self._alignment.whole_layers
        ):
            return False
        return self._alignment.old.made_with == self._alignment.new.made_with or all(
            sum(bool(op.call) for op in ops) < 2 for ops in self._ops_behind(old, new)
        )

    def _name(self, old: Item, new: Item) -> Iterator[Detail]:
        if old.title == new.title or is_model_itself(new):
            return
        if isinstance(old, Block) and isinstance(new, Block):
            is_shift = stem(old.title) == stem(new.title) and stem(new.title) in self._renumbered
            if not is_shift and not all(is_automatic(g.title, g.type) for g in (old, new)):
                yield Detail(What.NAME, old.title, new.title)
        elif new.kind in (NodeKind.INPUT, NodeKind.OUTPUT):
            yield Detail(What.NAME, old.title, new.title)

    def _settings(self, old: Item, new: Item) -> Iterator[Detail]:
        before, after = self._alignment.old.settings(old), self._alignment.new.settings(new)
        if before == after or is_model_itself(new) or any(_kind(old, new)):
            return
        for name in before | after:
            what = "constant" if name in ("left", "right") else name
            if what == "constant":  # A constant is rounded to the dtype that it is used in.
                follows = _distinct(spec.short_dtype for spec in old.outputs) != _distinct(
                    spec.short_dtype for spec in new.outputs
                )
            elif what in ("axis", "permutation") and isinstance(new, Step):
                is_lowering = name not in before or name not in after
                follows = is_lowering or self._inputs_differ(old, new, lambda s: len(s.shape))
            else:
                follows = False
            if not follows:
                sides = (side.get(name, _UNSET.get(name, "")) for side in (before, after))
                yield from differing(what, *(text.removesuffix(".0") for text in sides))

    def _part(self, old: Item, new: Item) -> list[Detail]:
        """Returns the change in what a slice takes, unless it follows from the sliced shape."""
        if not (isinstance(old, Step) and isinstance(new, Step)):
            return []
        if not (old.part and new.part) and not self._is_same(old, new):
            return []
        if not self._inputs_differ(old, new, attrgetter("shape")):
            return differing("part", old.part, new.part)
        given = [*self._alignment.old.given(old), *self._alignment.new.given(new)]
        return other_entry(old.part, new.part, *given) if len(given) == 2 else []

    def _outputs(self, old: Item, new: Item, is_cause: bool) -> Iterator[Detail]:
        """Yields other shapes and dtypes, but only where they start, and at inputs and outputs."""
        for detail in output_details(old, new):
            may_start = (is_cause or new.id in self._live) and detail.what not in self._everywhere
            may_start &= is_cause or detail.what != What.SHAPE or new.id not in self._picks
            starts = may_start and not self._inputs_differ(old, new, _ASPECTS[detail.what])
            if (
                starts
                or new.kind in (NodeKind.INPUT, NodeKind.OUTPUT)
                or (is_cause and detail.what == What.SHAPE)
            ):
                yield detail

    def _sharing(self, old: Item, new: Item) -> Iterator[Detail]:
        is_recounted = isinstance(new, Block) and new.path in self._called_again
        if old.sharing != new.sharing and not is_recounted:
            words = (item.sharing or "" for item in (old, new))
            yield from differing(What.SHARING, *words)

    def _inputs_differ(self, old: Item, new: Item, aspect: Callable[[Spec], object]) -> bool:
        before, after = self._alignment.old.given(old), self._alignment.new.given(new)
        return set(map(aspect, before)) != set(map(aspect, after))


def output_details(old: Item, new: Item) -> Iterator[Detail]:
    """Yields any difference in the shape or dtype of two items' results, whatever its cause."""
    for what, text in _ASPECTS.items():
        yield from differing(what, *(_distinct(map(text, item.outputs)) for item in (old, new)))


def _is_sized_by_values(version: Version, step: Step, live: set[str]) -> bool:
    """`live` has the steps that depend on an input. A fixed mask takes as much in every run."""
    edges = (edge for edge in version.entering[step.id] if edge.source in live)
    given = [version.nodes[edge.source].output(edge.port) for edge in edges]
    if step.title in ("where", "index"):
        is_by_mask = any(spec.dtype == "bool" for spec in given)
        return is_by_mask and (step.title == "index" or step.output().dtype == "int64")
    return bool(given) and step.title in _FINDING


def _steps(item: Item) -> list[Step]:
    return [item] if isinstance(item, Step) else item.nodes


def _digests(item: Item) -> list[str]:
    return sorted(step.facts[DIGEST] for step in _steps(item) if not is_constant(step))


def _kind(old: Item, new: Item) -> Iterator[Detail]:
    if isinstance(old, Block) and isinstance(new, Block):
        if not is_model_itself(new):
            yield from differing("class", old.type, new.type)
            yield from differing("method", old.method, new.method)
        yield from differing(What.ROUNDS, str(old.repeat), str(new.repeat))
        yield from differing(
            What.DIRECTION, *(_DIRECTIONS[scan.runs_backwards] for scan in (old, new))
        )
    elif isinstance(old, Step) and isinstance(new, Step):
        if new.kind in (*OP_KINDS, NodeKind.CONST) and old.title != new.title:
            is_activation = role_of(old.title) == role_of(new.title) == "activation"
            yield Detail("activation" if is_activation else "op", old.title, new.title)
        if bool(old.error) != bool(new.error):
            yield Detail("error", old.error or NONE, new.error or NONE)


def _weights(old: dict[str, Spec], new: dict[str, Spec]) -> Iterator[Detail]:
    """Compares weights: their count, the largest that was resized, and those added or removed."""
    if old == new:
        return
    if sorted(old.values()) == sorted(new.values()) and old.keys() != new.keys():
        names = [
            _distinct(map(stem, sorted(a.keys() - b.keys()))) for a, b in ((old, new), (new, old))
        ]
        yield from differing(What.PARAMETER_NAME, *names)
        return
    yield from differing(
        What.PARAMETERS, *(f"{sum(spec.size for spec in s.values()):,}" for s in (old, new))
    )
    resized = [n for n in new if n in old and _shape_text(old[n]) != _shape_text(new[n])]
    largest = max(resized, key=lambda name: new[name].size, default=None)
    for name in old | new:
        if name == largest or name not in old or name not in new:
            yield from differing(
                name, *(_shape_text(side.get(name, NO_SPEC)) for side in (old, new))
            )
    if old and new:
        dtypes = (
            _distinct(sorted(spec.short_dtype for spec in side.values())) for side in (old, new)
        )
        yield from differing("parameter dtype", *dtypes)


def _distinct(texts: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(texts))


def _plain_ops(layer: Block) -> Counter[str]:
    return Counter(n.title for n in layer.nodes if n.kind in OP_KINDS and not n.weights)
