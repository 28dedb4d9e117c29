"""What the analyses return: frozen records that print, plot and turn into JSON."""

from __future__ import annotations

import html
import os
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

from ..core.arrays import Array, Floats
from .findings import Finding

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_FINDINGS = 10
_PLOT_ONLY = {"plot": True}


def _public_fields(result: Any) -> dict[str, Any]:
    """All but the fields that only plots need."""
    return {
        entry.name: getattr(result, entry.name) for entry in fields(result) if not entry.metadata.get("plot")
    }


def _paragraphs(*texts: str) -> str:
    return "".join(f"<p>{html.escape(text)}</p>" for text in texts)


@dataclass(frozen=True)
class Run:
    """One capture within a TVLA. The seed and the fixed value repeat it."""

    plan: str | None
    fixed: str | None
    seed: int | None
    traces: int
    max_t: float


@dataclass(frozen=True, eq=False)
class TvlaResult:
    """`leak` is True, False, or None when the test is inconclusive. `summary` says why, in a sentence."""

    leak: bool | None
    summary: str
    #: The largest absolute t on all traces of any one run, and its sample.
    max_t: float
    max_sample: int
    #: What both halves must pass for a leak, and what all traces together must pass for doubt.
    threshold: float
    pooled_threshold: float
    order: int
    #: In each run.
    traces: int
    samples: int
    #: The number of t-tests made, over all runs, effects and samples that vary.
    tests: int
    #: The smallest difference, in standard deviations, that would have shown with 95 % probability.
    smallest_effect: float
    #: The simulator's leakage model, or None if the traces did not come from it.
    model: str | None
    summed: bool
    #: Whether the positive control fired, or None if none was run.
    control: bool | None
    runs: tuple[Run, ...] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)
    findings: tuple[Finding, ...] = field(repr=False)
    #: For each sample from `first_sample`, the strongest t of any run and effect, and whether it was flagged.
    t: Floats = field(repr=False, metadata=_PLOT_ONLY)
    flagged: Array = field(repr=False, metadata=_PLOT_ONLY)
    first_sample: int = field(repr=False, metadata=_PLOT_ONLY)
    round_starts: tuple[tuple[int, int], ...] = field(repr=False, metadata=_PLOT_ONLY)
    title: str = field(repr=False, metadata=_PLOT_ONLY)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab tvla --json` prints."""
        lists = {name: [asdict(entry) for entry in getattr(self, name)] for name in ("runs", "findings")}
        return _public_fields(self) | lists

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """t against time, with the threshold and the rounds. With `file`, it is saved there too."""
        from . import plots

        return plots.single(plots.draw_tvla, self, file)

    def _repr_html_(self) -> str:
        rows = [("t", "Where", "Instruction", "What leaks")]
        for finding in self.findings[:_SHOWN_FINDINGS]:
            where = f"{finding.file}:{finding.line}" if finding.file else ""
            rows.append((f"{finding.t:.1f}", where, finding.instruction or "", finding.description))
        cells = (
            "".join(f"<td style='text-align:left'>{html.escape(cell)}</td>" for cell in row) for row in rows
        )
        table = f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>" if self.findings else ""
        return _paragraphs(self.summary, *self.notes) + table


@dataclass(frozen=True, eq=False)
class CpaResult:
    """`key` is the best candidate for the master key. Trust it only if `recovered`."""

    key: bytes
    #: Whether the key fits a known input and output, or None if the traces have no outputs.
    confirmed: bool | None
    #: Confirmed or, with no known pair, clearly supported by the traces.
    recovered: bool
    summary: str
    cipher: str
    traces: int
    #: The way of scoring guesses that gave this key: `weight`, `bits` or `sliced`.
    method: str
    model: str | None
    notes: tuple[str, ...] = field(repr=False)
    #: By round, the share of each sample's variance that the S-box outputs under `key` explain.
    explained: dict[int, Floats] = field(repr=False, metadata=_PLOT_ONLY)
    #: What chance alone stays under.
    chance: float = field(repr=False, metadata=_PLOT_ONLY)
    first_sample: int = field(repr=False, metadata=_PLOT_ONLY)
    round_starts: tuple[tuple[int, int], ...] = field(repr=False, metadata=_PLOT_ONLY)
    title: str = field(repr=False, metadata=_PLOT_ONLY)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab cpa --json` prints."""
        return _public_fields(self) | {"key": self.key.hex()}

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """Where the key's predictions fit the traces. With `file`, it is saved there too."""
        from . import plots

        return plots.single(plots.draw_cpa, self, file)

    def _repr_html_(self) -> str:
        return _paragraphs(self.summary, *self.notes)
