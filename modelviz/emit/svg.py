"""Makes Graphviz's SVG accessible, font-proof, and safe to put on a page beside others."""

import hashlib
import re
from xml.etree import ElementTree as Xml

from modelviz.emit.layout import LayoutFailed
from modelviz.emit.paint import dark_colors
from modelviz.emit.theme import Theme
from modelviz.escape import printable

_SVG = "http://www.w3.org/2000/svg"


def split_svgs(output: bytes) -> list[str]:
    """The pictures in the output of one Graphviz run."""
    return re.findall("<svg .*?</svg>", output.decode(errors="replace"), re.DOTALL)


def polished(raw: str, title: str, theme: Theme, tooltips: dict[str, str]) -> str:
    """Each node and frame has its name in the DOT as `data-name`; each edge, as `n0->n1`."""
    try:
        svg = Xml.fromstring(raw.replace(f' xmlns="{_SVG}"', "", 1))
    except Xml.ParseError as error:
        raise LayoutFailed(f"Graphviz wrote a broken SVG: {error}") from None
    for group in list(svg.iter("g")):
        if group.get("class"):
            _polish_group(group, tooltips)
    for text in svg.iter("text"):
        text.attrib.pop("font-family", None)
    swaps = dark_colors(theme)
    name = "modelviz-" + hashlib.sha256(f"{raw}{swaps}".encode()).hexdigest()[:10]
    svg.attrib |= {"xmlns": _SVG, "id": name, "role": "img", "font-family": theme.font_family}
    svg.set("aria-label", printable(f"Architecture of {title}"))
    svg.insert(0, _element("title", printable(title)))
    if swaps:
        rules = "".join(
            f'#{name} [{paint}="{light}"]{{{paint}:{dark}}}'
            for light, dark in swaps.items()
            for paint in ("fill", "stroke")
            if f'{paint}="{light}"' in raw
        )
        svg.insert(1, _element("style", f"@media (prefers-color-scheme: dark){{{rules}}}"))
    return Xml.tostring(svg, encoding="unicode") + "\n"


def size_of_svg(svg: str) -> tuple[float, float]:
    box = re.search(r'viewBox="\S+ \S+ (\S+) (\S+)"', svg)
    return (float(box[1]), float(box[2])) if box else (0, 0)


def _element(tag: str, text: str) -> Xml.Element:
    element = Xml.Element(tag)
    element.text = text
    return element


def _polish_group(group: Xml.Element, tooltips: dict[str, str]) -> None:
    """Graphviz puts its own name for a thing in the `<title>`, and may wrap it in a link."""
    group.attrib.pop("id", None)
    name, children = "", list[Xml.Element]()
    for child in group:
        if child.tag == "title":
            name = child.text or ""
        else:
            link = None if child.get("class") else child.find("a")
            children += [child] if link is None else link
    tip = tooltips.get(name)
    kind = group.get("class", "").split()[0]
    group[:] = [_element("title", tip), *children] if tip else children
    if kind != "graph":
        group.set("data-name", name)
    if kind == "node":
        _centre_text(group)


def _centre_text(node: Xml.Element) -> None:
    """Graphviz places a line by its left end, which is off centre in any font but its own."""
    outline = node.find("path")
    xs = (
        []
        if outline is None
        else [float(x) for x in re.findall(r"(-?[\d.]+),", outline.get("d", ""))]
    )
    for text in node.iter("text") if xs else ():
        text.attrib |= {"text-anchor": "middle", "x": f"{(min(xs) + max(xs)) / 2:.2f}"}
