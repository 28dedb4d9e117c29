"""Whether the first traces of a capture line up."""

import numpy as np

from ..core.arrays import Array

_MOST_SAMPLES, _MOST_SHIFT = 4000, 200
#: By how many standard errors another shift must fit better than none.
_MARGIN = 4.0


def find_shifts(traces: Array, reference: Array | None = None) -> Array:
    """For each trace, the shift in samples at which it clearly fits best, or 0.

    Each is compared with the mean of the others, or with `reference`. Only the start of the traces counts,
    and only their changes, so neither an offset nor a drift matters.
    """
    changes = np.diff(traces[:, :_MOST_SAMPLES].astype(float), axis=1)
    count, length = changes.shape
    if reference is None:
        others = changes.sum(axis=0) - changes
    else:
        others = np.broadcast_to(np.diff(reference[:_MOST_SAMPLES].astype(float)), changes.shape)
    most = min(_MOST_SHIFT, length // 4)
    shifts, size = np.arange(-most, most + 1), 2 * length + 2
    products = np.fft.irfft(np.fft.rfft(changes, size) * np.fft.rfft(others, size).conj(), size)[:, shifts]
    norms = np.sqrt((changes**2).sum(axis=1) * (others**2).sum(axis=1))
    fits = products / np.maximum(norms, 1e-9)[:, None]
    best = fits.argmax(axis=1)
    clear = fits[np.arange(count), best] - fits[:, most] > _MARGIN * np.sqrt(2 / max(length, 1))
    return np.asarray(shifts[best] * clear)
