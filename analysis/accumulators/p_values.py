"""Tail probabilities as logarithms, which do not underflow, and as scores on the scale of t."""

import numpy as np
from scipy import special

from ...core.arrays import Array, Floats
from .base import CERTAIN

#: Below this, p is about to underflow, and an asymptotic form of the tail takes over.
_SMALLEST = 1e-280


def chi_squared_log_p(statistic: Floats, freedom: Array) -> Floats:
    """The logarithm of the upper tail of the chi-squared distribution."""
    a, x = np.maximum(freedom, 1) / 2, statistic / 2
    p = special.gammaincc(a, x)
    with np.errstate(all="ignore"):  # each side is used only where it is sound
        far = a * np.log(x) - x - special.gammaln(a) - np.log(x - a + 1)
        return np.where(freedom > 0, np.where(p > _SMALLEST, np.log(p), far), 0)


def snr_log_p(snr: Floats, counts: Array) -> Floats:
    """Fisher's F-test of an SNR [variable, sample], for class sizes [variable, class]."""
    classes = np.count_nonzero(counts, axis=1)[:, None]
    between, within = classes - 1, counts[0].sum() - classes
    a, b = np.maximum(within, 1) / 2, np.maximum(between, 1) / 2
    x = 1 / (1 + snr)
    p = special.betainc(a, b, x)
    with np.errstate(all="ignore"):
        far = a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b) - np.log(a - a * x * (a + b) / (a + 1))
        return np.where((between > 0) & (within > 0), np.where(p > _SMALLEST, np.log(p), far), 0)


def normal_score(log_p: Floats) -> Floats:
    """The |z| whose two tails hold that probability."""
    return np.asarray(np.clip(-special.ndtri_exp(log_p - np.log(2)), 0, CERTAIN))
