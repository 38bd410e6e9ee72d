"""Traces the call at which a script was stopped, in the script's process."""

import sys
from collections.abc import Sequence
from dataclasses import replace

from modelviz import api
from modelviz.capture import adapters
from modelviz.capture.calls.stack import named_arguments
from modelviz.capture.request import Request
from modelviz.deep_stack import allow_deep_stack
from modelviz.diagram import Diagram
from modelviz.errors import ModelvizError, suggestion
from modelviz.targets.arguments import signature_of
from modelviz.targets.code_targets import grouped
from modelviz.targets.inputs import parse_inputs


def trace_call(request: Request, inputs: Sequence[str], groups: Sequence[str]) -> Diagram:
    """Traces the call, with the `inputs` in place of its arguments, by position or by name."""
    first, given = parse_inputs(inputs)
    function = adapters.entry(request.model)
    names = list(named_arguments(function, request.args, {}))
    known = [*names, *request.kwargs, *signature_of(function).parameters]
    for name in given.keys() - known:
        raise ModelvizError(f"{request.title} has no argument {name!r}. {suggestion(name, known)}")
    args = [given.pop(name, value) for name, value in zip(names, request.args, strict=True)]
    request = replace(request, args=(*first, *args[len(first) :]), kwargs=request.kwargs | given)
    allow_deep_stack()
    with grouped(groups, sys.modules["__main__"]):
        return api.trace_request(request)
