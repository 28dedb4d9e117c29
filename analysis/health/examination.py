"""The health check of one source, from its pilot to its list of faults."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.traces.metadata import setting
from ...core.traces.source import TraceSource
from ..preprocessing.base import Unmixed, steps_of
from ..preprocessing.decimation import before_decimation
from ..thresholds import FEWEST_TRACES
from . import cures
from .alignment import find_misalignment
from .answers import Claim, plan_data_check
from .baseline import learn_baseline
from .clipping import find_clipping
from .faults import Fault, first_rows
from .history import History
from .local_jitter import find_local_jitter
from .local_levels import find_local_levels
from .magnitude import require_usable_magnitude
from .noise import find_noisier
from .pilot import Pilot, Replayed, is_cheap_to_sample, pilot_size, read_pieces, spread_pieces
from .screen import Log, Screen, Status
from .spikes import Spikes, find_spikes, with_rare_spikes

#: A trace is judged on the tested samples, and on enough of their neighbours to make this many.
_CONTEXT_SAMPLES = 512
#: In a set of up to so many traces, every output is checked.
_SMALL_SET = 4096
#: The level drowns leaks once it adds this share to the variance of a typical sample. In a trace of fewer
#: samples than the second figure, more is natural.
_DROWNING, _SHARED_NOISE_SAMPLES = 0.5, 1024
#: Tools write the two classes as 0 and 1, as 1 and 2, or as -1 and 1.
_LABEL_VALUES = (-1, 0, 1, 2)


def needs_examination(source: TraceSource) -> bool:
    """Not so for a running simulation, where no set-up can fail, or for one without noise, which repeats."""
    return not (source.is_simulation or source.effects or setting(source, "bench", "noise") == 0)


def _with_context(samples: range, recorded: int) -> range:
    """The tested samples, widened evenly within the `recorded` ones if they are few."""
    missing = max(_CONTEXT_SAMPLES - len(samples), 0)
    start = max(min(samples.start - missing // 2, recorded - len(samples) - missing), 0)
    return range(start, min(start + len(samples) + missing, recorded))


class Examination:
    """The health check of one source, on the `samples` that a test or an attack uses.

    A pass reads `source` through `screen`, and hands its log to `review`. Then `faults` are known.
    """

    def __init__(self, source: TraceSource, samples: range, claim: Claim) -> None:
        self.source = source
        self._samples = samples
        self._claim = claim
        self._history: History | None = None
        self._spikes: Spikes | None = None
        #: The pilot's traces with spikes, once a pass has been made without them.
        self._tried_without: Array = np.zeros(0, int)
        self.screen: Screen
        if is_cheap_to_sample(source) or pilot_size(source) == len(source):
            self._learn(read_pieces(source, spread_pieces(source)))
        else:
            self._learn(read_pieces(source, [range(pilot_size(source))]))
            self.screen = replace(self.screen, collects=np.concatenate(spread_pieces(source)))
        if source.only_once:
            self.source = Replayed(source, self.pilot.batch)
        if not self.can_repeat:
            self.screen = replace(self.screen, seen=set())

    def _learn(self, pilot: Pilot) -> None:
        context = _with_context(self._samples, self.source.samples)
        require_usable_magnitude(pilot.batch.traces[:, context.start : context.stop])
        baseline = learn_baseline(pilot.batch, context, len(self.source))
        data, self._data_faults = plan_data_check(pilot, self._claim, len(self.source) <= _SMALL_SET)
        self.pilot = pilot
        self.screen = Screen(baseline, data)

    @property
    def can_repeat(self) -> bool:
        """Whether the traces can be read again, as those from a board cannot."""
        return not self.source.only_once

    @property
    def is_settled(self) -> bool:
        """Whether it is known which traces are left out."""
        return self._history is not None

    def _misjudged(self, first: Screen, history: History) -> bool:
        """Whether the screen that the first traces gave differs in effect from the one that all give."""
        pilot, second = self.pilot.batch, self.screen
        return bool(
            len(history.rows(Status.WILD, Status.JUMPED))
            or second.statuses(pilot, second.baseline.vitals(pilot.traces)).any()
            or self.spiking
            or first.data != second.data
            or replace(first.baseline.texture, step=0) != replace(second.baseline.texture, step=0)
            or first.baseline.has_levels != second.baseline.has_levels
        )

    def review(self, log: Log) -> bool:
        """Take in the log of a pass. If this returns True, make the pass again, with the new screen."""
        if self.is_settled:
            return False
        screen = self.screen
        history = History(log, self.can_repeat and screen.baseline.texture.never_repeats)
        spread = Pilot.join(log.collected) if log.collected else self.pilot
        # Spikes in most of the first traces show only beside traces from all over the set.
        both = spread.including(self.pilot)
        both = both.select(history.kept[both.rows])
        in_pilot = find_spikes(both, np.isin(both.rows, spread.rows), screen.baseline)
        self._spikes = with_rare_spikes(in_pilot, log.excursions, len(history.kept), screen.baseline)
        if log.collected and self.can_repeat:
            self._learn(spread)
            if self._misjudged(screen, history):
                return True
        self.pilot = spread
        self._history = history
        self.screen = replace(self.screen, left_out=np.flatnonzero(~history.kept), collects=None, seen=None)
        return history.has_new_repeats

    @property
    def history(self) -> History:
        assert self._history, "no pass has been reviewed"
        return self._history

    @property
    def spiking(self) -> Fault | None:
        """The fault if spikes that were let through drown leaks."""
        return self._spikes.fault if self._spikes else None

    def without_spikes(self) -> "Examination | None":
        """A new one that shuts out the spikes which this one let through, if any. It settles their doubt."""
        if not (self._spikes and self.can_repeat):
            return None
        # A healthy set has slight ones, which are worth a pass only if it is small.
        if not (self.spiking or self._spikes.weaken) and len(self.pilot.rows) < len(self.source):
            return None
        stricter = copy(self)
        stricter.screen = replace(
            self.screen, baseline=self._spikes.strict, spiked=self._spikes.rows, left_out=None
        )
        self._tried_without = self._spikes.rows
        stricter._history = self._spikes = None
        return stricter

    def keeping(self, rows: Array) -> Screen:
        """The screen, if it let these traces through too."""
        return replace(self.screen, left_out=np.setdiff1d(np.flatnonzero(~self.history.kept), rows))

    def keep(self, rows: Array) -> None:
        """Let these traces through from now on."""
        self.screen = self.keeping(rows)
        self.history.restore(rows)

    @cached_property
    def wandering(self) -> Fault | None:
        """The fault if the level changes by enough to drown a leak.

        It is blocking only if no healthy set would change as much: a few neighbouring samples share much
        of their noise, and so have a level of their own.
        """
        baseline = self.screen.baseline
        if not baseline.has_levels or (variance := self.history.level_variance(baseline.noise)) <= _DROWNING:
            return None
        text = (
            f"The DC level jumps or wanders from trace to trace, by {variance**0.5:.2g} times the noise, "
            "which drowns leaks. AC coupling avoids it, and --remove-offset subtracts it."
        )
        natural = _DROWNING * max(_SHARED_NOISE_SAMPLES / len(baseline.samples), 1)
        return Fault("level", text, first_rows(self.history.jumps()), blocking=variance > natural)

    def drifts(self) -> bool:
        baseline = self.screen.baseline
        return baseline.has_levels and self.history.drifts(baseline.noise)

    def _clipping(self, kept: Pilot) -> list[Fault]:
        """Preprocessing can hide that a sample is clipped, so it is sought in the recorded values."""
        baseline = self.screen.baseline
        if steps_of(self.source) and self.can_repeat:
            recorded, samples = before_decimation(self.source, self._samples)
            recorded = Unmixed(recorded) if steps_of(recorded) else recorded
            pilot = read_pieces(recorded, spread_pieces(recorded))
            kept = pilot.select(self.history.kept[pilot.rows])
            baseline = learn_baseline(pilot.batch, samples, len(recorded))
            return find_clipping(kept, samples, baseline.texture, baseline.noise)
        return find_clipping(kept, self._samples, baseline.texture, baseline.noise)

    def _local_faults(self, kept: Pilot) -> list[Fault]:
        """Those that hide leaks in only part of the trace."""
        baseline, wandering = self.screen.baseline, self.wandering
        if not baseline.texture.is_noisy:
            return []
        if kept.batch.lengths is not None:
            kept = kept.select(baseline.has_usual_length(kept.batch.lengths))
        if len(self._tried_without):
            kept = kept.select(~np.isin(kept.rows, self._tried_without))
        is_levelled = wandering is not None and (self.can_repeat or wandering.blocking)
        levels = find_local_levels(kept, self._samples, baseline, is_levelled)
        return cures.as_jitter(levels, kept, baseline.samples) or find_local_jitter(
            kept, self._samples, baseline
        )

    def _out_of_step(self, pilot: Pilot, has_finding: bool) -> list[Fault]:
        """Traces that do not line up, or a tone that makes them look so."""
        samples = self.screen.baseline.samples
        moved = find_misalignment(pilot, samples)
        if (len(moved) or not has_finding) and (tone := cures.find_interference(pilot, samples)):
            return [replace(tone[0], blocking=True)] if len(moved) else tone
        return [cures.misaligned(moved, cures.best_cure(pilot, samples)[0])] if len(moved) else []

    def faults(self, has_finding: bool, leaks_at_lower_order: bool = False) -> list[Fault]:
        """All faults but those that take the classes, or another pass, to tell. Causes come first.

        A strong leak can itself make one class quieter than the other, so with a leak that is no fault.
        """
        history, baseline = self.history, self.screen.baseline
        statuses = history.statuses[self.pilot.rows]
        kept = compared = self.pilot.select(statuses == Status.KEPT)
        if history.are_many(history.rows(Status.WILD)):
            compared = self.pilot.select((statuses == Status.KEPT) | (statuses == Status.WILD))
        misaligned = self._out_of_step(compared, has_finding) if baseline.texture.is_noisy else []
        leaks = has_finding or leaks_at_lower_order
        is_doubted = any(fault.blocking for fault in misaligned)
        noisier = [] if is_doubted or leaks else find_noisier(kept, baseline)
        if self.spiking and not (is_doubted or noisier or leaks):
            noisier = [self.spiking]
        is_explained = is_doubted or self.spiking in noisier
        local = [] if is_explained or has_finding else self._local_faults(kept)
        return [*misaligned, *local, *self._data_faults, *history.left_out(), *noisier, *self._clipping(kept)]

    def refuse_class_column(self) -> None:
        """A column of labels that was saved beside the samples would be a certain leak."""
        batch, samples = self.pilot.batch, self._samples
        if batch.groups is None or "bench" in self.source.meta or self.source.samples == 1:
            return
        if (
            not self.screen.baseline.texture.is_noisy
            or np.bincount(batch.groups, minlength=2).min() < FEWEST_TRACES
        ):
            return
        traces = batch.traces[:, samples.start : samples.stop]
        labels = traces[[batch.groups.argmin(), batch.groups.argmax()]]
        could_be_label = (labels[0] != labels[1]) & np.isin(labels, _LABEL_VALUES).all(axis=0)
        for column in np.flatnonzero(could_be_label):
            if (traces[:, column] == labels[batch.groups, column]).all():
                raise MasklabError(
                    f"sample {samples[column]} is {labels[0, column]:g} in the fixed class and "
                    f"{labels[1, column]:g} in the random one, so it is a label and no measurement; "
                    "leave it out with `samples=`"
                )
