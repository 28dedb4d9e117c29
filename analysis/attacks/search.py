"""CPA: from round keys, stage by stage, to a master key that is checked."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special

from ...core import ciphers
from ...core.arrays import Bytes
from ...core.errors import MasklabError
from ...core.source import Batch, Progress, TraceSource
from ...core.values import parse_samples
from ..provenance import count_traces, model_of, notes_of, setting, title_of
from ..results import CpaResult
from ..streaming import Streamer, require_source
from .measurements import Measurements
from .scoring import METHODS, Ranking
from .targets import RoundKeys, Target

#: The rounds under attack come first, so with a known pair the search starts on this many samples.
_FIRST_SAMPLES, _GROWTH = 4096, 4
#: In the last stage, the runner-up is tried too at this many of the least certain S-boxes.
_DOUBTFUL_BOXES = 5
_TRIED_OFFSETS, _KNOWN_PAIRS = 4, 3
_FALSE_SUPPORT = 1e-6


@dataclass(frozen=True)
class _Candidate:
    key: bytes
    method: str
    #: Whether, at every stage and S-box, this guess stood well clear of all others.
    clear: bool


def _stands_clear(ranking: Ranking) -> bool:
    """Wrong guesses show the spread of chance, if there are enough of them."""
    scores = np.sort(ranking.scores, axis=1)
    return scores.shape[1] > 16 and bool((scores[:, -1] - scores[:, -2] > scores[:, :-1].std(axis=1)).all())


class _Search:
    def __init__(self, target: Target, measurements: Measurements) -> None:
        self._target, self._measurements = target, measurements

    def _best(self, ranking: Ranking, offset: int) -> Bytes:
        return np.asarray(self._target.guesses[ranking.scores.argmax(axis=1)] ^ offset, np.uint8)

    def _near_misses(self, ranking: Ranking, offset: int) -> Iterator[Bytes]:
        order = np.argsort(-ranking.scores, axis=1, kind="stable")[:, :2]
        best, second = np.take_along_axis(ranking.scores, order, axis=1).T
        doubtful = np.argsort(best - second)[:_DOUBTFUL_BOXES]
        for swaps in list(product((0, 1), repeat=len(doubtful)))[1:]:
            key = self._best(ranking, offset)
            key[doubtful] = self._target.guesses[order[doubtful, swaps]] ^ offset
            yield key

    def candidates(self, method: str, many: bool) -> Iterator[_Candidate]:
        """Master keys, likeliest first. `many` adds the near misses that only a known pair can sort out."""
        rank, clear = self._measurements.rankings, True
        earlier: RoundKeys = ()
        for _ in range(self._target.stages - 1):
            ranking = rank(earlier)[method]
            clear &= _stands_clear(ranking)
            # Among a few offsets the S-box outputs can tie, so the next stage decides.
            offsets = ranking.offsets if len(ranking.offsets) <= _TRIED_OFFSETS else ranking.offsets[:1]
            options = [(*earlier, self._best(ranking, offset).tobytes()) for offset in offsets]
            earlier = max(options, key=lambda option: rank(option)[method].total)
        ranking = rank(earlier)[method]
        likeliest = ranking.offsets[:_TRIED_OFFSETS]
        last = [self._best(ranking, offset) for offset in (ranking.offsets if many else likeliest)]
        last += [key for offset in likeliest if many for key in self._near_misses(ranking, offset)]
        clear &= _stands_clear(ranking) and len(ranking.offsets) == 1
        for round_key in last:
            yield _Candidate(self._target.master_key((*earlier, round_key.tobytes())), method, clear)

    def with_known_pair(self, decrypt: bool) -> tuple[_Candidate, bool]:
        first = self._measurements.first
        for method in METHODS:
            candidates = list(self.candidates(method, many=True))
            keys = np.stack([np.frombuffer(candidate.key, np.uint8) for candidate in candidates])
            for row in range(min(len(first), _KNOWN_PAIRS)):  # one corrupt output does no harm
                pair = first.select(slice(row, row + 1))
                if (fits := self._target.fits(keys, pair, decrypt)).any():
                    return candidates[int(fits.argmax())], True
        return candidates[0], False

    def without_known_pair(self) -> tuple[_Candidate, bool]:
        """Only the right key predicts a round in which every bit depends on the whole key."""
        candidates = [candidate for method in METHODS for candidate in self.candidates(method, many=False)]
        cases = [(candidate.key, self._target.mixed_round) for candidate in candidates]
        peaks = self._measurements.explained(cases).max(axis=1)
        if peaks.max() > _chance(self._measurements, _FALSE_SUPPORT / len(cases)):
            return candidates[int(peaks.argmax())], True
        return next(
            ((candidate, True) for candidate in candidates if candidate.clear), (candidates[0], False)
        )


def _chance(measurements: Measurements, probability: float) -> float:
    """What the explained variance passes at any sample with that probability, if the key is wrong."""
    quantile = special.chdtri(measurements.predicted_bits, probability / len(measurements.samples))
    return float(quantile / max(measurements.traces - 1, 1))


def _target_of(source: TraceSource, cipher: str | None) -> Target:
    recorded = source.meta.get("cipher")
    if not (name := cipher or recorded):
        raise MasklabError(
            f"the cipher of these traces is unknown; give --cipher, one of {', '.join(ciphers.CIPHERS)}"
        )
    target = Target.of(ciphers.get(name))
    if recorded and recorded != target.cipher.name:
        raise MasklabError(f"these traces are of {recorded}, but --cipher says {target.cipher.name}")
    if setting(source, "operation", "decrypt") and target.cipher is target.block:
        raise MasklabError("CPA attacks the first rounds of an encryption; capture without --decrypt")
    return target


def _has_known_pair(batch: Batch) -> bool:
    """Tools that record no outputs often leave zeros in their place."""
    return batch.outputs is not None and (bool(batch.outputs.any()) or not batch.outputs.size)


def cpa(
    traces: TraceSource,
    *,
    cipher: str | None = None,
    samples: str | slice | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> CpaResult:
    """Recover the master key by correlation, from the traces and their public data alone.

    It finds its own points of interest, and tries scores that suit table code and sliced code. Stored
    keys are never read. `cipher` is needed when the traces do not say which it is.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("gift64"))
    >>> cpa(capture.record(bench, n=1000, key=bytes(range(16)), seed=1)).key.hex()
    '000102030405060708090a0b0c0d0e0f'
    """
    source = require_source(traces)
    target, wanted = _target_of(source, cipher), parse_samples(samples, source.samples)
    streamer = Streamer(jobs, progress, len(source) * (target.stages + 1))
    known_pair, width = _has_known_pair(source.read(0, min(len(source), _KNOWN_PAIRS))), _FIRST_SAMPLES
    while True:
        span = wanted[:width] if known_pair and 2 * width < len(wanted) else wanted
        measurements = Measurements(source, span, target, streamer)
        search = _Search(target, measurements)
        decrypt = bool(setting(source, "operation", "decrypt"))
        best, recovered = search.with_known_pair(decrypt) if known_pair else search.without_known_pair()
        if recovered or span == wanted:
            break
        width *= _GROWTH

    used = count_traces(source, measurements.traces)
    if recovered:
        check = (
            "confirmed on a known pair" if known_pair else "not confirmed, since the traces have no outputs"
        )
        summary = f"Key {best.key.hex()}, from {used}: {check}."
    elif known_pair:
        summary = (
            f"No key from {used} fits the known pair. The best guess, which is wrong, is {best.key.hex()}."
        )
    else:
        summary = f"No key stands out in {used}, which have no outputs. The best guess is {best.key.hex()}."
    rounds = range(target.first_round, target.first_round + target.stages)
    explained = measurements.explained([(best.key, number) for number in rounds])
    notes = notes_of(source)
    if measurements.traces < len(source):
        notes.append("Only the class with one key and varying inputs was used.")
    return CpaResult(
        key=best.key,
        confirmed=recovered if known_pair else None,
        recovered=recovered,
        summary=summary,
        cipher=target.cipher.name,
        traces=measurements.traces,
        method=best.method,
        model=model_of(source),
        notes=tuple(notes),
        explained=dict(zip(rounds, explained, strict=True)),
        chance=_chance(measurements, 1e-3),
        first_sample=wanted.start,
        round_starts=tuple(source.round_starts()),
        title=title_of(source) or target.cipher.name,
    )
