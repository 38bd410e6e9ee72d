"""What msgspec refuses is worded with the key, the value and the fix."""

import re
from enum import StrEnum
from typing import Annotated, Literal

import msgspec
import pytest

from modelviz import ModelvizError
from modelviz.validation import checked


class Side(StrEnum):
    LEFT = "left"
    RIGHT = "right"


class Edit(msgspec.Struct, forbid_unknown_fields=True, rename="kebab"):
    match: str | list[str]
    show_as: Literal["closed", "panel"] | None = None
    side: Side = Side.LEFT


class File(msgspec.Struct, forbid_unknown_fields=True):
    depth: Annotated[int, msgspec.Meta(ge=0)] | None = None
    color: Annotated[str, msgspec.Meta(pattern="^#", description="a colour")] = "#fff"
    sizes: dict[str, int] = {}
    edit: list[Edit] = []


def test_good_data_becomes_the_record():
    assert checked({"edit": [{"match": "a"}]}, File) == File(edit=[Edit("a")])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"depth": "2"}, "depth is '2'. Give a whole number."),
        ({"depth": -1}, "depth is -1. Give a whole number of at least 0."),
        ({"dept": 2}, "there is no key 'dept'. Did you mean 'depth'?"),
        ({"color": "red"}, "color is 'red'. Give a colour."),
        ({"sizes": {"a": "b"}}, "sizes is {'a': 'b'}. Give a whole number."),
        ({"edit": [{}]}, "match is missing in edit[1]."),
        ({"edit": [{"match": 1}]}, "edit[1].match is 1. Give text in quotes or a list."),
        ({"edit": [{"match": "", "sid": 1}]}, "no key 'sid' in edit[1]. Did you mean 'side'?"),
        ({"edit": [{"match": "", "show-as": "pane"}]}, "is 'pane'. Did you mean 'panel'?"),
        ({"edit": [{"match": "", "side": "up"}]}, "is 'up'. Choose from: left, right."),
        ([], "it is []. Give a table."),
    ],
)
def test_a_mistake_is_named(data, message):
    with pytest.raises(ModelvizError, match=re.escape(message)):
        checked(data, File)
