"""Gaussian templates with one covariance for all classes, in the subspace of linear discriminant analysis.

Few traces cannot give a mean for each class. The means are then a regression on the bits of the S-box's
output, or on its Hamming weight (Schindler, Lemke and Paar, CHES 2005).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from ...core.arrays import Array, Bytes, Floats
from ...core.errors import MasklabError
from ...core.traces.source import Batch
from ..accumulators.class_sums import ClassSums, counts_of, samples_of, spectra, spread_of, tiles_of
from ..accumulators.snr import ratio
from .attack_point import AttackPoint, RoundKeys
from .hypotheses import Curves, Ranker
from .measurements import Measurements, known_cells
from .pearson import Moments
from .scoring import Ranking

FITS = ("classes", "bits", "weight")
#: For each fit: the profiling traces that it needs for each of its coefficients, and from how many it is
#: chosen.
_NEEDED = {"classes": 4, "bits": 4, "weight": 8}
_AMPLE = {"classes": 16, "bits": 40}
#: By default a template has a point for every so many profiling traces, up to the second number.
_TRACES_PER_POINT, _MOST_POINTS = 10, 32
#: A guess correlates clearly best if the log of its likelihood is so much above the next one's.
_CLEAR_LEAD = 5.0
#: By chance, the wrong guesses' squared correlations may be this many times what is expected.
_SPREAD_ALLOWED = 1.3
#: Added to the noise, as a fraction of each point's variance, so that noise-free traces can be inverted.
_RIDGE = 1e-6


def _true_cells(target: AttackPoint, number: int, batch: Batch) -> Bytes:
    if batch.keys is None:
        raise MasklabError("the profiling traces hold no keys, which templates need")
    return target.pick(target.sbox_inputs(batch.keys, target.blocks(batch), number))


def _joint_parities(target: AttackPoint) -> Array | None:
    """Where the key lies beside the known bits, which parities of a cell hold some of both.

    Only those tell the guesses apart. What the key leaks alone is the same in every trace, and so cannot be
    told from what the rest of the key leaks.
    """
    known, keyed = target.block.key_recovery.known_bits, np.bitwise_or.reduce(target.guesses)
    parities = np.arange(target.classes)
    return (parities & known != 0) & (parities & keyed != 0) if known else None


def _basis(target: AttackPoint, fit: str) -> Floats:
    """The functions of the S-box's input that the means are made of, [value, function]."""
    if fit == "classes":
        return np.eye(len(target.sbox))
    bits = target.output_bits.T.astype(float)
    return np.column_stack([np.ones(len(bits)), bits if fit == "bits" else bits.sum(axis=1)])


def _projection(basis: Floats, counts: Array) -> Floats:
    """Turns sums by class into the coefficients of least squares, [function, value]."""
    return np.asarray(np.linalg.pinv(basis.T @ (counts[:, None] * basis)) @ basis.T)


def _regression_strengths(sums: ClassSums, basis: Floats) -> Iterator[Floats]:
    """Tile by tile, the fraction of each sample's variance that a regression explains."""
    counts = counts_of(sums)
    projections = np.array([_projection(basis, row) for row in counts])
    for tile, squares in tiles_of(sums):
        total = tile[0].sum(axis=0, dtype=np.float64)
        fitted = ((projections @ tile) * (basis.T @ tile)).sum(axis=1) - total**2 / counts[0].sum()
        spread = spread_of(total, squares, int(counts[0].sum()))
        yield fitted / np.where(spread > 0, spread, np.inf)


def _strengths(sums: ClassSums, basis: Floats | None, parities: Array | None) -> Floats:
    """For each S-box and sample, the SNR of the whole cell, or what the parities or the basis explain."""
    if basis is not None and parities is None:
        tiles = list(_regression_strengths(sums, basis))
    elif parities is None:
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
    #: The fraction of each point's variance that the classes explain.
    importance: Floats
    #: The direction that tells the classes apart best, and each class's mean along it.
    axis: Floats
    along_axis: Floats

    @classmethod
    def fit(
        cls,
        points: Array,
        centre: Floats,
        products: Floats,
        sums: Floats,
        basis: Floats | None,
        parities: Array | None,
    ) -> "_Template":
        counts, count = sums[:, -1:], sums[:, -1].sum()
        mean = sums[:, :-1].sum(axis=0) / count
        means = (sums[:, :-1] - counts * mean) / np.maximum(counts, 1)
        freedom = np.count_nonzero(counts) - 1
        if basis is not None:
            means, freedom = basis @ _projection(basis, counts[:, 0]) @ (counts * means), basis.shape[1] - 1
        if parities is not None:
            signs = scipy.linalg.hadamard(len(means))[parities]
            means = signs.T @ (signs @ means) / len(means)
        total, between = products / count - np.outer(mean, mean), means.T @ (counts * means) / count
        ridge = np.diag(_RIDGE * np.where(total.diagonal() > 0, total.diagonal(), 1))
        strengths, axes = scipy.linalg.eigh(between, total - between + ridge)
        # Noise alone gives strengths up to the edge of Marchenko and Pastur's law.
        noise_edge = (np.sqrt(freedom) + np.sqrt(len(points))) ** 2 / max(count - freedom, 1)
        axes = axes[:, -max(int(np.count_nonzero(strengths > noise_edge)), 1) :]
        projected = means @ axes
        importance = between.diagonal() / (total + ridge).diagonal()
        return cls(
            points,
            centre[points] + mean,
            axes @ projected.T,
            -(projected**2).sum(axis=1) / 2,
            importance,
            axes[:, -1],
            projected[:, -1],
        )


class _Match:
    """Adds up each guess's log-likelihood under the templates, indexed [S-box, guess]."""

    def __init__(self, target: AttackPoint, earlier: RoundKeys, templates: list[_Template]) -> None:
        self._target, self._earlier, self._templates = target, earlier, templates
        self.scores, self.traces = np.zeros((len(templates), len(target.guesses))), 0
        #: For each S-box, the correlation of each guess's prediction with the traces, along the template's
        #: axis.
        self.fits = [Moments() for _ in templates]

    def add(self, batch: Batch) -> None:
        known = known_cells(self._target, self._earlier, batch)
        for scores, fit, cells, template in zip(
            self.scores, self.fits, known.T, self._templates, strict=True
        ):
            centred = batch.traces[:, template.points] - template.mean
            likelihoods = centred @ template.weights + template.biases
            guessed = cells[:, None] ^ self._target.guesses
            scores += np.take_along_axis(likelihoods, guessed, axis=1).sum(axis=0)
            fit.update(centred @ template.axis[:, None], template.along_axis[guessed])
        self.traces += len(batch)

    def merge(self, other: "_Match") -> None:
        self.scores += other.scores
        self.traces += other.traces
        for ours, theirs in zip(self.fits, other.fits, strict=True):
            ours.merge(theirs)

    def margins(self) -> Floats:
        """How surely each best guess fits, by Student's test of its correlation among so many guesses.

        Unlike the likelihoods, that does not trust the profile's offset, gain or noise. It is 0 unless the
        same guess also correlates clearly best. Something else that leaks, such as the plaintext, makes all
        guesses correlate by more than chance, so the best is judged against the spread of the others.
        """
        signed = np.array([fit.result()[:, 0] for fit in self.fits])
        r = signed.clip(0, 1 - 1e-12)
        best = r[np.arange(len(r)), self.scores.argmax(axis=1)]
        spread = (np.square(signed).sum(axis=1) - best**2) / (r.shape[1] - 1)
        freedom = np.clip(_SPREAD_ALLOWED / np.maximum(spread, 1e-12), 1, max(self.traces - 2, 1))
        log_p = scipy.stats.t.logsf(best * np.sqrt(freedom / (1 - best**2)), freedom) + np.log(r.shape[1])
        lead = freedom / 2 * (np.log1p(-(np.sort(r, axis=1)[:, -2] ** 2)) - np.log1p(-(best**2)))
        return np.where(lead > _CLEAR_LEAD, np.maximum(-log_p, 0), 0)


def _choose_fit(target: AttackPoint, traces: int) -> str:
    """The freest fit that so many traces do well."""
    ample = (fit for fit, each in _AMPLE.items() if traces >= each * _basis(target, fit).shape[1])
    return next(ample, "weight")


class Templates(Ranker):
    """Ranks by templates of each S-box's input, on the `points` samples that tell most about it."""

    methods = ("template",)

    def __init__(self, profile: Measurements, points: int | None, fit: str | None) -> None:
        self.fit, self.points = fit, points
        self._stages = [self._learn(profile, number) for number in profile.target.rounds]
        keys = profile.first.keys
        self.one_key = keys is not None and len(keys) > 1 and bool((keys == keys[0]).all())

    def _learn(self, profile: Measurements, number: int) -> list[_Template]:
        target, strengths = profile.target, []
        parities = _joint_parities(target)
        for _, by_class in profile.class_sums(partial(_true_cells, target, number)):
            self.fit = self.fit or _choose_fit(target, profile.traces)
            basis = None if self.fit == "classes" else _basis(target, self.fit)
            strengths.append(_strengths(by_class, basis, parities))
        assert self.fit
        self.points = self.points or min(max(profile.traces // _TRACES_PER_POINT, 1), _MOST_POINTS)
        points = np.argsort(-np.hstack(strengths), axis=1, kind="stable")[:, : self.points]
        centre = profile.first.traces[0].astype(float)
        least = _NEEDED[self.fit] * _basis(target, self.fit).shape[1] + points.shape[1]
        if profile.traces < least:
            raise MasklabError(
                f"templates with the fit {self.fit} need at least {least:,} profiling traces, "
                f"not {profile.traces:,}"
            )
        sums = profile.reduce(partial(_Profile, target, number, points, centre))
        return [
            _Template.fit(at, centre, products, by_class, basis, parities)
            for at, products, by_class in zip(points, sums.products, sums.sums, strict=True)
        ]

    def measure(self, method: str) -> str:
        return "Variance explained in the profile"

    def curves(self, measurements: Measurements, earlier: RoundKeys, method: str) -> Curves:
        """A template judges all its points together, so one curve shows how well each was fitted."""
        templates = self._stages[len(earlier)]
        curves = np.zeros((len(templates), 1, len(measurements.columns)), np.float32)
        for curve, template in zip(curves, templates, strict=True):
            curve[0, template.points] = template.importance
        yield measurements.columns, [curves]

    def curve_of(self, earlier: RoundKeys, guesses: Array) -> Array:
        return np.zeros_like(guesses)

    def rank(self, measurements: Measurements, earlier: RoundKeys) -> dict[str, Ranking]:
        match = measurements.reduce(partial(_Match, measurements.target, earlier, self._stages[len(earlier)]))
        measurements.traces = match.traces
        # A wrong guess scrambles the S-box's output, unless it has ghosts. Classes under one key also hold
        # whatever the plaintext leaks.
        if (self.fit == "classes" and self.one_key) or measurements.target.has_ghost_peaks:
            return {"template": Ranking(match.scores)}
        return {"template": Ranking(match.scores, is_decisive=True, own_margins=match.margins())}
