"""How each constant tensor was made, so that its values can be had later although it has none.

Building and running on shapes alone computes nothing. But each kernel whose operands are all
constants leaves a `Recipe` on the storage that it makes or writes. `values_of` replays the
recipes behind one tensor on the CPU, so only the masks and buffers that matter are computed.

    mask = torch.ones(8, 8, device="meta")    # ones([8, 8])
    mask.tril_()                              # tril_(the first recipe), on the same storage
    values_of(view_of(mask))                  # runs both
"""

import itertools
from enum import IntEnum
from typing import Any
from weakref import WeakKeyDictionary

import torch
from msgspec import Struct

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.fact_texts import digest
from modelviz.capture.torch import versions
from modelviz.capture.torch.ops.collectives import is_distributed
from modelviz.capture.torch.ops.kernels import kernel_of, written_by
from modelviz.capture.torch.tensors import is_dense, leaves_in, map_tensors, storage_of, tensors_in

LARGEST_BYTES = 1 << 25
"""Enough for the distances between 2,048 positions, which take some milliseconds to compute."""
_KEPT_BYTES = 1 << 12
"""A loop may read a counter in each round, and must not replay all earlier ones."""
_clock = itertools.count()


class Origin(IntEnum):
    """What a recipe starts from. One that starts from several has the last of these."""

    SHAPES = 0
    GIVEN = 1
    """A tensor of the user's."""
    MADE_UP = 2
    """Values that stand for an input or an activation. What follows from them is no constant."""


class Recipe(Struct, eq=False):
    """One kernel that ran on constants."""

    key: str
    """Equal for recipes that compute the same."""
    function: Any
    arguments: tuple[Args, Kwargs]
    """With a `View` for each tensor."""
    time: int
    results: list["_Place | None"]
    """Where each result lies, unless it lies in an operand's storage."""
    origin: Origin
    computed: dict[int, torch.Tensor] = {}
    """By storage: the bytes that it left there, if they have been asked for and are few."""

    def __repr__(self) -> str:
        return self.key


class _Place(Struct, frozen=True):
    """Where in which storage a tensor lies."""

    storage: int
    nbytes: int
    dtype: torch.dtype
    layout: tuple[Any, ...]

    def __repr__(self) -> str:
        return repr((self.nbytes, self.dtype, self.layout))


class View(Struct, frozen=True):
    """A tensor at one moment. Two with the same `repr` have the same values."""

    recipe: Recipe | None
    """The last that touched its storage. None for a tensor that only lends its shape."""
    result: int
    place: _Place


_LATEST: WeakKeyDictionary[Any, tuple[Recipe, int, int]] = WeakKeyDictionary()
"""By storage: its last recipe, its rank among what that made or wrote, and its own number.
All runs share the table, since a model is built at one time and run at another."""


def view_of(tensor: torch.Tensor, up_to: Origin = Origin.GIVEN) -> View | None:
    """Returns what `values_of` needs, or None if the tensor is no constant or is too large."""
    latest = _latest(tensor)
    if not latest or latest[0].origin > up_to:
        return None
    return View(latest[0], latest[1], _place(tensor, latest[2]))


def _latest(tensor: torch.Tensor) -> tuple[Recipe, int, int] | None:
    latest = _LATEST.get(storage_of(tensor)) if is_dense(tensor) else None
    return (
        latest if latest and not tensor.is_conj() and versions.unwrapped(tensor) is tensor else None
    )


def _any_view(tensor: torch.Tensor) -> View | None:
    return view_of(tensor, Origin.MADE_UP)


def forget(tensor: torch.Tensor) -> None:
    if is_dense(tensor):
        _LATEST.pop(storage_of(tensor), None)


def assume(blank: torch.Tensor, original: torch.Tensor, is_given: bool = True) -> None:
    """Notes that `blank` has the values of `original`, which has real ones or a recipe."""
    forget(blank)
    source = view_of(original) if original.is_meta else original
    if source is not None and is_dense(original):
        key = repr(source) if original.is_meta else str(next(_clock))
        _keep(key, torch.Tensor.detach, ((source,), {}), [blank], [], Origin(is_given))


def make_up(blank: torch.Tensor, function: Any, *args: Any) -> None:
    """Notes that `blank` is to have the values that this call gives, each time the same."""
    if is_dense(blank):
        _keep(str(next(_clock)), function, (args, {}), [blank], [], Origin.MADE_UP)


def note(function: Any, args: Args, kwargs: Kwargs, result: Any) -> None:
    """Records a kernel that has just run on constants, or forgets the tensors that it wrote to."""
    kernel = kernel_of(function)
    if args and isinstance(args[0], torch.Tensor):
        latest = _latest(args[0])
        if kernel.borrows_shape and view_of(args[0]) is None and is_dense(args[0]):
            args = View(None, 0, _place(args[0], next(_clock))), *args[1:]
        elif not (latest or kernel.targets):
            return
    written, given = written_by(function, args, kwargs), tensors_in(*args, kwargs)
    if (
        kernel.seeded
        or is_distributed(function)
        or not kernel.names
        or not all(map(_latest, given))
    ):
        for tensor in written:
            forget(tensor)
        return
    old = {id(storage_of(tensor)) for tensor in given}
    made = [None if id(storage_of(tensor)) in old else tensor for tensor in tensors_in(result)]
    if written or any(tensor is not None for tensor in made):
        arguments = map_tensors(_any_view, (args, kwargs))
        origin = max((_LATEST[storage_of(t)][0].origin for t in given), default=Origin.SHAPES)
        _keep(f"{function}{arguments}", function, arguments, made, written, origin)


def values_of(view: View) -> torch.Tensor | None:
    """Computes a constant on the CPU. Returns None if a kernel cannot run there."""
    needed, known, todo = set(), set(), [view]
    while todo:
        part = todo.pop()
        if (recipe := part.recipe) and part.place.storage in recipe.computed:
            known.add(recipe)
        elif recipe and recipe not in needed:
            needed.add(recipe)
            todo += [part for part in leaves_in(recipe.arguments) if isinstance(part, View)]
    storages: dict[int, torch.Tensor] = {}

    def tensor_at(place: _Place) -> torch.Tensor:
        if place.storage not in storages:
            storages[place.storage] = torch.zeros(place.nbytes, dtype=torch.uint8, device="cpu")
        blank = torch.empty(0, dtype=place.dtype, device="cpu")
        return blank.set_(storages[place.storage].untyped_storage(), *place.layout)

    try:
        for recipe in sorted(needed | known, key=lambda recipe: recipe.time):
            if recipe not in needed:
                storages |= {number: data.clone() for number, data in recipe.computed.items()}
            elif not recipe.function.__name__.startswith(("empty", "new_empty")):
                args, kwargs = map_tensors(lambda v: tensor_at(v.place), recipe.arguments, View)
                kwargs |= {"device": torch.device("cpu")} if "device" in kwargs else {}
                results = tensors_in(recipe.function(*args, **kwargs))
                for place, result in zip(recipe.results, results, strict=True):
                    if place:
                        tensor_at(place).copy_(result)
    except (RuntimeError, IndexError, ValueError):
        return None
    values = tensor_at(view.place)
    if view.recipe and view.recipe.origin == Origin.SHAPES and view.place.nbytes <= _KEPT_BYTES:
        view.recipe.computed[view.place.storage] = storages[view.place.storage]
    return values


def _keep(
    text: str, function: Any, arguments: Any, made: list[Any], written: list[Any], origin: Origin
) -> None:
    recipe = Recipe(digest(text.encode()), function, arguments, next(_clock), [], origin)
    for rank, tensor in enumerate(made):
        place = _place(tensor, next(_clock)) if tensor is not None and is_dense(tensor) else None
        recipe.results.append(place)
        if place and place.nbytes <= LARGEST_BYTES:
            _LATEST[storage_of(tensor)] = recipe, rank, place.storage
    for rank, storage in enumerate(map(storage_of, written), len(made)):
        _LATEST[storage] = recipe, rank, _LATEST[storage][2]


def _place(tensor: torch.Tensor, storage: int) -> _Place:
    layout = tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
    nbytes = versions.unwrapped(tensor).untyped_storage().nbytes()
    return _Place(storage, nbytes, tensor.dtype, layout)
