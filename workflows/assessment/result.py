"""What an assessment found, and the one verdict that follows from it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, cast

from ...analysis import CpaResult, DisclosureResult, Fault, TvlaResult
from ...analysis.plots.charts import Chart
from ...capture import Cost
from ...core import TraceSource
from ...core.verdict import Verdict
from ...dudect import DudectResult
from ...firmware import Image
from ...masking import VerifyResult

#: `shown` is for information, and `skipped` was not run. Neither changes the verdict.
Outcome = Literal["passed", "failed", "inconclusive", "shown", "skipped"]
FORMAT = 1


def outcome_of(leak: bool | None) -> Outcome:
    return cast(Outcome, Verdict(leak).of_check)


@dataclass(frozen=True)
class Check:
    """One line under the verdict. `section` is the JSON key, and the place on the page, of its evidence."""

    section: str
    title: str
    outcome: Outcome
    summary: str


@dataclass(frozen=True)
class Answer:
    """One comparison with a published vector, or of one stored row with the reference cipher."""

    source: str
    operation: str
    key: str
    input: str
    expected: str
    got: str | None


@dataclass
class Assessment:
    """What `assess` found. Each of its steps adds checks, and the evidence for them.

    Attributes:
        checks: Each check, as a record with its `title`, `outcome`, `summary` and `section`.
        known_answers: The comparisons with a published vector or with the reference cipher.
        control: The test of the positive control, if one was run.
        tvla: The test at each order, from the first.
        verify: The proof, for masked code.
        attacks: The CPA at each order that was tried.
        ranks: How the true key's rank fell in those attacks, where the key is known.
        timing: The constant-time check, for code.
        cost: The rows of `masklab bench`, for a built-in cipher.
        command: The command line, or the Python call, that repeats the assessment.
    """

    title: str
    #: `simulated`, `measured` on a board, or `recorded` by a bench that did not describe itself.
    origin: str
    #: The highest order that counts towards the verdict.
    order: int
    command: str
    setup: Mapping[str, Any]
    #: The first capture, the firmware if it was run here, and that capture as it was tested.
    source: TraceSource
    image: Image | None = None
    tested: TraceSource | None = None
    #: A picture of that capture. It is taken early, since a board's traces are not kept.
    traces: Chart | None = None
    #: The range of samples that the user limited the tests to, if any.
    tested_samples: str | None = None
    checks: list[Check] = field(default_factory=list)
    known_answers: list[Answer] = field(default_factory=list)
    control: TvlaResult | None = None
    tvla: list[TvlaResult] = field(default_factory=list)
    verify: VerifyResult | None = None
    attacks: list[CpaResult] = field(default_factory=list)
    ranks: list[DisclosureResult] = field(default_factory=list)
    timing: DudectResult | None = None
    cost: list[Cost] = field(default_factory=list)

    def note(self, section: str, title: str, outcome: Outcome, summary: str) -> None:
        self.checks.append(Check(section, title, outcome, summary))

    def _titles(self, outcome: Outcome) -> list[str]:
        return [check.title for check in self.checks if check.outcome == outcome]

    @property
    def leak(self) -> bool | None:
        """True if any check failed, None if any other is inconclusive, and otherwise False."""
        return Verdict.decide(
            has_findings=bool(self._titles("failed")), has_doubts=bool(self._titles("inconclusive"))
        ).leak

    @property
    def headline(self) -> str:
        return Verdict(self.leak).headline

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.leak)

    @property
    def health(self) -> list[Fault]:
        """The faults of the traces that were tested or attacked, each once."""
        of_results = [result.health for result in self.tvla] + [result.health for result in self.attacks]
        return list({fault.description: fault for faults in of_results for fault in faults}.values())

    def _sentences(self) -> Iterator[str]:
        if self.leak is False:
            yield from (result.summary for result in self.tvla[: self.order])
        else:
            yield f"{'Failed' if self.leak else 'In doubt'}: {'; '.join(self._titles(self.outcome))}."
        if self.leak is not True and self.tested_samples:
            yield f"Only the samples {self.tested_samples} were tested."
        if self.leak is not True and (skipped := self._titles("skipped")):
            yield f"Not run: {'; '.join(skipped)}."

    @property
    def reasons(self) -> str:
        return " ".join(self._sentences())

    @property
    def summary(self) -> str:
        """The verdict and its reasons, in a sentence or two."""
        return f"{self.headline} in {self.title}. {self.reasons}"

    def to_dict(self) -> dict[str, Any]:
        """The page's JSON twin."""
        return {
            "format": FORMAT,
            "leak": self.leak,
            "summary": self.summary,
            **{name: getattr(self, name) for name in ("title", "origin", "order", "command", "setup")},
            "checks": [asdict(check) for check in self.checks],
            "health": [fault.to_dict() for fault in self.health],
            "known_answers": [asdict(answer) for answer in self.known_answers],
            "control": self.control and self.control.to_dict(),
            "tvla": [result.to_dict() for result in self.tvla],
            "verify": self.verify and self.verify.to_dict(),
            "attacks": [result.to_dict() for result in self.attacks],
            "ranks": [result.to_dict() for result in self.ranks],
            "timing": self.timing and self.timing.to_dict(),
            "cost": [row.to_dict() for row in self.cost],
        }
