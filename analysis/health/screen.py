"""The check of each trace as it streams past, and the log of what was seen."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from ...core.arrays import Array
from ...core.traces.source import Batch
from .answers import DataCheck
from .baseline import Baseline, Vitals
from .excursions import Excursions
from .pilot import Pilot
from .texture import is_flat

#: The trace of an input that is one byte repeated may lie so many times as far out as others.
_PATTERN_TOLERANCE = 3.0


class Status(IntEnum):
    """Why a trace is left out. Of several reasons, the last counts."""

    KEPT = 0
    CONTRADICTORY = 1
    BLANK = 2
    JUMPED = 3
    WILD = 4
    REPEATED = 5
    CONSTANT = 6


class Log:
    """What a pass saw of each trace, in 14 bytes: its status, level, fingerprint and class. Logs merge."""

    def __init__(self) -> None:
        self._parts: dict[str, list[Array]] = {"statuses": [], "levels": [], "fingerprints": [], "groups": []}
        #: The traces that the screen was asked to collect.
        self.collected: list[Pilot] = []
        #: What lay beyond the inner bounds, in the traces that were kept.
        self.excursions = Excursions()

    def add(self, statuses: Array, vitals: Vitals, groups: Array | None) -> None:
        self._parts["statuses"].append(statuses)
        self._parts["levels"].append(vitals.levels.copy())
        self._parts["fingerprints"].append(vitals.fingerprints)
        self._parts["groups"].append(np.ones(len(statuses), np.uint8) if groups is None else groups)

    def merge(self, other: Log) -> None:
        """`other` holds the traces that follow."""
        for name, parts in self._parts.items():
            parts += other._parts[name]
        self.collected += other.collected
        self.excursions.merge(other.excursions)

    def take(self, name: str) -> Array:
        """One column, which the log then lets go of."""
        return np.concatenate(self._parts.pop(name))


def _among(rows: Array, batch: Batch) -> Array:
    """Those of the sorted `rows` that lie in a batch, counted from its start."""
    first, stop = np.searchsorted(rows, [batch.start, batch.start + len(batch)])
    return np.asarray(rows[first:stop] - batch.start)


def _tolerance(batch: Batch) -> Array:
    """The standard's random class starts with a block of one byte repeated. Its trace is odd, but sound."""
    tolerance = np.ones(len(batch))
    if batch.groups is not None and batch.inputs is not None and batch.inputs.shape[1] > 1:
        tolerance[is_flat(batch.inputs) & (batch.groups == 1)] = _PATTERN_TOLERANCE
    return tolerance


@dataclass(frozen=True, eq=False)
class Screen:
    """Decides which traces are kept. That depends on no batching, and it pickles."""

    baseline: Baseline
    data: DataCheck
    #: The traces to put in the log whole.
    collects: Array | None = None
    #: For a source that cannot be read again, the fingerprints so far. Others' repeats are found later.
    seen: set[int] | None = field(default=None, repr=False)
    #: Traces that are known to be wild, though they may lie within the bounds.
    spiked: Array | None = None
    #: Once a pass has settled it, the traces to leave out.
    left_out: Array | None = None
    #: Whether each trace's level is subtracted from it.
    levelled: bool = False

    def _odd_traces(self, batch: Batch, levels: Array, energies: Array) -> Array:
        """The status of each suspect trace, from its samples alone."""
        baseline = self.baseline
        statuses = np.zeros(len(batch), np.uint8)
        lowest, highest = baseline.level_range
        statuses[(levels < lowest) | (levels > highest)] = Status.JUMPED
        statuses[baseline.is_wild(batch.traces, levels, energies, _tolerance(batch))] = Status.WILD
        if batch.lengths is not None:
            statuses[~baseline.has_usual_length(batch.lengths)] = Status.KEPT
        if baseline.texture.never_flat:
            statuses[is_flat(baseline.part(batch.traces))] = Status.CONSTANT
        return statuses

    def statuses(self, batch: Batch, vitals: Vitals) -> Array:
        """The `Status` of each trace. Repeats are found later."""
        statuses = np.zeros(len(batch), np.uint8)
        if np.count_nonzero(vitals.suspect):
            rows = np.flatnonzero(vitals.suspect)
            statuses[rows] = self._odd_traces(batch.select(rows), vitals.levels[rows], vitals.energies[rows])
        if self.spiked is not None:
            known = _among(self.spiked, batch)
            statuses[known] = np.maximum(statuses[known], Status.WILD)
        if self.data.required:
            statuses[self.data.blank(batch) & (statuses == Status.KEPT)] = Status.BLANK
        if self.data.checks_outputs:
            statuses[self.data.contradictory(batch) & (statuses == Status.KEPT)] = Status.CONTRADICTORY
        return statuses

    def _note_excursions(self, batch: Batch, vitals: Vitals, chosen: Array, log: Log) -> None:
        if not (self.baseline.texture.is_noisy and np.isfinite(self.baseline.low).all()):
            return
        if batch.lengths is not None:
            chosen = chosen & self.baseline.has_usual_length(batch.lengths)
        rows = np.flatnonzero(chosen)
        sizes = self.baseline.excursions(batch.traces[rows], vitals.levels[rows])
        log.excursions.add(batch.start + rows, sizes)

    def _record(self, batch: Batch, vitals: Vitals, statuses: Array, log: Log) -> None:
        if self.seen is not None and self.baseline.texture.never_repeats:
            for row, fingerprint in enumerate(vitals.fingerprints.tolist()):
                if fingerprint in self.seen and statuses[row] != Status.CONSTANT:
                    statuses[row] = Status.REPEATED
                self.seen.add(fingerprint)
        log.add(statuses, vitals, batch.groups)
        if np.count_nonzero(vitals.suspect):
            self._note_excursions(batch, vitals, vitals.suspect & (statuses == Status.KEPT), log)
        if self.collects is not None and len(rows := _among(self.collects, batch)):
            log.collected.append(Pilot(batch.start + rows, batch.select(rows)))

    def apply(self, batch: Batch, log: Log | None = None) -> tuple[Batch, Array | slice]:
        """The traces that are kept, and where they stood in the batch."""
        if self.left_out is None:
            vitals = self.baseline.vitals(batch.traces)
            dropped = self.statuses(batch, vitals)
            if log is not None:
                self._record(batch, vitals, dropped, log)
        else:
            dropped = np.zeros(len(batch), bool)
            dropped[_among(self.left_out, batch)] = True
        if self.levelled:
            levels = self.baseline.vitals(batch.traces).levels
            batch = replace(batch, traces=batch.traces - levels[:, None])
        if not np.count_nonzero(dropped):
            return batch, slice(None)
        kept = np.flatnonzero(dropped == 0)
        return batch.select(kept), kept
