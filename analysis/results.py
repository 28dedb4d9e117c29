"""What the analyses return: frozen records that print, plot and turn into JSON."""

from __future__ import annotations

import html
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from itertools import takewhile
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from ..core.arrays import Array, Floats
from ..core.leakage.severity import severity_in_words
from .findings import Finding
from .guesses import Cell, GuessCurves, cell_table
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


def _table(rows: Sequence[Sequence[str]]) -> str:
    cells = ("".join(f"<td style='text-align:left'>{html.escape(cell)}</td>" for cell in row) for row in rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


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
    """The verdict that the test would have given after so many `traces`."""

    traces: int
    max_t: float
    leak: bool | None


@dataclass(frozen=True)
class OrderVerdict:
    """The verdict and the largest |t| at one order."""

    order: int
    leak: bool | None
    max_t: float


@dataclass(frozen=True, eq=False)
class TvlaResult:
    """The outcome of a leakage test.

    Attributes:
        leak: True, False, or None when the test is inconclusive.
        summary: The verdict and its reason, in a sentence.
        max_t: The largest |t| on all traces of any one run.
        max_sample: The sample of `max_t`.
        threshold: What |t| must exceed in both halves for a leak.
        pooled_threshold: What |t| must exceed on all traces together for doubt.
        order: The order of the test.
        traces: The number of traces in each run.
        samples: The number of samples tested.
        tests: The number of t-tests made, over all runs, effects and samples that vary.
        smallest_effect: The smallest difference, in standard deviations, that would have shown with 95 %
            probability.
        model: The simulator's leakage model, or None if the traces did not come from it.
        summed: Whether only the sum of the effects was tested, as a scope sees it.
        control: Whether the positive control leaks, or None if none was run.
        runs: The plan, fixed value, seed, number of traces and largest |t| of each capture.
        notes: Remarks on the traces and on how they were used.
        findings: Where the traces leak.
        t: The strongest t of any run and effect, [sample].
        flagged: Whether each sample was found to leak, [sample].
        first_sample: The sample at which the curves start.
        round_starts: The first sample and the number of each round, where those are known.
        title: What plots call the traces.
        test: `t`, `bivariate`, `chi-squared` or `snr`. For the last two, a t is the normal score of the
            p-value.
        intermediate: What made the classes, if it was not the plan.
        history: The verdict against the number of traces. Only the last decides.
        orders: The verdict at each order up to the one asked for. Only the last decides.
        pairs: For a bivariate test, the largest |t| on a grid over the pairs, [later sample, earlier sample].
        health: What is wrong with the traces. It is empty for a healthy set.
        known: The findings that the baseline holds. They are not among `findings`, and do not set `leak`.
        preprocessing: The steps that the traces went through, each with its `step` and its settings.
        mean_trace: The mean of the first traces, [sample]. Without noise, it counts the bits that the effects
            show. It is None where the samples are not in order of time.
    """

    leak: bool | None
    summary: str
    max_t: float
    max_sample: int
    threshold: float
    pooled_threshold: float
    order: int
    traces: int
    samples: int
    tests: int
    smallest_effect: float
    model: str | None
    summed: bool
    control: bool | None
    runs: tuple[Run, ...] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)
    findings: tuple[Finding, ...] = field(repr=False)
    t: Floats = field(repr=False, metadata=_PLOT_ONLY)
    flagged: Array = field(repr=False, metadata=_PLOT_ONLY)
    first_sample: int = field(repr=False, metadata=_PLOT_ONLY)
    round_starts: tuple[tuple[int, int], ...] = field(repr=False, metadata=_PLOT_ONLY)
    title: str = field(repr=False, metadata=_PLOT_ONLY)
    test: str = "t"
    intermediate: str | None = None
    history: tuple[Checkpoint, ...] = field(default=(), repr=False)
    orders: tuple[OrderVerdict, ...] = field(default=(), repr=False)
    pairs: Floats | None = field(default=None, repr=False, metadata=_PLOT_ONLY)
    health: tuple[Fault, ...] = field(default=(), repr=False)
    known: tuple[Finding, ...] = field(default=(), repr=False)
    preprocessing: tuple[dict[str, Any], ...] = field(default=(), repr=False)
    mean_trace: Floats | None = field(default=None, repr=False, metadata=_PLOT_ONLY)

    @property
    def traces_to_detection(self) -> int | None:
        """The checkpoint from which every verdict is a leak."""
        leaking = list(takewhile(lambda point: point.leak, reversed(self.history)))
        return leaking[-1].traces if leaking else None

    def to_dict(self) -> dict[str, Any]:
        """What `masklab tvla --json` prints."""
        lists = {
            name: [asdict(entry) for entry in getattr(self, name)] for name in ("runs", "history", "orders")
        }
        lists |= {
            name: [finding.to_dict() for finding in getattr(self, name)] for name in ("findings", "known")
        }
        return _public_fields(self) | lists | {"traces_to_detection": self.traces_to_detection}

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """The test against time, under the mean trace, and against the trace count. In a notebook it zooms.

        Args:
            file: Where to save it too, such as a .png, .svg or .pdf file, or an .html file that zooms.

        Returns:
            The Matplotlib figure.
        """
        from .plots.detection import tvla_figure

        return tvla_figure(self, file)

    def _repr_html_(self) -> str:
        rows = [("t", "Where", "Instruction", "What leaks", "How serious", "Fix")]
        for finding in self.findings[:_SHOWN_FINDINGS]:
            where = f"{PurePath(finding.file).name}:{finding.line}" if finding.file else ""
            serious = severity_in_words(finding.bits, finding.traces_needed) if finding.traces_needed else ""
            rows.append(
                (
                    f"{finding.t:.1f}",
                    where,
                    finding.instruction or "",
                    finding.description,
                    serious,
                    finding.fix or "",
                )
            )
        return _paragraphs(self.summary, *remarks(self)) + (_table(rows) if self.findings else "")


@dataclass(frozen=True, eq=False, kw_only=True)
class SnrResult(TvlaResult):
    """The outcome of `snr`. It is a `TvlaResult` too, whose `smallest_effect` is an SNR.

    Attributes:
        max_snr: The highest SNR of any cell and sample.
        floor: What the SNR is on average where nothing leaks.
        peaks: For each cell, its `label`, and the `snr` and `sample` of its peak.
        snr: The SNR, [cell, sample], from `first_sample` on.
    """

    max_snr: float
    floor: float
    peaks: tuple[dict[str, Any], ...] = field(repr=False)
    snr: Floats = field(repr=False, metadata=_PLOT_ONLY)

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """The SNR of each cell against time.

        Args:
            file: Where to save it too, such as a .png, .svg or .pdf file, or an .html file that zooms.

        Returns:
            The Matplotlib figure.
        """
        from .plots.detection import snr_figure

        return snr_figure(self, file)


@dataclass(frozen=True, eq=False)
class CpaResult:
    """The outcome of `cpa` or `template`.

    Attributes:
        key: The best candidate for the master key. Trust it only if `recovered`. It is None if only
            some cells were attacked.
        confirmed: Whether the key fits a known input and output, or None if the traces have no such pair.
        recovered: Whether it is confirmed or, with no known pair, clearly supported by the traces. With only
            some cells, whether all of those are settled.
        summary: The outcome in words.
        cipher: The cipher's name.
        traces: The number of traces used.
        method: The way of scoring guesses that gave this key: a hypothesis's name, `custom` or `template`.
        model: The simulator's leakage model, or None if the traces did not come from it.
        notes: Remarks on the traces and on how they were used.
        explained: By round, the fraction of each sample's variance that the S-box outputs under `key`
            explain.
        chance: What `explained` stays under for a wrong key, with a probability of 99.9 %.
        first_sample: The sample at which the curves start.
        round_starts: The first sample and the number of each round, where those are known.
        title: What plots call the traces.
        round: The end of the cipher that was attacked, `first` or `last`.
        order: The order of the attack.
        tried: The number of keys that were tried on the known pair.
        exposed: How many parts of the round keys, one for each S-box, stand out even if the key is not found.
        health: What is wrong with the traces. It is empty for a healthy set.
        cells: The outcome for each S-box.
        round_key: After an attack on the last round, that round's key in hex. It follows from `key`.
        preprocessing: The steps that the traces went through, each with its `step` and its settings.
        curves: What the plot shows.
    """

    key: bytes | None
    confirmed: bool | None
    recovered: bool
    summary: str
    cipher: str
    traces: int
    method: str
    model: str | None
    notes: tuple[str, ...] = field(repr=False)
    explained: dict[int, Floats] = field(repr=False, metadata=_PLOT_ONLY)
    chance: float = field(repr=False, metadata=_PLOT_ONLY)
    first_sample: int = field(repr=False, metadata=_PLOT_ONLY)
    round_starts: tuple[tuple[int, int], ...] = field(repr=False, metadata=_PLOT_ONLY)
    title: str = field(repr=False, metadata=_PLOT_ONLY)
    cells: tuple[Cell, ...] = field(repr=False)
    curves: GuessCurves = field(repr=False, metadata=_PLOT_ONLY)
    round_key: str | None = None
    preprocessing: tuple[dict[str, Any], ...] = field(default=(), repr=False)
    round: str = "first"
    order: int = 1
    tried: int = 0
    exposed: int = 0
    health: tuple[Fault, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab cpa --json` prints."""
        return _public_fields(self) | {
            "key": self.key and self.key.hex(),
            "cells": [cell.to_dict() for cell in self.cells],
        }

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """The right guess against the others, at each sample and in each cell.

        Args:
            file: Where to save it too, such as a .png, .svg or .pdf file, or an .html file that zooms.

        Returns:
            The Matplotlib figure.
        """
        from .plots.attacks import key_figure

        return key_figure(self, file)

    def _repr_html_(self) -> str:
        return _paragraphs(self.summary, *remarks(self)) + _table(cell_table(self.cells))


@dataclass(frozen=True)
class RankPoint:
    """The true key's rank after so many `traces`, over independent attacks. Rank 1 is 0 bits."""

    traces: int
    #: The mean of log2(rank), and bounds on it.
    guessing_entropy: float
    lower: float
    upper: float
    #: The fraction of attacks that ranked the key first.
    success_rate: float


@dataclass(frozen=True, eq=False)
class DisclosureResult:
    """How the rank of a known key falls as traces arrive.

    Attributes:
        summary: The outcome in words.
        traces_to_disclosure: The number of traces from which every attack ranks the key first, or None.
        guessing_entropy: The mean of log2(rank) at the last point.
        method: The way of scoring guesses that did best.
        repeats: The number of independent attacks.
        conditional: Whether each round key was scored given the true ones before it.
        model: The simulator's leakage model, or None if the traces did not come from it.
        points: For each number of `traces`, the `guessing_entropy` with its `lower` and `upper` bounds,
            and the `success_rate`.
        notes: Remarks on the traces and on how they were used.
        title: What plots call the traces.
        gain: By how many bits the rank at the last point is surely better than the worst that it could be.
        exposed: How many parts of the round keys have their true value first, by more than noise allows.
        health: What is wrong with the traces. It is empty for a healthy set.
    """

    summary: str
    traces_to_disclosure: int | None
    guessing_entropy: float
    method: str
    repeats: int
    conditional: bool
    model: str | None
    points: tuple[RankPoint, ...] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)
    title: str = field(repr=False, metadata=_PLOT_ONLY)
    gain: float = 0.0
    exposed: int = 0
    health: tuple[Fault, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab cpa --rank --json` adds, as `disclosure`."""
        return _public_fields(self) | {"points": [asdict(point) for point in self.points]}

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """Guessing entropy and success rate against the trace count.

        Args:
            file: Where to save it too, such as a .png, .svg or .pdf file, or an .html file that zooms.

        Returns:
            The Matplotlib figure.
        """
        from .plots.attacks import rank_figure

        return rank_figure(self, file)

    def _repr_html_(self) -> str:
        return _paragraphs(self.summary, *remarks(self))
