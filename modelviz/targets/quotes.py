"""Quotes that reach us around what the user typed."""

_OPENING, _CLOSING = "'\"\u2018\u201c", "'\"\u2019\u201d"


def unquoted(text: str) -> str:
    """Strips the quotes around a text, which cmd.exe passes on and word processors curl."""
    bare = text.strip()
    return bare[1:-1] if bare[1:] and bare[0] in _OPENING and bare[-1] in _CLOSING else text
