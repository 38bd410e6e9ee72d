"""The `modelviz` fence. Add `modelviz` to `plugins` in mkdocs.yml."""

import posixpath
import re
import tomllib
from pathlib import Path
from typing import Any

from mkdocs.exceptions import PluginError
from mkdocs.plugins import BasePlugin
from mkdocs.structure.files import File

from modelviz.docs.figures import diagram_for, stem_for
from modelviz.errors import ModelvizError

_FENCE = re.compile(
    r"^(?P<indent>[ \t>]*)(?P<fence>(?P<sign>[`~])(?P=sign){2,})(?!(?P=sign))(?P<info>[^`\n]*)\n"
    r"(?P<body>.*?)(?:^[ \t>]*(?P=fence)(?P=sign)*[ \t]*$|\Z)",
    re.DOTALL | re.MULTILINE,
)
"""Any fence, so that one which is only quoted within another is left alone."""


class Modelviz(BasePlugin):
    def on_page_markdown(self, markdown: str, /, *, page: Any, config: Any, files: Any) -> str:
        def drawn(fence: re.Match[str]) -> str:
            if fence["info"].strip() != "modelviz":
                return fence[0]
            lines = (line.removeprefix(fence["indent"]) for line in fence["body"].splitlines())
            try:
                table = tomllib.loads("\n".join(lines))
                diagram = diagram_for(table, Path(config.config_file_path).parent)
                picture = diagram.to_bytes("svg")
            except (ModelvizError, tomllib.TOMLDecodeError) as error:
                is_syntax = not isinstance(error, ModelvizError)
                lead = "it is not TOML: " * is_syntax
                raise PluginError(
                    f"A modelviz fence in {page.file.src_uri}: {lead}{error}"
                ) from None
            path = f"assets/{stem_for(picture)}.svg"
            if not files.get_file_from_path(path):
                files.append(File.generated(config, path, content=picture))
            link = posixpath.relpath(path, posixpath.dirname(page.file.src_uri) or ".")
            alt = re.sub(r"[^\w /.@-]|_", " ", diagram.graph.title)
            return "\n".join(fence["indent"] + line for line in ("", f"![{alt}]({link})", ""))

        return _FENCE.sub(drawn, markdown)
