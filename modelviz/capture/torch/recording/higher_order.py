"""Shows what is inside the ops that take functions: `torch.cond` and `flex_attention`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from modelviz.capture.calls.method_patches import replace
from modelviz.capture.names import path_under
from modelviz.capture.sources import caller_source
from modelviz.capture.torch import versions
from modelviz.capture.torch.recording.events import Source
from modelviz.capture.torch.recording.op_log import OpLog, alias
from modelviz.capture.torch.tensors import nests, plainly, spec_of
from modelviz.ir.graph import Graph, GraphKind, Transform


def allow_flex_attention(undo: ExitStack) -> None:
    """It refuses the meta device, and gradients on the CPU. Its kernel will not run anyway."""
    if flex := sys.modules.get("torch.nn.attention.flex_attention"):
        replace(undo, flex, "_validate_device", lambda *_: None)  # Private: there is no switch.


def _cond(log: OpLog, predicate: Any, if_true: Any, if_false: Any, operands: Any) -> Any:
    """Both branches run, and a `select` joins each pair of results, as in JAX.

    Where the values count, only the branches that are taken run. Under `vmap` that may be both.
    """
    results, branches = [], [("false", if_false), ("true", if_true)]
    if log.backend.has_true_values:
        with plainly():
            taken = versions.unwrapped(torch.as_tensor(predicate)).bool().flatten().tolist()
        branches = [branches[side] for side in sorted(set(taken))]
    with _scope(log, "cond", GraphKind.TRANSFORM, Transform.COND):
        for title, branch in branches:
            with _scope(log, title, GraphKind.TRANSFORM, Transform.BRANCH):
                results.append(branch(*operands))
        if log.backend.has_true_values and results[1:]:
            both = zip(*map(nests.arrays, results), strict=True)
            chosen = [torch.where(predicate.bool(), yes, no) for (_, no), (_, yes) in both]
            return nests.replace(results[-1], chosen)
        with log.paused():
            chosen = []
            for pairs in zip(*map(nests.arrays, results), strict=True):
                sides, other = [tensor for _, tensor in pairs], pairs[-1][1]
                sources = [source for t in (predicate, *sides) for source in log.read(t)]
                event = log.event(
                    "select", sources, outputs=(spec_of(other),), source=caller_source()
                )
                chosen.append(alias(log.registry.stand_in(other)))
                log.flow.bind(chosen[-1], Source(event))
    return nests.replace(results[-1], chosen)


def _flex_attention(
    log: OpLog, query: Any, key: Any, value: Any, score_mod: Any, blocks: Any, scale: float, *_: Any
) -> Any:
    """Attention written out, with the user's functions applied to all positions at once."""
    with _scope(log, "flex_attention", GraphKind.FUNCTION, ""):
        if (group := query.shape[1] // key.shape[1]) > 1:
            key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
        scores = query @ key.transpose(-2, -1) * scale
        indices = [
            torch.arange(size, device=query.device).view(*[1] * own, size, *[1] * (3 - own))
            for own, size in enumerate(scores.shape)
        ]
        scores, mask_mod = score_mod(scores, *indices), blocks[-1]
        if (allowed := mask_mod(*indices)).dim():
            scores = scores.masked_fill(~allowed, -torch.inf)
        attended = scores.softmax(-1).to(value.dtype) @ value
        start = len(log.events)
        statistics = scores.logsumexp(-1), scores.amax(-1)
        for event in log.events[start:]:
            event.is_optional = True
    return attended, *statistics


@contextmanager
def _scope(log: OpLog, title: str, kind: GraphKind, type: str) -> Iterator[None]:
    outer = log.scope
    path = path_under(outer.graph.path, title)
    log.enter(Graph(title, kind=kind, path=path, type=type, source=caller_source()))
    try:
        yield
    finally:
        log.scope = outer


OPENERS: dict[str, Callable[..., Any]] = {"cond": _cond, "flex_attention": _flex_attention}
"""By the op's name: a function of the log and the op's arguments that computes it step by step."""
