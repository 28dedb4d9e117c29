"""The passes over the traces that an attack makes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from ...core.arrays import Array, Bytes, Floats
from ...core.errors import MasklabError
from ...core.integers import ceil_div
from ...core.traces.source import Batch, TraceSource
from ..accumulators.class_sums import TILE, ClassSums, counts_of, spectra
from ..accumulators.correlation import inverse_deviation
from ..passes.streaming import A, Streamer
from .attack_point import AttackPoint, RoundKeys
from .columns import Products, Samples
from .pearson import Moments
from .screened import Screened

FEWEST_TRACES = 8
#: Traces up to this size stay in memory between passes.
_CACHE_BYTES = 128 << 20
#: The most that one pass keeps in sums. Longer traces take several passes.
_SUMS_BYTES = 84 << 20
#: Batches are cut so that their columns take no more memory than this many values.
_BATCH_VALUES = 2 << 20
_CENTRING_TRACES = 2048


@dataclass(frozen=True)
class Picker:
    """Takes from a batch the traces of one class, if there are classes, and the `samples` of each.

    Profiling takes the random class. An attack takes the one with a single key, and never sees that key.
    """

    target: AttackPoint
    samples: range
    group: int
    profiling: bool
    overused: Sequence[bytes]

    def __call__(self, batch: Batch) -> Batch:
        traces = batch.traces[:, self.samples.start : self.samples.stop]
        batch = replace(batch, traces=traces, keys=batch.keys if self.profiling else None)
        if batch.groups is not None:
            batch = batch.select(np.flatnonzero(batch.groups == self.group))
        for block in self.overused:
            batch = batch.select((self.target.blocks(batch) != np.frombuffer(block, np.uint8)).any(axis=1))
        return batch


class Usable(TraceSource):
    """What is picked from a source, under the same indexes. If small, it stays in memory once read."""

    def __init__(self, source: TraceSource, samples: range, pick: Picker) -> None:
        self._source, self.samples, self.meta, self.stride = source, len(samples), source.meta, source.stride
        self._pick = pick
        self._cache: dict[tuple[int, int], list[Batch]] = {}

    def __len__(self) -> int:
        return len(self._source)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cache": {}}

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        if (start, stop) in self._cache:
            yield from self._cache[start, stop]
            return
        kept = []
        for whole in self._source.batches(start, stop):
            if len(batch := self._pick(whole)):
                if len(self) * self.samples * batch.traces.itemsize <= _CACHE_BYTES:
                    batch = replace(batch, traces=batch.traces.copy(order="C"))
                    kept.append(batch)
                yield batch
        if kept:
            if any(first < stop and start < last for first, last in list(self._cache)):
                self._cache.clear()  # the traces are now divided among the jobs in another way
            self._cache[start, stop] = kept


def group_of(source: TraceSource, profiling: bool = False) -> int:
    """The class to use: the random one, unless an attack needs the class whose key is fixed."""
    if source.meta.get("plan") == "fixed-vs-random-key" and not profiling:
        return 0
    return 1


class Feeder:
    """Gives an accumulator's `update` the columns of each batch, and what `values` makes of its data."""

    def __init__(self, make: Callable[[], Any], columns: Samples, values: Callable[[Batch], Array]) -> None:
        self.sums = make()
        self.traces = 0
        self._columns = columns
        self._values = values

    def add(self, batch: Batch) -> None:
        values = self._values(batch)
        step = len(batch) if self._columns.each == 1 else max(_BATCH_VALUES // len(self._columns), 64)
        for at in range(0, len(batch), step):
            self.sums.update(self._columns.take(batch.traces[at : at + step]), values[at : at + step])
        self.traces += len(batch)

    def merge(self, other: "Feeder") -> None:
        self.sums.merge(other.sums)
        self.traces += other.traces


def known_cells(target: AttackPoint, earlier: RoundKeys, batch: Batch) -> Bytes:
    """Each S-box's input but for the next round key, indexed [trace, S-box]."""
    return target.pick(target.before_key(target.blocks(batch), earlier))


def output_bits(target: AttackPoint, key: bytes, number: int, blocks: Bytes) -> Array:
    """The output bits of all S-boxes in one round, indexed [trace, bit]."""
    return np.asarray(target.output_bits.T[target.pick(target.sbox_inputs(key, blocks, number))]).reshape(
        len(blocks), -1
    )


def _output_bits(target: AttackPoint, cases: Sequence[tuple[bytes, int]], batch: Batch) -> Array:
    return np.hstack([output_bits(target, key, number, target.blocks(batch)) for key, number in cases])


class Measurements:
    """Passes over one range of samples or, with a `distance`, over their products."""

    def __init__(
        self,
        source: TraceSource,
        samples: range,
        target: AttackPoint,
        streamer: Streamer,
        distance: int | None = None,
        profiling: bool = False,
        overused: Sequence[bytes] = (),
    ) -> None:
        self.samples = samples
        self.target = target
        self._streamer = streamer
        self._given = source
        self._pick = Picker(
            target, samples, group=group_of(source, profiling), profiling=profiling, overused=overused
        )
        self._source = Usable(source, samples, self._pick)
        self.traces = 0
        #: The latest sums that fitted in one piece, by the round keys before theirs.
        self._kept: dict[RoundKeys, tuple[Samples, ClassSums]] = {}
        batches = self._source.batches()
        if (first := next(batches, None)) is None:
            kind = "random class" if profiling else "class with one key and varying inputs"
            raise MasklabError(f"the {kind}, which this attack uses, is empty or holds only faulty traces")
        self.first = first
        self.boxes = known_cells(target, (), first.select(slice(1))).shape[1]
        self.columns = Samples(range(len(samples)))
        if distance is not None:
            traces = first.traces
            while len(traces) < _CENTRING_TRACES and (batch := next(batches, None)):
                traces = np.concatenate([traces, batch.traces])
            self.columns = Products.like(traces[:_CENTRING_TRACES], distance)

    @property
    def predicted_bits(self) -> int:
        return int(self.boxes * len(self.target.output_bits))

    def reduce(self, make: Callable[[], A], job_bytes: int = 0) -> A:
        while isinstance(self._given, Screened) and self._given.is_pending:
            self._source = Usable(self._given, self.samples, self._pick)  # with nothing in memory
            if (sums := self._given.first_pass(self._streamer, self._pick, make, job_bytes)) is not None:
                return sums
        return self._streamer.reduce(self._source, make, job_bytes)

    def feed(
        self, make: Callable[[], Any], columns: Samples, values: Callable[[Batch], Array], size: int = 0
    ) -> Any:
        """The accumulator after one pass."""
        feeder = self.reduce(partial(Feeder, make, columns, values), size)
        self.traces = feeder.traces
        return feeder.sums

    def pieces(self, column_bytes: int) -> Iterator[tuple[Samples, int]]:
        """The columns in pieces whose sums fit in memory, and the size of those sums."""
        most = max(_SUMS_BYTES // column_bytes // TILE * TILE // self.columns.each, 1)
        span = self.columns.span
        count = ceil_div(len(span), most)
        width = ceil_div(len(span), count)
        for start in range(0, len(span), width):
            piece = replace(self.columns, span=span[start : start + width])
            yield piece, column_bytes * len(piece)

    def known_sums(self, earlier: RoundKeys) -> Iterator[tuple[Samples, ClassSums]]:
        """`class_sums` by what each S-box gets but for the next round key. A lone piece is kept."""
        if earlier in self._kept:
            yield self._kept[earlier]
            return
        self._kept = {keys: kept for keys, kept in self._kept.items() if keys == earlier[: len(keys)]}
        for piece, sums in self.class_sums(partial(known_cells, self.target, earlier)):
            if len(piece) == len(self.columns):
                self._kept[earlier] = piece, sums
            yield piece, sums
            del sums

    def explained_in_stage(self, round_keys: RoundKeys) -> Floats | None:
        """`explained` for the last of these round keys, if its sums were kept. That saves a pass."""
        if (kept := self._kept.get(round_keys[:-1])) is None or not self.target.has_sbox_outputs:
            return None
        piece, sums = kept
        values = np.arange(self.target.classes) ^ np.frombuffer(round_keys[-1], np.uint8)[:, None]
        bits = self.target.output_bits.T[values].transpose(0, 2, 1).astype(float)  # [S-box, bit, value]
        frequencies = counts_of(sums) / counts_of(sums)[0].sum()
        scales = np.array([inverse_deviation(*pair) for pair in zip(bits, frequencies, strict=True)])
        weights = bits @ scipy.linalg.hadamard(self.target.classes) / self.target.classes * scales[:, :, None]
        curves = [np.square(weights.astype(np.float32) @ tile).sum(axis=(0, 1)) for tile in spectra(sums)]
        return piece.fold(np.concatenate(curves)[: len(piece)].astype(float))

    def class_sums(self, values: Callable[[Batch], Bytes]) -> Iterator[tuple[Samples, ClassSums]]:
        """Piece by piece, the sums by a value for each S-box."""
        classes = self.target.classes
        real = self.columns.each == 1 and (
            self.first.traces.dtype.kind == "f" or self.first.traces.itemsize > 2
        )
        sum_bytes = 8 if real else 4  # float64 or int32
        for piece, size in self.pieces(max(sum_bytes * self.boxes * classes, 8192)):
            sums = self.feed(partial(ClassSums, classes), piece, values, size)
            if self.traces >= FEWEST_TRACES and (np.count_nonzero(counts_of(sums), axis=1) < 2).all():
                raise MasklabError(
                    "every trace has the same input; CPA needs the plan random, "
                    'and for an AEAD `vary="nonce"`'
                )
            yield piece, sums
            del sums

    def explained(self, cases: Sequence[tuple[bytes, int]]) -> Floats:
        """For each key and round, the sum of r squared over that round's S-box output bits, by sample."""
        curves = []
        for piece, size in self.pieces(32 * len(cases) * self.predicted_bits):
            moments = self.feed(
                partial(Moments, np.float32), piece, partial(_output_bits, self.target, cases), size
            )
            curves.append(piece.fold((moments.result() ** 2).reshape(len(cases), -1, len(piece)).sum(axis=1)))
        return np.hstack(curves)
