"""The passes over the traces that CPA makes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...core.arrays import Array, Bytes, Floats
from ...core.errors import MasklabError
from ...core.source import Batch, TraceSource
from ..streaming import Streamer
from .class_sums import TILE, ClassSums, Moments
from .scoring import Ranking, Scorer
from .targets import RoundKeys, Target

FEWEST_TRACES = 8
_CACHE_BYTES = 128 << 20
_SUMS_BYTES = 72 << 20


class Usable(TraceSource):
    """The rows that have one key and varying inputs, and the first `samples` of each.

    Row numbers stay those of the source. Small sources are kept in memory after the first pass.
    """

    def __init__(self, source: TraceSource, samples: int) -> None:
        self._source, self.samples, self.meta, self.stride = source, samples, source.meta, source.stride
        self._group = 0 if source.meta.get("plan") == "fixed-vs-random-key" else 1
        self._cache: dict[tuple[int, int], list[Batch]] = {}

    def __len__(self) -> int:
        return len(self._source)

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        if (start, stop) in self._cache:
            yield from self._cache[start, stop]
            return
        kept = []
        for whole in self._source.batches(start, stop):
            rows = slice(None) if whole.groups is None else np.flatnonzero(whole.groups == self._group)
            batch = replace(whole, traces=whole.traces[:, : self.samples], keys=None).select(rows)
            if len(batch):
                if len(self) * self.samples * batch.traces.itemsize <= _CACHE_BYTES:
                    kept.append(replace(batch, traces=batch.traces.copy(order="K")))
                yield batch
        if kept:
            if any(first < stop and start < last for first, last in list(self._cache)):
                self._cache.clear()  # the rows are now shared among the jobs in another way
            self._cache[start, stop] = kept


class _Fit:
    """Correlations of each sample with the output bits of some rounds' S-boxes, under some keys."""

    def __init__(self, moments: Moments, target: Target, cases: Sequence[tuple[bytes, int]]) -> None:
        self._moments, self._target, self._cases = moments, target, cases
        self._products: Array | float = 0.0
        self._ones: Array | float = 0.0

    def _predict(self, blocks: Bytes, key: bytes, number: int) -> Array:
        inputs = self._target.block.sbox_inputs(key, blocks, number)
        return self._target.output_bits.T[inputs].reshape(len(blocks), -1).T.astype(np.float32)

    def add(self, batch: Batch) -> None:
        blocks = self._target.blocks(batch)
        bits = np.stack([self._predict(blocks, *case) for case in self._cases]) - np.float32(0.5)
        self._products += bits @ self._moments.take(batch)
        self._ones += bits.sum(axis=2, keepdims=True, dtype=np.float64)

    def merge(self, other: "_Fit") -> None:
        self._moments.merge(other._moments)
        self._products += other._products
        self._ones += other._ones

    def explained(self) -> Floats:
        mean, scale = self._moments.mean_and_scale()
        variance = np.maximum(0.25 - (np.asarray(self._ones) / self._moments.count) ** 2, 1e-9)
        return np.asarray((((self._products - self._ones * mean) * scale) ** 2 / variance).sum(axis=1))


class Measurements:
    """Rankings and fits over one range of samples. A ranking is worked out once."""

    def __init__(self, source: TraceSource, samples: range, target: Target, streamer: Streamer) -> None:
        self.samples, self._target, self._streamer = samples, target, streamer
        self._source = Usable(source, samples.stop)
        self._rankings: dict[RoundKeys, dict[str, Ranking]] = {}
        first = next(self._source.batches(), None)
        if first is None:
            raise MasklabError("the class that CPA uses, with one key and varying inputs, is empty")
        self.first, self.traces = first, 0
        self._offset = first.traces.mean(axis=0, dtype=np.float64)
        self._shape = target.before_key(target.blocks(first)[:1], ()).shape[1], len(target.sbox)

    @property
    def predicted_bits(self) -> int:
        return int(self._shape[0] * len(self._target.output_bits))

    def _spans(self, bytes_per_sample: int) -> Iterator[tuple[range, int]]:
        """The samples in pieces whose sums fit in memory, and that size."""
        width = max(_SUMS_BYTES // bytes_per_sample // TILE, 1) * TILE
        for start in range(0, len(self.samples), width):
            span = self.samples[start : start + width]
            yield span, 2 * bytes_per_sample * len(span)

    def _class_sums(self, span: range, earlier: RoundKeys) -> ClassSums:
        target = self._target
        return ClassSums(
            Moments(span, self._offset), self._shape, lambda b: target.before_key(target.blocks(b), earlier)
        )

    def rankings(self, earlier: RoundKeys) -> dict[str, Ranking]:
        """Each method's scores for the round key that follows the `earlier` ones."""
        if earlier not in self._rankings:
            scorer = None
            for span, size in self._spans(4 * self._shape[0] * self._shape[1]):
                sums = self._streamer.reduce(
                    self._source, partial(self._class_sums, span, earlier), size // 2
                )
                self._require_variety(sums.counts)
                scorer = scorer or Scorer(self._target, sums.counts)
                for tile in sums.spectra():
                    scorer.add(tile)
                del sums, tile
            assert scorer
            self._rankings[earlier] = scorer.rankings()
        return self._rankings[earlier]

    def _require_variety(self, counts: Floats) -> None:
        self.traces = int(counts[0].sum())
        if self.traces >= FEWEST_TRACES and (np.count_nonzero(counts, axis=1) < 2).all():
            raise MasklabError(
                "every trace has the same input; CPA needs the plan random, and for an AEAD --vary nonce"
            )

    def _fit(self, span: range, cases: Sequence[tuple[bytes, int]]) -> _Fit:
        return _Fit(Moments(span, self._offset), self._target, cases)

    def explained(self, cases: Sequence[tuple[bytes, int]]) -> Floats:
        """For each key and round, the sum of r squared over that round's S-box output bits, by sample."""
        spans = self._spans(32 * len(cases) * self.predicted_bits)
        fits = (
            self._streamer.reduce(self._source, partial(self._fit, span, cases), size) for span, size in spans
        )
        return np.hstack([fit.explained() for fit in fits])
