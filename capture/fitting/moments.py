"""The sums from which any weights and any filter can be fitted, without another look at the traces.

A trace is modelled as h * u: the impulse h, convolved with a current u that has a spike for each effect,
cycle and lag. Least squares for the weights, or for h, needs only how the effects' counts correlate with each
other and with the samples, at each distance in time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Floats
from ..twin.columns import Columns

#: The cycles that an impulse may last, and the lags in cycles that an effect may have.
IMPULSE_CYCLES = 40
EARLIEST, LATEST = -2, 3
_SPAN = IMPULSE_CYCLES + LATEST - EARLIEST + 1
_BLOCK = 256


@dataclass(frozen=True)
class Moments:
    """Sums over traces and time. Effects that share a name are added up.

    Attributes:
        rate: The samples in a cycle.
        among: The sum of x[e] at cycle c + d times x[f] at cycle c, [e, f, d + `_SPAN`].
        with_samples: The sum of x[e] at a cycle times the sample that lies k after that cycle's start,
            [e, k - `EARLIEST` cycles].
        total: The sum of the squared samples.
        count: The number of samples in that sum.
    """

    rate: int
    among: Floats
    with_samples: Floats
    total: float
    count: int

    @classmethod
    def of(cls, columns: Columns, starts: Array, traces: Array, rate: int) -> "Moments":
        """`starts` has the sample at which each modelled cycle begins. `traces` is [sample, trace]."""
        names = columns.names
        count, reach = len(names), _SPAN * rate
        traces = traces - traces.mean(axis=1, keepdims=True)
        columns = columns.select(
            (starts[columns.cycles] >= 0) & (starts[columns.cycles] < len(traces) - 2 * rate)
        )
        kinds = np.array([names.index(effect.name) for effect in columns.effects])[columns.places]
        samples, counts = starts[columns.cycles], columns.centred()
        times = samples // rate
        padded = np.pad(traces, ((-EARLIEST * rate, reach), (0, 0)))
        among, with_samples = np.zeros(count * count * (2 * _SPAN + 1)), np.zeros((count, reach))
        for first in range(0, len(times), _BLOCK):
            own = slice(first, first + _BLOCK)
            near = slice(*np.searchsorted(times, [times[first] - _SPAN, times[own][-1] + _SPAN + 1]))
            distances = times[own, None] - times[near]
            is_near = np.abs(distances) <= _SPAN
            cells = (kinds[own, None] * count + kinds[near]) * (2 * _SPAN + 1) + distances + _SPAN
            among += np.bincount(cells[is_near], (counts[own] @ counts[near].T)[is_near], len(among))
            products = counts[own] @ padded[samples[first] : samples[own][-1] + reach].T
            wanted = samples[own, None] - samples[first] + np.arange(reach)
            np.add.at(with_samples, kinds[own], np.take_along_axis(products, wanted, axis=1))
        total = float(np.square(traces, dtype=np.float64).sum())
        return cls(rate, among.reshape(count, count, -1), with_samples, total, traces.size)

    @classmethod
    def sum(cls, parts: Sequence["Moments"]) -> "Moments":
        return cls(
            parts[0].rate,
            np.sum([part.among for part in parts], axis=0),
            np.sum([part.with_samples for part in parts], axis=0),
            sum(part.total for part in parts),
            sum(part.count for part in parts),
        )

    def for_weights(self, impulse: Floats, effects: Array, lags: Array) -> tuple[Floats, Floats]:
        """The normal equations for the weights of these effects at these lags, in samples."""
        size = len(impulse)
        overlaps = np.correlate(impulse, impulse, "full")
        gaps = np.arange(-np.ptp(lags), np.ptp(lags) + 1)
        apart = self.rate * np.arange(-_SPAN, _SPAN + 1)[:, None] + gaps
        by_gap = self.among @ np.where(
            np.abs(apart) < size, np.take(overlaps, apart + size - 1, mode="clip"), 0
        )
        gram = by_gap[effects[:, None], effects, lags[:, None] - lags - gaps[0]]
        return gram, self._following(effects, lags, size) @ impulse

    def for_impulse(self, effects: Array, lags: Array, weights: Floats) -> tuple[Floats, Floats]:
        """The normal equations for the impulse, given those weights."""
        size = IMPULSE_CYCLES * self.rate
        apart = np.abs(self.rate * np.arange(-_SPAN, _SPAN + 1) + (lags[:, None] - lags)[:, :, None])
        products = np.outer(weights, weights)[:, :, None] * self.among[effects[:, None], effects]
        current = np.bincount(apart.ravel(), products.ravel(), size)[:size].astype(float)
        current[1:] /= 2  # each distance was counted in both directions
        gram = current[np.abs(np.arange(size)[:, None] - np.arange(size))]
        return gram, weights @ self._following(effects, lags, size)

    def _following(self, effects: Array, lags: Array, size: int) -> Floats:
        places = lags[:, None] - EARLIEST * self.rate + np.arange(size)
        return np.asarray(self.with_samples[effects[:, None], places])
