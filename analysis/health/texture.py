"""What kind of numbers the traces are. Without noise, equal traces and constant samples are no fault."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array

#: The Hamming weights of a word, and of two, are whole numbers up to these.
_WORD_BITS, _MOST_WEIGHTS = 32, 65
#: What a sample counts for if no two of its values are equal, and how unlikely equal traces must be.
_UNTIED_BITS, _MARGIN_BITS = 20, 20
_FEWEST_TRACES = 8
#: A trace of so many equal samples is no measurement, whatever the others look like.
_FLAT_SAMPLES = 16


@dataclass(frozen=True)
class Texture:
    """How finely and how noisily a set's traces were measured."""

    #: The least difference between two values: one code of the converter.
    step: float
    is_noisy: bool
    #: Whether the noise rules out that two healthy traces are equal, and that one is constant.
    never_repeats: bool
    never_flat: bool


def is_flat(traces: Array) -> Array:
    """Which traces have one value throughout."""
    return np.asarray((traces == traces[:, :1]).all(axis=1))


def first_of_each(rows: Array) -> Array:
    """Which rows are the first with their values."""
    firsts = {row.tobytes(): index for index, row in reversed(list(enumerate(rows)))}
    return np.isin(np.arange(len(rows)), list(firsts.values()))


def commonest(rows: Array) -> Array:
    """Which rows have the values that occur most often."""
    values, _ = Counter(row.tobytes() for row in rows).most_common(1)[0]
    return np.asarray((rows == np.frombuffer(values, rows.dtype)).all(axis=1))


def _fixed_class_is_one_trace(traces: Array, groups: Array | None) -> bool:
    if groups is None or np.bincount(groups, minlength=2).min() < _FEWEST_TRACES:
        return False
    fixed = traces[groups == 0]
    return bool((fixed == fixed[0]).all() and not is_flat(fixed[:1])[0] and (traces != fixed[0]).any())


def _is_noise_free(traces: Array, groups: Array | None, values: Array, step: float) -> bool:
    """Simulators of other tools do not say so, but their traces show it. `values` are those that occur."""
    if len(values) < 2:
        return False
    if values[0] >= 0 and values[-1] <= _WORD_BITS * step and not (values % 1).any():
        return True
    moving = traces[~is_flat(traces)] if traces.shape[1] > 1 else traces
    if len(moving) < _FEWEST_TRACES:
        return False
    constant = (moving == moving[0]).all(axis=0)
    if _fixed_class_is_one_trace(traces, groups) and (constant.any() or len(values) <= _MOST_WEIGHTS):
        return True
    # A coarse converter has constant samples too, but then the others hardly move.
    held = np.unique(moving[0, constant])
    if len(held) < 2 or constant.all() or ((held > moving.min()) & (held < moving.max())).sum() < 2:
        return False
    return bool(np.median(moving[:, ~constant].std(axis=0, dtype=np.float64)) > step)


def _collision_bits(distinct: Array) -> float:
    """Minus log2 of the probability that two traces are equal, were their samples independent."""
    if len(distinct) < 2:
        return 0.0
    distances = range(1, min(len(distinct), _FEWEST_TRACES))
    equal = np.concatenate([distinct[distance:] == distinct[:-distance] for distance in distances])
    return float(-np.log2(np.maximum(equal.mean(axis=0), 2.0**-_UNTIED_BITS)).sum())


def texture_of(traces: Array, watched: Array, groups: Array | None, count: int) -> Texture:
    """From some traces, of `count` in all. Only their `watched` samples are searched for repeats."""
    moving = traces[:, watched]
    if len(watched) > 1:
        moving = moving[~is_flat(moving)]
    distinct = moving[first_of_each(moving)]
    values = np.unique(distinct).astype(np.float64)
    step = float(np.diff(values).min()) if len(values) > 1 else 0.0
    is_noisy = not _is_noise_free(traces, groups, values, step)
    never_repeats = is_noisy and _collision_bits(distinct) > 2 * math.log2(count) + _MARGIN_BITS
    never_flat = never_repeats or (is_noisy and traces.shape[1] >= _FLAT_SAMPLES)
    return Texture(step, is_noisy, never_repeats, never_flat)
