"""Aligning by data: finding the measured cycle of each modelled one.

Two traces of one chip can look alike at many places, as in a loop. But the way in which a cycle differs from
trace to trace follows the data, and so belongs to that cycle alone. So each modelled cycle is correlated,
across the traces, with the measured ones near it. The Viterbi algorithm then finds the offsets with the best
sum of scores, less a price for every cycle by which they depart from the cycle model.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Floats
from ...core.leakage.response import Response
from .columns import Columns

#: Aligning needs no more traces than the first figure, and cannot do with fewer than the second.
ALIGNING_TRACES, FEWEST_TRACES = 400, 20
#: Offsets are sought within so many cycles, and this share of the cycles that are compared.
_LEAST_REACH, _DRIFT = 64, 0.1
#: The price of one cycle's departure, as a share of a good cycle's score.
_PRICE = 1.0
#: No one cycle may score more than this correlation squared does.
_MOST_R2 = 0.95
#: An alignment must score so many times what it does when the traces have each other's inputs.
_CONVINCING = 3.0
#: That must also hold in each of so many parts, of at least so many cycles.
_PARTS, _LEAST_IN_A_PART = 6, 20
#: A cycle is a landmark if its correlation lies so many standard errors from zero.
_LANDMARK_Z = 5.0
_TRIED_PHASES = 4
_BLOCK = 256


def _unit(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1), np.float32)


def _sharpened(traces: Array, rate: int, phase: int) -> Array:
    """One sample of each cycle, less what the supply carries over from just before, [cycle, trace]."""
    step = -(-rate // 4)
    now = traces[phase::rate]
    before = np.vstack([np.zeros((step, traces.shape[1]), traces.dtype), traces])[phase::rate][: len(now)]
    carried = np.vdot(now, before) / max(float(np.vdot(before, before)), 1e-30)
    return _unit(now - np.float32(carried) * before)


def _charges(columns: Columns, response: Response) -> tuple[Array, Array]:
    """The cycles in which the model's current differs between calls, and that current, [cycle, call]."""
    rate, centred = response.samples_per_cycle, columns.centred()
    reach = max((abs(lag) for taps in response.taps.values() for lag in taps), default=0) // rate + 1
    current = np.zeros((int(columns.cycles.max(initial=0)) + 2 * reach + 1, centred.shape[1]), np.float32)
    for place, effect in enumerate(columns.effects):
        own = columns.places == place
        for lag, weight in response.taps.get(effect.name, {}).items():
            current[columns.cycles[own] + reach + round(lag / rate)] += np.float32(weight) * centred[own]
    cycles = np.flatnonzero(current[reach:].any(axis=1))
    return cycles, _unit(current[reach:][cycles])


class Scores(NamedTuple):
    """How well each of some modelled `cycles` suits each offset, from the `lowest` up, [cycle, offset]."""

    cycles: Array
    lowest: int
    table: Array

    @property
    def price(self) -> float:
        best = self.table.max(axis=1)
        return _PRICE * float(np.quantile(best[best > 0], 0.75)) if best.any() else 1.0

    def best_offsets(self, expected: Array | None = None) -> tuple[float, Array]:
        """The best total and its offsets. `expected` has the changes in offset that cost nothing."""
        width = self.table.shape[1]
        changes = np.zeros(len(self.cycles), int) if expected is None else expected
        ramp = (self.price * np.arange(width)).astype(np.float32)
        arriving = np.zeros_like(self.table)
        total = self.table[0].copy()
        for at in range(1, len(self.cycles)):
            if change := int(changes[at]):
                total = np.roll(total, change)
                total[slice(change) if change > 0 else slice(change, None)] = -np.inf
            arriving[at] = total
            # The best of all earlier offsets, each less its distance's price, takes a sweep each way.
            from_below = np.maximum.accumulate(total + ramp) - ramp
            from_above = np.maximum.accumulate((total - ramp)[::-1])[::-1] + ramp
            total = np.maximum(from_below, from_above) + self.table[at]
        places = np.zeros(len(self.cycles), int)
        place = int(total.argmax())
        for at in range(len(self.cycles) - 1, -1, -1):
            places[at] = place
            # Where two ways tie, staying put wins.
            came_from = int((arriving[at] - 1.001 * np.abs(ramp - ramp[place])).argmax())
            place = int(np.clip(came_from - changes[at], 0, width - 1))
        return float(total.max()), places + self.lowest

    def around(self, offsets: Array, reach: int) -> "Scores":
        """Only the offsets near these."""
        first = max(int(offsets.min()) - reach - self.lowest, 0)
        stop = int(offsets.max()) + reach - self.lowest + 1
        return Scores(self.cycles, self.lowest + first, self.table[:, first:stop].copy())


def _correlations(cycles: Array, charges: Array, measured: Array, lowest: int, width: int) -> Array:
    """[cycle, offset]. It is zero where the offset leads outside the traces."""
    table = np.zeros((len(cycles), width), np.float32)
    for first in range(0, len(cycles), _BLOCK):
        rows = slice(first, first + _BLOCK)
        wanted = cycles[rows, None] + lowest + np.arange(width)
        start, stop = max(int(wanted[0, 0]), 0), min(int(wanted[-1, -1]) + 1, len(measured))
        if start < stop:
            products = charges[rows] @ measured[start:stop].T
            picked = np.take_along_axis(products, np.clip(wanted - start, 0, stop - start - 1), axis=1)
            table[rows] = np.where((wanted >= start) & (wanted < stop), picked, 0)
    return table


def _scores(r: Array) -> Array:
    return np.asarray(-np.log1p(-np.minimum(np.square(r), _MOST_R2)))


@dataclass(frozen=True)
class Alignment:
    """Modelled cycle c shows most strongly at sample `phase` of measured cycle c + its offset.

    Attributes:
        rate: The samples in a cycle.
        phase: From 0 up to `rate`.
        sign: 1 if more bits make a sample higher, and otherwise -1.
        scores: What the offsets were chosen from.
        offsets: The offset of each of the `scores.cycles`.
        total: Their score.
        landmarks: Those of the cycles whose own correlation leaves no doubt.
    """

    rate: int
    phase: int
    sign: int
    scores: Scores
    offsets: Array
    total: float
    landmarks: Array

    def peaks(self, cycles: int) -> Array:
        """The sample at which each of the first modelled cycles shows most strongly."""
        latest = np.maximum(np.searchsorted(self.scores.cycles, np.arange(cycles), side="right") - 1, 0)
        measured = np.maximum.accumulate(np.arange(cycles) + self.offsets[latest])
        return np.asarray(measured * self.rate + self.phase)


def _attempt(
    cycles: Array, charges: Array, measured: Array, centre: int, rate: int, phase: int
) -> Alignment | None:
    reach = _LEAST_REACH + int(_DRIFT * min(len(measured), cycles[-1]))
    near = (cycles + centre + reach >= 0) & (cycles + centre - reach < len(measured))
    if not near.any():
        return None
    r = _correlations(cycles[near], charges[near], measured, centre - reach, 2 * reach + 1)
    scores = Scores(cycles[near], centre - reach, _scores(r))
    _, offsets = scores.best_offsets()
    rows = np.arange(len(offsets))
    sign = 1 if np.sum(r[rows, offsets - scores.lowest] ** 3) > 0 else -1
    scores = scores._replace(table=_scores(np.maximum(sign * r, 0)))
    total, offsets = scores.best_offsets()
    z = sign * r[rows, offsets - scores.lowest] * np.sqrt(measured.shape[1])
    floor = min(_LANDMARK_Z, 0.7 * np.sqrt(measured.shape[1]))
    return Alignment(rate, phase, sign, scores, offsets, total, landmarks=scores.cycles[z > floor])


def _is_convincing(found: Alignment, cycles: Array, charges: Array, measured: Array) -> bool:
    """Whether it beats a control, which gives each trace the inputs of another, from beginning to end.

    With a wrong key, or at the wrong place, a part may still match, such as one that copies the input.
    """
    scores = found.scores
    others = np.random.default_rng(0).permutation(measured.shape[1])
    own = charges[np.isin(cycles, scores.cycles)][:, others]
    r = _correlations(scores.cycles, own, measured, scores.lowest, scores.table.shape[1])
    shuffled = scores._replace(table=_scores(np.maximum(found.sign * r, 0)))
    control, control_offsets = shuffled.best_offsets()
    if len(found.landmarks) < 2 or found.total <= _CONVINCING * control:
        return False
    places = scores.cycles + found.offsets
    inside = np.flatnonzero((places >= 0) & (places < len(measured)))
    real = scores.table[inside, found.offsets[inside] - scores.lowest]
    by_luck = shuffled.table[np.arange(len(places)), control_offsets - scores.lowest].mean()
    parts = np.array_split(real, np.clip(len(real) // _LEAST_IN_A_PART, 1, _PARTS))
    return all(part.mean() > _CONVINCING * by_luck for part in parts)


def align(
    columns: Columns,
    response: Response,
    traces: Floats,
    rate: int,
    start: int,
    may_start_anywhere: bool = False,
) -> Alignment | None:
    """The alignment of `traces`, [sample, trace], or None if they do not follow the data of the `columns`.

    The traces are centred, and are thought to begin at the modelled cycle `start`.
    """
    traces = np.asarray(traces[:, :ALIGNING_TRACES], np.float32)
    cycles, charges = _charges(columns.select(calls=slice(traces.shape[1])), response)
    if not len(cycles) or traces.shape[1] < FEWEST_TRACES:
        return None
    phases = np.unique(np.arange(_TRIED_PHASES) * rate // _TRIED_PHASES).tolist()
    measured = {phase: _sharpened(traces, rate, phase) for phase in phases}
    step = 2 * _LEAST_REACH
    elsewhere = range(-len(measured[0]) + step, int(cycles[-1]), step) if may_start_anywhere else ()
    for starts in ([start], elsewhere):
        attempts = (
            _attempt(cycles, charges, measured[phase], -at, rate, phase) for at in starts for phase in phases
        )
        best = max(filter(None, attempts), key=lambda found: found.total, default=None)
        if best and _is_convincing(best, cycles, charges, measured[best.phase]):
            return replace(best, scores=best.scores.around(best.offsets, _LEAST_REACH // 2))
    return None


def without_jitter(traces: Array, reach: int) -> Array:
    """The traces, [trace, sample], each moved by up to `reach` samples to suit the others."""
    rows = np.asarray(traces, np.float32)
    rows = rows - rows.mean()
    size = rows.shape[1]
    if size <= 8 * reach:
        return np.asarray(traces, np.float32)
    reference, shifts = rows[0], np.zeros(len(rows), int)
    for _ in range(3):
        middle = reference[reach : size - reach]
        fits = np.stack([rows[:, at : size - 2 * reach + at] @ middle for at in range(2 * reach + 1)], axis=1)
        shifts = fits.argmax(axis=1) - reach
        shifts -= int(np.median(shifts))
        if not shifts.any():
            return np.asarray(traces, np.float32)
        taken = np.clip(np.arange(size) + shifts[:, None], 0, size - 1)
        reference = np.take_along_axis(rows, taken, axis=1).mean(axis=0)
    return np.take_along_axis(np.asarray(traces, np.float32), taken, axis=1)
