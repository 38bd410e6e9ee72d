"""After a run: finds the arrays in what the model returned, wherever it has put them."""

import re
from typing import Any

import numpy as np
import torch

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.objects.nests import Nests
from modelviz.capture.objects.returned_names import facts_of, returned_names
from modelviz.capture.request import without_outputs
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch.tensors import nests, spec_of
from modelviz.ir.facts import HELD
from modelviz.ir.graph import NodeKind
from modelviz.ir.specs import Spec

_CACHE_ARGUMENT = re.compile("cache|past")


def add_outputs(log: OpLog, function: Any, result: Any, named: Kwargs) -> None:
    """Adds an event for each array. `named` has the call's arguments by name.

    Language models return a cache of keys and values unasked, which would add two outputs a layer.
    So a cache beside other results counts only if the call gave one or asked for one.
    """
    plain = dict(nests.outputs(result))
    wants_cache = not plain or any(
        _CACHE_ARGUMENT.search(name) and value is not None and value is not False
        for name, value in named.items()
    )

    def is_closed(value: Any) -> bool:
        is_unasked = type(value).__name__.endswith("Cache") and not wants_cache
        return is_unasked or isinstance(value, torch.optim.Optimizer)

    def is_array(value: Any) -> bool:
        return isinstance(value, torch.Tensor | np.ndarray | np.generic) or bool(log.escaped(value))

    found = list(Nests(is_array, nests.open_other).opening_objects(is_closed).outputs(result))
    log.registry.remarks |= dict.fromkeys(without_outputs(result) if not found else ())
    names = returned_names(function, result)
    public = {id(value) for name, value in found if not _is_private(name)}
    for name, value in found:
        if not (_is_private(name) and id(value) in public):
            is_plain = name in plain or (not plain and isinstance(value, torch.Tensor))
            _add(log, name, value, is_plain, facts_of(name, names))


def _is_private(name: str) -> bool:
    """A distribution keeps its logits a second time, as `_param`."""
    return name.rpartition(".")[2].startswith("_")


def _add(log: OpLog, name: str, value: Any, is_plain: bool, facts: dict[str, str]) -> None:
    """An output that is not a plain tensor says so, since an older trace lacks it."""
    facts = facts | ({} if is_plain else {HELD: "yes"})
    if isinstance(value, torch.Tensor):
        if not is_plain and not log.flow.holds(value):
            return  # The object had it before the run.
        sources, spec = log.read(value), spec_of(value)
    else:
        escape = log.escaped(value) or log.escaped(getattr(value, "base", None))
        sources = [escape] if escape else []
        if isinstance(value, np.ndarray | np.generic):
            spec = Spec(value.shape, value.dtype)
        else:
            made, port = sources[0].event.sources[0]
            spec = made.fields["outputs"][port]
    event = log.event(name, sources, NodeKind.OUTPUT, outputs=(spec,), facts=facts)
    log.watcher.output(event, value)
