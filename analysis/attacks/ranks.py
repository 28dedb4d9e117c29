"""From scores that add up across subkeys to the rank of a whole key, and to the likeliest keys."""

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Floats
from ...core.errors import MasklabError
from ...core.parsing import whole_number

MAX_KEYS = 1 << 22
_BINS = 8192


@dataclass(frozen=True)
class KeyRank:
    """Bounds on the rank of a key. The best key has rank 1, and keys that tie count as better.

    Attributes:
        lower: The rank is at least this.
        upper: The rank is at most this.
    """

    lower: int
    upper: int

    @property
    def bits(self) -> float:
        """log2 of the rank, midway between the bounds."""
        return (math.log2(self.lower) + math.log2(self.upper)) / 2


def _costs(scores: Array) -> Floats:
    """How far each guess's score lies below the best of its subkey."""
    scores = np.asarray(scores)
    if scores.ndim != 2 or not scores.size or scores.dtype.kind not in "iuf" or not np.isfinite(scores).all():
        raise MasklabError("the scores must be finite numbers, indexed [subkey, guess]")
    scores = scores.astype(np.float64)
    return np.asarray(scores.max(axis=1, keepdims=True) - scores)


def key_rank(scores: Array, key: Array | bytes) -> KeyRank:
    """Bound a key's rank by convolving histograms (Glowacz, Grosso, Poussier, Schüth and Standaert).

    Args:
        scores: Numbers that add up across subkeys, like log-likelihoods, [subkey, guess]. Higher is better.
        key: The true guess of each subkey.

    Returns:
        The bounds.

    Raises:
        MasklabError: If a score is not finite, or the key does not fit the scores or has over 1,000 bits.

    >>> key_rank(np.array([[3.0, 1.0], [0.0, 5.0]]), np.array([1, 1]))
    KeyRank(lower=2, upper=2)
    """
    costs = _costs(scores)
    true = np.frombuffer(key, np.uint8) if isinstance(key, bytes) else np.asarray(key)
    if (
        true.shape != costs.shape[:1]
        or true.dtype.kind not in "iu"
        or not 0 <= true.min() <= true.max() < costs.shape[1]
    ):
        raise MasklabError(f"the key must hold {len(costs)} guesses, each from 0 to {costs.shape[1] - 1}")
    if len(costs) * math.log2(costs.shape[1]) > 1000:
        raise MasklabError("keys of over 1,000 bits cannot be ranked")
    own = costs[np.arange(len(costs)), true]
    if not own.any():
        ties = math.prod(np.count_nonzero(costs == 0, axis=1).tolist())
        return KeyRank(ties, ties)
    # Only keys that cost no more than the true one matter, so its cost sets the width of a bin.
    subkeys, last = len(costs), _BINS + len(costs)
    bins = np.floor(np.minimum(costs / own.sum() * _BINS, last + 1)).astype(np.int64)
    counts = np.zeros(last + 1)
    counts[0] = 1
    for row in bins:
        before, counts = counts, np.zeros(last + 1)
        for at, times in zip(*np.unique(row[row <= last], return_counts=True), strict=True):
            counts[at:] += times * before[: last + 1 - at]
    # Rounding down takes less than one bin from each subkey's cost.
    return KeyRank(int(counts[: max(_BINS - subkeys, 0)].sum()) + 1, int(counts[: _BINS + 1].sum()))


def likeliest_keys(scores: Array, count: int) -> Array:
    """The keys with the highest sums of scores.

    Args:
        scores: Numbers that add up across subkeys, like log-likelihoods, [subkey, guess]. Higher is better.
        count: How many keys to give, up to 2^22.

    Returns:
        Their guesses, [key, subkey], with the best key first.

    Raises:
        MasklabError: If a score is not finite, or the count is out of range.

    >>> likeliest_keys(np.array([[3.0, 1.0], [0.0, 5.0]]), 3).tolist()
    [[0, 1], [1, 1], [0, 0]]
    """
    costs = _costs(scores)
    count = whole_number(count, "the number of keys", 1, MAX_KEYS)
    totals = np.zeros(1)
    steps = []
    small = np.min_scalar_type(costs.shape[1] - 1)
    for row in costs:
        guesses = np.argsort(row, kind="stable")[:count]
        # The ith best start and the jth best guess are no better than i * j - 1 other pairs.
        lengths = np.minimum(count // np.arange(1, len(guesses) + 1), len(totals))
        sums = np.concatenate(
            [totals[:length] + cost for length, cost in zip(lengths, row[guesses], strict=True)]
        )
        kept = np.sort(np.argpartition(sums, count)[:count]) if len(sums) > count else np.arange(len(sums))
        kept = kept[np.argsort(sums[kept], kind="stable")]
        ends = np.cumsum(lengths)
        guess = np.searchsorted(ends, kept, side="right")
        totals = sums[kept]
        steps.append(((kept - (ends - lengths)[guess]).astype(np.int32), guesses[guess].astype(small)))
    keys, at = np.empty((len(totals), len(costs)), small), np.arange(len(totals))
    for subkey, (start, guess) in reversed(list(enumerate(steps))):
        keys[:, subkey], at = guess[at], start[at]
    return keys
