"""How well the traces support a key, where no known pair can tell."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from ...core.arrays import Array, Bytes
from ...core.traces.source import Batch
from .attack_point import AttackPoint
from .columns import Samples
from .measurements import Measurements, output_bits
from .pearson import Moments
from .scoring import Ranking

#: The probability with which a wrong key may seem to predict a later round.
FALSE_SUPPORT = 1e-6
_RIVALS_PER_PART = 3
#: A key must lead its rivals by this fraction of what noise could add, and by so many times their scatter.
_LEAD_OF_NOISE, _LEAD_OF_SCATTER = 0.5, 5.0
#: Rivals are compared on as many traces as would put the key this many times above the noise.
_AMPLE, _AMPLE_TRACES = 8, 2000


def noise_ceiling(measurements: Measurements, probability: float, traces: int | None = None) -> float:
    """What the explained variance passes in any column with that probability, if the key is wrong."""
    quantile = special.chdtri(measurements.predicted_bits, probability / len(measurements.columns))
    return float(quantile / max((traces or measurements.traces) - 1, 1))


class _Gathered:
    """The columns of one sample, with the data of each trace."""

    def __init__(self, target: AttackPoint, columns: Samples) -> None:
        self._target, self._columns = target, columns
        self.parts: list[tuple[Array, Bytes]] = []

    def add(self, batch: Batch) -> None:
        self.parts.append((self._columns.take(batch.traces).copy(), self._target.blocks(batch)))

    def merge(self, other: "_Gathered") -> None:
        self.parts += other.parts


def _rivals(target: AttackPoint, key: bytes, rankings: Sequence[Ranking]) -> Bytes:
    """The master keys in which one part is one of its runners-up."""
    cells = np.frombuffer(b"".join(target.round_keys(key)), np.uint8)
    order = np.argsort(-np.vstack([ranking.scores for ranking in rankings]), axis=1, kind="stable")
    changes = target.guesses[order[:, 1 : 1 + _RIVALS_PER_PART]] ^ target.guesses[order[:, :1]]
    rivals = np.tile(cells, (changes.size, 1))
    rivals[np.arange(changes.size), np.repeat(np.arange(len(cells)), changes.shape[1])] ^= changes.ravel()
    return target.master_keys(rivals)


def beats_rivals(
    measurements: Measurements, key: bytes, rankings: Sequence[Ranking], sample: int, explained: float
) -> bool:
    """Whether `key` predicts the later round, at that sample, far better than any key next to it.

    Passing the noise ceiling is not enough. A key with one wrong part still predicts some of a light
    cipher's state, and where inputs repeat, any key predicts something.
    """
    target = measurements.target
    columns = replace(measurements.columns, span=range(sample, sample + 1))
    gathered = measurements.reduce(partial(_Gathered, target, columns))
    values, blocks = map(np.concatenate, zip(*gathered.parts, strict=True))
    needed = _AMPLE * noise_ceiling(measurements, FALSE_SUPPORT) / explained * len(values)
    step = max(int(len(values) / max(needed, _AMPLE_TRACES)), 1)
    values, blocks = values[::step], blocks[::step]

    def fit(candidate: bytes) -> float:
        moments = Moments(np.float32)
        moments.update(values, output_bits(target, candidate, target.mixed_round, blocks))
        return float(np.square(moments.result()).sum(axis=0).max())

    others = np.array([fit(rival.tobytes()) for rival in _rivals(target, key, rankings)])
    by_noise = noise_ceiling(measurements, FALSE_SUPPORT, len(values)) - measurements.predicted_bits / len(
        values
    )
    scatter = np.median(np.abs(others - np.median(others)))
    return bool(fit(key) - others.max() > max(_LEAD_OF_NOISE * by_noise, _LEAD_OF_SCATTER * scatter))
