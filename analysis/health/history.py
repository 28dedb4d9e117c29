"""What the log of a pass tells: the traces left out, the course of the level, and the classes' order."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ...core.arrays import Array
from ..accumulators.p_values import normal_score
from ..thresholds import ALPHA
from .class_order import come_in_turn, runs_of, splits_by_time
from .faults import Fault, first_rows
from .screen import Log, Status

#: With more than this share left out, what remains may not stand for the whole.
MOST_LEFT_OUT = 0.1
#: So many bad traces in a run are one mishap, such as an array made larger than needed.
_STRETCH = 8
#: Bad traces that split between the classes with less than this probability are a doubt.
_SUSPICIOUS = 0.01
#: Drift is sought between the mean levels of so many parts of the set.
_BLOCKS = 16
#: A probability is kept above this, so that its logarithm is finite.
_LEAST_PROBABILITY = 1e-300

#: For each status: the kind of fault, what such a trace is, and what to do if there are many.
_WORDING = {
    Status.CONSTANT: ("constant", "constant, as after a failed capture", "Fix the capture, or delete them."),
    Status.WILD: (
        "wild",
        "far from all others, as after a glitch or a missed trigger",
        "Check the probe, the trigger and the supply, and capture again.",
    ),
    Status.JUMPED: ("level", "at another DC level", "Capture again with AC coupling."),
    Status.REPEATED: (
        "repeated",
        "equal to an earlier one, and so no new evidence",
        "Check that the scope is armed anew each time, and that no file was joined twice.",
    ),
    Status.BLANK: ("blank", "stored with zeros for a key or an input", "Give --key, or the missing data."),
    Status.CONTRADICTORY: (
        "contradiction",
        "stored with an output that the key and the input do not give",
        "Check the key, and that all arrays are in step with the traces.",
    ),
}


@dataclass(frozen=True)
class Imbalance:
    """Bad traces that favour one class. `score` is the normal score of that, if it proves a leak."""

    fault: Fault
    score: float | None


def _mark_repeats(statuses: Array, fingerprints: Array) -> None:
    """Mark each trace whose fingerprint an earlier one has, unless it is constant."""
    ordered = np.sort(fingerprints)
    if len(twice := np.unique(ordered[1:][ordered[1:] == ordered[:-1]])):
        rows = np.flatnonzero(np.isin(fingerprints, twice) & (statuses != Status.CONSTANT))
        firsts = np.unique(fingerprints[rows], return_index=True)[1]
        statuses[np.delete(rows, firsts)] = Status.REPEATED


class History:
    """The status, level and class of every trace of a set, from the log of one pass."""

    def __init__(self, log: Log, finds_repeats: bool) -> None:
        self.statuses, self.levels, self.groups = map(log.take, ("statuses", "levels", "groups"))
        kept = np.count_nonzero(self.statuses == Status.KEPT)
        if finds_repeats:
            _mark_repeats(self.statuses, log.take("fingerprints"))
        self.kept = self.statuses == Status.KEPT
        #: Whether the pass took in traces that it should have left out.
        self.has_new_repeats = bool(np.count_nonzero(self.kept) < kept)

    def rows(self, *statuses: Status) -> Array:
        """The numbers of the traces that are left out for any of these reasons."""
        bad = np.flatnonzero(~self.kept)
        return bad[np.isin(self.statuses[bad], statuses)]

    def scattered(self, rows: Array) -> Array:
        """Those that are not part of a long run of consecutive ones."""
        if not len(rows):
            return rows
        _, lengths = runs_of(rows - np.arange(len(rows)))
        return np.asarray(rows[np.repeat(lengths, lengths) < _STRETCH])

    def restore(self, rows: Array) -> None:
        self.statuses[rows], self.kept[rows] = Status.KEPT, True

    def are_many(self, rows: Array) -> bool:
        return len(rows) > max(MOST_LEFT_OUT * len(self.kept), 1)

    def left_out(self) -> list[Fault]:
        """A fault for each reason that traces were left out, with the commonest first."""
        total = len(self.kept)
        faults = []
        too_many = self.are_many(np.flatnonzero(~self.kept))
        for status in sorted(_WORDING, key=lambda status: -len(self.rows(status))):
            if len(rows := self.rows(status)):
                kind, what, cure = _WORDING[status]
                verb = "is" if len(rows) == 1 else "are"
                text = f"{len(rows):,} of {total:,} traces {verb} {what}, and {verb} left out."
                if too_many:
                    text += f" That is too many to call the rest clean. {cure}"
                faults.append(Fault(kind, text, first_rows(rows), blocking=too_many))
        return faults

    @cached_property
    def in_turn(self) -> bool:
        """Whether the classes were taken in blocks or in changing shares, and not evenly mixed."""
        return come_in_turn(self.groups[self.kept])

    def splits_by_time(self) -> Iterator[Array]:
        """Labels for every trace, 0 or 1, that show drift but no leak."""
        for split in splits_by_time(self.groups[self.kept]):
            labels = np.zeros(len(self.kept), np.uint8)
            labels[self.kept] = split
            yield labels

    def _imbalance(self, statuses: tuple[Status, ...], can_leak: bool) -> Imbalance | None:
        """A two-sided binomial test of how the traces with these statuses fall on the classes."""
        bad = self.rows(*statuses)
        if not len(rows := self.scattered(bad)):
            return None
        elsewhere = np.delete(self.groups, np.setdiff1d(bad, rows))
        random = np.count_nonzero(self.groups[rows])
        share = float(elsewhere.mean())
        tails = special.bdtr(random, len(rows), share), special.bdtr(len(rows) - random, len(rows), 1 - share)
        probability = min(2 * float(min(tails)), 1.0)
        if probability >= _SUSPICIOUS:
            return None
        text = (
            f"The traces left out fall unevenly on the classes: {len(rows) - random:,} fixed and {random:,} "
            "random. Find out why the capture or the target behaves differently for one class."
        )
        is_leak = can_leak and probability < ALPHA and not come_in_turn(elsewhere)
        score = float(normal_score(np.log([max(probability, _LEAST_PROBABILITY)]))[0])
        return Imbalance(Fault("uneven", text, first_rows(rows), blocking=True), score if is_leak else None)

    def imbalance(self) -> Imbalance | None:
        """The strongest sign that the traces left out favour one class, if any.

        Odd traces come from the target, and so can leak. Copies come from the handling of files.
        """
        odd = (Status.CONSTANT, Status.WILD, Status.JUMPED)
        found = [self._imbalance(odd, can_leak=True)]
        found += [self._imbalance((status,), can_leak=True) for status in odd]
        found.append(self._imbalance((Status.REPEATED,), can_leak=False))
        return max(filter(None, found), key=lambda imbalance: imbalance.score or 0, default=None)

    def _at_any_level(self) -> Array:
        """The traces that are kept and, if many jumped, those too."""
        if self.are_many(self.rows(Status.JUMPED)):
            return np.asarray(self.kept | (self.statuses == Status.JUMPED))
        return np.asarray(self.kept)

    def level_variance(self, noise: float) -> float:
        """The variance of the level within the classes, as a share of that of the noise."""
        usable = self._at_any_level()
        by_class = [self.levels[usable & (self.groups == group)] / np.float32(noise) for group in (0, 1)]
        squares = sum(float(part.var()) * len(part) for part in by_class if len(part))
        return squares / max(int(usable.sum()), 1)

    def jumps(self) -> Array:
        """The traces at which the level changes most."""
        rows = np.flatnonzero(self._at_any_level())
        steps = np.abs(np.diff(self.levels[rows]))
        return np.asarray(rows[1:][steps > steps.max(initial=0) / 2])

    def drifts(self, noise: float) -> bool:
        """Whether the level moves, over the whole set, by enough to change a t-value by two."""
        levels = self.levels[self.kept]
        if len(levels) < _BLOCKS:
            return False
        means = [float(block.mean()) for block in np.array_split(levels, _BLOCKS)]
        standard_error = noise * math.sqrt(4 / len(levels))  # of the difference of two equal classes
        return max(means) - min(means) > 2 * standard_error

    def drifts_within_classes(self) -> bool:
        """Whether the level also moves within a class, by a good part of the distance between the two."""
        parts = [self.levels[self.kept & (self.groups == group)] for group in (0, 1)]
        quarters = [[float(q.mean()) for q in np.array_split(part, 4) if len(q)] for part in parts]
        return bool(max(map(np.ptp, quarters)) > abs(parts[0].mean() - parts[1].mean()) / 4)
