"""How serious each finding is: the bits that leak, and the traces that a chip would take to show it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...core.arrays import Array, Floats
from ...core.leakage import severity
from ...core.leakage.effects import Effect
from ...core.traces.metadata import visits_per_sample
from ...core.traces.source import TraceSource
from ..accumulators.base import CERTAIN
from ..findings import Finding, Flag

#: The bits of the leaking words are compared in so many traces. One counts if it differs by so many errors.
_PROBED_TRACES, _BIT_ERRORS = 2048, 3.5

Place = tuple[int, Effect]


def _shifts_by_bit(source: TraceSource, places: Sequence[Place]) -> Mapping[Place, Floats]:
    """For each sample and effect, by how much the classes differ in each bit that clearly does."""
    samples = sorted({sample for sample, _ in places})
    if (visits_per_sample(source) or 1) > 1 or (words := source.exposed_words(samples)) is None:
        return {}
    numbers = {sample: number for number, sample in enumerate(samples)}
    columns = [
        numbers[sample] * len(source.effects) + source.effects.index(effect) for sample, effect in places
    ]
    ones, sizes = np.zeros((2, len(places), 32)), np.zeros(2)
    for batch in words.batches(0, min(len(words), _PROBED_TRACES)):
        for group in (0, 1):
            own: Array = np.ascontiguousarray(batch.traces[batch.groups == group][:, columns])
            bits = np.unpackbits(own.view(np.uint8), axis=1).reshape(len(own), len(places), 32)
            ones[group] += bits.sum(axis=0, dtype=np.uint16)
            sizes[group] += len(own)
    if not sizes.all():
        return {}
    pooled = ones.sum(axis=0) / sizes.sum()
    shifts = ones[0] / sizes[0] - ones[1] / sizes[1]
    is_clear = np.abs(shifts) > _BIT_ERRORS * np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
    return {place: shifts[at, is_clear[at]] for at, place in enumerate(places)}


def _rated(finding: Finding, flags: Sequence[Flag], shifts: Mapping[Place, Floats]) -> Finding:
    """`flags` are those of one visit to the finding's instruction."""
    peak = max(flags, key=lambda flag: abs(flag.t))
    chip = peak.source.chip
    by_effect = {effect: shifts.get((flag.cycle, effect), ()) for flag in flags for effect in flag.effects}
    if chip and any(map(len, by_effect.values())):
        # The fixed input that shows it best moves all the bits the same way.
        largest = {effect: float(np.abs(each).sum()) for effect, each in by_effect.items()}
        # One bit is in several pairs, so those are counted only if no bit leaks alone.
        alone = [len(each) for effect, each in by_effect.items() if not effect.rotation and len(each)]
        bits = max(alone or map(len, by_effect.values()))
        return replace(finding, bits=bits, traces_needed=severity.traces_for(chip, largest))
    traces = max(severity.traces_from_t(peak.t, peak.traces), 2 * peak.freedom)  # each class needs a few
    if chip and peak.is_noise_free:
        traces *= severity.dilution(chip, peak.effects[0]) ** peak.order
    was_probed = any((flag.cycle, effect) in shifts for flag in flags for effect in flag.effects)
    return replace(finding, bits=1 if was_probed else None, traces_needed=severity.rounded_traces(traces))


def _rank(finding: Finding) -> tuple[int | None, int, bool, float]:
    """Where both classes are constant, as a Z flag often is, t says nothing of the leak's size."""
    return finding.traces_needed, -(finding.bits or 0), abs(finding.t) >= CERTAIN, -abs(finding.t)


def rate(found: Iterable[tuple[Finding, Sequence[Flag]]]) -> list[Finding]:
    """The findings with their `bits` and `traces_needed`, the most serious first."""
    found = list(found)
    places: dict[int, tuple[TraceSource, dict[Place, None]]] = {}
    for flag in (flag for _, flags in found for flag in flags if flag.order == 1 and flag.source.effects):
        _, own = places.setdefault(id(flag.source), (flag.source, {}))
        own |= {(flag.cycle, effect): None for effect in flag.effects}
    shifts = {key: _shifts_by_bit(source, list(own)) for key, (source, own) in places.items() if own}
    rated = (_rated(finding, flags, shifts.get(id(flags[0].source), {})) for finding, flags in found)
    return sorted(rated, key=_rank)
