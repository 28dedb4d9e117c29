"""Pearson's correlation for all guesses at once, where the model is a function of value XOR guess."""

from collections.abc import Iterator

import numpy as np
import scipy

from ...core.arrays import Array, Floats
from ...core.errors import MasklabError
from .class_sums import TILE, ClassSums, counts_of, samples_of, spectra, walsh

_MOST_CLASSES = 4096


def inverse_deviation(functions: Floats, frequencies: Floats) -> Floats:
    """1 / deviation of functions [..., value], given each variable's frequencies [variable, value].

    The result is indexed [..., variable], and is 0 where a function is constant.
    """
    squares = functions**2 @ frequencies.T
    variance = squares - (functions @ frequencies.T) ** 2
    varies = variance > 1e-9 * squares
    return np.asarray(varies / np.sqrt(np.where(varies, variance, 1)))


def correlations(sums: ClassSums, model: Array) -> Iterator[Array]:
    """Tile by tile, r [variable, guess, TILE]. The covariances are an XOR convolution."""
    size, counts, model = sums.classes, counts_of(sums), np.asarray(model)
    if model.shape != (size,) or model.dtype.kind not in "biuf" or not np.isfinite(model).all():
        raise MasklabError(f"the model must be {size} finite numbers, one for each value")
    model = model - model.mean(dtype=np.float64)
    model /= np.abs(model).max() or 1
    predictions = model[np.arange(size)[:, None] ^ np.arange(size)]
    scale = inverse_deviation(predictions, counts / counts[0].sum()).T[:, :, None].astype(np.float32)
    spectrum = (scipy.linalg.hadamard(size, float) @ model / size).astype(np.float32)[:, None]
    # NumPy multiplies whole arrays faster than it broadcasts along short rows.
    scale, spectrum = np.repeat(scale, TILE, axis=2), np.repeat(spectrum, TILE, axis=1)
    for tile in spectra(sums):
        for part, part_scale in zip(tile, scale, strict=True):
            part *= spectrum
            np.multiply(walsh(part), part_scale, out=part)
        yield tile


class Correlation(ClassSums):
    """Pearson's correlation of each sample x with a model of each variable v, for every guess k.

        r = Cov(x, h) / sqrt(Var(x) * Var(h)), where h = model[v XOR k]

    Only the sums of the traces for each value are kept. The model is not needed until the end, so one
    pass serves many models.

    Args:
        classes: The number of values that a variable can take: a power of two up to 4,096.

    >>> values = np.arange(64) % 4
    >>> cpa = Correlation(classes=4)
    >>> cpa.update(np.array([[0], [1], [1], [5]])[values ^ 2], values)
    >>> int(cpa.result([0, 1, 1, 5])[0, :, 0].argmax())
    2
    """

    def __init__(self, classes: int = 256) -> None:
        super().__init__(classes)
        if self.classes & (self.classes - 1) or self.classes > _MOST_CLASSES:
            raise MasklabError(f"the number of classes must be a power of two up to {_MOST_CLASSES}")

    def result(self, model: Array) -> Array:
        """The correlations on the traces so far.

        Args:
            model: The predicted leakage of each value, [classes].

        Returns:
            r as float32, [variable, guess, sample]. It is 0 where either side is constant.

        Raises:
            MasklabError: If there are no traces yet, or the model is not one finite number for each value.
        """
        r = np.empty((*counts_of(self).shape, samples_of(self)), np.float32)
        for index, tile in enumerate(correlations(self, model)):
            part = r[:, :, index * TILE : (index + 1) * TILE]
            part[:] = tile[:, :, : part.shape[2]]
        return r
