"""The view options."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from modelviz.errors import ModelvizError, suggestion
from modelviz.view.edits.records import Entry, Show
from modelviz.view.page import Page, read_page

DIRECTIONS = ("TB", "LR")
THEMES = ("light", "dark", "auto", "print")
MEASURES = ("params", "flops", "memory")
TIME = "time"
"""One more measure to colour by, which only a probe has."""
NO_PATHS = {"focus": None, "expand": (), "collapse": (), "edits": ()}
"""Undoes the options that name modules, which a model that failed may not have reached."""
Texts = Annotated[tuple[str, ...] | str, Meta(description="a list of texts in quotes")]


class ViewKeys(Struct, rename="kebab", forbid_unknown_fields=True):
    """The options as a TOML file gives them. None stands for a key that is not given."""

    depth: int | None = None
    ops: bool | None = None
    fold: bool | None = None
    expand: Texts | None = None
    collapse: Texts | None = None
    focus: str | None = None
    direction: str | None = None
    title: str | bool | None = None
    theme: str | None = None
    color_by: str | None = None
    page: str | None = None
    params: bool | None = None
    shapes: bool | None = None
    classes: bool | None = None
    legend: bool | None = None


def keywords_in(values: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `Diagram.view` for the `ViewKeys` among these."""
    names = zip(ViewKeys.__struct_fields__, ViewKeys.__struct_encode_fields__, strict=True)
    return {keyword: values[key] for keyword, key in names if key in values}


def theme_from(folder: Path, name: str) -> str:
    """The theme that a file in this folder names, as it is named from anywhere."""
    return name if name.lower() in THEMES else str((folder / Path(name).expanduser()).resolve())


class Prints(Struct, frozen=True):
    """What a figure prints besides its names."""

    params: bool = True
    shapes: bool = True
    classes: bool = True
    title: bool = True
    legend: bool = False


class Options(Struct, frozen=True):
    """docs/views.md says what each does."""

    depth: int | None = None
    ops: bool = False
    focus: str | None = None
    expand: tuple[str, ...] = ()
    collapse: tuple[str, ...] = ()
    fold: bool = True
    direction: str | None = None
    title: str | bool | None = None
    theme: str = "light"
    color_by: str | None = None
    page: str | None = None
    params: bool = True
    shapes: bool = True
    classes: bool = True
    legend: bool = False
    edits: tuple[Entry, ...] = ()

    def __post_init__(self) -> None:
        if self.depth is not None and (type(self.depth) is not int or self.depth < 0):
            raise ModelvizError(f"The depth is {self.depth!r}. Give a whole number, 0 or more.")
        for name, choices in (("direction", DIRECTIONS), ("color_by", (*MEASURES, TIME))):
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise ModelvizError(
                    f"There is no {name} {value!r}. {suggestion(str(value), choices)}"
                )
        _ = self.page_size

    @property
    def page_size(self) -> Page:
        """The page, with the direction in which it is filled."""
        page = read_page("paper" if self.page is None else self.page)
        return page._replace(direction=self.direction or page.direction)

    @property
    def fits_page(self) -> bool:
        """Whether the page decides what is open."""
        return self.depth is None and not self.ops

    @property
    def prints(self) -> Prints:
        return Prints(self.params, self.shapes, self.classes, self.title is not False, self.legend)

    def title_for(self, own: str) -> str:
        """The name of a model that has this one by itself."""
        return self.title if isinstance(self.title, str) else own

    def causes_of_size(self) -> list[str]:
        """The flags among these options that can make a figure larger than its page."""
        causes = {"--no-fold": not self.fold, "--ops": self.ops, "--expand": self.expand}
        causes["--depth"] = self.depth is not None
        causes['show = "inline"'] = any(e.changes.get("show") == Show.INLINE for e in self.edits)
        return [flag for flag, is_given in causes.items() if is_given]

    def changed(self, changes: dict[str, Any]) -> "Options":
        """These options with others, which are checked and tidied as a user gives them."""
        names = Options.__struct_fields__
        clean = dict(changes)
        for name, value in changes.items():
            if name not in names:
                raise ModelvizError(f"There is no view option {name!r}. {suggestion(name, names)}")
            if name in ("expand", "collapse"):
                many = isinstance(value, Iterable) and not isinstance(value, str)
                clean[name] = tuple(map(str, value if many else [] if value is None else [value]))
            elif name in ("theme", "title", "focus", "page") and value is not None:
                clean[name] = value if name == "title" and type(value) is bool else str(value)
            elif name in ("direction", "color_by") and isinstance(value, str):
                clean[name] = (str.upper if name == "direction" else str.lower)(value.strip())
        return Options(**structs.asdict(self) | clean)
