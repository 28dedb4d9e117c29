"""Traces summed by the value at each S-box, from which any correlation with that value follows."""

from collections.abc import Callable, Iterator

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.source import Batch
from ...core.vector import vector_path
from .. import _kernels

TILE = _kernels.CLASS_TILE


def walsh(tile: Array) -> Array:
    """The Walsh-Hadamard transform of a float32 [class, TILE] array, in place."""
    _kernels.walsh(tile, vector_path(_kernels.BEST_PATH))
    return tile


class Moments:
    """Each sample's mean and deviation. `offset` lies near the means, so that float32 sums stay small."""

    def __init__(self, samples: range, offset: Array) -> None:
        self.samples, self._offset = samples, offset[samples.start : samples.stop]
        self.count, self._sum, self._squares = 0, np.zeros(len(samples)), np.zeros(len(samples))

    def take(self, batch: Batch) -> Array:
        """Count a batch, and return its samples less the offset."""
        values = batch.traces[:, self.samples.start : self.samples.stop]
        centred = np.asarray(
            values - self._offset.astype(np.promote_types(values.dtype, np.float32)), np.float32
        )
        self.count += len(centred)
        self._sum += centred.sum(axis=0, dtype=np.float64)
        self._squares += np.einsum("ij,ij->j", centred, centred)
        return centred

    def merge(self, other: "Moments") -> None:
        self.count += other.count
        self._sum += other._sum
        self._squares += other._squares

    def mean_and_scale(self) -> tuple[Array, Array]:
        """The mean, and 1 / (count * deviation), which is 0 for a constant sample."""
        mean = self._sum / self.count
        variance = self._squares / self.count - mean**2
        varies = variance > 1e-5 * mean**2
        return mean, varies / (self.count * np.sqrt(np.where(varies, variance, 1)))


class ClassSums:
    """The sum of the traces, and their count, for each S-box and each value of its known input."""

    def __init__(self, moments: Moments, shape: tuple[int, int], values: Callable[[Batch], Bytes]) -> None:
        self._moments, self._values = moments, values
        self.counts = np.zeros(shape)
        self._sums = np.zeros((-(-len(moments.samples) // TILE), *shape, TILE), np.float32)

    def add(self, batch: Batch) -> None:
        values, centred = self._values(batch), self._moments.take(batch)
        for box, column in enumerate(values.T):
            self.counts[box] += np.bincount(column, minlength=self.counts.shape[1])
        tile, path = np.zeros((len(batch), TILE), np.float32), vector_path(_kernels.BEST_PATH)
        for index, sums in enumerate(self._sums):
            part = centred[:, index * TILE : (index + 1) * TILE]
            tile[:, : part.shape[1]] = part
            _kernels.add_class_sums(sums, tile, values, path)

    def merge(self, other: "ClassSums") -> None:
        self._moments.merge(other._moments)
        self.counts += other.counts
        self._sums += other._sums

    def spectra(self) -> Iterator[Array]:
        """Tile by tile, the covariance [S-box, parity, sample] of each parity of the input, as +1 or -1,
        with each standardised sample. This uses up the sums."""
        padding = (0, -len(self._moments.samples) % TILE)
        mean, scale = (
            np.pad(a, padding).astype(np.float32).reshape(-1, TILE) for a in self._moments.mean_and_scale()
        )
        counts = self.counts.astype(np.float32)
        for index, tile in enumerate(self._sums):
            for box, sums in enumerate(tile):
                sums -= counts[box, :, None] * mean[index]
                sums *= scale[index]
                walsh(sums)
            yield tile
