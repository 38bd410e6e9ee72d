"""From a TARGET on the command line to a diagram."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from modelviz.diagram import Diagram, load
from modelviz.errors import ModelvizError
from modelviz.progress import progress
from modelviz.targets.quotes import unquoted

if TYPE_CHECKING:
    from modelviz.capture.libraries.hub import Config
    from modelviz.ir.readings import Readings

_LIBRARIES = ("hf:", "timm:", "torchvision:")


def trace_target(
    target: str, inputs: Sequence[str] = (), groups: Sequence[str] = (), cache: bool | None = False
) -> Diagram:
    """Loads and traces a target. A model's exception propagates, with its partial `diagram`.

    If `cache` is None, only a library's model is cached.
    """
    return _diagram(target, inputs, groups, None, cache)


def probe_target(target: str, inputs: Sequence[str], groups: Sequence[str]) -> Diagram:
    """Runs a target on real values, or opens a saved probe."""
    from modelviz.ir.readings import Readings

    diagram = _diagram(target, inputs, groups, Readings(), cache=False)
    if diagram._findings is None:
        raise ModelvizError(f"{target} is a trace, which has no values. Name the model's code.")
    return diagram


def _diagram(
    target: str,
    inputs: Sequence[str],
    groups: Sequence[str],
    readings: "Readings | None",
    cache: bool | None,
) -> Diagram:
    target = unquoted(target).strip()
    if not target.isprintable():
        raise ModelvizError(f"{target!r} has a character that cannot be typed. Write it again.")
    is_library = target.startswith(_LIBRARIES)
    with progress(f"{'Running' if readings else 'Tracing'} {target}"):
        if target.lower().endswith(".json") and not is_library:
            return load(target)
        from modelviz.capture.libraries.hub import find_config

        config = find_config(target[3:].strip()) if target.startswith("hf:") else None

        def trace() -> Diagram:
            from modelviz.targets.code_targets import trace_code  # A saved trace needs none of it.

            return trace_code(config or target, inputs, groups, readings)

        if not (is_library if cache is None else cache):
            return trace()
        from modelviz.targets.cache import cached

        may_name_files = not is_library or groups or any("." in text for text in inputs)
        where = [os.getcwd(), sys.path] if may_name_files else []
        request = [config.place if config else target, inputs, groups, where]
        return cached(request, _contents(config), trace)


def _contents(config: "Config | None") -> object:
    return config and [config.values, config.remark, _contents(config.base)]
