"""Reads the manual: its code blocks, and the shell commands that stand anywhere in it."""

import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_PROGRAMS = r"modelviz|pip|python3?|pytest|pdflatex|torchrun|git|apt-get|tests/(run|versions)"
_COMMAND = re.compile(rf"([A-Z_]+=\S* )*({_PROGRAMS}) \S")
_NAME_ONLY = re.compile(r"modelviz (render|run|summary|probe|diff|report)")


class Example(NamedTuple):
    language: str
    """That of its fence. Each shell command is an example of its own, in `sh`."""
    text: str
    output: str = ""
    """What the page says that it prints."""


def examples(page):
    """In the page's order. A `text` block is the output of the example just before it."""
    found = []
    for token in MarkdownIt().enable("table").parse(page.read_text("utf-8")):
        if token.type == "inline":
            spans = (child.content for child in token.children if child.type == "code_inline")
            texts = (text for text in spans if not _NAME_ONLY.fullmatch(text))
            found += (Example("sh", text) for text in texts if _COMMAND.match(text))
        elif token.info == "text":
            found[-1] = found[-1]._replace(output=token.content)
        elif token.info == "console":
            for part in re.split(r"^\$ ", token.content, flags=re.MULTILINE)[1:]:
                found.append(Example("sh", *part.split("\n", 1)))
        elif token.type in ("fence", "code_block"):
            is_shell = token.info in ("sh", "bash", "shell") or _COMMAND.match(token.content)
            found += _commands(token.content) if is_shell else [Example(token.info, token.content)]
    return found


def blocks(page, language):
    return [example.text for example in examples(page) if example.language == language]


def _commands(script):
    lines = re.split(r"\n|&&", re.sub(r"\s#.*|^#.*|\\\n", "", script))
    return [Example("sh", line.strip()) for line in lines if line.strip()]
