"""Pearson's correlation of any predictions with the samples, as a matrix product."""

from typing import Any

import numpy as np

from ...core.arrays import Array, Floats


class Moments:
    """Means and centred sums, merged batch by batch (Chan, Golub and LeVeque). Only each batch's own product
    is made in `precision`."""

    def __init__(self, precision: Any = np.float64) -> None:
        self._precision, self._count = precision, 0
        #: Of the predictions, then of the samples.
        self._means: list[Floats] = []
        self._squares: list[Floats] = []
        self._products: Floats = np.zeros(0)

    def update(self, traces: Array, predictions: Array) -> None:
        part = Moments()
        part._count, centred = len(traces), []
        for side in (predictions, traces):
            wide = np.promote_types(side.dtype, self._precision)
            values = np.subtract(side, side[0], dtype=wide).astype(self._precision, copy=False)
            mean = values.mean(axis=0, dtype=np.float64)
            values -= mean.astype(self._precision)
            centred.append(values)
            part._means.append(mean + side[0])
            part._squares.append(np.einsum("ij,ij->j", values, values).astype(np.float64))
        part._products = centred[0].T @ centred[1]
        self.merge(part)

    def merge(self, other: "Moments") -> None:
        if not self._count:
            self._count, self._means, self._squares = other._count, other._means, other._squares
            self._products = other._products.astype(np.float64)
        elif other._count:
            count = self._count + other._count
            weight = self._count * other._count / count
            gaps = [theirs - ours for ours, theirs in zip(self._means, other._means, strict=True)]
            for mean, squares, theirs, gap in zip(
                self._means, self._squares, other._squares, gaps, strict=True
            ):
                mean += gap * other._count / count
                squares += theirs + weight * gap**2
            self._products += other._products
            self._products += np.outer(weight * gaps[0], gaps[1])
            self._count = count

    def result(self) -> Floats:
        """r, indexed [prediction, sample]. It is 0 where either side is constant."""
        rows, columns = ((s > 0) / np.sqrt(np.where(s > 0, s, 1)) for s in self._squares)
        return np.asarray(self._products * rows[:, None] * columns)
