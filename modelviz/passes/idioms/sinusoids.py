"""Sines and cosines of positions or of a timestep."""

from modelviz.passes.equality.sameness import DIGEST
from modelviz.passes.idioms.rotary import ROTARY
from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, JOINS, names
from modelviz.passes.matching.search import (
    block_around,
    history,
    is_closed,
    private,
    units_in,
    upstream,
    whole_call,
)
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

_PLAIN = JOINS | CUTS | names("neg flip mul div outer matmul einsum pad")
_WAVES = ("sin", "cos")
_SINUSOIDS = "sinusoidal embedding"


def find_sinusoids(net: Net, unit: Unit) -> None:
    """A sine and a cosine of one input times many frequencies, and what joins the two."""
    if unit.op != "sin" or not unit.is_live or unit.is_learned or not (angle := unit.source):
        return
    waves = [other for other in angle.readers if other.op in _WAVES]
    making = upstream([angle], lambda other: other.op in _PLAIN and other.is_live)
    is_spread = any(value.spec.size < u.spec.size for u in making for value in u.data)
    if {wave.op for wave in waves} != {*_WAVES} or not is_spread:
        return
    near = units_in(net, block_around(net, waves)) or making
    units = waves + private((other for other in making if other in near), waves)
    for found in units:
        for reader in found.readers:
            is_next = reader.op in _PLAIN and not reader.is_learned and reader not in units
            is_next &= reader.op in JOINS or not set(waves) <= {v.unit for v in reader.data}
            if is_next and all(value.unit in units for value in reader.data):
                units.append(reader)
    readers = {reader for found in units for reader in found.readers} - {*units}
    readers = {end for r in readers for end in (r.readers if r.op in JOINS else [r])}
    is_rotary = bool(readers) and all(reader.name == ROTARY.name for reader in readers)
    own = next(iter(readers)).idiom if is_rotary and len(readers) == 1 else None
    if own and group(net, [*units, *readers], own):
        return  # The table is made anew for each use.
    idiom = Idiom("rotary positions" if is_rotary else _SINUSOIDS, Role.EMBEDDING)
    # A rotary table has a pair of waves for each axis of the positions.
    call = whole_call(net, units, lambda other: is_rotary and not other.is_learned)
    given = (value.unit for found in call for value in found.data)
    before = private(upstream(given, lambda u: u.op in _PLAIN and not u.is_learned), call)
    net.side.update(other.step.id for other in before if other.is_scaling)  # If it is left over.
    group_first(net, [before + call, call, units], idiom)


def find_fourier_features(net: Net, join: Unit) -> None:
    """A sine and a cosine of one value for each of several frequencies, written as a loop."""
    waves = [v.unit for v in join.data if v.unit.op in _WAVES] if join.op in JOINS else []
    if not waves[2:]:
        return
    angles = [wave.source for wave in waves if wave.source]
    scalings = private(upstream(angles, lambda u: u.op == "mul" and u.source), waves)
    units = [join, *waves, *scalings]
    given = {value.key for unit in units for value in unit.data if value.unit not in units}
    sines, cosines = (
        sorted(_frequency(wave, scalings) for wave in waves if wave.op == op) for op in _WAVES
    )
    if len(given) == 1 and sines == cosines == sorted({*sines}) and is_closed(units, join):
        count = Fact("frequencies", len(sines), "{} frequencies")
        group(net, units, Idiom(_SINUSOIDS, Role.EMBEDDING, (count,)))


def _frequency(wave: Unit, scalings: list[Unit]) -> str:
    """What is equal for two waves whose angles are scaled alike."""
    own = upstream((value.unit for value in wave.data), scalings.__contains__)
    return " ".join(unit.step.facts[DIGEST] + unit.step.part for unit in own)


def is_sinusoidal(net: Net, table: Unit) -> bool:
    """Whether a constant was made of sines and cosines."""
    return {op.title for op in history(net, table)} >= {*_WAVES}
