"""The pilot: a few traces of a source, from which the health check learns what its traces are like."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.traces.source import Batch, TraceSource, View

#: A pilot has about this many samples in all, within these numbers of traces.
_VALUES, _FEWEST_ROWS, _MOST_ROWS = 320_000, 48, 512
#: For very long traces, memory comes first.
_MOST_VALUES, _FEWEST_LONG_ROWS = 8 << 20, 12
#: It is read in so many runs of consecutive traces.
_PIECES = 16
#: Reaching the pieces may cost this share of a pass, or anything in a set of up to so many samples.
_SEEKING_SHARE, _SMALL_SET = 1 / 16, 4 << 20


@dataclass(frozen=True, eq=False)
class Pilot:
    """Some traces of a source. `rows` gives the number that each trace of `batch` has there."""

    rows: Array
    batch: Batch

    @classmethod
    def join(cls, parts: Sequence["Pilot"]) -> "Pilot":
        batches = [part.batch for part in parts]
        columns = {
            name: np.concatenate([b.columns()[name] for b in batches]) for name in batches[0].columns()
        }
        traces = np.concatenate([batch.traces for batch in batches])
        return cls(np.concatenate([part.rows for part in parts]), Batch.of(0, traces, columns))

    def select(self, chosen: Array) -> "Pilot":
        return Pilot(self.rows[chosen], self.batch.select(chosen))

    def including(self, other: "Pilot") -> "Pilot":
        """These traces, and then those that only the other has."""
        new = ~np.isin(other.rows, self.rows)
        return Pilot.join([self, other.select(new)]) if new.any() else self


def pilot_size(source: TraceSource) -> int:
    wanted = min(max(_VALUES // source.samples, _FEWEST_ROWS), _MOST_ROWS)
    return min(wanted, max(_MOST_VALUES // source.samples, _FEWEST_LONG_ROWS), len(source))


def spread_pieces(source: TraceSource) -> list[range]:
    """The first traces, and a run from each further part of the set, placed so that no period hides."""
    size = pilot_size(source)
    if size == len(source):
        return [range(size)]
    count = min(_PIECES, size)
    length = size // count
    edges = np.linspace(0, len(source), count + 1).astype(int)
    starts = np.random.default_rng(0).integers(edges[:-1], edges[1:] - length, endpoint=True)
    return [range(start, start + length) for start in [0, *starts[1:].tolist()]]


def read_pieces(source: TraceSource, pieces: Sequence[range]) -> Pilot:
    batches = (batch for piece in pieces for batch in source.batches(piece.start, piece.stop))
    return Pilot.join([Pilot(batch.start + np.arange(len(batch)), batch) for batch in batches])


def is_cheap_to_sample(source: TraceSource) -> bool:
    """Whether a pilot can be read from all over the set. If not, the first pass collects one."""
    if source.only_once:
        return False
    is_small = len(source) * source.samples <= _SMALL_SET and source.stride == 1
    return is_small or _PIECES * source.seek_rows <= _SEEKING_SHARE * len(source)


class Replayed(View):
    """A source that gives each trace only once, with the first traces that were already taken from it.

    If those are all its traces, it can be read again like a stored set.
    """

    def __init__(self, source: TraceSource, first: Batch) -> None:
        super().__init__(source)
        self._first = first
        if len(first) == len(source):
            self.stride = 1

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        taken = len(self._first)
        if start < taken:
            yield replace(self._first.select(slice(start, stop)), start=start)
        if stop > taken:
            yield from self._source.batches(max(start, taken), stop)
