"""Keeps the trace's records usable as dataclasses."""

from functools import cache
from typing import Any, ClassVar

from msgspec import Struct


class _DataclassFields:
    """What the functions of `dataclasses` look for in a class, made when one of them does."""

    def __get__(self, _: object, record: type[Struct]) -> Any:
        return _fields_of(record)


@cache
def _fields_of(record: type[Struct]) -> Any:
    from dataclasses import fields, make_dataclass

    twin = make_dataclass(record.__name__, record.__struct_fields__)
    return {field.name: field for field in fields(twin)}


class LikeDataclass:
    """Lets `replace`, `fields` and `asdict` of `dataclasses` take a `Struct`.

    The trace's records were released as dataclasses, which are several times slower to define,
    make, copy and hash.
    """

    __slots__ = ()
    __dataclass_fields__: ClassVar[Any] = _DataclassFields()
