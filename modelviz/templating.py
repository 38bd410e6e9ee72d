"""Fills the files in templates/. Values are escaped in those whose name ends in .html."""

from functools import cache

import jinja2


def render(name: str, /, **values: object) -> str:
    """Returns the template at the path `name` within templates/, filled with the values."""
    return _environment().get_template(name).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("modelviz.templates", "."),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
