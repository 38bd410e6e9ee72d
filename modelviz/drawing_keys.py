"""The keys that say how to draw a model, in a report's config and in a page of documentation."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from modelviz.user_options import check_options
from modelviz.validation import checked, kebab_keys
from modelviz.view.options import Texts, ViewKeys, keywords_in, theme_from

_Inputs = Annotated[
    tuple[str, ...] | str,
    Meta(description='a list of texts in quotes, such as ["f32[8,784]", "is_training=False"]'),
]


class DrawingKeys(ViewKeys):
    inputs: _Inputs | None = None
    groups: Texts | None = None
    edits: str | dict[str, Any] | None = None


def view_keywords(values: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `Diagram.view` among a table's values."""
    return keywords_in(values) | ({"edits": values["edits"]} if "edits" in values else {})


def checked_keys(table: dict[str, Any], keys: type[DrawingKeys]) -> dict[str, Any]:
    """Checks a user's table against the record `keys`, and returns its values in one spelling.

    The paths of a theme and of edits are resolved from the working folder.
    """
    values = kebab_keys(table)
    checked(values, keys)
    for key, value in values.items():
        if key in ("inputs", "groups", "expand", "collapse"):
            values[key] = (value,) if isinstance(value, str) else tuple(value)
    check_options(view_keywords(values))
    if "theme" in values:
        values["theme"] = theme_from(Path.cwd(), values["theme"])
    if isinstance(values.get("edits"), str):
        values["edits"] = Path(values["edits"]).expanduser().resolve()
    return values
