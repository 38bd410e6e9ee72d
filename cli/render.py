"""`modelviz render`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from modelviz.cli.drawing import drawing_options, trace_and_draw
from modelviz.cli.options import cache_option, model_options

if TYPE_CHECKING:
    from modelviz.diagram import Diagram


@click.command()
@click.argument("target")
@model_options
@cache_option
@drawing_options
def render(
    target: str, inputs: Sequence[str], groups: Sequence[str], cache: bool | None, **options: Any
) -> None:
    """Draw a model.

    TARGET is FILE.py:NAME, PACKAGE.MODULE:NAME, hf:ORG/MODEL[/SUBFOLDER][@REVISION], timm:MODEL,
    torchvision:MODEL, an exported FILE.pt2 or a saved TRACE.json. NAME is a function, a module, or
    a class or factory with its arguments: 'model.py:GPT(GPTConfig(n_layer=12))'.

    A .py or .pt2 file can run any code, so draw only those that you trust.
    """

    def trace() -> Diagram:
        from modelviz.targets.tracing import trace_target

        return trace_target(target, inputs, groups, False if options["watch"] else cache)

    trace_and_draw(trace, **options)
