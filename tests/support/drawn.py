"""Reading what a reader of a diagram would see."""

from xml.etree import ElementTree

from modelviz.passes.records import idiom_of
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
    """The model's own name for each box, or else what it is. Panels follow the overview."""
    return [name_of(box) for box in diagram._view.boxes() if box.form != Form.PORT]


def name_of(box):
    idiom = idiom_of(box.uses[0])
    return box.uses[0].title or (idiom.name.lower() if idiom else box.title)


def label(diagram, name):
    """All that the first box with this name says."""
    box = next(box for box in diagram._view.boxes() if box.uses and name_of(box) == name)
    return "\n".join([box.title, *box.details()])


def folds(diagram):
    """The number of copies in each fold, open or closed."""
    return [item.copies for item in items(diagram) if item.copies > 1]


def exact_folds(diagram):
    """The folds under `--depth`, where blocks that are merely alike do not make a stage."""
    return folds(diagram.view(depth=99))


def fits_page(diagram):
    width, height = map(float, ElementTree.fromstring(diagram.to_svg()).get("viewBox").split()[2:])
    page = diagram._options.page_size
    return width <= page.width and height <= page.height
