"""Taking a part of an array, or putting values into one."""

import re

from modelviz.ir.specs import Spec
from modelviz.passes.idioms.attention import ATTENTION
from modelviz.passes.idioms.message_passing import GRAPH_ATTENTION
from modelviz.passes.matching.axes import loses_features
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, LOOKUPS, names
from modelviz.passes.matching.search import is_closed, upstream
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role
from modelviz.passes.vocabulary import picks_by_list

_TAKING = (CUTS | LOOKUPS) - {"select"}
"""That is also what the end of a conditional is called."""
_SEQUENCE_FIRST = names("multi_head_attention_forward")
_IS_DIGEST = re.compile(r"\[[0-9a-f]{16}\]").fullmatch
"""Of the part that a constant array of indices takes."""
_TOKENS = {
    "[:,0]": "first token",
    "[:,1]": "second token",
    "[:,-1]": "last token",
    "[:,:1]": "first token",
    "[:,-1:]": "last token",
    ":,(0),:": "first token",
    ":,(-1),:": "last token",
    "[0]": "first token",
    "[1]": "second token",
    "[-1]": "last token",
}


def find_selection(net: Net, unit: Unit) -> None:
    is_mean = unit.op == "mean"
    if (
        not (is_mean or unit.op in _TAKING)
        or unit.has_weights
        or unit.spec.is_discrete
        or not unit.data
    ):
        return
    given, result, part = unit.data[0].spec.shape, unit.spec.shape, unit.step.part
    cut = [new for old, new in zip(given, result, strict=False) if new != old]
    is_one_row = len(given) == 3 and result in (given[::2], (given[0], 1, given[2]))
    is_token = is_one_row and given != result and _has_tokens(unit) and not loses_features(unit)
    is_row = len(given) == 2 and part in ("[0]", "[1]", "[-1]")
    is_token = is_token or (is_row and _is_unbatched(unit))
    core = unit.source if unit.source and unit.source.name == GRAPH_ATTENTION else None
    if is_mean and is_one_row and core and core.fact("heads") == given[1]:
        group(net, [unit], Idiom("mean of heads", Role.POOL))
        return
    if is_mean and not is_token:
        return
    is_indexed = picks_by_list(unit.step) or any(value.spec.is_discrete for value in unit.operands)
    if unit.has(names("dynamic_slice")) and any(value.spec.is_discrete for value in unit.data):
        idiom = Idiom("slice at an index", Role.OP)
    elif (
        len(given) == len(result) > 2
        and len(cut) > 1
        and given[0] == result[0]
        and part
        and "::" not in part
    ):
        idiom = Idiom("crop", Role.POOL, (Fact("size", "×".join(map(str, cut)), "to {}"),))
    elif is_token:
        idiom = Idiom("mean of tokens" if is_mean else _which_token(unit), Role.POOL)
    elif len(given) == 3 and part == "[:,1:]" and _has_tokens(unit):
        idiom = Idiom("drop first token", Role.OP)
    elif _IS_DIGEST(part) or (is_indexed and not part):
        idiom = Idiom("gather", Role.OP)
    else:
        idiom = slice_idiom(part, unit.data[0].spec, unit.spec)
    group(net, [unit], idiom)


def find_sum_in_part(net: Net, write: Unit) -> None:
    """`x[..., :8] += y`."""
    if write.op != "write" or len(write.data) != 2:
        return
    whole, total = write.data
    is_plain = total.unit.op == "add" and len(total.unit.data) == 2 and not total.via
    terms = (v.unit for v in total.unit.data if not v.via and "alpha" not in total.unit.step.facts)
    for cut in (
        term for term in terms if is_plain and term.op in CUTS and term.source is whole.unit
    ):
        end = _end_taken(cut.step.part, whole.spec, cut.spec)
        if end and cut.step.part == write.step.part and is_closed([cut, total.unit], write):
            group(net, [cut, total.unit, write], Idiom("add to", Role.OP, (Fact("part", end),)))


def slice_idiom(part: str, given: Spec, result: Spec) -> Idiom:
    if end := _end_taken(part, given, result):
        return Idiom("take", Role.OP, (Fact("part", end),))
    return Idiom("slice", Role.OP, (Fact("part", part, is_quiet=not part),))


def _end_taken(part: str, given: Spec, result: Spec) -> str:
    """Such as "last 64 of 80" for `[:,16:]`. Empty unless it takes one end of one axis."""
    found = re.fullmatch(r"\[((?::,)*)(0|-1|\d+:|:\d+)\]", part)
    if not found or (axis := found[1].count(",")) >= len(given.shape) or not given.size:
        return ""
    size, cut = given.shape[axis], found[2]
    count = 1 if ":" not in cut else int(cut[1:]) if cut[0] == ":" else size - int(cut[:-1])
    end = "first" if cut[0] in "0:" else "last"
    is_whole = result.size * size == given.size * count  # Else the step does more than cut.
    return f"{end}{f' {count}' * (count > 1)} of {size}" * is_whole


def _which_token(unit: Unit) -> str:
    """It may be found by its id. After causal attention, only the end has seen the whole text."""
    indices = upstream((v.unit for v in unit.data), lambda other: other.spec.is_discrete, 3)
    tests = (other.step.facts for other in indices if other.op == "eq")
    ids = [facts[name] for facts in tests for name in ("other", "right") if name in facts]
    if not ids and not any(_finds_highest_id(value.unit) for value in unit.data):
        return _TOKENS.get(unit.step.part or unit.step.facts.get("index", ""), "one token")
    layers = (other.idiom for other in upstream([unit], lambda u: u.is_live) if other.idiom)
    is_causal = any(fact.name == "causal" and fact.value for i in layers for fact in i.facts)
    which = f"id {ids[0]}" if ids else "the highest id"
    return f"end token ({which})" if is_causal else f"token with {which}"


def _finds_highest_id(index: Unit) -> bool:
    """Whether it is the argmax of the very ids that are embedded."""
    ids = index.source if index.op == "argmax" else None
    return bool(ids and any(reader.name == "Embedding" for reader in ids.readers))


def _is_unbatched(unit: Unit) -> bool:
    """Whether it reads one sequence, of the size that an attention before it gave."""
    cores = (
        other for other in upstream([unit], lambda u: u.is_live) if other.name.endswith(ATTENTION)
    )
    return any(core.spec.size == unit.data[0].spec.size for core in cores)


def _has_tokens(unit: Unit) -> bool:
    """Whether the middle axis is one of tokens, as it is at the end of a transformer or a mixer."""
    near = (u for u in upstream([unit], lambda u: u.is_live) if u.name.endswith(ATTENTION))
    cores = [core for core in near if core.name != GRAPH_ATTENTION]
    if not cores and unit.op == "mean" and unit.source:
        return unit.source.name in ("LayerNorm", "RMSNorm")
    return any(not _is_batch_of(core, unit.data[0].spec.shape[1]) for core in cores)


def _is_batch_of(core: Unit, size: int) -> bool:
    """Whether only its batch has this size. PyTorch's own layer has that after the tokens."""
    shape, axis = core.spec.shape, int(core.has(_SEQUENCE_FIRST))
    return shape[axis : axis + 1] == (size,) and shape.count(size) == 1
