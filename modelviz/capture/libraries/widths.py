"""Widths that a guessed input leaves open, and that the model then tells.

An open width stands as a large prime. The first layer with weights that is given a multiple of
that prime tells what the width must be, and so does an error that sets it against one number:

    text = f32[1,77,1009]    meets Linear(4096, 3072)    so text = f32[1,77,4096]
    image = f32[1,1013,8,8]  as 2×2 patches, f32[1,16,4052], meets Linear(64, 3072)    so 16
    sound = f32[1,1019,64]   raises "expected 2 channels, got 1019"    so 2
"""

import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any

from modelviz.ir.specs import Spec

OPEN = 997
"""Stands in a guessed shape for a width that the model is to tell."""
PRIMES = (1009, 1013, 1019, 1021, 1031, 1033, 1039, 1049, 1051, 1061, 1063, 1069, 1087, 1091)
_ROUND = 32
"""A multiple of this is some layer's width, and has no prime in it."""
_CELLS = (1, 4, 8)
"""In a patch."""
_BROADCAST = re.compile(r"dimension of length (\d+) at -1!.* (\d+)\]", re.S)
_MOST_SIZES = 24
"""An error with more numbers prints data, and each pair of them would be tried as two sizes."""
_ORDINALS = re.compile(r"(dim|dimension|number|axis|index) \d+")


class Told(BaseException):
    """Ends a run with a prime and the width that it stands for. No handler may catch it."""


def ask_layer(layer: Any, args: Any, primes: Collection[int]) -> None:
    """Raises `Told` if this call of a layer tells a width."""
    size, wanted = _widths(layer, args)
    _ask_multiple(size, wanted, primes)
    if size % _ROUND and (joined := [*_joined_widths(size, wanted, primes)]):
        raise Told(*max(joined, key=lambda told: told[1] & -told[1]))  # The roundest is likeliest.


def _joined_widths(size: int, wanted: int, primes: Collection[int]) -> Iterator[tuple[int, int]]:
    """Each prime and its width, if it was joined to something else and then cut into patches."""
    for prime, cells in itertools.product(primes, _CELLS):
        rest = size // cells - prime
        is_whole = size % cells == wanted % cells == 0
        if is_whole and size != wanted and 0 < rest < wanted // cells and (cells == 1 or rest < 9):
            yield prime, wanted // cells - rest


def ask_error(error: Exception, primes: Collection[int]) -> None:
    """Raises `Told` if the error's message tells a width."""
    numbers = sizes_in(error)
    for size, wanted in itertools.permutations(numbers) if len(numbers) == 2 else ():
        if wanted not in primes:
            _ask_multiple(size, wanted, primes)


def _ask_multiple(size: int, wanted: int, primes: Collection[int]) -> None:
    for prime in primes:
        if size and size % prime == 0 and wanted % (size // prime) == 0:
            raise Told(prime, wanted // (size // prime))


def sizes_in(error: Exception) -> list[int]:
    """The numbers in an error's message that may be sizes, each once."""
    text = _ORDINALS.sub("", str(error))
    if broadcast := _BROADCAST.search(text):
        text = " ".join(broadcast.groups())
    return [*dict.fromkeys(map(int, re.findall(r"(?<!-)\b[1-9]\d*\b", text)))][:_MOST_SIZES]


def _widths(layer: Any, args: Any) -> tuple[int, int]:
    """The width that a linear layer, convolution or norm is given, and the one that it takes."""
    shape = getattr(args[0], "shape", None) if args else None
    if not shape:
        return 0, 0
    if hasattr(layer, "kernel_size") and hasattr(layer, "in_channels"):
        return (shape[1], layer.in_channels) if shape[1:] else (0, 0)
    is_norm = getattr(getattr(layer, "weight", None), "ndim", 0) == 1
    width = layer.weight.shape[0] if is_norm else getattr(layer, "in_features", 0)
    return (shape[-1], width) if width else (0, 0)


def is_open(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(is_open, value))
    return isinstance(value, Spec) and OPEN in value.shape


def with_width(value: Any, width: int) -> Any:
    if isinstance(value, list):
        return [with_width(part, width) for part in value]
    if not is_open(value):
        return value
    return Spec([width if size == OPEN else size for size in value.shape], value.dtype)
