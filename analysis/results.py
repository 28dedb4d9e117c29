"""What the analyses return: frozen records that print, plot and turn into JSON."""

from __future__ import annotations

import html
import os
from dataclasses import asdict, dataclass, field, fields
from itertools import takewhile
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from ..core.arrays import Array, Floats
from .findings import Finding
from .health.faults import Fault

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_FINDINGS = 10
_PLOT_ONLY = {"plot": True}


def _public_fields(result: Any) -> dict[str, Any]:
    """All but the fields that only plots need."""
    names = (entry.name for entry in fields(result) if not entry.metadata.get("plot"))
    return {name: getattr(result, name) for name in names} | {
        "health": [fault.to_dict() for fault in result.health]
    }


def remarks(result: TvlaResult | CpaResult | DisclosureResult) -> list[str]:
    """What is said after the summary: the faults of the traces that it does not tell, then the notes."""
    faults = [
        fault.see_rows() if fault.description[1:-1] in result.summary else f"Health: {fault}"
        for fault in result.health
    ]
    return [*filter(None, faults), *result.notes]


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


@dataclass(frozen=True)
class Checkpoint:
    """The verdict that the first `traces` rows would have given."""

    traces: int
    max_t: float
    leak: bool | None


@dataclass(frozen=True)
class OrderVerdict:
    order: int
    leak: bool | None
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
    #: `t`, `bivariate`, `chi-squared` or `snr`. For the last two, a t is the normal score of the test's p.
    test: str = "t"
    #: What made the classes, if it was not the plan.
    intermediate: str | None = None
    #: The verdict against the trace count, and at each order up to the one asked. Only the last decides.
    history: tuple[Checkpoint, ...] = field(default=(), repr=False)
    orders: tuple[OrderVerdict, ...] = field(default=(), repr=False)
    #: For a bivariate test, the largest |t| on a grid over the pairs, indexed [later sample, earlier sample].
    pairs: Floats | None = field(default=None, repr=False, metadata=_PLOT_ONLY)
    #: What is wrong with the traces. It is empty for a healthy set.
    health: tuple[Fault, ...] = field(default=(), repr=False)

    @property
    def traces_to_detection(self) -> int | None:
        """The checkpoint from which every verdict is a leak."""
        leaking = list(takewhile(lambda point: point.leak, reversed(self.history)))
        return leaking[-1].traces if leaking else None

    def to_dict(self) -> dict[str, Any]:
        """What `masklab tvla --json` prints."""
        names = ("runs", "findings", "history", "orders")
        lists = {name: [asdict(entry) for entry in getattr(self, name)] for name in names}
        return _public_fields(self) | lists | {"traces_to_detection": self.traces_to_detection}

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """The test against time and against the trace count. With `file`, it is saved there too."""
        from .plots.detection import tvla_figure

        return tvla_figure(self, file)

    def _repr_html_(self) -> str:
        rows = [("t", "Where", "Instruction", "What leaks")]
        for finding in self.findings[:_SHOWN_FINDINGS]:
            where = f"{PurePath(finding.file).name}:{finding.line}" if finding.file else ""
            rows.append((f"{finding.t:.1f}", where, finding.instruction or "", finding.description))
        cells = (
            "".join(f"<td style='text-align:left'>{html.escape(cell)}</td>" for cell in row) for row in rows
        )
        table = f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>" if self.findings else ""
        return _paragraphs(self.summary, *remarks(self)) + table


@dataclass(frozen=True, eq=False, kw_only=True)
class SnrResult(TvlaResult):
    """Here `smallest_effect` is an SNR."""

    max_snr: float
    #: What the SNR is on average where nothing leaks.
    floor: float
    #: For each cell, its `label`, and the `snr` and `sample` of its peak.
    peaks: tuple[dict[str, Any], ...] = field(repr=False)
    #: Indexed [cell, sample from `first_sample`].
    snr: Floats = field(repr=False, metadata=_PLOT_ONLY)

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """The SNR of each cell against time. With `file`, it is saved there too."""
        from .plots.detection import snr_figure

        return snr_figure(self, file)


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
    #: The way of scoring guesses that gave this key: a hypothesis's name, `custom` or `template`.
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
    #: The end of the cipher that was attacked, `first` or `last`, and the order of the attack.
    round: str = "first"
    order: int = 1
    #: The keys that were tried on the known pair.
    tried: int = 0
    #: The parts of the round keys, one for each S-box, that stand out even if the key is not found.
    exposed: int = 0
    health: tuple[Fault, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab cpa --json` prints."""
        return _public_fields(self) | {"key": self.key.hex()}

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """Where the key's predictions fit the traces. With `file`, it is saved there too."""
        from .plots.attacks import key_figure

        return key_figure(self, file)

    def _repr_html_(self) -> str:
        return _paragraphs(self.summary, *remarks(self))


@dataclass(frozen=True)
class RankPoint:
    """The true key's rank after `traces` rows, over independent attacks. Rank 1 is 0 bits."""

    traces: int
    #: The mean of log2(rank), and bounds on it.
    guessing_entropy: float
    lower: float
    upper: float
    #: The share of attacks that ranked the key first.
    success_rate: float


@dataclass(frozen=True, eq=False)
class DisclosureResult:
    """How the rank of a known key falls as traces arrive."""

    summary: str
    #: The count from which every attack ranks the key first, or None if that never happens.
    traces_to_disclosure: int | None
    #: At the last point, in bits.
    guessing_entropy: float
    method: str
    repeats: int
    #: Whether each round key was scored given the true ones before it.
    conditional: bool
    model: str | None
    points: tuple[RankPoint, ...] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)
    title: str = field(repr=False, metadata=_PLOT_ONLY)
    #: By how many bits the rank at the last point is surely better than the worst that it could be.
    gain: float = 0.0
    #: The parts of the round keys whose true value comes first, by more than chance allows.
    exposed: int = 0
    health: tuple[Fault, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab cpa --rank --json` adds, as `disclosure`."""
        return _public_fields(self) | {"points": [asdict(point) for point in self.points]}

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """Guessing entropy and success rate against the trace count. With `file`, it is saved there too."""
        from .plots.attacks import rank_figure

        return rank_figure(self, file)

    def _repr_html_(self) -> str:
        return _paragraphs(self.summary, *remarks(self))
