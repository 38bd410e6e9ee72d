"""The options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def all_of(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Returns one decorator that adds all these click options, in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def outs_option(help: str) -> Callable[[Command], Command]:
    return click.option("--out", "-o", "outs", multiple=True, metavar="FILE", help=help)


debug_option = click.option("--debug", is_flag=True, help="Show whole tracebacks.")
cache_option = click.option(
    "--cache/--no-cache",
    default=None,
    help="Reuse the last trace if nothing has changed. Default: for hf:, timm: and torchvision:.",
)

model_options = all_of(
    click.option(
        "--input",
        "-i",
        "inputs",
        multiple=True,
        metavar="[NAME=]VALUE",
        help="An array spec such as 'f32[8,784]', or a Python literal. One for each argument; "
        "batch.image=... gives an entry of a dict, and xs.0=... of a list.",
    ),
    click.option(
        "--group",
        "groups",
        multiple=True,
        metavar="MODULE:FUNCTION",
        help="Draw each call of this function as one box.",
    ),
)

diff_view_options = all_of(
    click.option(
        "--depth", type=click.IntRange(min=0), metavar="N", help="Show N levels of modules."
    ),
    click.option("--focus", metavar="PATH", help="Draw one module."),
    click.option("--expand", multiple=True, metavar="GLOB", help="Open these, by path or class."),
    click.option(
        "--collapse", multiple=True, metavar="GLOB", help="Close these, by path or class."
    ),
    click.option(
        "--fold/--no-fold", default=True, help="Draw repeats once (the default), or each."
    ),
    click.option(
        "--page",
        metavar="NAME|WxH",
        help="paper (the default), column, slide, none, or a size such as 12x9cm.",
    ),
    click.option("--direction", metavar="TB|LR", help="Downwards, or to the right as on a slide."),
    click.option("--title", help="The heading, instead of the target's name."),
    click.option("--no-title", is_flag=True, help="Leave the heading out."),
    click.option("--params/--no-params", default=True, help="Print counts of parameters, or not."),
    click.option("--shapes/--no-shapes", default=True, help="Print shapes, or not."),
    click.option("--classes/--no-classes", default=True, help="Print modules' classes, or not."),
    click.option("--legend/--no-legend", help="Explain colours and signs. Default: no."),
    click.option(
        "--theme", default="light", metavar="NAME", help="light, dark, auto, print or a file."
    ),
)

view_options = all_of(
    diff_view_options,
    click.option("--ops", is_flag=True, help="Show every op and parameter."),
    click.option(
        "--color-by", metavar="MEASURE", help="Shade by share of params, flops, memory or time."
    ),
    click.option("--edits", metavar="FILE", help="Your names, colours and groups, in TOML."),
)


def given_options(values: dict[str, Any]) -> dict[str, Any]:
    """Returns `Diagram.view`'s keywords for the flags that were typed.

    Defaults are left out, so that they do not overrule an edits file.
    """
    source = click.get_current_context().get_parameter_source
    given = {k: v for k, v in values.items() if source(k) != click.core.ParameterSource.DEFAULT}
    if given.pop("no_title", False):
        given["title"] = False
    return given
