"""`modelviz run`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from modelviz.cli.drawing import drawing_options, trace_and_draw
from modelviz.cli.options import model_options
from modelviz.errors import ModelvizError

if TYPE_CHECKING:
    from modelviz.diagram import Diagram


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, metavar="SCRIPT [ITS ARGUMENTS]...")
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as for python -m.")
@click.option("--model", default="", metavar="NAME", help="Draw this class, method or function.")
@click.option("--step", is_flag=True, help="Draw the whole first train step.")
@model_options
@drawing_options
def run(
    words: Sequence[str],
    is_module: bool,
    model: str,
    step: bool,
    inputs: Sequence[str],
    groups: Sequence[str],
    **options: Any,
) -> None:
    """Draw the model that a script calls first.

    Runs SCRIPT as Python would, and stops it before any training. All that follows SCRIPT is the
    script's own, so give these options before it. An --input replaces one of the call's arguments.

    \b
    modelviz run --out net.pdf train.py --batch-size 8
    """
    ours = {flag for option in run.params for flag in option.opts if flag.startswith("--")}
    late = [flag for word in words[1:] if (flag := word.partition("=")[0]) in ours]

    def trace() -> Diagram:
        from modelviz.targets.scripts.launch import Script, ScriptFailure, trace_script

        script = Script.of([*["-m"] * is_module, *words], model, step)
        debug, watch = options["debug"], options["watch"]
        try:
            return trace_script(script, inputs, groups, debug=debug, shares_reads=watch)
        except ScriptFailure as error:
            hint = (
                f"\nIf {late[0]} is meant for modelviz, put it before the script." if late else ""
            )
            raise ModelvizError(f"{error}{hint}") from None

    trace_and_draw(trace, **options)
