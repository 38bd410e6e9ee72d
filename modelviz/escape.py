"""The one place where users' text is made safe for DOT, HTML, Markdown, Mermaid and TeX."""

import re
import unicodedata

_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#x27;"})
"""As `html.escape` has them. Importing that builds a table of 2,000 entities."""
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]"
_MERMAID_MARKS = (
    r"[!-+/:-@\\^`{-~]"  # All ASCII punctuation but , [ ] and these three:
    r"|(?<![^\W_])[-._]|[-._](?![^\W_])|(?<=www)\."
    r"|(?<=direction) "  # Mermaid finds `direction TB` even within quotes.
)
_MERMAID_PLACEHOLDERS = "\ufb02(?=°)|¶(?=ß)|\\\\(?=n)|:(?=fa-)|[$](?=[$])"
"""What Mermaid rewrites however it is escaped: its own spellings of & and ;, a line break, an icon
and a formula. An invisible word joiner goes into each."""

_TEX_SIGNS = r"""
    ×\times −- →\rightarrow ←\leftarrow ·\cdot …\ldots ≥\geq ≤\leq ≠\neq ≈\approx ÷\div ±\pm ✗\times
    ∇\nabla ∞\infty Γ\Gamma Δ\Delta Θ\Theta Λ\Lambda Π\Pi Σ\Sigma Φ\Phi Ω\Omega β\beta δ\delta
    ε\epsilon η\eta θ\theta κ\kappa λ\lambda μ\mu π\pi τ\tau φ\phi ψ\psi ω\omega ²^2
    α\alpha γ\gamma ρ\rho σ\sigma
"""  # noqa: RUF001
_TEX = {
    **{pair[0]: f"${pair[1:]}$" for pair in _TEX_SIGNS.split()},
    **{sign: rf"\{sign}" for sign in "#$%&_{}"},
    **{sign: rf"\texttt{{\char{ord(sign)}}}" for sign in '\\"`^~'},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"},
    **{letter: letter for letter in "ßæÆøØœŒ"},
}
_TEX_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True)
)


def printable(text: str) -> str:
    """Returns the text with U+FFFD for each character that XML cannot hold."""
    is_plain = text.replace("\n", "").isprintable()
    return text if is_plain else re.sub(_UNPRINTABLE, "\ufffd", text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def html_text(text: str) -> str:
    return printable(text).translate(_HTML)


def label_text(text: str) -> str:
    """Escapes one line of an HTML-like label in DOT.

    Graphviz expands `\\N` even there, and refuses a blank line.
    """
    return html_text(one_line(text)).replace("\\", "\\\\") or "&#160;"


def attribute_text(text: str) -> str:
    """Escapes a quoted attribute in DOT, such as a tooltip.

    Graphviz reads entities in it, and expands `\\G` however the backslash is escaped, so an
    invisible word joiner follows each one.
    """
    safe = html_text(text).replace("\\", "\\\u2060")
    return safe.replace("\n", "&#10;")


def markdown_text(text: str) -> str:
    """Escapes text as one line of a Markdown paragraph, heading or table cell."""
    marks = r"[\\`*\[\]<>|~&$#!@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=www)\.|:(?=\S)"
    line = re.sub(marks, r"\\\g<0>", one_line(text))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line)


def markdown_block(text: str, language: str) -> str:
    """Returns the text in a code fence that is longer than any run of backticks in it."""
    fence = max(["``", *re.findall("`+", text)], key=len) + "`"
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def mermaid_text(text: str) -> str:
    """Escapes a label, so that it is not read as Mermaid, HTML, Markdown, a formula or an icon."""
    return re.sub(_MERMAID_MARKS, lambda mark: f"#{ord(mark[0])};", _mermaid_line(text)) or " "


def mermaid_title(text: str) -> str:
    """Returns the title as a YAML string. Mermaid rewrites tags before it reads the YAML."""
    import json

    return json.dumps(_mermaid_line(text), ensure_ascii=False).replace("<", r"\u003c")


def _mermaid_line(text: str) -> str:
    return re.sub(_MERMAID_PLACEHOLDERS, "\\g<0>\u2060", one_line(text))


def tex_text(text: str) -> str:
    """Escapes text for pdfLaTeX in any font encoding. templates/figure.tex defines `\\mvchar`."""
    apart = re.sub(r"([-,'])(?=\1)", "\\1\0", one_line(text))  # Two of these make a ligature.
    return "".join(map(_tex_character, apart)).replace("\0", "{}")


def _tex_character(character: str) -> str:
    parts = unicodedata.normalize("NFD", character)
    if character in _TEX or character.isascii():
        return _TEX.get(character, character)
    if parts[0].isascii() and parts[0].isalpha() and (accent := _TEX_ACCENTS.get(parts[1:])):
        return rf"\{accent}{{{parts[0]}}}"
    return rf"\mvchar{{{character}}}{{{ord(character):04X}}}"
