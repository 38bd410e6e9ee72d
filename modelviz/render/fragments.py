"""A drawing as a piece of another document, with the image embedded."""

import base64

from modelviz.escape import html_text, markdown_text
from modelviz.layout.scene import Scene
from modelviz.render.print_formats import to_png
from modelviz.render.svg import screen_scale, to_svg
from modelviz.render.theme import Theme
from modelviz.view.records import View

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


def notebook_bundle(view: View, scene: Scene, theme: Theme) -> Bundle:
    """A picture in two forms that need no script. An untrusted notebook shows only the PNG."""
    svg = to_svg(view, scene, theme, screen_scale(scene))
    data = {
        "image/svg+xml": svg.replace("<svg ", '<svg style="max-width:100%;height:auto" ', 1),
        "image/png": base64.b64encode(to_png(view, scene, theme)).decode(),
    }
    return data, {"image/png": {"width": round(scene.width * screen_scale(scene))}}
