"""The budget and the verdict of a check by statistics, whatever takes the measurements."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...core.errors import MasklabError
from ...core.parsing import parse_count
from ...core.traces.source import Progress
from ...core.verdict import Verdict
from ..results import DudectResult, TimingFinding
from ..runs import TimedRun

MAX_SECONDS = 7 * 86_400  # a week


@dataclass(frozen=True)
class TimingBudget:
    """Measurements for each run, and seconds for all. A run ends at whichever comes first."""

    count: int | None
    seconds: float | None
    progress: Progress | None = None

    @classmethod
    def read(cls, n: int | str | None, seconds: float | None, progress: Progress | None) -> "TimingBudget":
        if seconds is not None and not (math.isfinite(seconds) and 0 < seconds <= MAX_SECONDS):
            raise MasklabError(f"`seconds=` must be above 0 and at most {MAX_SECONDS:,}, not {seconds}")
        return cls(None if n is None else parse_count(n, "the number of measurements"), seconds, progress)

    def otherwise(self, count: int | None = None, seconds: float | None = None) -> "TimingBudget":
        """This budget or, if it has no limit, one with these."""
        if self.count is None and self.seconds is None:
            return replace(self, count=count, seconds=seconds)
        return self

    def begin(self, run: int = 0, runs: int = 1) -> "Allowance":
        return Allowance(self, run, runs)


class Allowance:
    """One run's share of a budget, from now."""

    def __init__(self, budget: TimingBudget, run: int, runs: int) -> None:
        self._budget, self._run, self._runs = budget, run, runs
        self._start = time.monotonic()

    def left(self, done: int, most: int) -> int:
        """How many more measurements to take, up to `most`."""
        count, seconds = self._budget.count, self._budget.seconds
        used = (time.monotonic() - self._start) * self._runs / seconds if seconds else 0
        if self._budget.progress:
            share = min(max(used, done / count if count else 0), 1)
            self._budget.progress(int(100 * (self._run + share) / self._runs), 100)
        if used >= 1:
            return 0
        return most if count is None else min(most, count - done)


def statistical_finding(run: TimedRun, unit: str) -> TimingFinding:
    """The finding of a run whose t passed the threshold."""
    first, second = run.classes
    one, other = run.medians
    description = f"the median is {one:,} {unit} with {first}, and {other:,} with {second}"
    if one == other:
        description = f"{first} and {second} have one median, {one:,} {unit}, but differ around it"
    return TimingFinding("duration", description, run.operation, t=run.max_t)


def conclude(
    runs: Sequence[TimedRun],
    findings: Sequence[TimingFinding],
    *,
    on: str,
    where: str,
    title: str,
    unit: str,
    seed: int,
    notes: Sequence[str],
) -> DudectResult:
    """The result with the worst verdict of the runs. `where` reads like "on a CWLITE"."""
    leak = Verdict.worst(run.leak for run in runs).leak
    result = DudectResult(
        leak,
        "",
        on=on,
        title=title,
        unit=unit,
        seed=seed,
        findings=tuple(findings),
        runs=tuple(runs),
        notes=tuple(notes),
    )
    run = result.deciding
    assert run is not None
    if leak:
        summary = f"Not constant time: {title} {where} takes a time that depends on its input ({run.plan})."
    elif leak is None:
        summary = f"Inconclusive for {title} {where} ({run.plan}): {run.reason}."
    else:
        effect = max(each.smallest_effect or 0 for each in runs)
        total = sum(each.measurements for each in runs)
        summary = (
            f"Nothing detected in {total:,} measurements of {title} {where}; "
            f"differences above d = {effect:.2g} would have shown."
        )
    return replace(result, summary=summary)
