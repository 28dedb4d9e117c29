"""From round keys, stage by stage, to a master key that is checked."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...core.arrays import Bytes
from ...core.source import Batch
from ..ranks import likeliest_keys
from .hypotheses import Ranker
from .measurements import Measurements
from .scoring import Ranking
from .targets import RoundKeys

_TRIED_OFFSETS, KNOWN_PAIRS = 4, 3
_FALSE_SUPPORT = 1e-6
_KEYS_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Candidate:
    key: bytes
    method: str
    #: Whether, at every stage and S-box, this guess stood well clear of all others.
    clear: bool = False


def _stands_clear(ranking: Ranking) -> bool:
    """Wrong guesses show the spread of chance, unless the S-box has ghost peaks."""
    scores = np.sort(ranking.scores, axis=1)
    leads = bool((scores[:, -1] - scores[:, -2] > scores[:, :-1].std(axis=1)).all())
    return leads and len(ranking.offsets) == 1


def known_pairs(batch: Batch) -> list[Batch]:
    """The first few rows, each alone."""
    return [batch.select(slice(row, row + 1)) for row in range(min(len(batch), KNOWN_PAIRS))]


def chance(measurements: Measurements, probability: float) -> float:
    """What the explained variance passes in any column with that probability, if the key is wrong."""
    quantile = special.chdtri(measurements.predicted_bits, probability / len(measurements.columns))
    return float(quantile / max(measurements.traces - 1, 1))


class Search:
    """A ranking is worked out once."""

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
        """About `count` master keys, likeliest first, shared among that many offsets of the last stage."""
        rankings, chosen = self._stages(method)
        last = rankings[-1].offsets[:offsets]
        scores = np.vstack([ranking.likelihoods for ranking in rankings])
        guesses = likeliest_keys(scores, max(count // len(last), 1))
        shifts = np.repeat([[*chosen, offset] for offset in last], self.measurements.boxes, axis=1).astype(
            np.uint8
        )
        for at in range(0, len(guesses), step := max(_KEYS_AT_ONCE // len(last), 1)):
            cells = self._target.guesses[guesses[at : at + step], None] ^ shifts.T
            yield self._target.master_keys(cells.transpose(0, 2, 1).reshape(-1, len(scores)))

    def with_known_pair(self, budget: int) -> tuple[Candidate, bool]:
        """Every method's best key comes before any method's `budget` of near misses."""
        pairs, methods = known_pairs(self.measurements.first), self._ranker.methods
        for count, offsets in ((1, None), (budget, _TRIED_OFFSETS))[: 1 + (budget > 1)]:
            for method in methods:
                for keys in self._keys(method, count, offsets):
                    for pair in pairs:  # one corrupt output does no harm
                        if (fits := self._target.fits(keys, pair)).any():
                            self.tried += int(fits.argmax()) + 1
                            return Candidate(keys[fits.argmax()].tobytes(), method), True
                    self.tried += len(keys)
        return Candidate(next(self._keys(methods[-1], 1, 1))[0].tobytes(), methods[-1]), False

    def without_known_pair(self) -> tuple[Candidate, bool]:
        """Only the right key predicts a round in which every bit depends on the whole key."""
        candidates = [
            Candidate(
                key.tobytes(),
                method,
                not (method == "template" or self._target.has_ghost_peaks)
                and all(map(_stands_clear, self._stages(method)[0])),
            )
            for method in self._ranker.methods
            for key in next(self._keys(method, 1, _TRIED_OFFSETS))
        ]
        cases = [(candidate.key, self._target.mixed_round) for candidate in candidates]
        peaks = self.measurements.explained(cases).max(axis=1)
        if peaks.max() > chance(self.measurements, _FALSE_SUPPORT / len(cases)):
            return candidates[int(peaks.argmax())], True
        return next(
            ((candidate, True) for candidate in candidates if candidate.clear), (candidates[0], False)
        )
