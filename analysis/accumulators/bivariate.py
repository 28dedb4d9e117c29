"""The second-order t-test on every pair of samples, from one matrix product for each batch."""

from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Array, Floats
from ...core.integers import round_up
from ...core.simd import PATHS, vector_path
from .._kernels import BEST_PATH, DIGIT, ROW_PAIRS, TERM_STEP, add_products
from .base import ROUNDING, TwoClassTest, aligned_zeros
from .memory_limit import require_room
from .ttest import welch

#: For each of samples squared: the sums take 128 bytes, and a result and its verdict the rest.
PAIR_BYTES = 320
#: One matrix product takes about this many bytes of traces, but enough traces to be worth its while.
_BLOCK_BYTES = 16 << 20
_FEWEST_ROWS = 512


def _shifted(gram: Floats, distance: Floats) -> Floats:
    """From the sums of all products of (1, x, x^2) to those with x + distance in place of x."""
    size, d = len(distance), distance[:, None]
    gram = gram.copy()
    for side in (gram, gram.T):
        side[1 + size :] += d * (2 * side[1 : 1 + size] + d * side[0])
        side[1 : 1 + size] += d * side[0]
    return gram


def _real_gram(traces: Array, pivot: Floats) -> Floats:
    """The sums of all products of the terms (1, x, x^2), where x is each sample less its pivot."""
    size = len(pivot)
    if len(traces) > (most := max(_BLOCK_BYTES // (8 * size), _FEWEST_ROWS)):
        return _real_gram(traces[:most], pivot) + _real_gram(traces[most:], pivot)
    terms = np.empty((len(traces), 2 * size + 1))
    terms[:, 0] = 1
    np.square(np.subtract(traces, pivot, out=terms[:, 1 : 1 + size]), out=terms[:, 1 + size :])
    return terms.T @ terms


def _whole_gram(traces: Array, pivot: Floats) -> Floats | None:
    """`_real_gram` in integers, where that is faster: for many short traces, within 12 bits of the pivot."""
    size = len(pivot)
    path = vector_path(BEST_PATH)
    if (
        PATHS[path] not in ("avx2", "avx512")
        or traces.dtype.kind == "f"
        or traces.itemsize > 2
        or len(traces) < max(4 * size, _FEWEST_ROWS)
    ):
        return None
    reach = max((traces.max(axis=0) - pivot).max(), (pivot - traces.min(axis=0)).max())
    if (pivot % 1).any() or reach >= DIGIT:
        return None
    small = traces.astype(np.int16, order="C")
    small -= pivot.astype(np.int64).astype(np.int16)  # both may wrap, but their difference is small
    width = round_up(3 * size + 1, TERM_STEP)  # 1, the samples, and two digits of each square
    gram, terms = (
        aligned_zeros((width, width), np.float64),
        aligned_zeros((ROW_PAIRS + 1, width), np.int32),
    )
    add_products(gram, terms, small, path)
    gram = np.where(np.tri(width, dtype=bool), gram.T, gram)
    for side in (gram, gram.T):
        side[1 + size : 1 + 2 * size] += DIGIT * side[1 + 2 * size : 1 + 3 * size]
    return gram[: 1 + 2 * size, : 1 + 2 * size]


@dataclass(frozen=True, eq=False)
class BivariateResult:
    """Welch's t for each pair of samples, for class 0 minus class 1.

    Attributes:
        traces: The number of traces, [half, class].
        pairs: The earlier and the later sample of each pair, [2, pair].
        t: On all traces, [pair].
        halves: t on each half of the traces alone, [half, pair].
        varies: False where the product never varies, [pair].
    """

    traces: Array
    pairs: Array = field(repr=False)
    t: Floats = field(repr=False)
    halves: Floats = field(repr=False)
    varies: Array = field(repr=False)


class BivariateTTest(TwoClassTest):
    """The second-order t-test on every pair of samples.

    For samples x and y it is Welch's t, as in `TTest`, on the centred product

        (x - mean x) * (y - mean y)

    with each class's own means. See Schneider and Moradi (CHES 2015). A sample is paired with itself too.
    Only samples that every trace reaches are tested. Memory grows with the square of their number.

    >>> share = np.arange(40) // 2 % 2
    >>> groups = np.arange(40) % 2
    >>> test = BivariateTTest()
    >>> test.update(np.stack([share, share ^ groups], axis=1), groups)
    >>> test.result().t
    array([      0., 1000000.,       0.])
    """

    def _allocate(self, samples: int) -> None:
        require_room("a bivariate test", range(samples), lambda count: PAIR_BYTES * count**2)
        self._grams, self._pivots = np.zeros((4, 2 * samples + 1, 2 * samples + 1)), np.zeros((4, samples))
        self._shortest = samples

    def _add(self, traces: Array, cells: Array, lengths: Array) -> None:
        self._shortest = min(self._shortest, int(lengths.min()))
        for cell, (gram, pivot) in enumerate(zip(self._grams, self._pivots, strict=True)):
            rows = np.flatnonzero(cells == cell)
            if len(rows) and not gram[0, 0]:
                pivot[:] = traces[rows[0]]
            step = max(_BLOCK_BYTES // (self._samples * max(traces.itemsize, 2)), _FEWEST_ROWS)
            for at in range(0, len(rows), step):
                chosen = traces.take(rows[at : at + step], axis=0)
                exact = _whole_gram(chosen, pivot)
                with np.errstate(all="ignore"):  # overflow is caught by value
                    gram += _real_gram(chosen, pivot) if exact is None else exact

    def _merge(self, other: "BivariateTTest") -> None:
        self._shortest = min(self._shortest, other._shortest)
        for cell, gram in enumerate(self._grams):
            if not gram[0, 0]:
                self._pivots[cell] = other._pivots[cell]
            gram += _shifted(other._grams[cell], other._pivots[cell] - self._pivots[cell])

    def _moments(self, cells: tuple[int, ...], pairs: Array) -> tuple[Floats, Floats]:
        """Over these cells together, the mean and the variance of each pair's centred product."""
        size, fullest = self._samples, max(cells, key=lambda cell: self._grams[cell, 0, 0])
        gram = self._grams[fullest]
        for cell in set(cells) - {fullest}:
            gram = gram + _shifted(self._grams[cell], self._pivots[cell] - self._pivots[fullest])
        count = max(gram[0, 0], 1)
        gram = _shifted(gram, -gram[0, 1 : 1 + size] / count)
        mean, square = (gram[at + pairs[0], at + pairs[1]] / count for at in (1, 1 + size))
        variance = square - mean**2
        return mean, np.where(variance <= ROUNDING * square, 0, variance)

    def _welch(self, halves: tuple[int, ...], pairs: Array) -> tuple[Floats, Array]:
        moments = [self._moments(tuple(2 * half + group for half in halves), pairs) for group in (0, 1)]
        mean, variance = np.stack(moments, axis=1)
        t = welch(mean, variance, self._traces[list(halves)].sum(axis=0)[:, None])
        return t, variance.any(axis=0) | (t != 0)

    def result(self) -> BivariateResult:
        """The test on the traces so far.

        Returns:
            t for each pair of samples.

        Raises:
            MasklabError: If a class is empty, or the samples' powers overflow.
        """
        self._require_both_classes()
        pairs = np.array(np.triu_indices(self._shortest), np.int32)
        with np.errstate(all="ignore"):
            t, varies = self._welch((0, 1), pairs)
            halves = np.stack([self._welch((half,), pairs)[0] for half in (0, 1)])
        return BivariateResult(traces=self._traces.copy(), pairs=pairs, t=t, halves=halves, varies=varies)
