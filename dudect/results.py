"""What the constant-time checks return."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from ..core.findings import Cause, call_sites_of, places_as_json
from ..core.verdict import Verdict
from .runs import ExactRun, TimedRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class TimingFinding:
    """One place at which a secret changes the time.

    Attributes:
        kind: `branch`, `address` or `variable-time` from the simulator, and otherwise `duration`.
        description: What the secret decides, in words.
        operation: What was run, such as `encrypt`.
        inputs: Two inputs that show it, each with its buffers in hex. There are none if statistics made
            the finding, or if tracking did and no such pair was found.
        observed: What happened on each of the `inputs`.
        depends_on: The names of the buffers that decide it.
        address: The instruction's address. Only the simulator gives this and the next three.
        instruction: Its disassembly.
        file: Its source file, or the caller's for a library routine.
        line: The line in that file.
        t: The largest |t|, if the code was timed.
        earlier_inputs: If it shows only after other calls: for each of the two `inputs`, those of the
            calls since a reset.
        causes: From the simulator, each instruction that the finding stands for. All copies of a line in a
            macro or an inlined function are one finding. In a library routine, `previous` is the call.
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
    earlier_inputs: tuple[tuple[Mapping[str, str], ...], ...] = ()
    causes: tuple[Cause, ...] = ()

    @property
    def call_sites(self) -> tuple[tuple[str, int], ...]:
        """The file and the line of each use of the macro or the inlined function that holds it."""
        return call_sites_of(cause.previous or cause.instruction for cause in self.causes)

    def to_dict(self) -> dict[str, Any]:
        """The finding as JSON values."""
        causes = [cause.to_dict() for cause in self.causes]
        return {**vars(self), "causes": causes, "call_sites": places_as_json(self.call_sites)}

    @property
    def place(self) -> str:
        """The file and line, or else the address, or else nothing."""
        if self.file:
            return f"{PurePath(self.file).name}:{self.line}"
        return "" if self.address is None else f"{self.address:#010x}"


def _as_html(summary: str, findings: Iterable[TimingFinding], notes: Iterable[str]) -> str:
    items = (" ".join(filter(None, (f.place, f.instruction, f"({f.description})"))) for f in findings)
    listed = "".join(f"<li>{html.escape(item)}</li>" for item in items)
    return f"<p><b>{html.escape(summary)}</b></p><ul>{listed}</ul>" + "".join(
        f"<p>{html.escape(note)}</p>" for note in notes
    )


@dataclass(frozen=True, eq=False)
class DudectResult:
    """The outcome of `check`.

    Attributes:
        leak: True, False, or None when the check is inconclusive.
        summary: The verdict and its reason, in a sentence.
        on: `sim`, `host` or `usb`.
        title: The name of what was checked.
        unit: What the durations count, such as `cycles`.
        seed: The seed of the inputs.
        findings: Where a secret changes the time.
        runs: The measurements, for each plan or operation.
        notes: Further remarks, such as how to settle a doubt.
        known: The findings that the baseline holds. They are not among `findings`, and do not set `leak`.
    """

    leak: bool | None
    summary: str
    on: str
    title: str = field(repr=False)
    unit: str = field(repr=False)
    seed: int = field(repr=False)
    findings: tuple[TimingFinding, ...] = field(repr=False)
    runs: tuple[TimedRun | ExactRun, ...] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)
    known: tuple[TimingFinding, ...] = field(default=(), repr=False)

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
            "findings": [finding.to_dict() for finding in self.findings],
            "known": [finding.to_dict() for finding in self.known],
            "runs": [run.to_dict() for run in self.runs],
        }

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """Plot both classes' durations or, from the simulator, the length of each input that was tried.

        Args:
            file: Where to save the figure, if anywhere.

        Returns:
            The Matplotlib figure.
        """
        from .plots import figure

        return figure(self.runs, title=self.title, on=self.on, unit=self.unit, file=file)

    def _repr_html_(self) -> str:
        return _as_html(self.summary, self.findings[:10], self.notes)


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
        """The kinds of its findings, or else its verdict or failure, in a few words."""
        if self.result is None:
            return self.failure
        kinds = dict.fromkeys(finding.kind for finding in self.result.findings)
        passed = Verdict(self.leak).of_timing(is_exact=self.result.on == "sim")
        if self.leak is False and self.result.known:
            return "known only"
        return ", ".join(kinds) or passed


@dataclass(frozen=True, eq=False)
class MatrixResult:
    """The outcome of `matrix`.

    Attributes:
        leak: True if any build leaks, else None if any is inconclusive or has no result, else False.
        summary: The verdict and the builds that have it, in a sentence.
        builds: Each build's `compiler`, `level` and `result`.
        notes: The compilers that were not tried, and the builds that failed.
    """

    leak: bool | None
    summary: str
    builds: tuple[Build, ...] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)

    @property
    def findings(self) -> tuple[TimingFinding, ...]:
        """The findings of all builds."""
        return tuple(finding for build in self.builds if build.result for finding in build.result.findings)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab dudect --matrix --json` prints. Each finding also names its build."""
        builds, findings, known = [], [], []
        for build in self.builds:
            named = {"compiler": build.compiler, "level": build.level}
            content = build.result.to_dict() if build.result else {"leak": None, "findings": [], "known": []}
            builds.append({**named, "outcome": build.outcome, **content})
            findings += [{**finding, **named} for finding in content["findings"]]
            known += [{**finding, **named} for finding in content["known"]]
        return {**vars(self), "builds": builds, "findings": findings, "known": known}

    def _repr_html_(self) -> str:
        return _as_html(self.summary, (), [f"{b.compiler} {b.level}: {b.outcome}" for b in self.builds])
