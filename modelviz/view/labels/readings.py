"""How a probe's readings show on a box or a frame: its values, its gradient, and the cause."""

import math
import re
from collections.abc import Sequence
from itertools import dropwhile

from modelviz.ir.graph import Transform
from modelviz.ir.measure import weights_of
from modelviz.ir.readings import Cause, NonFinite, Reading, Readings, Stats, pooled
from modelviz.passes.records import Group, Item, Role, Step, block_of, idiom_of
from modelviz.passes.vocabulary import is_end
from modelviz.view.heat import percent
from modelviz.view.reading_texts import range_text
from modelviz.view.records import Bar, Box, Chart, Form, Frame, Health, Topic
from modelviz.view.slots import Slot

_DEAD = 0.9
"""A result with this share of zeros says so: few units of a ReLU before it are alive."""
_WIDE_SPAN = 200
"""Bars are logarithmic if the greatest is this many times the least."""


def add_readings(item: Box | Frame, slot: Slot) -> None:
    outline, readings = slot.outline, slot.outline.overlay.readings
    if not readings:
        return
    members = () if outline.cause_step is None else slot.members
    origin = next((m for m in members if outline.cause_step in outline.span(m)), None)
    if isinstance(item, Box) and origin and readings.cause:
        _mark_cause(item, slot, origin, readings.cause)
    first = slot.first.layer if isinstance(slot.first, Step) and slot.first.layer else slot.first
    is_late = slot.members[0].id in outline.gradients or outline.is_phase(first)
    if outline.overlay.shares is not None:
        return  # The figure is about one measure.
    if is_late or (isinstance(item, Frame) and slot.count == slot.rounds == 1):
        return
    runs = _runs_of(slot, readings)
    place = _place(slot, runs, origin, readings)
    charts = [_values(item, slot, [run for own in runs for run in own], place, readings.cause)]
    if isinstance(item, Box) and readings.gradients is not None:
        charts.append(_gradients(item, slot, runs, readings))
    said = {chart.text for chart in item.charts}  # A bad input has said it.
    item.charts += tuple(chart for chart in charts if chart and chart.text not in said)


def _mark_cause(box: Box, slot: Slot, origin: Item, cause: Cause) -> None:
    if box.form in (Form.SUM, Form.PRODUCT):
        box.title, box.form = slot.first.title, Form.PILL
    value = cause.value.text + " gradient" * cause.is_backward
    rounds = [f"round {', '.join(map(str, cause.round))}"] * bool(cause.round)
    number = next(n for n, member in enumerate(slot.members, 1) if member is origin)
    copy = _copy_name(slot, origin) or f"copy {number} of {len(slot.members)}" * bool(
        slot.members[1:]
    )
    where = ", ".join(filter(None, (copy, *rounds)))
    what = {"input": "", "weight": "in a weight", "buffer": "in a buffer"}.get(cause.op)
    said = f"{value}{f' in {where},' * bool(where)} {f'from {cause.op}' if what is None else what}"
    box.role, box.charts = Role.ERROR, (Chart(said.rstrip(", "), topic=Topic.CAUSE, is_wrong=True),)


def _copy_name(slot: Slot, origin: Item) -> str:
    """Its path as far as that tells it from the other copies, such as `blocks.9`."""
    members, span = slot.members, slot.outline.span
    paths = [block.path if (block := block_of(member)) else "" for member in members]
    if len(set(paths)) == 1:
        around = slot.parent.members if slot.parent and members[1:] else ()
        outer = next((m for m in around if span(origin).start in span(m)), None)
        return _copy_name(slot.parent, outer) if slot.parent and outer else ""
    parts = [re.split(r"(?=[./])", path) for path in paths]
    own = parts[next(place for place, member in enumerate(members) if member is origin)]
    differing = [n for n in range(len(own)) if any(p[n : n + 1] != [own[n]] for p in parts)]
    return "".join(own[: max(differing, default=len(own)) + 1]).rpartition("/~/")[2]


def _runs_of(slot: Slot, readings: Readings) -> list[list[Reading]]:
    """Those of each of its members."""
    for uses in (*slot.wrappers, slot.members):
        names = [result_id(use, readings) for use in uses if len(uses) == len(slot.members)]
        if any(names):
            return [readings.runs.get(name, []) for name in names]
    return [[] for _ in slot.members]


def result_id(item: Item, readings: Readings) -> str:
    """The op or call whose readings are of what the item gives. Empty if that was not measured."""
    if not (block := block_of(item)):
        assert isinstance(item, Step)
        measured = (
            n for n in item.covers[::-1] if (runs := readings.runs.get(n)) and runs[0].stats
        )
        return next(measured, "")
    if block.id in readings.runs:
        return block.id
    is_one_thing = block.kind not in (Group.RANGE, Group.ENDS) and block.type != Transform.COND
    ran = dropwhile(lambda inner: inner.title in ("carry", "exit"), reversed(block.items()))
    last = next(ran, None)
    return result_id(last, readings) if last and is_one_thing else ""


def _place(slot: Slot, runs: list[list[Reading]], origin: Item | None, readings: Readings) -> int:
    """Which of all the runs holds the cause; -1 if none does."""
    cause = readings.cause
    if not cause or cause.is_backward:
        return -1
    pairs = [(member, run) for member, own in zip(slot.members, runs, strict=True) for run in own]
    places = (
        place
        for place, (member, run) in enumerate(pairs)
        if member is origin and run.round == cause.round[: len(run.round)]
    )
    return next(places, -1)


def _values(
    item: Box | Frame, slot: Slot, runs: list[Reading], cause_place: int, cause: Cause | None
) -> Chart | None:
    """Norms and small ops say nothing, unless they leave almost only zeros."""
    stats = [run.stats for run in runs if run.stats]
    if not stats or item.form in (Form.SUM, Form.PRODUCT, Form.STUB):
        return None
    non_finite = [_is_non_finite(one, cause) for one in stats]
    fine = [one for one, is_bad in zip(stats, non_finite, strict=True) if not is_bad]
    zeros = max((one.zeros / one.size for one in fine if one.size), default=0)
    is_quiet = isinstance(item, Box) and (item.form == Form.PILL or _is_norm(slot))
    if is_quiet and zeros < _DEAD:
        return None
    fine = [one for one in fine if one.nonfinite < one.size]
    text = f"std {range_text([one.std for one in fine])}" if fine else ""
    if fine and _is_discrete(slot.first):
        text = " to ".join(
            dict.fromkeys(f"{end:.0f}" for end in (pooled(fine).min, pooled(fine).max))
        )
    elif fine and all(one.size == 1 for one in fine):
        text = range_text([one.mean for one in fine], 3)
    elif zeros >= _DEAD:
        text += f", {'up to ' * (len(fine) > 1)}{percent(zeros)} zeros"
    if bad := next((one for one in stats if one.nonfinite), None):
        is_later = any(non_finite) and all(non_finite[non_finite.index(True) :])
        text += (", then " if is_later else ", and ") * bool(text) + bad.nonfinite_kinds[0].text
    heights = [math.nan if _is_non_finite(one, cause) else one.std for one in stats]
    return _chart(text, heights, cause_place)


def _is_norm(slot: Slot) -> bool:
    """Its box may have lost that role, as a frozen one does."""
    idiom = idiom_of(slot.first)
    return idiom is not None and idiom.role == Role.NORM


def _is_discrete(item: Item) -> bool:
    """Whether it is an input or output of tokens, labels or a mask. Their std says nothing."""
    return isinstance(item, Step) and is_end(item) and item.output().is_discrete


def _is_non_finite(stats: Stats, cause: Cause | None) -> bool:
    """With no cause, all such values are masks, or come to nothing."""
    has_low = stats.lows and cause and cause.value == NonFinite.LOW
    return bool(cause and (stats.nans or stats.highs or has_low))


def _gradients(box: Box, slot: Slot, runs: list[list[Reading]], readings: Readings) -> Chart | None:
    weights = [*map(weights_of, slot.members)]
    if not any(weights) or box.form == Form.STUB:
        return None
    found = (readings.gradient_norms(w, own) for w, own in zip(weights, runs, strict=True))
    norms = [norm for some in found for norm in some or [0]]
    if not any(norms):
        is_frozen = not any(name in (readings.gradients or ()) for own in weights for name in own)
        return None if is_frozen else Chart("no gradient", topic=Topic.GRADIENT, is_wrong=True)
    if _is_norm(slot) and all(norms):
        return None
    fine = [norm for norm in norms if norm and math.isfinite(norm)]
    words = [range_text(fine)] + ["NaN"] * (not all(map(math.isfinite, norms)))
    words += [f"none in {norms.count(0)}"] * (0 in norms)
    return _chart(f"grad {', '.join(filter(None, words))}", norms, -1)._replace(
        topic=Topic.GRADIENT
    )


def _chart(text: str, amounts: Sequence[float], cause_place: int) -> Chart:
    """An amount that is not finite gets a full bar, in a colour of its own."""
    fine = [amount for amount in amounts if 0 < amount < math.inf]
    low, high = min(fine, default=1), max(fine, default=1)
    is_log = high > low * _WIDE_SPAN

    def bar(place: int, amount: float) -> Bar:
        if place == cause_place or not math.isfinite(amount):
            return Bar(1, Health.CAUSE if place == cause_place else Health.NON_FINITE)
        if is_log and amount:
            span = math.log(high) - math.log(low)
            return Bar(0.1 + 0.9 * (math.log(amount) - math.log(low)) / span)
        return Bar(amount / high)

    bars = tuple(bar(*pair) for pair in enumerate(amounts)) if amounts[1:] else ()
    is_wrong = not any(map(math.isfinite, amounts))
    return Chart(text + " (log scale)" * is_log, bars, is_wrong=is_wrong)
