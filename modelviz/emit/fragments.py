"""A drawing as a piece of another document, with the image embedded."""

import base64

from modelviz.escape import html_text, markdown_text


def data_uri(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def html_image(svg: str, title: str) -> str:
    """As an `<img>`, it cannot disturb the page or other pictures on it."""
    alt = html_text(f"Architecture of {title}")
    return f'<img src="{data_uri(svg)}" alt="{alt}" style="max-width:100%;height:auto">'


def markdown_image(svg: str, title: str) -> str:
    return f"![{markdown_text(f'Architecture of {title}')}]({data_uri(svg)})"


def notebook_bundle(svg: str) -> dict[str, str]:
    """The one form of a picture that every notebook viewer shows without scripts."""
    return {"image/svg+xml": svg.replace("<svg ", '<svg style="max-width:100%;height:auto" ', 1)}
