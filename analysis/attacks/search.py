"""From round keys, stage by stage, to a master key that is checked."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Bytes, Floats
from ...core.traces.source import Batch
from .attack_point import RoundKeys
from .hypotheses import Ranker
from .measurements import Measurements
from .ranks import likeliest_keys
from .scoring import Ranking
from .second_look import second_look
from .support import FALSE_SUPPORT, beats_rivals, noise_ceiling

#: The sliced method's likeliest offsets that are tried.
_TRIED_OFFSETS = 4
#: A key is tried on this many inputs and outputs, in case one is corrupt.
KNOWN_PAIRS = 3
_KEYS_AT_ONCE = 1 << 14
#: The margin that each part of a key needs before the key is believed. Any one part that passes the second
#: has fallen, and since there are many parts and methods, that takes more.
CLEAR, EXPOSED = 10.0, 16.0
#: An S-box that leaks nothing seldom reaches this fraction of the others' scores, so less margin will do.
_COMPARABLE, _CLEAR_IF_COMPARABLE = 0.6, 6.5
#: With at least this margin, a part gets a second look.
_WORTH_A_LOOK = 3.0


@dataclass(frozen=True, eq=False)
class Candidate:
    """A master key, and the method that found it."""

    key: bytes
    method: str
    #: Whether the traces alone leave no doubt about any part of it.
    supported: bool = False


def known_pairs(batch: Batch, column: str) -> list[Batch]:
    """A few traces, each alone. They lie apart, and have more than zeros in the `column` if any has."""
    rows = np.flatnonzero(batch.columns()[column].any(axis=1))
    rows = rows if len(rows) else np.arange(len(batch))
    chosen = np.unique(rows[np.linspace(0, len(rows) - 1, KNOWN_PAIRS).astype(int)])
    return [batch.select(slice(row, row + 1)) for row in chosen]


class Search:
    """The search for a master key on one range of samples. Each ranking is worked out only once."""

    def __init__(self, measurements: Measurements, ranker: Ranker) -> None:
        self.measurements, self._target, self._ranker = measurements, measurements.target, ranker
        self._rankings: dict[RoundKeys, dict[str, Ranking]] = {}
        self.tried = 0

    def ranking(self, earlier: RoundKeys, method: str) -> Ranking:
        if earlier not in self._rankings:
            self._rankings[earlier] = self._ranker.rank(self.measurements, earlier)
        return self._rankings[earlier][method]

    def _stages(self, method: str) -> tuple[list[Ranking], list[int]]:
        """Each stage's ranking given the best keys before it, and the offset of all stages but the last."""
        earlier: RoundKeys = ()
        rankings, chosen = [self.ranking((), method)], []
        while len(rankings) < self._target.stages:
            # Among a few offsets the S-box outputs can tie, so the next stage decides.
            best, offsets = self._target.guesses[rankings[-1].scores.argmax(axis=1)], rankings[-1].offsets
            options = {
                int(offset): (*earlier, (best ^ offset).tobytes())
                for offset in (offsets if len(offsets) <= _TRIED_OFFSETS else offsets[:1])
            }
            chosen.append(max(options, key=lambda offset: self.ranking(options[offset], method).total))
            earlier = options[chosen[-1]]
            rankings.append(self.ranking(earlier, method))
        return rankings, chosen

    def _keys(self, method: str, count: int, offsets: int | None) -> Iterator[Bytes]:
        """About `count` master keys, likeliest first, divided among that many offsets of the last stage."""
        rankings, chosen = self._stages(method)
        last = rankings[-1].offsets[:offsets]
        scores = np.vstack([ranking.likelihoods for ranking in rankings])
        guesses = likeliest_keys(scores, max(count // len(last), 1))
        shifts = np.repeat([[*chosen, offset] for offset in last], self.measurements.boxes, axis=1).astype(
            np.uint8
        )
        step = max(_KEYS_AT_ONCE // len(last), 1)
        for at in range(0, len(guesses), step):
            cells = self._target.guesses[guesses[at : at + step], None] ^ shifts.T
            yield self._target.master_keys(cells.transpose(0, 2, 1).reshape(-1, len(scores)))

    def with_known_pair(self, budget: int) -> Candidate | None:
        """The key that fits. Every method's best comes before any method's `budget` of near misses."""
        pairs, methods = known_pairs(self.measurements.first, self._target.ends[1]), self._ranker.methods
        attempts: list[tuple[int, int | None]] = [(1, None)]
        if budget > 1:
            attempts.append((budget, _TRIED_OFFSETS))
        for count, offsets in attempts:
            for method in methods:
                for keys in self._keys(method, count, offsets):
                    for pair in pairs:  # one corrupt output does no harm
                        if (fits := self._target.fits(keys, pair)).any():
                            self.tried += int(fits.argmax()) + 1
                            return Candidate(keys[fits.argmax()].tobytes(), method)
                    self.tried += len(keys)
        return None

    def _margins(self, method: str) -> Floats:
        """For each S-box of each stage."""
        rankings, ghosts = self._stages(method)[0], self._target.has_ghost_peaks
        return np.concatenate([ranking.margins(self.measurements.traces, ghosts) for ranking in rankings])

    def exposed(self) -> int:
        """The most parts that one method singles out. Agreement between AES's S-boxes gives no byte away."""
        unfit = ["template"] if self._target.has_ghost_peaks else ["template", "sliced"]
        if self.ranking((), self._ranker.methods[0]).own_margins is not None:
            unfit.remove("template")
        methods = [method for method in self._ranker.methods if method not in unfit]
        return max((int((self._margins(method) > EXPOSED).sum()) for method in methods), default=0)

    def best_cells(self) -> tuple[str, bytes, bool]:
        """With only some S-boxes: the best method, its guesses, and whether all lead clearly."""
        method = self._best_method()
        guesses = self._target.guesses[self.ranking((), method).scores.argmax(axis=1)]
        return method, guesses.tobytes(), bool((self._margins(method) > CLEAR).all())

    def _best_method(self) -> str:
        """That with the most clear parts, and then the largest margins.

        `sliced` picks its guesses to agree, which gives it small margins out of nothing.
        """

        def merit(method: str) -> tuple[int, float]:
            margins = self._margins(method)
            if method == "sliced":
                return int((margins > EXPOSED).sum()), 0.0
            return int((margins > CLEAR).sum()), float(np.log1p(margins).sum())

        return max(self._ranker.methods, key=merit)

    def _stands_clear(self, method: str) -> bool:
        """Whether the attacked rounds alone settle the key. A template can favour a wrong guess for ever."""
        if self.ranking((), method).is_decisive:
            return bool((self._margins(method) > CLEAR).all())
        if method in ("template", "sliced") or self._target.has_ghost_peaks:
            return False
        margins, measurements = self._margins(method), self.measurements
        peaks = np.concatenate([ranking.likelihoods.max(axis=1) for ranking in self._stages(method)[0]])
        needed = np.where(peaks > _COMPARABLE * np.median(peaks), _CLEAR_IF_COMPARABLE, CLEAR)
        if measurements.columns.each > 1 or margins.min() < _WORTH_A_LOOK:
            return bool((margins > needed).all())
        found = self._target.round_keys(next(self._keys(method, 1, 1))[0].tobytes())
        for part in np.flatnonzero(margins <= needed).tolist():
            stage, box = divmod(part, measurements.boxes)
            ranking = second_look(measurements, found[:stage], box)
            agrees = self._target.guesses[ranking.scores.argmax()] == found[stage][box]
            if not agrees or ranking.margins(measurements.traces, False)[0] <= needed[part]:
                return False
        return True

    def _best_fit(self, candidates: list[Candidate]) -> Candidate:
        """A ghost peak can lead by any margin, but it predicts the rounds that follow less well."""
        cases = [(candidate.key, number) for candidate in candidates for number in self._target.rounds]
        peaks = self.measurements.explained(cases).max(axis=1)
        return candidates[int(peaks.reshape(len(candidates), -1).sum(axis=1).argmax())]

    def best_guess(self, thorough: bool) -> Candidate:
        """The likeliest key, and whether the traces support it.

        Unless `thorough`, no further pass is made where no part of any key stands out.
        """
        methods, best = self._ranker.methods, self._best_method()
        candidates = [
            Candidate(key.tobytes(), method)
            for method in sorted(methods, key=lambda method: method != best)
            for key in next(self._keys(method, 1, _TRIED_OFFSETS))
        ]
        if self._stands_clear(best):
            return replace(candidates[0], supported=True)
        stands_out = bool((self._margins(best) > CLEAR).any())
        if not (thorough or stands_out):
            return candidates[0]
        # Only the right key predicts a round in which every bit depends on the whole key.
        curves = self.measurements.explained(
            [(candidate.key, self._target.mixed_round) for candidate in candidates]
        )
        index, sample = map(int, np.unravel_index(curves.argmax(), curves.shape))
        if (peak := float(curves.max())) > noise_ceiling(self.measurements, FALSE_SUPPORT / len(candidates)):
            leader = candidates[index]
            rankings = self._stages(leader.method)[0]
            if beats_rivals(self.measurements, leader.key, rankings, sample, peak):
                return replace(leader, supported=True)
        return self._best_fit(candidates) if stands_out and self._target.has_ghost_peaks else candidates[0]
