"""What differs between the versions of Flax linen that modelviz supports.

tests/capture/test_linen.py exercises it.
"""

import inspect
import itertools
from collections.abc import Callable
from typing import Any

from modelviz.capture.calls.stack import graph_stack
from modelviz.capture.jax.recording.recorder import JaxRecorder


def scan_without_trial(scan: Callable[..., Any], function: Any, **options: Any) -> Any:
    """Calls `axes_scan.scan` so that its trial of the body leaves no ops behind.

    Before Flax 0.10.3 the trial cannot be switched off, so it is hidden from the recorder.
    """
    if "check_constancy_invariants" in inspect.signature(scan).parameters:
        return scan(function, **options | {"check_constancy_invariants": False})
    calls = itertools.count()

    def body(*args: Any) -> Any:
        recorder = graph_stack.recorder
        if next(calls) or not isinstance(recorder, JaxRecorder):
            return function(*args)
        with recorder.unseen():
            return function(*args)

    return scan(body, **options)
