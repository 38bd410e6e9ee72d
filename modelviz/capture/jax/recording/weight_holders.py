"""The live models, and other holders of weights, that a function closes over or is given."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import jax

from modelviz.capture import adapters
from modelviz.capture.adapters.protocol import Split, Variable
from modelviz.capture.jax import versions
from modelviz.capture.jax.arrays import nests, spec_of
from modelviz.capture.objects.closures import Swapper
from modelviz.capture.parameter_names import parameters_in
from modelviz.ir.graph import NodeKind


@dataclass(frozen=True)
class _Slot:
    key: int

    def __call__(self) -> None:
        """A slot may stand where only a callable can, as in a `partial`."""


class WeightHolders:
    """Takes apart what the named values hold. A lone model has the path "", others their name."""

    def __init__(self, named: Iterable[tuple[str, Any]]) -> None:
        self._swapped = Swapper(nests.open_other).swapped
        self._adapters = adapters.on_jax()
        self._found: dict[int, tuple[Any, str, Any]] = {}
        self.closed_over: list[tuple[str, Any]] = []
        """The arrays outside any holder that the first value reaches, with their names."""
        for position, (name, value) in enumerate(named):
            self._is_first = position == 0
            self._swapped(value, name, self._note)
        models = [key for key, (value, *_) in self._found.items() if adapters.owner(value)]
        self._splits: list[tuple[list[int], Split]] = []
        for adapter in self._adapters:
            keys = [key for key, found in self._found.items() if found[2] is adapter]
            pairs = [("" if [k] == models else self._found[k][1], self._found[k][0]) for k in keys]
            if keys:
                self._splits.append((keys, adapter.split(pairs)))
        self.variables = [variable for _, split in self._splits for variable in split.variables]

    def take_in_shapes(self) -> bool:
        """Makes variables of the closed-over weights that are from `jax.eval_shape`, with which no
        function can compute. Returns whether there were any."""
        shapes = [pair for pair in self.closed_over if isinstance(pair[1], jax.ShapeDtypeStruct)]
        names = parameters_in(shapes, spec_of, has_modules=False)
        found = [Variable(name, NodeKind.PARAM, array) for name, array in shapes if name in names]
        self._splits.append(([id(variable.array) for variable in found], Split(found, list)))
        self.variables += found
        return bool(found)

    def hide(self, value: Any) -> Any:
        """`value` with a slot for each holder, so that its arrays are not taken for inputs."""
        return self._swapped(
            value, "", lambda part, _: _Slot(id(part)) if id(part) in self._found else None
        )

    def fill(self, value: Any, arrays: Iterable[Any]) -> Any:
        """`value` with a twin for each holder or slot, made of one array for each variable."""
        arrays, twins = iter(arrays), dict[int, Any]()
        for keys, split in self._splits:
            made = split.merge([next(arrays) for _ in split.variables])
            twins.update(zip(keys, made, strict=True))
        return self._swapped(
            value, "", lambda p, _: twins.get(p.key if type(p) is _Slot else id(p))
        )

    def _note(self, value: Any, name: str) -> Any:
        if self._is_first and nests.is_array(value):
            self.closed_over.append((name, value))
        for adapter in self._adapters:
            if adapter.holds_weights(value):
                self._found.setdefault(id(value), (value, name, adapter))
                return value
        return None


def arrays_in(tree: Any) -> Iterator[tuple[list[str], Any]]:
    """Each array of a pytree, with its path. The `value` of a box around it is no part of that."""
    for path, leaf in jax.tree.leaves_with_path(tree):
        if nests.is_array(leaf):
            keys = path[:-1] if path[-1:] == (jax.tree_util.GetAttrKey("value"),) else path
            yield versions.key_names(keys), leaf


def with_arrays(tree: Any, arrays: Iterable[Any]) -> Any:
    """A copy of a pytree with other arrays, given in the order of `arrays_in`."""
    arrays = iter(arrays)
    return jax.tree.map(lambda leaf: next(arrays) if nests.is_array(leaf) else leaf, tree)
