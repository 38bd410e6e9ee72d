"""The one place where users' text is made safe for DOT, HTML, Markdown and Mermaid."""

import html
import json
import re

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_MERMAID_MARKS = re.compile(
    r"[!-+/:-@\\^`{-~]"  # All ASCII punctuation but , [ ] and these three:
    r"|(?<![^\W_])[-._]|[-._](?![^\W_])|(?<=www)\."
    r"|(?<=direction) "  # Mermaid finds `direction TB` even within quotes.
)
_MERMAID_PLACEHOLDERS = re.compile("\ufb02(?=°)|¶(?=ß)|\\\\(?=n)|:(?=fa-)|[$](?=[$])")
"""What Mermaid rewrites however it is escaped: its own spellings of & and ;, a line break, an icon
and a formula. An invisible word joiner goes into each."""


def printable(text: str) -> str:
    """Replaces what XML cannot hold."""
    return _UNPRINTABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def html_text(text: str) -> str:
    return html.escape(printable(text))


def label_text(text: str) -> str:
    """One line of an HTML-like label. Graphviz expands `\\N` even there, and refuses a blank."""
    return html.escape(one_line(text)).replace("\\", "\\\\") or "&#160;"


def attribute_text(text: str) -> str:
    """A quoted attribute such as a tooltip. Graphviz reads entities in it, and expands `\\G`
    however the backslash is escaped, so an invisible word joiner follows each one."""
    safe = html_text(text).replace("\\", "\\\u2060")
    return safe.replace("\n", "&#10;")


def markdown_text(text: str) -> str:
    """Text that stays text, on one line, in a paragraph, a heading or a table's cell."""
    marks = r"[\\`*\[\]<>|~&$#!@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=www)\.|:(?=\S)"
    line = re.sub(marks, r"\\\g<0>", one_line(text))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line)


def markdown_block(text: str, language: str) -> str:
    fence = max(["``", *re.findall("`+", text)], key=len) + "`"
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def mermaid_text(text: str) -> str:
    """Text that is not read as Mermaid, HTML, Markdown, a formula or an icon."""
    return _MERMAID_MARKS.sub(lambda match: f"#{ord(match[0])};", _mermaid_line(text)) or " "


def mermaid_title(text: str) -> str:
    """A YAML string. Mermaid rewrites whatever looks like a tag before it reads the YAML."""
    return json.dumps(_mermaid_line(text), ensure_ascii=False).replace("<", r"\u003c")


def _mermaid_line(text: str) -> str:
    return _MERMAID_PLACEHOLDERS.sub("\\g<0>\u2060", one_line(text))
