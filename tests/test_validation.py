"""What msgspec refuses is worded with the key, the value and the fix."""

import re
from enum import StrEnum
from typing import Annotated, Literal

import msgspec
import pytest

from modelviz import ModelvizError
from modelviz.validation import checked, read_toml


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


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        ("most = 25M", """'most = 25M'. Text and amounts such as "25M" need straight quotes."""),
        ("title = \u201cNet\u201d", "need straight quotes."),
        ("depth\u00a0= 2", r"'depth\xa0= 2'. Use plain spaces."),
        (r'path = "C:\models"', "in 'single quotes'."),
        ("```", "The line is '```'."),
        ("match = [1,", "The line is 'match = [1,'."),
    ],
)
def test_bad_toml_is_quoted_with_a_fix_that_fits(tmp_path, line, ending):
    file = tmp_path / "figure.toml"
    file.write_text(f"fold = true\n{line}\n", "utf-8")
    with pytest.raises(ModelvizError) as caught:
        read_toml(file)
    assert str(caught.value).endswith(ending)
