"""The follow-up for stored traces, which cannot be captured again with another fixed value.

An unmasked value hides from a fixed-vs-random test if its Hamming weight under the fixed input equals the
mean. Its sample still varies more in the random class. So does one that holds two shares at once, which is
no first-order leak. The random class tells them apart: only the first has a mean that follows the data.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.traces.source import Batch, TraceSource
from .. import thresholds
from ..health.pilot import read_pieces, spread_pieces
from .evidence import Evidence, LeakageTest, groups_of
from .runs import Measured
from .specific import CellSums

#: The columns that may hold what the plan varied, and the word for each.
_DATA = {"inputs": "input", "keys": "key", "nonces": "nonce", "outputs": "output"}
_MOST_BYTES, _MOST_SAMPLES = 64, 128
#: The parts of a byte that sort the traces, by shift and mask. Nibbles need fewer traces than bytes do.
_PARTS = {"byte": (0, 0xFF), "the low nibble of byte": (0, 0xF), "the high nibble of byte": (4, 0xF)}


class _DataByte(NamedTuple):
    column: str
    place: int


def _data_of(batch: Batch) -> dict[str, Bytes]:
    """The columns that may hold what the plan varied, as bytes."""
    columns = batch.columns().items()
    return {
        name: np.ascontiguousarray(data).view(np.uint8)
        for name, data in columns
        if name in _DATA or name in batch.arguments
    }


class _OnData(LeakageTest):
    """The SNR of some bytes of the data and of their nibbles, at a few `chosen` samples of the range."""

    name = "snr"
    phrase = "by the SNR"
    by_group = False

    def __init__(self, source: TraceSource, samples: range, chosen: Array, data: list[_DataByte]) -> None:
        super().__init__(source, samples)
        self._chosen = chosen
        self._data = data
        self.width = len(_PARTS) * len(data)

    @property
    def columns(self) -> int:
        return len(self._chosen) * self.width

    @property
    def job_bytes(self) -> int:
        return 16 * 256 * self.columns

    def start(self) -> CellSums:
        return CellSums(256)

    def add(self, sums: CellSums, batch: Batch, halves: Array, lengths: Array) -> None:
        columns = _data_of(batch)
        data = np.column_stack([columns[byte.column][:, byte.place] for byte in self._data])
        values = np.hstack([(data >> shift) & mask for shift, mask in _PARTS.values()])
        sums.add(batch.traces[:, self._chosen], values, halves)

    def evidence(self, sums: CellSums, reached: int) -> Evidence:
        return sums.evidence(len(self._chosen))

    def places(self, columns: Array, reached: int) -> tuple[Array, Array]:
        among_chosen, which = np.divmod(columns, self.width)
        return self._chosen[among_chosen], which

    def label(self, which: int) -> str:
        part, index = divmod(which, len(self._data))
        byte = self._data[index]
        whole = _DATA.get(byte.column, f"argument {byte.column}")
        return f"in the random class, it follows {list(_PARTS)[part]} {byte.place} of the {whole}"


def _varies(data: Bytes) -> Array:
    return np.asarray((data != data[:1]).any(axis=0))


def _varied_bytes(source: TraceSource) -> list[_DataByte]:
    """Those that only the random class varies. Any that varies in both may be a mask or a share."""
    batch = read_pieces(source, spread_pieces(source)).batch
    is_random = groups_of(batch) == 1
    if min(is_random.sum(), (~is_random).sum()) < thresholds.FEWEST_TRACES:
        return []
    found = []
    for column, data in _data_of(batch).items():
        places = np.flatnonzero(_varies(data[is_random]) & ~_varies(data[~is_random]))
        found += [_DataByte(column, place) for place in places.tolist()]
    return found[:_MOST_BYTES]


def blind_value_test(run: Measured) -> LeakageTest | None:
    """The test that settles whether a clean run was blind, or None if nothing suggests it or none can."""
    if run.variance_scores is None or run.source.only_once:
        return None
    scores = run.variance_scores[: run.reached]
    suspects = np.flatnonzero(scores > thresholds.pooled(len(scores), run.values.traces.min()))
    if not len(suspects) or not (data := _varied_bytes(run.source)):
        return None
    chosen = np.sort(suspects[np.argsort(-scores[suspects])[:_MOST_SAMPLES]])
    return _OnData(run.source, run.samples[: run.reached], chosen, data)
