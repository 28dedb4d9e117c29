"""TVLA: the t-tests of one or more captures, and the verdict on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.arrays import Array, Floats
from ..core.errors import MasklabError
from ..core.leakage import Effect
from ..core.source import Batch, FirstRows, Progress, TraceSource
from ..core.values import parse_samples
from . import thresholds
from .findings import Finding, Flag, collect, length_finding
from .provenance import count_traces, model_of, notes_of, setting, title_of
from .results import Run, TvlaResult
from .streaming import Streamer, require_source
from .ttest import TTest, TTestResult

#: Noise-free traces are so much more telling that this share of a noisy run names its effects.
_ATTRIBUTION_SHARE, _ATTRIBUTION_LEAST = 64, 1024
_LENGTH_BATCHES = 32


class _Sums:
    """The t-test of some samples, and that of the trace lengths."""

    def __init__(self, source: TraceSource, samples: range, order: int) -> None:
        self._samples, self._width = samples, len(source.effects) or 1
        self._to_the_end = samples.stop == source.samples
        self.values, self.lengths = TTest(order), TTest()
        self.longest = self.cut_short = 0
        self._waiting: list[Batch] = []

    def add(self, batch: Batch) -> None:
        if batch.groups is None:
            raise MasklabError(
                "these traces have no classes; capture with --plan fixed-vs-random, "
                "or give --groups FILE or --fixed HEX"
            )
        first, stop = self._samples.start, self._samples.stop
        lengths = np.full(len(batch), stop) if batch.lengths is None else batch.lengths
        within = np.clip(lengths, first, stop) - first
        columns = batch.traces[:, first * self._width : stop * self._width]
        self.values.update(columns, batch.groups, start=batch.start, lengths=within * self._width)
        self._waiting.append(Batch(batch.start, lengths[:, None], groups=batch.groups))
        if len(self._waiting) == _LENGTH_BATCHES:
            self.flush()
        self.longest = max(self.longest, int(within.max()))
        self.cut_short += int((lengths > stop).sum()) * self._to_the_end

    def flush(self) -> None:
        """Test the waiting lengths. They are consecutive, and one call for many batches is cheaper."""
        if self._waiting:
            lengths, groups = (
                np.concatenate([getattr(b, name) for b in self._waiting]) for name in ("traces", "groups")
            )
            self.lengths.update(lengths, groups, start=self._waiting[0].start)
            self._waiting.clear()

    def merge(self, other: "_Sums") -> None:
        other.flush()
        self.values.merge(other.values)
        self.lengths.merge(other.lengths)
        self.longest, self.cut_short = max(self.longest, other.longest), self.cut_short + other.cut_short


class _Tests:
    """The t-values that a verdict needs, kept small: only where the samples vary."""

    def __init__(self, result: TTestResult) -> None:
        self.columns = np.flatnonzero(result.varies).astype(np.int32)
        self.t, self._fewest = result.t[self.columns], result.fewest[self.columns].astype(np.uint32)
        halves = result.halves[:, self.columns]
        agreed = (halves[0] * halves[1] > 0) & (self._fewest >= thresholds.FEWEST_TRACES)
        self._weaker_half = np.where(agreed, np.abs(halves).min(axis=0), 0).astype(np.float32)

    def flagged(self, tests: int) -> Array:
        return self._weaker_half > thresholds.two_halves(tests, self._fewest)

    def doubtful(self, tests: int) -> bool:
        return bool((np.abs(self.t) > thresholds.pooled(tests, self._fewest)).any())


@dataclass(frozen=True)
class _Run:
    source: TraceSource
    #: The samples that any trace reaches.
    samples: range
    values: _Tests
    lengths: _Tests
    #: Indexed [half, class].
    traces: Array
    cut_short: int

    @classmethod
    def measure(cls, source: TraceSource, samples: range, order: int, streamer: Streamer) -> "_Run":
        columns = len(samples) * (len(source.effects) or 1)
        sums = streamer.reduce(source, partial(_Sums, source, samples, order), 64 * (order + 3) * columns)
        sums.flush()
        values, lengths = sums.values.result(), sums.lengths.result()
        return cls(
            source, samples[: sums.longest], _Tests(values), _Tests(lengths), values.traces, sums.cut_short
        )

    @property
    def tests(self) -> int:
        return len(self.values.t) + len(self.lengths.t)

    def describe(self) -> Run:
        meta, max_t = self.source.meta, float(np.abs(self.values.t).max(initial=0))
        return Run(meta.get("plan"), meta.get("fixed"), meta.get("seed"), len(self.source), max_t)

    def places(self) -> tuple[Array, Array]:
        """The sample, counted within the range, and the effect of each test."""
        return np.divmod(self.values.columns, len(self.source.effects) or 1)

    def flags(self, tests: int) -> Iterator[tuple[int, float, tuple[Effect, ...]]]:
        flagged = self.values.flagged(tests)
        for sample, effect, t in zip(
            *(a[flagged].tolist() for a in (*self.places(), self.values.t)), strict=True
        ):
            yield self.samples.start + sample, t, self.source.effects[effect : effect + 1]


def _attribute(run: _Run, order: int, streamer: Streamer) -> dict[int, tuple[Effect, ...]]:
    """For a simulated sum, the effects that leak at each sample, strongest first."""
    try:
        apart = run.source.by_effect()
    except MasklabError:  # too long a window
        return {}
    if apart is None:
        return {}
    count = min(max(len(apart) // _ATTRIBUTION_SHARE, _ATTRIBUTION_LEAST), len(apart))
    probe = _Run.measure(FirstRows(apart, count), run.samples, order, streamer)
    samples, effects = probe.places()
    strength = np.abs(probe.values.t)
    found: dict[int, tuple[Effect, ...]] = {}
    for index in np.argsort(-strength)[: np.count_nonzero(strength > thresholds.CUSTOMARY)].tolist():
        sample = run.samples.start + int(samples[index])
        found[sample] = (*found.get(sample, ()), apart.effects[effects[index]])
    return found


def _findings(runs: list[_Run], tests: int, order: int, streamer: Streamer) -> tuple[Finding, ...]:
    flags, timing = [], []
    for run in runs:
        flagged = list(run.flags(tests))
        named = _attribute(run, order, streamer) if flagged and not run.source.effects else {}
        flags += [
            Flag(run.source, sample, t, effects or named.get(sample, ())) for sample, t, effects in flagged
        ]
        if run.lengths.flagged(tests).any():
            timing.append(length_finding(float(run.lengths.t[0]), run.source))
    timing.sort(key=lambda finding: -abs(finding.t))
    return (*timing[:1], *sorted(collect(flags), key=lambda finding: -abs(finding.t)))


def _control_fires(runs: list[_Run], streamer: Streamer) -> bool | None:
    """Whether any run leaks once its masks are off, or None if no run can tell."""
    fired = None
    for run in runs:
        if (source := run.source.control()) is not None:
            samples = range(run.samples.start, min(run.samples.stop, source.samples))
            control = _Run.measure(source, samples, 1, streamer) if samples else None
            if fired := bool(control and control.values.flagged(control.tests).any()):
                break
    return fired


def _strongest(runs: list[_Run], tests: int) -> tuple[Floats, Array]:
    """For each sample, the t of largest size in any run and effect, and whether any was flagged."""
    count = max(max(len(run.samples) for run in runs), 1)
    highest, lowest, flagged = np.zeros(count), np.zeros(count), np.zeros(count, bool)
    for run in runs:
        samples, _ = run.places()
        np.maximum.at(highest, samples, run.values.t)
        np.minimum.at(lowest, samples, run.values.t)
        flagged[samples[run.values.flagged(tests)]] = True
    return np.where(highest >= -lowest, highest, lowest), flagged


def _doubt(runs: list[_Run], tests: int, fewest: int) -> str | None:
    """Why runs with no finding still cannot be called clean."""
    if fewest < thresholds.FEWEST_TRACES:
        return (
            f"too few traces: each class needs {thresholds.FEWEST_TRACES} in each half, and one has {fewest}"
        )
    if any(run.values.doubtful(tests) or run.lengths.doubtful(tests) for run in runs):
        return (
            "all traces together pass their threshold, but the two halves do not confirm it; take more traces"
        )
    if cut_short := sum(run.cut_short for run in runs):
        return f"{cut_short:,} traces ran past the recorded samples, so their ends were not tested"
    if any(setting(run.source, "bench", "aligned") is False for run in runs):
        return "the first traces were not aligned, which hides leaks"
    if not any(run.tests or run.source.effects for run in runs):
        return "every trace is the same, so nothing was measured"
    return None


def tvla(
    traces: TraceSource | Sequence[TraceSource],
    *,
    order: int = 1,
    summed: bool = False,
    samples: str | slice | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> TvlaResult:
    """Test whether traces tell the fixed class from the random one, at `order` 1, 2 or 3.

    A sample is flagged when two disjoint halves of the rows both pass the threshold there with the
    same sign. A lazy simulation is tested effect by effect, without noise, unless `summed`. Several
    sources, as from `capture.campaign`, get one verdict. `samples` is a range such as "100:2000".

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("gift64"))
    >>> tvla(capture.record(bench, plan="fixed-vs-random", n=1000)).leak
    True
    """
    sources = [
        require_source(source) for source in (traces if isinstance(traces, list | tuple) else [traces])
    ]
    if not sources:
        raise MasklabError("there are no traces to test")
    order = TTest(order).order
    views = [None if summed else source.by_effect() for source in sources]
    streamer = Streamer(jobs, progress, sum(map(len, sources)))
    runs = [
        _Run.measure(
            source if view is None else view, parse_samples(samples, source.samples), order, streamer
        )
        for source, view in zip(sources, views, strict=True)
    ]
    tests, smallest = sum(run.tests for run in runs), min(runs, key=lambda run: run.traces.min())
    fewest, first = smallest.traces.min(), runs[0]
    threshold = float(thresholds.two_halves(tests, fewest))
    effect = thresholds.smallest_effect(threshold, smallest.traces)
    t, flagged = _strongest(runs, tests)
    peak = int(np.abs(t).argmax())

    findings = _findings(runs, tests, order, streamer)
    doubt = None if findings else _doubt(runs, tests, int(fewest))
    control = None if findings or doubt else _control_fires(runs, streamer)
    if control is False:
        doubt = "the control is silent: even with the masks off, nothing in the window depends on the class"
    model, count = model_of(first.source), min(map(len, sources))
    scope = count_traces(first.source, count) + (f" under model {model}" if model else "")
    if findings:
        summary = f"Leak at order {order} in {scope}: {len(findings):,} finding{'s' * (len(findings) > 1)}."
    elif doubt:
        summary = f"Inconclusive at order {order} in {scope}: {doubt}."
    else:
        summary = (
            f"At order {order}, nothing detected in {scope}; effects above d = {effect:.2g} would have shown."
        )

    notes = list(dict.fromkeys(note for run in runs for note in notes_of(run.source)))
    if any(run.source.divergences() for run in runs):
        notes.append(
            "The timing varies, so later samples mix instructions. They are named after the longest trace."
        )
    if control is None and not findings and not doubt:
        notes.append("No positive control was run. Show that the same set-up detects a known leak.")
    return TvlaResult(
        leak=True if findings else None if doubt else False,
        summary=summary,
        max_t=float(abs(t[peak])),
        max_sample=first.samples.start + peak,
        threshold=threshold,
        pooled_threshold=float(thresholds.pooled(tests, fewest)),
        order=order,
        traces=count,
        samples=len(t),
        tests=tests,
        smallest_effect=effect,
        model=model,
        summed=not first.source.effects,
        control=control,
        runs=tuple(run.describe() for run in runs),
        notes=tuple(notes),
        findings=findings,
        t=t,
        flagged=flagged,
        first_sample=first.samples.start,
        round_starts=tuple(first.source.round_starts()),
        title=title_of(first.source),
    )
