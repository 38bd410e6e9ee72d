"""Probes a model that was built on shapes alone."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from modelviz.capture.objects.snapshot import seeded_generators
from modelviz.capture.probing.memory_limit import refuse_if_too_large
from modelviz.capture.request import Request
from modelviz.ir.graph import Graph
from modelviz.ir.readings import WEIGHTS


def probe_built_anew(
    request: Request, factory: Callable[[], Any], capture: Callable[[Request], Graph]
) -> Graph:
    """Builds it with weights, once its shapes show that it fits the memory."""
    refuse_if_too_large(capture(replace(request, readings=None)), has_weights=False)
    with seeded_generators():
        model = factory()
    graph = capture(replace(request, model=model, factory=None))
    if request.readings and graph.params and WEIGHTS not in request.readings.made_up:
        request.readings.made_up.append(WEIGHTS)
    return graph
