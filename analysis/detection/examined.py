"""One test on one source, with its health check.

Healthy traces take one pass. Where a fault could have hidden a leak, or made one, a further pass tells.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from ...core.arrays import Array, Floats
from ...core.traces.metadata import decrypts, known_cipher
from ...core.traces.source import Batch, TraceSource, View
from .. import thresholds
from ..health.answers import Claim
from ..health.examination import Examination, needs_examination
from ..health.faults import Fault
from ..health.history import History
from ..health.screen import Screen, Status
from ..passes.streaming import Streamer
from .evidence import Evidence, LeakageTest
from .runs import Measured, judge, measure

#: The classes are offset if, of enough samples, this share lean one way, and their median |t| is this.
_OFFSET_SAMPLES, _OFFSET_SHARE, _OFFSET_T = 8, 0.9, 2.5
#: Drift is sought at the samples whose |t| exceeds the first figure, and believed at that probability.
_TELLING_T, _DRIFT_PROBABILITY = 3.0, 0.01
#: A steady drift separates two blocks twice as far as their halves. A leak must stand clear of that,
#: and far clearer where a sample surely drifts, since it need not do so steadily.
_DRIFT_FACTOR, _SURE_DRIFT_FACTOR, _DRIFT_MARGIN = 3.0, 8.0, 12.0
_IN_TURN = "The classes were taken in turn, not mixed, so any change in the set-up between them counts too."
_MIX = "Capture again with each trace's class drawn at random."


class _Relabelled(View):
    """The same traces, with other classes."""

    def __init__(self, source: TraceSource, groups: Array) -> None:
        super().__init__(source)
        self._groups = groups

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        for batch in self._source.batches(start, stop):
            yield replace(batch, groups=self._groups[batch.start : batch.start + len(batch)])


def _leaks(run: Measured) -> bool:
    """Whether any sample leaks, at the order asked or a lower one."""
    return any(evidence.flagged(len(evidence.t)).any() for evidence in run.orders)


def _may_leak(run: Measured) -> bool:
    return _leaks(run) or any(evidence.doubtful(len(evidence.t)) for evidence in run.orders)


def _offset(run: Measured) -> Fault | None:
    """The fault, if one class lies higher at nearly every sample."""
    if run.means is None or len(run.means.t) < _OFFSET_SAMPLES:
        return None
    typical = float(np.median(run.means.t))
    if abs(typical) < _OFFSET_T or np.mean(run.means.t * typical > 0) < _OFFSET_SHARE:
        return None
    text = (
        f"The {'fixed' if typical > 0 else 'random'} class lies higher over the whole trace, so the set-up "
        "is the likely cause. Check that both classes are captured, and their data sent, in the same way."
    )
    return Fault("offset", text)


def _at(evidence: Evidence, columns: Array) -> Floats:
    """The t of those columns, with 0 for any that does not vary."""
    t = np.zeros(max(evidence.columns.max(initial=0), columns.max(initial=0)) + 1)
    t[evidence.columns] = evidence.t
    return np.asarray(t[columns])


def _explained_by_drift(classes: Evidence, time: Evidence) -> Array:
    """Which flagged tests drift can explain. `time` compares traces by when they were taken."""
    drift = _at(time, classes.columns)
    flagged = classes.flagged(len(classes.t))
    if not flagged.any():
        flagged = classes.high(len(classes.t))
    factor = np.where(np.abs(drift) > thresholds.CUSTOMARY, _SURE_DRIFT_FACTOR, _DRIFT_FACTOR)
    doubtful = flagged & (np.abs(classes.t) < factor * np.abs(drift) + _DRIFT_MARGIN)
    telling = np.abs(classes.t) > _TELLING_T
    if not doubtful.any() or time.doubtful(len(time.t)):
        return np.asarray(doubtful)
    t, drift = classes.t[telling], drift[telling]
    # No one test shows drift. Together they may, in step with the classes' t or by their size.
    in_step = abs(t @ drift) / np.sqrt(t @ t)
    probability = min(2 * special.ndtr(-in_step), special.chdtrc(len(drift), drift @ drift))
    # Weak signs of drift count only where no test stands clear of them.
    if probability < _DRIFT_PROBABILITY and (doubtful == flagged).all():
        return np.asarray(doubtful)
    return np.zeros(len(doubtful), bool)


class _Inquiry:
    """The passes of one test over one source. `run` is the one that the verdict will rest on.

    Each `try_` method looks for one way in which a fault could have hidden a leak, or made one.
    """

    def __init__(
        self, source: TraceSource, test: LeakageTest, streamer: Streamer, runs: int, claim: Claim
    ) -> None:
        self._test = test
        self._streamer = streamer
        self._runs = runs
        self.examination = Examination(source, test.samples, claim)
        if test.by_group:
            self.examination.refuse_class_column()
        self.faults: list[Fault] = []
        self.notes: list[str] = []
        self.run = self._settle(self.examination)

    @property
    def history(self) -> History:
        return self.examination.history

    def _settle(self, examination: Examination) -> Measured:
        """Measure until it is settled which traces are left out."""
        run = self._measure(examination.screen)
        while examination.review(run.log):
            run = self._measure(examination.screen)
        return run

    def _measure(self, screen: Screen) -> Measured:
        return measure(self.examination.source, self._test, self._streamer, runs=self._runs, screen=screen)

    def _withhold(self, fault: Fault) -> None:
        """Make the run inconclusive, since the fault can explain any leak in it."""
        self.faults.append(replace(fault, blocking=True))
        for evidence in self.run.orders:
            evidence.withhold(np.ones(len(evidence.t), bool))

    def try_wild_traces(self) -> None:
        """A leak that shows only for rare data makes traces that look wild."""
        wild = self.history.rows(Status.WILD, Status.JUMPED)
        if _leaks(self.run) or len(wild) < thresholds.FEWEST_TRACES or not self.examination.can_repeat:
            return
        if self._test.by_group and self.history.in_turn:
            return
        odd = self.history.scattered(wild)
        if len(odd) < thresholds.FEWEST_TRACES:
            return
        whole = self._measure(self.examination.keeping(odd))
        if _leaks(whole):
            self.run = whole
            self.examination.keep(odd)
            self.notes.append(f"{len(odd):,} traces lie far from the others. They are kept, since they leak.")

    def _levelled(self) -> Measured:
        return self._measure(replace(self.examination.screen, levelled=True))

    def _adopt(self, levelled: Measured) -> None:
        self.run = levelled
        self.examination.screen = replace(self.examination.screen, levelled=True)
        self.notes.append("Each trace's DC level was subtracted.")

    def try_steady_levels(self) -> None:
        """A DC level that wanders can drown a leak, which shows once each trace's level is subtracted."""
        if not (fault := self.examination.wandering) or (_leaks(self.run) and not fault.blocking):
            return
        if not self.examination.can_repeat:
            if fault.blocking:
                cure = "If the traces are stored first, it can be subtracted."
                self.faults.append(replace(fault, description=f"{fault.description} {cure}"))
            return
        if self.history.are_many(jumped := self.history.rows(Status.JUMPED)):
            self.examination.keep(jumped)
        levelled = self._levelled()
        before, after = (judge(run.evidence, run.tests) for run in (self.run, levelled))
        # What shows only with the levels in is a finding or a doubt all the same.
        if after is True or (before is False and (after is None or fault.blocking)):
            self._adopt(levelled)
        if fault.blocking or self.run is levelled:
            self.faults.append(replace(fault, blocking=False))

    def try_without_spikes(self) -> None:
        """Spikes within the bounds can drown a leak, which shows once their traces are left out."""
        is_drowned = self.examination.spiking is not None
        if _leaks(self.run) or not (stricter := self.examination.without_spikes()):
            return
        run = self._settle(stricter)
        if _may_leak(run) or (is_drowned and judge(run.evidence, run.tests) is None):
            self.examination, self.run = stricter, run

    def try_without_drift(self) -> None:
        """A DC level that drifts can make a leak, unless the classes are mixed."""
        # The order of an intermediate's values is not known, and may well be that of a counter.
        in_turn = self.history.in_turn or not self._test.by_group
        if self.examination.screen.levelled:
            return
        if not (in_turn and _may_leak(self.run) and self.examination.drifts()):
            return
        if not self.examination.can_repeat or not _leaks(levelled := self._levelled()):
            self._withhold(self._drift_fault())
        elif _offset(self.run) or not _leaks(self.run):
            self._adopt(levelled)
            self.faults.append(replace(self._drift_fault(), kind="drift"))

    def _drift_fault(self) -> Fault:
        if self._test.by_group and not self.history.drifts_within_classes():
            text = (
                "The classes were taken in turn and one lies higher as a whole, "
                "so the set-up is the likely cause."
            )
            return Fault("offset", f"{text} {_MIX}")
        text = "The DC level drifts while the classes are taken in turn, which looks like a leak."
        return Fault("drift", f"{text} {_MIX}")

    def try_time_as_class(self) -> None:
        """Drift need not move the level. If the classes came in turn, see what time alone does."""
        if not (self._test.by_group and self.history.in_turn and _may_leak(self.run)):
            return
        if not _leaks(self.run) and any(fault.blocking for fault in self.faults):
            return
        self.notes.append(_IN_TURN)
        if not self.examination.can_repeat:
            self._withhold(
                Fault("drift", f"The classes were taken in turn, so drift looks like a leak. {_MIX}")
            )
            return
        explained = [np.zeros(len(evidence.t), bool) for evidence in self.run.orders]
        for labels in self.history.splits_by_time():
            by_time = _Relabelled(self.examination.source, labels)
            time = measure(by_time, self._test, self._streamer, screen=self.examination.screen)
            for tests, of_classes, of_time in zip(explained, self.run.orders, time.orders, strict=True):
                tests |= _explained_by_drift(of_classes, of_time)
        for evidence, tests in zip(self.run.orders, explained, strict=True):
            evidence.withhold(tests)
        if any(tests.any() for tests in explained):
            text = "The traces drift while the classes are taken in turn, which looks like a leak."
            self.faults.append(Fault("drift", f"{text} {_MIX}", blocking=True))


def examine(
    source: TraceSource, test: LeakageTest, streamer: Streamer, runs: int = 0, claim: Claim | None = None
) -> Measured:
    """`measure`, with the `health` of the traces. By default the `claim` is what they say of themselves."""
    if not needs_examination(source):
        return measure(source, test, streamer, runs)
    claim = claim or Claim(known_cipher(source), decrypts(source))
    inquiry = _Inquiry(source, test, streamer, runs=runs, claim=claim)
    inquiry.try_wild_traces()
    if inquiry.run.failure:
        raise inquiry.run.failure
    if inquiry.run.tests:
        inquiry.try_steady_levels()
        inquiry.try_without_spikes()
        inquiry.try_without_drift()
        inquiry.try_time_as_class()
    imbalance = inquiry.history.imbalance() if test.by_group else None
    has_finding = bool(inquiry.run.values.flagged(inquiry.run.tests).any())
    faults = [*inquiry.faults, *inquiry.examination.faults(has_finding, _leaks(inquiry.run))]
    if imbalance:
        faults.append(imbalance.fault)
    is_noisy = inquiry.examination.screen.baseline.texture.is_noisy
    if is_noisy and not inquiry.history.in_turn and (offset := _offset(inquiry.run)):
        faults.append(offset)
    return replace(
        inquiry.run,
        source=source,
        health=tuple(faults),
        notes=tuple(inquiry.notes),
        imbalance=imbalance.score if imbalance else None,
    )
