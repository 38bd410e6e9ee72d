"""The `modelviz` directive. Add "modelviz.docs.sphinx" to `extensions` in conf.py."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any, ClassVar

from docutils.parsers.rst.directives import unchanged
from sphinx.directives.patches import Figure
from sphinx.util import logging

from modelviz import __version__
from modelviz.docs.figures import diagram_for, stem_for
from modelviz.errors import ModelvizError
from modelviz.files import write_together

_LISTS = ("inputs", "groups", "expand", "collapse")
_TEXTS = ("focus", "page", "theme", "edits")
_WORDS = {"": True, "true": True, "yes": True, "false": False, "no": False}


def setup(app: Any) -> dict[str, Any]:
    folder = Path(app.confdir)

    def fail_the_build(*_: Any) -> None:
        if app.env.modelviz_failed:
            app.statuscode = 1

    def forget(_: Any, env: Any, *__: Any) -> None:
        env.modelviz_failed = set()

    def merge(_: Any, env: Any, __: Any, other: Any) -> None:
        env.modelviz_failed |= other.modelviz_failed

    app.add_directive("modelviz", type("Modelviz", (_Modelviz,), {"folder": folder}))
    app.connect("env-before-read-docs", forget)
    app.connect("env-merge-info", merge)
    app.connect("env-updated", fail_the_build)
    return {"version": __version__, "parallel_read_safe": True, "parallel_write_safe": True}


class _Modelviz(Figure):
    """A figure, whose argument is a target and not a file."""

    folder: ClassVar[Path]
    arguments: list[str]
    option_spec: ClassVar[Any] = defaultdict(lambda: unchanged, Figure.option_spec)
    """Any option gets through, since docutils would only warn of a mistyped one."""

    def run(self) -> Any:
        env = self.state.document.settings.env
        env.note_reread()  # Only the cache knows which files the model depends on.
        ours = [key for key in self.options if key not in Figure.option_spec]
        table = {key: _value(key, self.options.pop(key)) for key in ours}
        target = " ".join(self.arguments[0].splitlines())
        try:
            diagram = diagram_for(table | {"target": target}, self.folder)
            pictures = {suffix: diagram.to_bytes(suffix) for suffix in ("svg", "pdf")}
            stem = Path(env.doctreedir, "modelviz", stem_for(pictures["svg"]))
            write_together({f"{stem}.{suffix}": data for suffix, data in pictures.items()})
        except ModelvizError as error:
            source, line = self.state_machine.get_source_and_line(self.lineno)
            logging.getLogger(__name__).error("modelviz: %s", error, location=f"{source}:{line}")
            env.modelviz_failed.add(env.docname)
            return []
        self.arguments = [f"/{Path(os.path.relpath(stem, env.srcdir)).as_posix()}.*"]
        self.options.setdefault("alt", diagram.graph.title)
        return super().run()


def _value(key: str, text: str) -> Any:
    """An option's text as the same key would have it in TOML. A list has one entry a line."""
    text = text.strip()
    if key in _LISTS:
        return [line.strip() for line in text.splitlines()]
    if key == "depth" and text.isdecimal():
        return int(text)
    return text if key in _TEXTS else _WORDS.get(text.lower(), text)
