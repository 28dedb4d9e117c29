"""Whether a trace's class depends on when it was taken. If it does, any drift looks like a leak."""

import math
from itertools import pairwise

import numpy as np
from scipy import special

from ...core.arrays import Array, Floats
from ..thresholds import ALPHA

#: Blocks must lack this share of the changes of class that a random order makes, and so many deviations.
_CHANGES_LACKING, _RUN_DEVIATIONS = 0.5, 4.0
#: A shorter run of one class is no block, but a few strays among the other class.
_SHORTEST_BLOCK = 8
#: The classes' shares are compared between 2, 4, 8 and up to so many periods of the capture.
_MOST_PERIODS = 256
#: For the chi-squared test, a period must be expected to hold so many traces of each class.
_FEWEST_EXPECTED = 8


def runs_of(values: Array) -> tuple[Array, Array]:
    """The start and the length of each run of equal values."""
    starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
    return starts, np.diff(starts, append=len(values))


def _come_in_blocks(groups: Array) -> bool:
    """Wald and Wolfowitz's test of runs."""
    total, random = max(len(groups), 1), np.count_nonzero(groups)
    expected = 2 * random * (total - random) / total
    lacking = expected - np.count_nonzero(groups[1:] != groups[:-1])
    return bool(lacking > expected * max(_CHANGES_LACKING, _RUN_DEVIATIONS / math.sqrt(total)))


def _changing_shares(groups: Array) -> Floats | None:
    """For each trace, the random class's share in its period, or None if that share is steady."""
    random = int(np.count_nonzero(groups))
    most = min(min(random, len(groups) - random) // _FEWEST_EXPECTED, _MOST_PERIODS)
    if most < 2:
        return None
    edges = np.linspace(0, len(groups), 2 ** int(math.log2(most)) + 1).astype(int)
    sizes = np.diff(edges)
    counts = np.array([np.count_nonzero(groups[start:stop]) for start, stop in pairwise(edges.tolist())])
    share, clearest, shares = random / len(groups), 0.0, None
    while len(sizes) > 1:
        statistic = float(np.sum((counts - share * sizes) ** 2 / sizes)) / (share * (1 - share))
        freedom = len(sizes) - 1
        deviations = (statistic - freedom) / math.sqrt(2 * freedom)
        # Shorter periods come first, and follow the shares best unless they are mostly noise.
        if special.chdtrc(freedom, statistic) < ALPHA and deviations > 2 * clearest:
            clearest, shares = deviations, np.repeat(counts / sizes, sizes)
        sizes, counts = sizes[::2] + sizes[1::2], counts[::2] + counts[1::2]
    return shares


def come_in_turn(groups: Array) -> bool:
    """Whether the classes come in blocks, or their shares change over the capture."""
    return _come_in_blocks(groups) or _changing_shares(groups) is not None


def _upper_half_of_each_class(groups: Array, keys: Array) -> Array:
    """1 for the traces whose key is in the upper half of their class's. Of equal keys, later is higher."""
    upper = np.zeros(len(groups), np.uint8)
    for group in (0, 1):
        members = np.flatnonzero(groups == group)
        ordered = members[np.argsort(keys[members], kind="stable")]
        upper[ordered[len(ordered) // 2 :]] = 1
    return upper


def splits_by_time(groups: Array) -> list[Array]:
    """Ways to label the traces 0 or 1 by when they were taken, which show drift but no leak.

    Each label gets half of each class, so a true leak is the same under both.
    """
    splits, (starts, lengths) = [], runs_of(groups)
    if _come_in_blocks(groups):
        is_late_in_block = np.arange(len(groups)) >= np.repeat(starts + lengths // 2, lengths)
        splits.append(is_late_in_block.astype(np.uint8))
        if (lengths[1:-1] >= _SHORTEST_BLOCK).all():
            return splits
    if (shares := _changing_shares(groups)) is not None:
        splits.append(_upper_half_of_each_class(groups, np.arange(len(groups))))
        splits.append(_upper_half_of_each_class(groups, shares))
    return splits
