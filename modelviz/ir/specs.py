"""Array specs such as `f32[8,784]`: a shape and a dtype, in no framework's terms."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache

from modelviz.errors import ModelvizError, suggestion

_NUMBERS = {"f": ("float", 16, 32, 64), "i": ("int", 4, 8, 16, 32, 64)}
_NUMBERS |= {"u": ("uint", 4, 8, 16, 32, 64), "c": ("complex", 64, 128), "bf": ("bfloat", 16)}
_LONG = {f"{k}{n}": f"{name}{n}" for k, (name, *bits) in _NUMBERS.items() for n in bits}
_LONG |= {name: name for name in ("bool", "key", "float8_e4m3fn", "float8_e5m2")}
_SHORT = {long: short for short, long in _LONG.items()}
_ALIASES = {"float": "f32", "half": "f16", "double": "f64", "int": "i32", "long": "i64"}
_ALIASES |= {"fp16": "f16", "fp32": "f32", "fp64": "f64", "s32": "i32", "s64": "i64"}
_DTYPES = {short: short for short in _LONG} | _SHORT | _ALIASES | {"pred": "bool"}
_SPEC = (
    r"(?i)(?:(?:(?:jnp|np|numpy|torch)\.)?(?P<dtype>[a-z]\w*)\s*)?"
    r"(?:\[(?P<square>[^][]*)\]|\((?P<round>[^()]*)\))"
    r"|(?P<bare>[0-9][0-9_]*(?:\s*[x×,]\s*[0-9][0-9_]*)+,?)"
)
_PRINTED_SHAPE = r"(?:torch\.)?Size\((\[.*\])\)|(?:tf\.)?TensorShape\((\[.*\])\)"
_AXIS = r"(?:(?P<name>[^\W\d]\w*)\s*=\s*)?(?P<size>[0-9](?:_?[0-9]){0,17})"
_OPEN_AXIS = r"[^\s'\"]*"
"""What may stand for one axis of an unknown size, such as `None`, `-1` or `batch`."""
_MAKERS = ("rand", "randn", "zeros", "ones", "empty")
_HINT = "Write a dtype and a shape, for example f32[8,784], i32[] or key."


class Spec(str):
    """An array that has a shape and a dtype but no values.

    It is also its own text, as a trace writes it: `Spec((8, 10), "float32") == "f32[8,10]"`.
    Code reads the attributes, and never that text.
    """

    shape: tuple[int, ...]
    """Sizes that depend on values are left out."""
    dtype: str
    """NumPy's name for it, or "key" for a random key."""
    axes: tuple[str, ...]
    """What a figure writes for each axis: its size, or a formula such as `B·T` in the dimensions
    that the user has named. Specs that differ only in this are equal."""

    def __new__(cls, shape: Sequence[object], dtype: object) -> "Spec":
        """`dtype` may be that of any framework."""
        name = str(dtype).removeprefix("torch.")
        short = "key" if name.startswith("key<") else _SHORT.get(name, name)
        return cls.parse(f"{short}[{','.join(map(str, shape))}]")

    @staticmethod
    @lru_cache(maxsize=1 << 14)
    def parse(text: str) -> "Spec":
        """The spec that a trace writes in this way. A token or any other non-array has no axes."""
        found = str.__new__(Spec, text)
        short, _, sizes = text.removesuffix("]").partition("[")
        found.axes = tuple(sizes.split(",")) if sizes else ()
        found.shape = tuple(int(n) for n in found.axes if re.fullmatch("[0-9]{1,18}", n))
        found.dtype = _LONG.get(short, short)
        return found

    def with_axes(self, axes: Sequence[str]) -> "Spec":
        """An equal spec whose axes are written in this way."""
        if tuple(axes) == self.axes:
            return self
        twin = str.__new__(Spec, self)
        twin.shape, twin.dtype, twin.axes = self.shape, self.dtype, tuple(axes)
        return twin

    @property
    def named_text(self) -> str:
        """Its text with `axes` for the sizes, such as `f32[B,T,768]`."""
        return f"{self.short_dtype}[{','.join(self.axes)}]" if self.axes else str(self)

    @cached_property
    def short_dtype(self) -> str:
        return _SHORT.get(self.dtype, self.dtype)

    @cached_property
    def is_discrete(self) -> bool:
        """Whether it holds integers or truth values, as indices and masks do."""
        return self.dtype.startswith(("int", "uint", "bool"))

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        digits = re.search("[0-9]{1,3}", self.dtype)
        bits = int(digits[0]) if digits else 64 if self.dtype == "key" else 8
        return (self.size * bits + 7) // 8

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickled, (str(self), self.axes)


def _unpickled(text: str, axes: tuple[str, ...]) -> Spec:
    return Spec.parse(text).with_axes(axes)


NO_SPEC = Spec.parse("")
"""For an output of which a trace says nothing."""


def spec(text: str) -> Spec:
    """An array with no values, to give to `trace` in the place of a real one.

    Args:
        text: A dtype and a shape: `f32[8,784]`, `float32[8, 784]`, `int32[]` or `key`.
            A shape alone, such as `8x784` or `(8, 784)`, is of float32. An axis may have a name,
            as in `i64[B=1,T=128]`, which then stands in every shape that depends on it.

    Example:
        >>> spec("8x784")
        f32[8,784]
    """
    clean = unicodedata.normalize("NFKC", text).strip()
    if clean.lower() == "key":
        return Spec((), "key")
    match = re.fullmatch(_SPEC, re.sub(_PRINTED_SHAPE, r"\1\2", clean))
    if not match:
        raise ModelvizError(f"{text!r} is not an array spec. {_HINT}")
    dtype = (match["dtype"] or "f32").lower()
    if dtype in _MAKERS and match["round"]:
        raise ModelvizError(
            f"{text!r} is a call. Give only its shape, as in f32[{match['round']}]."
        )
    if dtype not in _DTYPES:
        raise ModelvizError(f"{text!r} has the unknown dtype {dtype!r}. {suggestion(dtype, _LONG)}")
    sizes = (match["square"] or match["round"] or match["bare"] or "").strip().removesuffix(",")
    parts = re.split(r"\s*[,×]\s*|(?<=[0-9])\s*[xX]\s*", sizes.strip()) if sizes else []
    axes = [axis for part in parts if (axis := re.fullmatch(_AXIS, part))]
    if not all(re.fullmatch(f"{_AXIS}|{_OPEN_AXIS}", part) for part in parts):
        raise ModelvizError(f"{text!r} is not an array spec. {_HINT}")
    if len(axes) < len(parts):
        wrong = next(part for part in parts if not re.fullmatch(_AXIS, part))
        raise ModelvizError(
            f"{text!r} has {wrong!r} for a size. Give a whole number for each, "
            f"as in {_DTYPES[dtype]}[{','.join(map(_with_size, parts))}]."
        )
    plain = Spec([int(axis["size"]) for axis in axes], _LONG[_DTYPES[dtype]])
    return plain.with_axes([a["name"] or size for a, size in zip(axes, plain.axes, strict=True)])


def _with_size(axis: str) -> str:
    """A valid spelling for an axis that was left open: `None` gives `1`, and `B` gives `B=1`."""
    if re.fullmatch(_AXIS, axis):
        return axis
    name = axis.partition("=")[0].strip()
    return f"{name}=1" if name.isidentifier() and name.lower() != "none" else "1"
