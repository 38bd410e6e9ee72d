"""Finds what depends on each named dimension by tracing the model again with other sizes.

A size does not identify an axis: at 128 tokens, a head may be 128 wide too. So there is one more
trace for each name, in which that size alone differs, and a last one in which all do. The former
suggest a formula for each axis, and the last one tests it. An odd fraction must also hold at a much
greater size. This works in any framework.
"""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from modelviz.capture.dimensions.formulas import Sizes, formula, is_doubtful
from modelviz.capture.dimensions.pairing import Item, Place, counterparts
from modelviz.capture.objects.nests import Nests
from modelviz.capture.request import ModelFailure, Request, add_remark
from modelviz.errors import ModelvizError
from modelviz.ir.graph import Graph
from modelviz.ir.specs import Spec

_STRIDE = 64
"""A multiple of the total stride of nearly any convolutional network."""
_FAR = 16
"""So many times a size shows what a stride has rounded off, and windows still divide it."""
_inputs = Nests(lambda value: isinstance(value, Spec))


class _Retrace(NamedTuple):
    sizes: Sizes
    shapes: dict[Place, tuple[int, ...]]
    """By place in the first trace: the shape that this trace has there."""
    is_whole: bool
    """False if the model failed, so that only the shapes before the failure are there."""


def with_named_dimensions(request: Request, capture: Callable[[Request], Graph]) -> Graph:
    """Returns `capture(request)`, with the names of its inputs' axes in all that they decide."""
    sizes = _named_sizes(request)
    graph = capture(request)
    if not sizes:
        return graph

    def first_that_runs(attempts: Iterable[Sizes]) -> _Retrace:
        for changes in attempts:
            tried = sizes | changes
            try:
                with warnings.catch_warnings(action="ignore"):
                    again = capture(_resized(request, tried))
                return _Retrace(tried, counterparts(graph, again), True)
            except ModelFailure as failure:
                partial = failure.graph
            except ModelvizError:
                partial = Graph("")
        return _Retrace(tried, counterparts(graph, partial), False)

    single = {n: first_that_runs({n: size} for size in _other_sizes(sizes[n])) for n in sizes}
    rest = {n: _other_sizes(sizes[n], p.sizes[n]) for n, p in single.items() if p.is_whole}
    rows = range(max(map(len, rest.values()), default=0))
    attempts = [{n: left[row % len(left)] for n, left in rest.items() if left} for row in rows]
    joint = first_that_runs(attempts) if attempts else _Retrace(sizes, {}, False)
    free = {name: single.pop(name) for name in rest if joint.is_whole}
    namer = _Namer(sizes, free, [joint], single)
    if doubtful := namer.doubtful(graph):
        far = first_that_runs([{name: sizes[name] * _FAR for name in doubtful}])
        namer = _Namer(sizes, free, [joint, far], single)
    _rewrite(graph, namer.named)
    graph.dimensions = sizes
    if single:
        add_remark(
            graph,
            f"The model fails with another {' or '.join(single)}, so later shapes show its number. "
            "If several inputs have that axis, name it in each.",
        )
    return graph


def _named_sizes(request: Request) -> Sizes:
    sizes: Sizes = {}
    for _, spec in _inputs.arrays((request.args, request.kwargs)):
        for name, size in zip(spec.axes, spec.shape, strict=False):
            if name.isidentifier() and sizes.setdefault(name, size) != size:
                raise ModelvizError(
                    f"The inputs have both {name}={sizes[name]} and {name}={size}. "
                    "Give them one size, or two names."
                )
    return sizes


def _other_sizes(size: int, tried: int = 0) -> list[int]:
    """Sizes to try, best first, other than one that is `tried` already.

    A multiple suits windows and heads, a step of `_STRIDE` leaves the remainders of strides as they
    are, and a smaller size suits a model that is at its longest.
    """
    times = 2 if tried else 1
    larger = [] if 0 < tried < size else [(times + 1) * (size or 1), size + times * _STRIDE]
    halves = [size // parts for parts in (2, 4) if size % parts == 0]
    sizes = [*larger, *halves, size - 1, size - 2, *[size + 1] * bool(larger)]
    return [other for other in dict.fromkeys(sizes) if other > 1 and other not in (size, tried)]


def _resized(request: Request, sizes: Sizes) -> Request:
    given = request.args, request.kwargs
    specs = [
        Spec([sizes.get(axis, axis) for axis in spec.axes], spec.dtype)
        if sizes.keys() & spec.axes
        else spec
        for _, spec in _inputs.arrays(given)
    ]
    args, kwargs = _inputs.replace(given, specs)
    return replace(request, args=args, kwargs=kwargs, is_trial=True, readings=None)


class _Namer:
    """`free` has the retrace of each dimension that the model lets change, and `fixed` the rest."""

    def __init__(
        self,
        sizes: Sizes,
        free: dict[str, _Retrace],
        tests: list[_Retrace],
        fixed: dict[str, _Retrace],
    ) -> None:
        self._sizes, self._free, self._tests, self._fixed = sizes, free, tests, fixed
        self._text = cache(self._axis_text)

    def named(self, place: Place, spec: Spec) -> Spec:
        """A spec for which a retrace has no counterpart keeps its numbers."""
        if len(spec.shape) != len(spec.axes):
            return spec
        joint, *far = self._tests
        traces = *self._free.values(), joint, *(p for p in far if place in p.shapes)
        shapes: list[Any] = [p.shapes.get(place) for p in traces]
        axes = list(
            map(str, spec.shape) if None in shapes else map(self._text, spec.shape, *shapes)
        )
        for name, retrace in self._fixed.items():
            for axis, size in enumerate(retrace.shapes.get(place, ())):
                if (spec.shape[axis], size) == (self._sizes[name], retrace.sizes[name]):
                    axes[axis] = name
        return spec.with_axes(axes)

    def doubtful(self, graph: Graph) -> set[str]:
        """The names in the formulas that need another test."""
        axes = {axis for place, spec in _specs(graph) for axis in self.named(place, spec).axes}
        words = (re.findall(r"\w+", axis) for axis in axes if is_doubtful(axis))
        return {word for own in words for word in own if word in self._free}

    def _axis_text(self, size: int, *others: int) -> str:
        changed = {name: retrace.sizes[name] for name, retrace in self._free.items()}
        seen = dict(zip(changed, others, strict=False))
        tests = [(p.sizes, n) for p, n in zip(self._tests, others[len(seen) :], strict=False)]
        return formula(self._sizes, size, changed, seen, tests) or str(size)


def _specs(graph: Graph) -> Iterator[tuple[Place, Spec]]:
    for node in graph.all_nodes():
        yield from (((node.id, port), spec) for port, spec in enumerate(node.outputs))


def _rewrite(graph: Graph, named: Callable[[Place, Spec], Spec]) -> None:
    for part in graph.walk():
        part.inputs = {name: named((part.id, name), spec) for name, spec in part.inputs.items()}
        items: list[Item] = [part, *part.nodes]
        for item in items:
            item.outputs = tuple(named((item.id, n), spec) for n, spec in enumerate(item.outputs))
