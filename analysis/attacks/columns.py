"""What an attack correlates: the samples themselves or, at second order, products of nearby ones."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array

#: Before they are multiplied, samples become whole numbers of such steps to a deviation, up to the limit.
#: The products are then small integers, which sum fastest, and the rounding adds 0.1 % to the noise.
_STEPS, _LIMIT = 8, 40


@dataclass(frozen=True, eq=False)
class Samples:
    """The columns for the samples `span` of each trace. It pickles."""

    span: range

    @property
    def each(self) -> int:
        """The columns for each sample."""
        return 1

    def __len__(self) -> int:
        return len(self.span) * self.each

    def take(self, traces: Array) -> Array:
        return traces[:, self.span.start : self.span.stop]

    def fold(self, values: Array) -> Array:
        """From [..., column] to each sample's largest."""
        return np.asarray(values.reshape(*values.shape[:-1], self.each, len(self.span)).max(axis=-2))


@dataclass(frozen=True, eq=False)
class Products(Samples):
    """Each centred sample times itself and the `distance` next ones, indexed [distance, sample]."""

    distance: int
    mean: Array
    scale: Array

    @classmethod
    def like(cls, traces: Array, distance: int) -> "Products":
        """An error in the means only adds terms of first order, so some first traces are enough."""
        deviation = traces.std(axis=0, dtype=np.float64)
        scale = _STEPS / np.where(deviation > 0, deviation, np.inf)
        mean = traces.mean(axis=0, dtype=np.float64).astype(np.promote_types(traces.dtype, np.float32))
        return cls(range(len(mean)), min(distance, len(mean) - 1), mean, scale.astype(mean.dtype))

    @property
    def each(self) -> int:
        return self.distance + 1

    def take(self, traces: Array) -> Array:
        width, part = len(self.span), slice(self.span.start, self.span.stop + self.distance)
        scaled = np.rint((traces[:, part] - self.mean[part]) * self.scale[part])
        steps = np.zeros((len(traces), width + self.distance), np.int16)
        steps[:, : scaled.shape[1]] = np.clip(scaled, -_LIMIT, _LIMIT)
        later = np.lib.stride_tricks.sliding_window_view(steps, width, axis=1)
        products = np.empty((len(traces), self.each, width), np.int16)
        return np.asarray(np.multiply(steps[:, None, :width], later, out=products)).reshape(len(traces), -1)
