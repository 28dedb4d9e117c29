"""Ways to rank the guesses of one round key: blind, by a named hypothesis, or by the user's function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from ...core.arrays import Array, Bytes, Floats
from ...core.errors import MasklabError
from ...core.parsing import choose, whole_number
from ...core.traces.source import Batch
from ..accumulators.class_sums import counts_of, spectra
from ..accumulators.correlation import correlations
from ..passes.lascar_bridge import LascarMoments
from .attack_point import AttackPoint, RoundKeys
from .measurements import Measurements, known_cells
from .pearson import Moments
from .scoring import METHODS, Ranking, Scorer, sum_of_squares

#: Takes each S-box's input but for the key, [trace, S-box], and a guess. Returns predictions of that shape.
SelectionFunction: TypeAlias = Callable[[Bytes, int], Array]
HYPOTHESES = ("weight", "distance", "bit", "bits", "sliced")
_HAMMING_WEIGHTS = np.array([value.bit_count() for value in range(256)], np.uint8)


class Ranker(Protocol):
    """A way to score the guesses of a round key, by one or more named `methods`."""

    @property
    def methods(self) -> Sequence[str]: ...

    def rank(self, measurements: Measurements, earlier: RoundKeys) -> dict[str, Ranking]:
        """Each method's scores for the round key that follows the `earlier` ones."""


@dataclass(frozen=True)
class Blind:
    """Ranks with no hypothesis, by the methods of scoring.py."""

    methods: Sequence[str]

    def rank(self, measurements: Measurements, earlier: RoundKeys) -> dict[str, Ranking]:
        scorer = None
        for sums in measurements.class_sums(partial(known_cells, measurements.target, earlier)):
            scorer = scorer or Scorer(measurements.target, counts_of(sums))
            for tile in spectra(sums):
                scorer.add(tile)
            del sums
        assert scorer
        return scorer.rankings()


@dataclass(frozen=True, eq=False)
class Table:
    """Ranks by the largest |r| with a function of the S-box's input."""

    methods: Sequence[str]
    model: Array

    def rank(self, measurements: Measurements, earlier: RoundKeys) -> dict[str, Ranking]:
        peaks = np.zeros((measurements.boxes, len(self.model)))
        for sums in measurements.class_sums(partial(known_cells, measurements.target, earlier)):
            for tile in correlations(sums, self.model):
                peaks = np.maximum(peaks, np.abs(tile, out=tile).max(axis=2))
            del sums
        return {self.methods[0]: Ranking(peaks[:, measurements.target.guesses], is_correlation=True)}


def _predictions(function: SelectionFunction, target: AttackPoint, earlier: RoundKeys, batch: Batch) -> Array:
    known, columns = known_cells(target, earlier, batch), []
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
    predictions = np.stack(columns, axis=2).reshape(len(known), -1)
    if not np.isfinite(predictions).all():
        raise MasklabError("the selection function returned NaN or infinity")
    return np.asarray(predictions)


@dataclass(frozen=True, eq=False)
class Selection:
    """Ranks by the largest r squared with each function, summed. `moments` makes the accumulator."""

    methods: Sequence[str]
    functions: Sequence[SelectionFunction]
    moments: Callable[[], Any]

    def _peaks(self, measurements: Measurements, values: Callable[[Batch], Array]) -> Floats:
        pieces = measurements.pieces(16 * measurements.boxes * len(measurements.target.guesses))
        parts = (measurements.feed(self.moments, piece, values, size).result() for piece, size in pieces)
        return np.asarray(np.max([np.abs(r).max(axis=1) for r in parts], axis=0)).reshape(
            measurements.boxes, -1
        )

    def rank(self, measurements: Measurements, earlier: RoundKeys) -> dict[str, Ranking]:
        target = measurements.target
        peaks = [self._peaks(measurements, partial(_predictions, f, target, earlier)) for f in self.functions]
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
    if not lascar and hypothesis in (None, "bits", "sliced"):
        return Blind([hypothesis] if hypothesis else METHODS)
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
