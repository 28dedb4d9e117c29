"""What the constant-time checks return."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from ..core.verdict import Verdict
from .runs import ExactRun, TimedRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class TimingFinding:
    """`kind` is `branch`, `address` or `variable-time` from the simulator, and otherwise `duration`.

    Each of the two `inputs` gives the buffers in hex, and `observed` says what happened on it. There are
    none if statistics made the finding, or if tracking did and no pair that shows it could be found.
    """

    kind: str
    description: str
    operation: str
    inputs: tuple[Mapping[str, str], ...] = ()
    observed: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()
    address: int | None = None
    instruction: str | None = None
    file: str | None = None
    line: int | None = None
    t: float | None = None
    #: If it shows only after other calls: for each of the two inputs, those of the calls since a reset.
    earlier_inputs: tuple[tuple[Mapping[str, str], ...], ...] = ()

    @property
    def place(self) -> str:
        if self.file:
            return f"{PurePath(self.file).name}:{self.line}"
        return "" if self.address is None else f"{self.address:#010x}"


def _page(summary: str, findings: Iterable[TimingFinding], notes: Iterable[str]) -> str:
    items = (" ".join(filter(None, (f.place, f.instruction, f"({f.description})"))) for f in findings)
    listed = "".join(f"<li>{html.escape(item)}</li>" for item in items)
    return f"<p><b>{html.escape(summary)}</b></p><ul>{listed}</ul>" + "".join(
        f"<p>{html.escape(note)}</p>" for note in notes
    )


@dataclass(frozen=True, eq=False)
class DudectResult:
    """`leak` is True, False, or None when the check is inconclusive. `summary` says why, in a sentence."""

    leak: bool | None
    summary: str
    #: `sim`, `host` or `usb`.
    on: str
    title: str = field(repr=False)
    #: What the durations count.
    unit: str = field(repr=False)
    seed: int = field(repr=False)
    findings: tuple[TimingFinding, ...] = field(repr=False)
    runs: tuple[TimedRun | ExactRun, ...] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)

    @property
    def deciding(self) -> TimedRun | None:
        """The timed run with the largest |t|, among those that have the whole check's verdict."""
        timed = [run for run in self.runs if isinstance(run, TimedRun) and run.leak is self.leak]
        return max(timed, key=lambda run: run.max_t, default=None)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab dudect --json` prints."""
        names = ("plan", "test", "max_t", "test_measurements", "tau", "needed", "measurements")
        return {
            **vars(self),
            **{name: getattr(self.deciding, name, None) for name in names},
            "findings": [asdict(finding) for finding in self.findings],
            "runs": [run.to_dict() for run in self.runs],
        }

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """Both classes' durations or, from the simulator, the length of each input that was tried."""
        from .plots import figure

        return figure(self.runs, title=self.title, on=self.on, unit=self.unit, file=file)

    def _repr_html_(self) -> str:
        return _page(self.summary, self.findings[:10], self.notes)


@dataclass(frozen=True)
class Build:
    """One cell of the matrix. With no `result`, `failure` says why."""

    compiler: str
    level: str
    result: DudectResult | None
    failure: str = "does not fit"

    @property
    def leak(self) -> bool | None:
        return self.result.leak if self.result else None

    @property
    def outcome(self) -> str:
        if self.result is None:
            return self.failure
        kinds = dict.fromkeys(finding.kind for finding in self.result.findings)
        passed = Verdict(self.leak).of_timing(is_exact=self.result.on == "sim")
        return ", ".join(kinds) or passed


@dataclass(frozen=True, eq=False)
class MatrixResult:
    leak: bool | None
    summary: str
    builds: tuple[Build, ...] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)

    @property
    def findings(self) -> tuple[TimingFinding, ...]:
        return tuple(finding for build in self.builds if build.result for finding in build.result.findings)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab dudect --matrix --json` prints. Each finding also names its build."""
        builds, findings = [], []
        for build in self.builds:
            named = {"compiler": build.compiler, "level": build.level}
            content = build.result.to_dict() if build.result else {"leak": None, "findings": []}
            builds.append({**named, "outcome": build.outcome, **content})
            findings += [{**finding, **named} for finding in content["findings"]]
        return {**vars(self), "builds": builds, "findings": findings}

    def _repr_html_(self) -> str:
        return _page(self.summary, (), [f"{b.compiler} {b.level}: {b.outcome}" for b in self.builds])
