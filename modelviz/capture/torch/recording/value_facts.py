"""The facts that come from values: the digest of a constant, and the name of a mask.

They are asked for during a run and worked out after it, for the events that got a node.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.fact_texts import HIDING_SCORE, LARGEST_DIGESTED, digest, fact_text, mask_text
from modelviz.capture.torch.execution.recipes import View, values_of, view_of
from modelviz.capture.torch.ops.signatures import bound
from modelviz.capture.torch.recording.events import Event
from modelviz.capture.torch.tensors import is_dense
from modelviz.ir.facts import UNKNOWN

_TRUE_ALLOWS = {"scaled_dot_product_attention": True, "where": True, "add": True}
_TRUE_ALLOWS |= {"masked_fill": False, "multi_head_attention_forward": False, "baddbmm": True}
_JOINING = {"or": False, "logical_or": False, "mul": True}
_TRUE_ALLOWS |= _JOINING | {"sub": True, "getitem": True}
"""The ops that take masks, and whether True marks the positions that are seen."""


_ROWS = re.compile(r"(None,)*\*(,:\d*)?").fullmatch


class ValueFacts:
    def __init__(self) -> None:
        self._asked: list[tuple[Event, str, Any, Callable[[torch.Tensor], str]]] = []

    def ask_value(self, event: Event, source: torch.Tensor | View | None) -> None:
        """`source` is the constant with its values, its recipe, or None if it has neither."""
        self._asked.append((event, "value", source, _value_text))

    def ask_mask(self, event: Event, function: Any, args: Args, kwargs: Kwargs) -> None:
        """Does nothing unless the op applies a square constant to something that varies."""
        title, facts = event.title, event.fields["facts"]
        if title not in _TRUE_ALLOWS or not event.varies or (title == "sub" and "alpha" in kwargs):
            return
        if facts.get("causal") == "True" and title == "scaled_dot_product_attention":
            facts["mask"] = "causal"
        if all(source.event.varies for source in event.sources):
            return
        named = bound(function, args, kwargs)[0]
        masks = [named[name] for name in ("attn_mask", "mask", "condition") if name in named]
        true_allows = _TRUE_ALLOWS[title]
        if title == "where":  # `where(hidden, -inf, scores)` is as common as its opposite.
            chosen = args[1] if len(args) > 1 else named.get("self")
            true_allows = isinstance(chosen, torch.Tensor) and view_of(chosen) is None
            masks = masks if function is not torch.Tensor.where else []
        elif title == "getitem":  # The rows of a decoder's present positions.
            masks = list(args[:1]) if _ROWS(facts.get("index", "")) else []
        elif not masks and title in ("add", "baddbmm", *_JOINING):
            masks = list(args[: 1 if title == "baddbmm" else 2])
        elif title == "sub":
            masks = list(args[1:2])
        for mask in masks:
            is_square = isinstance(mask, torch.Tensor) and is_dense(mask) and mask.dim() > 1
            if is_square and mask.shape[-1] == mask.shape[-2] > 1 and (view := view_of(mask)):
                self._asked.append((event, "mask", view, _MASK_READERS[title, true_allows]))

    def answer(self) -> None:
        """Fills in the facts. No tensor mode may be active."""
        answers: dict[Any, str] = {}
        for event, name, source, read in self._asked:
            if not event.used:
                continue
            key = repr(source) if isinstance(source, View) else id(source), read
            if key not in answers:
                values = values_of(source) if isinstance(source, View) else source
                unknown = UNKNOWN if name == "value" else ""
                answers[key] = unknown if values is None else read(values)
            if answers[key]:
                event.fields["facts"][name] = answers[key]


def _value_text(tensor: torch.Tensor) -> str:
    """The number itself if there is only one, and otherwise a digest."""
    tensor = tensor.detach()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.layout is not torch.strided and not tensor.is_nested:
        tensor = tensor.to_sparse_coo().coalesce()
        return digest((_value_text(tensor.indices()) + _value_text(tensor.values())).encode())
    if not is_dense(tensor) or tensor.nbytes > LARGEST_DIGESTED:
        return UNKNOWN
    if tensor.numel() == 1:
        return fact_text(tensor.item())
    flat = tensor.cpu().resolve_conj().contiguous().view(-1)
    return digest(flat.view(torch.uint8).numpy() if flat.numel() else b"")


def _mask_name(title: str, true_allows: bool, mask: torch.Tensor) -> str:
    if title == "mul" or (mask.dtype == torch.bool and title not in ("add", "sub")):
        allowed, hidden = mask == int(true_allows), mask == int(not true_allows)
    elif mask.is_floating_point():
        scores = -mask.float() if title == "sub" else mask.float()
        allowed, hidden = mask == 0, scores <= HIDING_SCORE
    else:
        return ""
    return mask_text(allowed.numpy()) if mask.numel() and (allowed | hidden).all() else ""


_MASK_READERS = {
    (title, true_allows): partial(_mask_name, title, true_allows)
    for title in _TRUE_ALLOWS
    for true_allows in (False, True)
}
