"""Whether the first traces of a capture line up."""

import numpy as np

from ...core.arrays import Array

#: Only the start of each trace is compared.
_MOST_SAMPLES = 4000
#: By how many standard errors another shift must fit better than none. Thousands of shifts are tried.
_MARGIN = 7.0


def _changes(traces: Array) -> Array:
    return np.diff(traces[..., :_MOST_SAMPLES].astype(float))


def _clear_shifts(changes: Array, references: Array) -> Array:
    """The best shift of each trace within a quarter of its length, or 0 unless it clearly beats none."""
    length = changes.shape[1]
    references = np.broadcast_to(references, changes.shape)
    if length < 4:
        return np.zeros(len(changes), int)
    shifts = np.arange(-(length // 4), length // 4 + 1)
    correlations = np.fft.irfft(np.fft.rfft(changes) * np.fft.rfft(references).conj(), length)
    best = shifts[correlations[:, shifts].argmax(axis=1)]
    moved = np.array([np.roll(row, shift) for row, shift in zip(references, best, strict=True)])
    gains = (changes - references) ** 2 - (changes - moved) ** 2
    standard_errors = np.sqrt((gains**2).sum(axis=1))
    return np.where(gains.sum(axis=1) > _MARGIN * standard_errors, best, 0)


def find_shifts(traces: Array, reference: Array | None = None) -> Array:
    """For each trace, the shift in samples at which it clearly fits best, or 0.

    Each is compared with `reference`, or with the mean of the others. That is a blur if all differ, so the
    first trace is tried too. Only the changes from sample to sample count, so an offset does not matter.
    """
    changes = _changes(traces)
    if reference is not None:
        return _clear_shifts(changes, _changes(reference))
    shifts = _clear_shifts(changes, (changes.sum(axis=0) - changes) / max(len(changes) - 1, 1))
    return shifts if shifts.any() else _clear_shifts(changes, changes[0])
