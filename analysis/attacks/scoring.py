"""Three ways to score the guesses of one round key with no hypothesis given. Each suits another kind of code.

All ignore the single bits of an S-box's input. Those leak before the key is added too, where they
always vote for a key of zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import scipy

from ...core.arrays import Array, Bytes, Floats
from ..accumulators.class_sums import walsh
from ..accumulators.correlation import inverse_deviation
from .attack_point import AttackPoint

METHODS = ("weight", "bits", "sliced")
#: The sliced method keeps the samples that stand so many deviations above noise, within these limits.
_DEVIATIONS = 4
_FEWEST_POINTS, _MOST_POINTS = 8, 256
#: Its search for the guesses that agree best starts from this many S-boxes.
_STARTS = 8
#: The traces times r squared is twice a log-likelihood.
_CORRELATION_SCATTER = 2.0
#: So many of the best wrong guesses show the scale of the noise.
_TAIL_GUESSES = 64
#: A lead below this fraction of the best guess's height over the median counts as none.
_LEAST_LEAD = 0.01


@dataclass(frozen=True, eq=False)
class Ranking:
    """The scores of one round key's guesses.

    `scores` is indexed [S-box, guess], and higher is better.

    The sliced method knows the round key only up to one offset common to all S-boxes. `offsets` lists
    those, likeliest first, and `total` tells how well the S-boxes agreed.
    """

    scores: Floats
    offsets: Bytes = field(default_factory=lambda: np.zeros(1, np.uint8))
    total: float = 0.0
    #: Whether the scores are values of |r|. Other scores add up across S-boxes as they are.
    is_correlation: bool = False
    #: By about how much noise alone separates two `likelihoods`, times the number of traces.
    scatter: float = _CORRELATION_SCATTER
    #: Whether a wrong guess predicts nothing at all, so that clear margins need no second opinion.
    is_decisive: bool = False
    #: The margins, where the ranker has a better measure of them than the scores give.
    own_margins: Floats | None = None

    def margins(self, traces: int, has_ghost_peaks: bool) -> Floats:
        """How far each S-box's best guess leads the next. Noise gives a margin m with probability e^-m.

        The wrong guesses show what noise does, however the traces were made. Where some are ghosts of the
        right one, theory must do.
        """
        if self.own_margins is not None:
            return self.own_margins
        scores = np.sort(self.likelihoods, axis=1)
        lead = scores[:, -1] - scores[:, -2]
        # Guesses that the inputs cannot tell apart differ by rounding alone.
        lead[lead <= _LEAST_LEAD * (scores[:, -1] - np.median(scores, axis=1))] = 0
        if has_ghost_peaks:
            return np.asarray(lead * traces / self.scatter)
        tail = scores[:, -_TAIL_GUESSES - 2 : -1]
        scale = (tail[:, 1:] - tail[:, :1]).mean(axis=1)
        return np.asarray(lead / np.where(scale > 0, scale, np.inf))

    @property
    def likelihoods(self) -> Floats:
        """Scores that add up across S-boxes, like log-likelihoods but for a common factor."""
        return -np.log1p(-np.minimum(self.scores**2, 1 - 1e-9)) if self.is_correlation else self.scores


def sum_of_squares(scores: Floats, terms: int) -> Ranking:
    """For scores that each add up so many values of r squared."""
    return Ranking(scores, scatter=_CORRELATION_SCATTER * np.sqrt(terms))


class Scorer:
    """Takes the tiles of `class_sums.spectra`, and keeps only what the methods need."""

    def __init__(self, target: AttackPoint, counts: Floats) -> None:
        self._guesses, self._traces = target.guesses, counts[0].sum()
        self._signs: Floats = scipy.linalg.hadamard(len(target.sbox), float)
        self._wanted = np.array([parity.bit_count() >= 2 for parity in range(len(target.sbox))])
        # Model 0 is the Hamming weight of the S-box's output, and the others are its bits or their parities.
        models = np.vstack([target.output_bits.sum(axis=0), target.output_parities]).astype(float)
        spectra = models @ self._signs * self._wanted / len(self._signs)
        self._spectra = spectra.astype(np.float32)
        self._direct = (self._spectra[:, None] * self._signs[self._guesses]).astype(np.float32)
        predictions = (spectra @ self._signs)[:, self._guesses[:, None] ^ np.arange(len(self._signs))]
        frequencies = counts / self._traces
        self._model_scale = inverse_deviation(predictions, frequencies).transpose(2, 0, 1)
        self._parity_scale = (inverse_deviation(self._signs, frequencies).T * self._wanted).astype(np.float32)
        self._peaks: Floats = np.zeros(self._model_scale.shape)  # [S-box, model, guess]
        self._points = np.zeros((0, *counts.shape), np.float32)  # [sample, S-box, parity]
        self._energies = np.zeros(0)

    def add(self, tile: Array) -> None:
        self._peaks = np.maximum(self._peaks, self._covariance_peaks(tile) * self._model_scale)
        tile *= self._parity_scale[:, :, None]
        energies = self._traces * np.einsum("bus,bus->s", tile, tile)
        floor = self._energies[-1] if len(self._energies) == _MOST_POINTS else 0
        if len(self._energies) >= _FEWEST_POINTS:
            floor = max(floor, min(self._energies[_FEWEST_POINTS - 1], self._significant))
        better = np.flatnonzero(energies > floor)
        if len(better):
            energies = np.concatenate([self._energies, energies[better]])
            keep = np.argsort(-energies)[:_MOST_POINTS]
            keep = keep[: max(np.count_nonzero(energies > self._significant), _FEWEST_POINTS)]
            self._points = np.concatenate([self._points, tile[:, :, better].transpose(2, 0, 1)])[keep]
            self._energies = energies[keep]

    @property
    def _significant(self) -> float:
        """With no leak, a sample's energy is chi-squared, with a degree of freedom for each correlation."""
        freedom = np.count_nonzero(self._parity_scale)
        return float(freedom + _DEVIATIONS * np.sqrt(2 * freedom))

    def _covariances(self, tile: Array, models: slice) -> Iterator[Array]:
        """For each of those models, [S-box, guess, sample]. Each may overwrite the last."""
        if len(self._guesses) < len(self._signs):
            yield from (direct @ tile for direct in self._direct[models])
            return
        # With every value a possible guess, the covariances are an XOR convolution.
        work = np.empty_like(tile)
        for weights in self._spectra[models]:
            yield walsh(np.multiply(tile, weights[:, None], out=work))

    def _covariance_peaks(self, tile: Array) -> Array:
        covariances = self._covariances(tile, slice(None))
        return np.stack([np.abs(each, out=each).max(axis=2) for each in covariances], axis=1)

    def curves(self, tile: Array, method: str) -> Array:
        """What `weight`, or else `bits`, makes of each sample alone, [S-box, guess, sample]."""
        models = slice(1) if method == "weight" else slice(1, None)
        scales = self._model_scale[:, models].astype(np.float32).transpose(1, 0, 2)
        squares = np.zeros((len(tile), len(self._guesses), tile.shape[2]), np.float32)
        for covariances, scale in zip(self._covariances(tile, models), scales, strict=True):
            covariances *= scale[:, :, None]
            squares += np.square(covariances, out=covariances)
        return np.sqrt(squares) if method == "weight" else squares

    def rankings(self) -> dict[str, Ranking]:
        """`weight` is the largest |r| with the output's Hamming weight, as suits a table look-up. `bits` sums
        each output bit's largest r squared. `sliced` compares the S-boxes with one another."""
        bits = (self._peaks[:, 1:] ** 2).sum(axis=1)
        return {
            "weight": Ranking(self._peaks[:, 0], is_correlation=True),
            "bits": sum_of_squares(bits, self._peaks.shape[1] - 1),
            "sliced": self._sliced(),
        }

    def _sliced(self) -> Ranking:
        """Sliced code runs all S-boxes at once, so at each sample they all leak the same unknown function.

        Two S-boxes then correlate alike with each parity, up to a sign set by their key difference.
        """
        by_parity = self._points.transpose(2, 1, 0)
        boxes, guesses = np.arange(by_parity.shape[1]), np.arange(len(self._guesses))
        # agreement[i, j, d] is the support for S-boxes i and j differing by guess d.
        agreement = np.einsum(
            "uij,du->ijd", by_parity @ by_parity.transpose(0, 2, 1), self._signs[self._guesses]
        )
        agreement[boxes, boxes] = 0

        def support(box: int, choice: Array) -> Floats:
            return np.asarray(agreement[box, boxes[:, None], choice[:, None] ^ guesses].sum(axis=0))

        def settle(choice: Array) -> tuple[float, Array]:
            for _ in range(len(boxes)):
                before = choice.copy()
                for box in range(len(boxes)):
                    choice[box] = support(box, choice).argmax()
                if (choice == before).all():
                    break
            return sum(support(box, choice)[choice[box]] for box in range(len(boxes))), choice

        starts = boxes[:: max(len(boxes) // _STARTS, 1)]
        total, choice = max(
            (settle(agreement[start].argmax(axis=1)) for start in starts), key=lambda found: found[0]
        )
        scores = np.stack([support(box, choice) for box in range(len(boxes))])
        # Each score sums products of two correlations, which the choice of points has made larger.
        products = len(self._points) * np.count_nonzero(self._wanted) * (len(boxes) - 1)
        offsets = self._guesses[self._rank_offsets(choice)]
        return Ranking(scores, offsets, float(total), scatter=_CORRELATION_SCATTER * np.sqrt(products or 1))

    def _rank_offsets(self, choice: Array) -> Array:
        """By how well the output bits, pooled over all S-boxes, fit under each offset."""
        pooled = np.einsum("sbu,bu->us", self._points, self._signs[self._guesses[choice]])
        fit = ((self._direct[1:] @ pooled) ** 2).max(axis=2, initial=0).sum(axis=0)
        return np.argsort(-fit, kind="stable")
