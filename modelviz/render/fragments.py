"""A drawing as a piece of another document, with the image embedded."""

import base64
from xml.etree import ElementTree

from modelviz.escape import html_text, markdown_text

Bundle = tuple[dict[str, str], dict[str, dict[str, int]]]
"""What a notebook is given to show, by media type, and how to show it."""


def data_uri(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def html_image(svg: str, title: str) -> str:
    """As an `<img>`, it cannot disturb the page or other pictures on it."""
    alt = html_text(f"Architecture of {title}")
    return f'<img src="{data_uri(svg)}" alt="{alt}" style="max-width:100%;height:auto">'


def markdown_image(svg: str, title: str) -> str:
    return f"![{markdown_text(f'Architecture of {title}')}]({data_uri(svg)})"


def notebook_bundle(svg: str, png: bytes) -> Bundle:
    """A picture in two forms that need no script. An untrusted notebook shows only the PNG."""
    width = float(ElementTree.fromstring(svg).attrib["width"])
    data = {
        "image/svg+xml": svg.replace("<svg ", '<svg style="max-width:100%;height:auto" ', 1),
        "image/png": base64.b64encode(png).decode(),
    }
    return data, {"image/png": {"width": round(width)}}
