"""How much of a sample's variance is noise, which no model of the data could explain."""

import numpy as np

from ...core.arrays import Array, Floats

#: Repeated inputs give the noise if they leave so many degrees of freedom.
_LEAST_REPEATS = 30
#: Otherwise it takes so many quiet samples, in all and among those that are alike.
_LEAST_QUIET, _LEAST_ALIKE = 40, 5
_LEVELS = 6
#: The cycles are split by their mean current into so many parts of equal size.
_PARTS = 4


def from_repeats(traces: Array, inputs: Array) -> Floats | None:
    """Each sample's variance among traces with the same inputs. `traces` is indexed [sample, trace]."""
    _, kinds, counts = np.unique(inputs, axis=0, return_inverse=True, return_counts=True)
    if len(inputs) - len(counts) < _LEAST_REPEATS:
        return None
    squares = np.zeros(len(traces))
    for kind in np.flatnonzero(counts > 1):
        squares += traces[:, kinds.ravel() == kind].var(axis=1) * counts[kind]
    return squares / (len(inputs) - len(counts))


def from_quiet_samples(residual: Floats, mean: Floats, is_quiet: Array, rate: int) -> Floats | None:
    """Each sample's noise, from the `residual` variance of like samples in which no data are handled.

    Noise is not even. A SAM4S's is ten times as large while it reads its flash, which also shows in the
    `mean` trace. So samples count as alike if they have the same phase and a similar mean.
    """
    if is_quiet.sum() < _LEAST_QUIET:
        return None
    noise = np.full(len(residual), np.median(residual[is_quiet]))
    for phase in range(rate):
        own = np.arange(phase, len(mean), rate)
        levels = np.digitize(mean[own], np.linspace(mean[own].min(), mean[own].max(), _LEVELS + 1)[1:-1])
        for level in range(_LEVELS):
            alike = own[levels == level]
            if is_quiet[alike].sum() >= _LEAST_ALIKE:
                noise[alike] = np.median(residual[alike[is_quiet[alike]]])
    return noise


def in_quietest_cycles(noise: Floats, mean: Floats, rate: int) -> float:
    """The variance of the noise in the quietest quarter of the cycles, from that of each sample.

    A model has one level of noise, and cannot know in which kind of cycle a leak of other code will fall. The
    mean level would hide leaks that the chip shows. The cycles are sorted by their `mean` current, since to
    sort them by the noise itself would pick out those whose estimate is low by chance.
    """
    cycles = len(noise) // rate
    noise, mean = (values[: cycles * rate].reshape(cycles, rate).mean(axis=1) for values in (noise, mean))
    return min(float(part.mean()) for part in np.array_split(noise[mean.argsort()], min(_PARTS, cycles)))
