"""A second look at S-boxes whose best guess leads, but not clearly.

Code handles an S-box's output several times. So each guess is scored on its best sample, and on the one
that adds most to it: by the partial correlation, since two samples may well share their noise.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...core.arrays import Array, Floats
from ...core.traces.source import Batch
from .attack_point import AttackPoint, RoundKeys
from .measurements import Measurements, known_cells
from .pearson import Moments
from .scoring import Ranking

#: A sample that shares more of its variance with the first has nothing to add.
_SAME_SAMPLE = 0.999


def _weights(target: AttackPoint, earlier: RoundKeys, box: int, batch: Batch) -> Array:
    """The Hamming weight of one S-box's output, indexed [trace, guess]."""
    cells = known_cells(target, earlier, batch)[:, box, None] ^ target.guesses
    return np.asarray(target.output_bits.sum(axis=0, dtype=np.uint8)[cells])


def _samples(chosen: Array, batch: Batch) -> Array:
    return batch.traces[:, chosen]


def _correlations(measurements: Measurements, values: Callable[[Batch], Array]) -> Floats:
    pieces = measurements.pieces(16 * len(measurements.target.guesses))
    return np.hstack([measurements.feed(Moments, piece, values, size).result() for piece, size in pieces])


def second_look(measurements: Measurements, earlier: RoundKeys, box: int) -> Ranking:
    """For one S-box, at first order: the multiple correlation of each guess with its two samples."""
    r = _correlations(measurements, partial(_weights, measurements.target, earlier, box))
    best = np.abs(r).argmax(axis=1)
    first = np.take_along_axis(r, best[:, None], axis=1)
    shared = _correlations(measurements, partial(_samples, best))
    added = (r - first * shared) ** 2 / np.where(shared**2 < _SAME_SAMPLE, 1 - shared**2, np.inf)
    return Ranking(np.sqrt(first[:, 0] ** 2 + added.max(axis=1))[None], is_correlation=True)
