"""Samples that sit at a limit of the converter, where no leak can show.

Nothing is assumed of the converter's width or scale. A rail is an extreme value at which a sample piles up.
"""

import numpy as np

from ...core.arrays import Array
from .faults import Fault, first_rows
from .pilot import Pilot
from .texture import Texture

#: Clipping is reported from the first share of the traces at one sample, and from the second it is a doubt.
_NOTABLE_SHARE, _HARMFUL_SHARE = 0.03, 0.1
#: A pile has at least so many traces, and so many times as many as the next value.
_FEWEST_IN_PILE, _PILE_RATIO = 8, 2
#: Short of the set's own extremes, a limit must hold this share, in noise of so many steps.
_STUCK_SHARE, _STUCK_NOISE_STEPS = 0.5, 2.0
#: With noise under one step every sample piles up, so a rail must be the type's limit or hold so many.
_FEWEST_COARSE = 3
#: If this share of the samples is 0 or 1, they are bits and no codes.
_BITS_SHARE = 0.2


def _piles(traces: Array, present: Array, limits: Array, step: float) -> tuple[Array, Array]:
    """Which values lie at their sample's limit, and the share of each sample that piles up there."""
    at_limit = (traces == limits) & present
    counts = at_limit.sum(axis=0)
    shares = np.zeros(len(limits))
    piled = np.flatnonzero(counts >= np.maximum(_FEWEST_IN_PILE, _NOTABLE_SHARE * len(traces)))
    distance = np.abs(traces[:, piled] - limits[piled].astype(np.float64))
    # The next code lies one step away, give or take rounding.
    beside = ((distance > 0) & (distance < 1.5 * step)).sum(axis=0)
    # Where few traces have a value, chance alone can double its count.
    piled = piled[counts[piled] > _PILE_RATIO * beside + _FEWEST_IN_PILE - 1]
    shares[piled] = counts[piled] / present[:, piled].sum(axis=0)
    return at_limit, shares


def _exempt(lowest: Array, highest: Array, step: float) -> Array:
    """Samples that are piled up by nature: zeros that pad the traces' ends, a marker at one end, and bits."""
    exempt = np.logical_and.accumulate(((lowest == 0) & (highest == 0))[::-1])[::-1]
    for end in (0, -1):
        reaching = (lowest <= lowest[end]) & (lowest[end] <= highest)
        exempt[end] |= lowest[end] == highest[end] and reaching.sum() == 1
    bits = (lowest >= 0) & (highest <= 1)
    return np.asarray(exempt | bits if step == 1 and bits.mean() >= _BITS_SHARE else exempt)


def _limits_of(traces: Array) -> tuple[int, ...]:
    """The least and the greatest value of an integer type."""
    return () if traces.dtype.kind == "f" else (np.iinfo(traces.dtype).min, np.iinfo(traces.dtype).max)


def _describe(samples: Array, share: float, rail: float, rows: Array) -> Fault:
    where = (
        f"Sample {samples[0]} is"
        if len(samples) == 1
        else f"{len(samples):,} samples from {samples[0]} to {samples[-1]} are"
    )
    text = (
        f"{where} clipped at {rail:g}, in up to {share:.0%} of the traces, which hides what leaks there. "
        "Capture again with less gain, or leave that part out with --samples."
    )
    return Fault("clipped", text, first_rows(rows), blocking=share >= _HARMFUL_SHARE)


def find_clipping(pilot: Pilot, samples: range, texture: Texture, noise: float) -> list[Fault]:
    """A fault for each rail that clips any of `samples`. `pilot` holds only traces that were kept."""
    traces, lengths = pilot.batch.traces, pilot.batch.lengths
    if not texture.is_noisy or len(traces) < _FEWEST_IN_PILE or traces.shape[1] == 1:
        return []
    present = np.ones(traces.shape, bool)
    if lengths is not None and lengths.min() < traces.shape[1]:
        present = np.arange(traces.shape[1]) < lengths[:, None]
        traces = np.where(present, traces, traces[lengths.argmax()])[:, : lengths.max()]
        present = present[:, : lengths.max()]
    lowest, highest = traces.min(axis=0), traces.max(axis=0)
    exempt = _exempt(lowest, highest, texture.step)
    if exempt.all() or (lowest == highest).all():
        return []
    faults = []
    tested = slice(samples.start, samples.stop)
    for limits, rail in ((highest, highest[~exempt].max()), (lowest, lowest[~exempt].min())):
        at_limit, shares = _piles(traces[:, tested], present[:, tested], limits[tested], texture.step)
        clipped = (shares > 0) & (limits == rail)[tested]
        if noise < texture.step and clipped.sum() < _FEWEST_COARSE and rail not in _limits_of(traces):
            continue
        if noise >= _STUCK_NOISE_STEPS * texture.step:
            clipped |= (shares >= _STUCK_SHARE) & ((limits != 0) & (lowest != highest))[tested]
        clipped &= ~exempt[tested]
        if clipped.any():
            worst = np.where(clipped, shares, 0).argmax()
            rows = pilot.rows[at_limit[:, clipped].any(axis=1)]
            places = samples.start + np.flatnonzero(clipped)
            faults.append(_describe(places, float(shares[worst]), float(limits[tested][worst]), rows))
    return faults
