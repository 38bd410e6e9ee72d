"""The colours of a picture's boxes: by role, by share of a measure, or by change."""

from modelviz.emit.theme import Theme
from modelviz.ir.graph import Graph, Node
from modelviz.views.heat import Heat
from modelviz.views.labels import Label

_STEPS = 5


def node_colors(
    node: Node, label: Label, picture: Graph, theme: Theme, heat: Heat | None
) -> tuple[str, str]:
    """Fill and line."""
    role = label.role
    if role not in ("error", "data") and heat:
        top = max(heat.shares.values())
        level = heat.shares[node.id] / top if top else 0
        return heat_scale(theme)[round(level**0.5 * (_STEPS * 2))], theme.colors["op.line"]
    if picture.change and role != "error":  # In a diff, only the changes have colour.
        role = node.change or ("data" if role == "data" else "op")
    return theme.colors[f"{role}.fill"], theme.colors[f"{role}.line"]


def frame_colors(frame: Graph, label: Label, theme: Theme) -> tuple[str, str]:
    """Fill and line."""
    role = "loop" if label.form in ("loop", "shared") else "frame"
    return theme.colors[f"{role}.fill"], theme.colors[f"{frame.change or role}.line"]


def heat_scale(theme: Theme) -> list[str]:
    """Even steps of the square root of the share, so that small shares still show."""
    low, high = (bytes.fromhex(theme.colors[f"heat.{end}"][1:]) for end in ("low", "high"))
    steps = [i / (_STEPS * 2) for i in range(_STEPS * 2 + 1)]
    return [
        "#" + bytes(round(a + (b - a) * step) for a, b in zip(low, high, strict=True)).hex()
        for step in steps
    ]


def legend(heat: Heat, theme: Theme) -> list[tuple[str, str]]:
    """Colours and the shares that they stand for."""
    top = max(heat.shares.values(), default=0)
    colors = heat_scale(theme)[::2]
    return [(color, _percent(top * (i / _STEPS) ** 2)) for i, color in enumerate(colors)]


def share_text(heat: Heat, name: str) -> str:
    """What a box says of its share; nothing if it has none."""
    text = _percent(share) if (share := heat.shares.get(name)) else ""
    if name in heat.unknown:
        return f"≥ {text}" if text else "?"
    return text


def _percent(share: float) -> str:
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"


def dark_colors(theme: Theme) -> dict[str, str]:
    """What each colour of a theme becomes for a reader who prefers dark."""
    if not theme.dark:
        return {}
    swaps = dict(zip(heat_scale(theme), heat_scale(theme.dark), strict=True))
    return swaps | {color: theme.dark.colors[name] for name, color in theme.colors.items()}
