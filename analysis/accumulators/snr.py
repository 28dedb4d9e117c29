"""The signal-to-noise ratio: the variance of the class means over the mean variance within a class."""

import numpy as np

from ...core.arrays import Array, Floats
from .base import CERTAIN, ROUNDING
from .class_sums import ClassSums, counts_of, samples_of, spread_of, tiles_of


def ratio(tile: Array, squares: Floats, counts: Array) -> Floats:
    """The SNR [variable, sample] from sums [variable, class, sample], with classes weighted by their size."""
    count, total = int(counts[0].sum()), tile[0].sum(axis=0, dtype=np.float64)
    spread = spread_of(total, squares, count)
    # One variable at a time stays in the processor's cache.
    weights = 1 / np.maximum(counts, 1)
    between = np.array([w @ np.square(sums, dtype=np.float64) for w, sums in zip(weights, tile, strict=True)])
    signal = between - total**2 / max(count, 1)
    noise = spread - signal
    noisy = noise > ROUNDING * squares
    snr = np.where(noisy, signal / np.where(noisy, noise, 1), CERTAIN)
    return np.where(spread > 0, np.clip(snr, 0, CERTAIN), 0)


class Snr(ClassSums):
    """The signal-to-noise ratio of each sample x, for each of several variables v.

        SNR = Var(E[x | v]) / E[Var(x | v)]

    Each value of v counts in proportion to its traces. With no leak the SNR is about (classes - 1) /
    traces. A constant sample gets 0, and one that the value explains without noise gets 1,000,000.

    Args:
        classes: The number of values that a variable can take, from 2 to 65,536.

    >>> snr = Snr(classes=2)
    >>> snr.update(np.array([[1], [3], [5], [7]]), np.array([0, 0, 1, 1]))
    >>> snr.result()
    array([[4.]])
    """

    def result(self) -> Floats:
        """The SNR of the traces so far.

        Returns:
            An array [variable, sample].

        Raises:
            MasklabError: If there are no traces yet.
        """
        counts = counts_of(self)
        return np.hstack([ratio(*tile, counts) for tile in tiles_of(self)])[:, : samples_of(self)]
