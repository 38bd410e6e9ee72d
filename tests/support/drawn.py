"""Reading what a reader of a diagram would see."""

from xml.etree import ElementTree

from modelviz.view.records import Box, Form

SVG = "{http://www.w3.org/2000/svg}"


def texts(svg):
    return ["".join(text.itertext()) for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def words(diagram):
    """The lines of text in the SVG."""
    return "\n".join(texts(diagram.to_svg()))


def items(diagram):
    """The frames and boxes of the overview and then of each panel, in the order they ran."""
    todo = [panel.content for panel in reversed(diagram._view.panels)]
    while todo:
        yield (item := todo.pop())
        if not isinstance(item, Box):
            todo += reversed(item.items)


def labels(diagram):
    """The text of each heading, frame and box, before it is wrapped."""
    return [
        "\n".join([item.title, *(item.details() if isinstance(item, Box) else item.lines)])
        for item in items(diagram)
    ]


def boxes(diagram):
    """The model's own name for each box, or else its title. Panels follow the overview."""
    shown = (box for box in diagram._view.boxes() if box.form != Form.PORT)
    return [box.uses[0].title or box.title for box in shown]


def folds(diagram):
    """The number of equal copies in each fold, open or closed."""
    return [item.copies for item in items(diagram) if item.copies > 1]


def fits_page(diagram):
    width, height = map(float, ElementTree.fromstring(diagram.to_svg()).get("viewBox").split()[2:])
    page = diagram._options.sheet
    return width <= page.width and height <= page.height
