"""How the paths and titles in a trace are spelt, whatever the framework."""

from collections import Counter


def joined(*parts: object) -> str:
    """An attribute path, such as `layers.0.weight`."""
    return ".".join(text for text in map(str, parts) if text)


def path_under(outer: str, name: str) -> str:
    """The path of a function or a loop within a call."""
    return f"{outer}/{name}" if outer else name


def title_at(path: str, type_name: str) -> str:
    """The last name in an attribute path, with the indices after it: `stages.0.1`."""
    parts = path.split(".")
    start = next((i for i in reversed(range(len(parts))) if not parts[i].isdigit()), -2)
    return ".".join(parts[start:]) or type_name


def distinct(name: str, taken: Counter[str]) -> str:
    """`w`, then `w#2`: two networks in one function may use the same names for their weights."""
    taken[name] += 1
    return name if taken[name] == 1 else f"{name}#{taken[name]}"
