"""Gaussian templates with one covariance for all classes, in the subspace of linear discriminant analysis."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from ...core.arrays import Array, Bytes, Floats
from ...core.errors import MasklabError
from ...core.traces.source import Batch
from ..accumulators.class_sums import ClassSums, counts_of, samples_of, spectra, tiles_of
from ..accumulators.snr import ratio
from .attack_point import AttackPoint, RoundKeys
from .measurements import Measurements, known_cells
from .scoring import Ranking

#: Each class needs about this many profiling traces.
_TRACES_PER_CLASS = 4
#: Added to the noise, as a fraction of each point's variance, so that noise-free traces can be inverted.
_RIDGE = 1e-6


def _true_cells(target: AttackPoint, number: int, batch: Batch) -> Bytes:
    if batch.keys is None:
        raise MasklabError("the profiling traces hold no keys, which templates need")
    return target.sbox_inputs(batch.keys, target.blocks(batch), number)


def _joint_parities(target: AttackPoint) -> Array | None:
    """Where the key lies beside the known bits, which parities of a cell hold some of both.

    Only those tell the guesses apart. What the key leaks alone is the same in every trace, and so cannot be
    told from what the rest of the key leaks.
    """
    known, keyed = target.block.key_recovery.known_bits, np.bitwise_or.reduce(target.guesses)
    parities = np.arange(target.classes)
    return (parities & known != 0) & (parities & keyed != 0) if known else None


def _strengths(sums: ClassSums, parities: Array | None) -> Floats:
    """For each S-box and sample, the SNR of the whole cell, or the variance that those parities explain."""
    if parities is None:
        tiles = [ratio(*tile, counts_of(sums)) for tile in tiles_of(sums)]
    else:
        tiles = [np.square(tile[:, parities]).sum(axis=1) for tile in spectra(sums)]
    return np.hstack(tiles)[:, : samples_of(sums)]


class _Profile:
    """For each S-box: its points' products, and their sums by class, all about `centre`."""

    def __init__(self, target: AttackPoint, number: int, points: Array, centre: Floats) -> None:
        self._cells, self._points, self._centre = partial(_true_cells, target, number), points, centre
        boxes, size = points.shape
        self.products = np.zeros((boxes, size, size))
        self.sums = np.zeros((boxes, len(target.sbox), size + 1))  # the last column counts the traces

    def add(self, batch: Batch) -> None:
        for box, cells in enumerate(self._cells(batch).T):
            values = batch.traces[:, self._points[box]] - self._centre[self._points[box]]
            self.products[box] += values.T @ values
            np.add.at(self.sums[box], cells, np.column_stack([values, np.ones(len(values))]))

    def merge(self, other: "_Profile") -> None:
        self.products += other.products
        self.sums += other.sums


@dataclass(frozen=True, eq=False)
class _Template:
    """One S-box. The log-likelihood of each class is (trace[points] - mean) @ weights + biases."""

    points: Array
    mean: Floats
    weights: Floats
    biases: Floats

    @classmethod
    def fit(
        cls, points: Array, centre: Floats, products: Floats, sums: Floats, parities: Array | None
    ) -> "_Template":
        counts, count = sums[:, -1:], sums[:, -1].sum()
        mean = sums[:, :-1].sum(axis=0) / count
        means = (sums[:, :-1] - counts * mean) / np.maximum(counts, 1)
        if parities is not None:
            signs = scipy.linalg.hadamard(len(means))[parities]
            means = signs.T @ (signs @ means) / len(means)
        total, between = products / count - np.outer(mean, mean), means.T @ (counts * means) / count
        ridge = np.diag(_RIDGE * np.where(total.diagonal() > 0, total.diagonal(), 1))
        strengths, axes = scipy.linalg.eigh(between, total - between + ridge)
        # Noise alone gives strengths up to the edge of Marchenko and Pastur's law.
        freedom = np.count_nonzero(counts) - 1
        noise_edge = (np.sqrt(freedom) + np.sqrt(len(points))) ** 2 / max(count - freedom, 1)
        axes = axes[:, -max(int(np.count_nonzero(strengths > noise_edge)), 1) :]
        projected = means @ axes
        return cls(points, centre[points] + mean, axes @ projected.T, -(projected**2).sum(axis=1) / 2)


class _Match:
    """Adds up each guess's log-likelihood under the templates, indexed [S-box, guess]."""

    def __init__(self, target: AttackPoint, earlier: RoundKeys, templates: list[_Template]) -> None:
        self._target, self._earlier, self._templates = target, earlier, templates
        self.scores, self.traces = np.zeros((len(templates), len(target.guesses))), 0

    def add(self, batch: Batch) -> None:
        known = known_cells(self._target, self._earlier, batch)
        for scores, cells, template in zip(self.scores, known.T, self._templates, strict=True):
            centred = batch.traces[:, template.points] - template.mean
            likelihoods = centred @ template.weights + template.biases
            guessed = cells[:, None] ^ self._target.guesses
            scores += np.take_along_axis(likelihoods, guessed, axis=1).sum(axis=0)
        self.traces += len(batch)

    def merge(self, other: "_Match") -> None:
        self.scores += other.scores
        self.traces += other.traces


class Templates:
    """Ranks by templates of each S-box's input, on the `points` samples where its SNR is highest."""

    methods = ("template",)

    def __init__(self, profile: Measurements, points: int) -> None:
        self._stages = [self._learn(profile, number, points) for number in profile.target.rounds]
        keys = profile.first.keys
        self.one_key = keys is not None and len(keys) > 1 and bool((keys == keys[0]).all())

    @staticmethod
    def _learn(profile: Measurements, number: int, count: int) -> list[_Template]:
        target = profile.target
        parities = _joint_parities(target)
        pieces = profile.class_sums(partial(_true_cells, target, number))
        snr = np.hstack([_strengths(sums, parities) for sums in pieces])
        points = np.argsort(-snr, axis=1, kind="stable")[:, :count]
        centre = profile.first.traces[0].astype(float)
        if profile.traces < (least := _TRACES_PER_CLASS * len(target.sbox) + points.shape[1]):
            raise MasklabError(f"templates need at least {least:,} profiling traces, not {profile.traces:,}")
        sums = profile.reduce(partial(_Profile, target, number, points, centre))
        return [
            _Template.fit(at, centre, products, by_class, parities)
            for at, products, by_class in zip(points, sums.products, sums.sums, strict=True)
        ]

    def rank(self, measurements: Measurements, earlier: RoundKeys) -> dict[str, Ranking]:
        match = measurements.reduce(partial(_Match, measurements.target, earlier, self._stages[len(earlier)]))
        measurements.traces = match.traces
        return {"template": Ranking(match.scores)}
