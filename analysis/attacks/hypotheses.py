"""Ways to rank the guesses of one round key: blind, by a named hypothesis, or by the user's function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.errors import MasklabError
from ...core.parsing import choose, whole_number
from ...core.traces.source import Batch
from ..accumulators.class_sums import counts_of, spectra
from ..accumulators.correlation import correlations
from ..passes.lascar_bridge import LascarMoments
from .attack_point import AttackPoint, RoundKeys
from .columns import Samples
from .measurements import Measurements
from .pearson import Moments
from .scoring import METHODS, Ranking, Scorer, sum_of_squares

#: Takes each S-box's input but for the key, [trace, S-box], and a guess. Returns predictions of that shape.
SelectionFunction: TypeAlias = Callable[[Bytes, int], Array]
HYPOTHESES = ("weight", "distance", "bit", "bits", "sliced")
_FEWEST_COMPARED = 8
_HAMMING_WEIGHTS = np.array([value.bit_count() for value in range(256)], np.uint8)


#: A piece of the columns, with each guess's score at each of them, in tiles [S-box, guess, column].
Curves: TypeAlias = Iterator[tuple[Samples, Iterable[Array]]]


class Ranker(ABC):
    """A way to score the guesses of a round key, by one or more named `methods`."""

    methods: Sequence[str]

    @abstractmethod
    def rank(self, measurements: Measurements, earlier: RoundKeys) -> dict[str, Ranking]:
        """Each method's scores for the round key that follows the `earlier` ones."""

    @abstractmethod
    def curves(self, measurements: Measurements, earlier: RoundKeys, method: str) -> Curves:
        """How well each guess fits each sample alone."""

    def measure(self, method: str) -> str:
        """What `curves` are in."""
        return "|r|" if method not in ("bits", "sliced") else "Sum of r² over the output bits"

    def curve_of(self, earlier: RoundKeys, guesses: Array) -> Array:
        """Which of `curves` belongs to each S-box's guess."""
        return guesses


class Blind(Ranker):
    """Ranks with no hypothesis, by the methods of scoring.py."""

    def __init__(self, methods: Sequence[str]) -> None:
        self.methods = methods

    def rank(self, measurements: Measurements, earlier: RoundKeys) -> dict[str, Ranking]:
        scorer = None
        for _, sums in measurements.known_sums(earlier):
            scorer = scorer or Scorer(measurements.target, counts_of(sums))
            for tile in spectra(sums):
                scorer.add(tile)
            del sums
        assert scorer
        return scorer.rankings()

    def curves(self, measurements: Measurements, earlier: RoundKeys, method: str) -> Curves:
        for piece, sums in measurements.known_sums(earlier):
            scorer = Scorer(measurements.target, counts_of(sums))
            yield piece, map(partial(scorer.curves, method=method), spectra(sums))
            del sums


class Table(Ranker):
    """Ranks by the largest |r| with a function of the S-box's input."""

    def __init__(self, methods: Sequence[str], model: Array) -> None:
        self.methods, self._model = methods, model

    def curves(self, measurements: Measurements, earlier: RoundKeys, method: str) -> Curves:
        guesses = measurements.target.guesses
        chosen = slice(None) if len(guesses) == len(self._model) else guesses
        for piece, sums in measurements.known_sums(earlier):
            yield piece, (np.abs(tile, out=tile)[:, chosen] for tile in correlations(sums, self._model))
            del sums

    def rank(self, measurements: Measurements, earlier: RoundKeys) -> dict[str, Ranking]:
        pieces = self.curves(measurements, earlier, self.methods[0])
        peaks = reduce(np.maximum, (tile.max(axis=2) for _, tiles in pieces for tile in tiles))
        return {self.methods[0]: Ranking(peaks.astype(float), is_correlation=True)}


def _predictions(function: SelectionFunction, target: AttackPoint, earlier: RoundKeys, batch: Batch) -> Array:
    known, columns = target.before_key(target.blocks(batch), earlier), []
    known.flags.writeable = False
    for guess in target.guesses.tolist():
        try:
            columns.append(np.asarray(function(known, guess)))
        except Exception as error:
            raise MasklabError(
                f"the selection function failed with {type(error).__name__}: {error}"
            ) from error
        if columns[-1].shape != known.shape or columns[-1].dtype.kind not in "biuf":
            raise MasklabError(
                f"the selection function must return numbers in the shape of its input, {known.shape}, "
                f"not {columns[-1].dtype} {columns[-1].shape}"
            )
    predictions = np.stack([target.pick(column) for column in columns], axis=2).reshape(len(known), -1)
    if not np.isfinite(predictions).all():
        raise MasklabError("the selection function returned NaN or infinity")
    return np.asarray(predictions)


class Selection(Ranker):
    """Ranks by the largest r squared with each function, summed. `moments` makes the accumulator."""

    def __init__(
        self, methods: Sequence[str], functions: Sequence[SelectionFunction], moments: Callable[[], Any]
    ) -> None:
        self.methods, self._functions, self._moments = methods, functions, moments
        #: The latest correlations that fitted in one piece, and what they were of.
        self._kept: tuple[object, list[Array]] | None = None

    def _correlations(
        self, measurements: Measurements, earlier: RoundKeys
    ) -> Iterator[tuple[Samples, list[Array]]]:
        """Piece by piece, |r| with each function, [S-box, guess, column]."""
        if self._kept and self._kept[0] == (measurements, earlier):
            yield measurements.columns, self._kept[1]
            return
        self._kept, target = None, measurements.target
        shape = measurements.boxes, len(target.guesses), -1
        for piece, size in measurements.pieces(16 * measurements.boxes * len(target.guesses)):
            values = (partial(_predictions, function, target, earlier) for function in self._functions)
            results = (measurements.feed(self._moments, piece, each, size).result() for each in values)
            found = [np.abs(r).reshape(shape) for r in results]
            if len(piece) == len(measurements.columns):
                self._kept = (measurements, earlier), found
            yield piece, found

    def curves(self, measurements: Measurements, earlier: RoundKeys, method: str) -> Curves:
        for piece, found in self._correlations(measurements, earlier):
            yield piece, [found[0].copy() if len(found) == 1 else reduce(np.add, map(np.square, found))]

    def rank(self, measurements: Measurements, earlier: RoundKeys) -> dict[str, Ranking]:
        pieces = self._correlations(measurements, earlier)
        peaks = np.max([[r.max(axis=2) for r in found] for _, found in pieces], axis=0)
        if len(peaks) == 1:
            return {self.methods[0]: Ranking(peaks[0], is_correlation=True)}
        return {self.methods[0]: sum_of_squares(np.square(peaks).sum(axis=0), len(peaks))}


def _look_up(model: Array, known: Bytes, guess: int) -> Array:
    return np.asarray(model[known ^ np.uint8(guess)])


def _register_distance(sbox: Bytes, same_place: Array, known: Bytes, guess: int) -> Array:
    return np.asarray(_HAMMING_WEIGHTS[sbox[known ^ np.uint8(guess)] ^ known[:, same_place]])


def ranker_for(
    hypothesis: str | SelectionFunction | None, bit: int | None, target: AttackPoint, lascar: bool
) -> Ranker:
    """The ranker for the `hypothesis` and `bit` that `cpa` was given."""
    moments: Callable[[], Any] = LascarMoments if lascar else Moments
    if bit is not None and hypothesis is None:
        hypothesis = "bit"
    if isinstance(hypothesis, str):
        hypothesis = choose(hypothesis, HYPOTHESES, "hypothesis")
    elif not (hypothesis is None or callable(hypothesis)):
        raise MasklabError(f"the hypothesis must be a name or a function, not {type(hypothesis).__name__}")
    if bit is not None and hypothesis != "bit":
        raise MasklabError("`bit=` goes with the hypothesis bit")
    if callable(hypothesis):
        return Selection(["custom"], [hypothesis], moments)
    compares = len(target.cell_numbers) >= _FEWEST_COMPARED
    if hypothesis == "sliced" and not compares:
        raise MasklabError(f"the hypothesis sliced compares S-boxes, and needs at least {_FEWEST_COMPARED}")
    if not lascar and hypothesis in (None, "bits", "sliced"):
        usable = [method for method in METHODS if method != "sliced" or target.chosen is None]
        return Blind([hypothesis] if hypothesis else usable)
    name, bits = hypothesis or "weight", target.output_bits
    if name == "sliced":
        raise MasklabError("lascar has no engine for the hypothesis sliced; try bits")
    if name == "distance" and target.last and target.cipher.name == "aes128":
        # A hardware round overwrites each byte of the state with the ciphertext byte at its own place.
        same_place = np.argsort(target.before_key(np.arange(16, dtype=np.uint8)[None], ())[0])
        return Selection([name], [partial(_register_distance, target.sbox, same_place)], moments)
    models = {
        "weight": [_HAMMING_WEIGHTS[target.sbox]],
        "distance": [_HAMMING_WEIGHTS[target.sbox ^ np.arange(len(target.sbox))]],
        "bit": [bits[whole_number(bit or 0, "the bit", 0, len(bits) - 1)]],
        "bits": list(bits),
    }[name]
    if lascar:
        return Selection([name], [partial(_look_up, model) for model in models], moments)
    return Table([name], models[0])
