"""Reading what a reader of a diagram would see."""

from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


def texts(svg):
    return ["".join(text.itertext()) for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def words(diagram):
    return "\n".join(texts(diagram.to_svg()))


def boxes(diagram):
    """The titles of the visible boxes, top to bottom."""
    nodes = sorted(diagram.picture.all_nodes(), key=lambda node: node.order)
    return [node.title for node in nodes if node.kind != "junction"]


def folds(diagram):
    """The number of copies in each fold, open or closed, top to bottom."""
    picture = diagram.picture
    parts = [*picture.walk(), *(node.inner for node in picture.all_nodes() if node.inner)]
    return [part.repeat for part in sorted(parts, key=lambda part: part.order) if part.copies]


def fits_page(diagram):
    svg = ElementTree.fromstring(diagram.to_svg())
    width, height = map(float, svg.get("viewBox").split()[2:])
    count = sum("node" in group.get("class", "").split() for group in svg.iter(f"{SVG}g"))
    return width <= 1100 and height <= 1600 and count <= 48
