"""Figures of results. They are made without pyplot, so no window opens and no global state changes."""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from ..core.arrays import Array
from ..core.errors import MasklabError
from ..core.source import TraceSource
from .provenance import count_traces, model_of, title_of
from .results import CpaResult, TvlaResult

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, PURPLE, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#666666"
_MOST_POINTS = 600

R = TypeVar("R")


class _Figure(Figure):
    """Shows itself in a notebook even when pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def check_file(file: str | os.PathLike[str]) -> Path:
    """Refuse a plot's path before the work that it is to show."""
    path, types = Path(file).expanduser(), FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in types:
        raise MasklabError(f"cannot write a plot to {path}: end its name in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise MasklabError(f"cannot write a plot to {path}: the folder {path.parent} does not exist")
    return path


def _save(figure: Figure, file: str | os.PathLike[str] | None) -> Figure:
    if file is not None:
        path = check_file(file)
        try:
            figure.savefig(path, dpi=130)
        except OSError as error:
            raise MasklabError(f"cannot write a plot to {path}: {error.strerror}") from None
    return figure


def single(draw: Callable[[Axes, R], None], result: R, file: str | os.PathLike[str] | None) -> Figure:
    figure = _Figure(figsize=(9, 3.6), layout="constrained")
    draw(figure.subplots(), result)
    return _save(figure, file)


def grid(
    draw: Callable[[Axes, R], None], rows: Sequence[Sequence[R]], file: str | os.PathLike[str]
) -> Figure:
    """Several results on one page, each row on one scale."""
    figure = _Figure(figsize=(5.6 * len(rows[0]), 3.1 * len(rows)), layout="constrained")
    for line, results in zip(figure.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True):
        for axes, result in zip(line, results, strict=True):
            draw(axes, result)
        for axes in line:
            axes.set_ylim(
                min(other.get_ylim()[0] for other in line), max(other.get_ylim()[1] for other in line)
            )
    return _save(figure, file)


def _envelope(values: Array, first: int) -> tuple[Array, Array]:
    """The start and the peak of each of a limited number of stretches, so that no peak is lost."""
    starts = np.arange(0, len(values), -(-len(values) // _MOST_POINTS))
    return first + starts, np.maximum.reduceat(values, starts)


def _frame(axes: Axes, title: str, model: str | None, span: range, rounds: Sequence[tuple[int, int]]) -> None:
    axes.set_title(title, loc="left", fontsize=10, parse_math=False, y=1, pad=16 if rounds else 6)
    axes.set_xlabel("Sample (one per modelled cycle)" if model else "Sample")
    axes.set_xlim(span.start - 0.5, span.stop - 0.5)
    axes.legend(loc="upper right", fontsize=8, ncols=5, frameon=False, columnspacing=1.2)
    shown = [(at, number) for at, number in rounds if at in span and number]
    if not shown:
        return
    above, labelled = axes.get_xaxis_transform(), -np.inf  # x in samples, y in heights of the axes
    axes.vlines([at for at, _ in shown], 1, 1.02, transform=above, clip_on=False, color=GREY, linewidth=0.6)
    for at, number in shown:
        if at - labelled >= len(span) / 12:
            text, align = (f"round {number}", "left") if labelled < 0 else (str(number), "center")
            axes.text(at, 1.03, text, transform=above, ha=align, fontsize=7, color=GREY, in_layout=False)
            labelled = at + len(span) / 40 * (labelled < 0)


def _heading(*parts: str | None) -> str:
    return ", ".join(part for part in parts if part)


def _title(result: TvlaResult | CpaResult, outcome: str) -> str:
    subject = _heading(result.title or "Recorded traces", result.model and f"model {result.model}")
    return f"{subject}\n{result.traces:,} {'simulated ' if result.model else ''}traces: {outcome}"


def draw_tvla(axes: Axes, result: TvlaResult) -> None:
    size = np.abs(result.t)
    at, peaks = _envelope(size, result.first_sample)
    _, flagged = _envelope(result.flagged, 0)
    edges = np.append(at, result.first_sample + len(size)) - 0.5
    for chosen, colour, label in ((flagged, VERMILION, "flagged"), (~flagged, BLUE, "not flagged")):
        if chosen.any():
            axes.stairs(peaks * chosen, edges, fill=True, color=colour, linewidth=0.4, label=label)
    axes.axhline(
        result.threshold,
        color="black",
        linestyle="--",
        linewidth=1,
        label=f"threshold {result.threshold:.3g} (each half)",
    )
    axes.set_yscale("symlog", linthresh=10, linscale=1)
    axes.set_ylim(0, 4 * max(result.max_t, 5))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    axes.set_ylabel(f"|t|, order {result.order}" + ("" if result.summed else ", strongest effect"))
    verdict = {True: "leak", False: "nothing detected", None: "inconclusive"}[result.leak]
    title = _title(result, verdict)
    _frame(
        axes,
        title,
        result.model,
        range(result.first_sample, result.first_sample + len(size)),
        result.round_starts,
    )


def _interesting(explained: Mapping[int, Array], chance: float) -> int:
    """How many samples to show: those up to a little past the last clear peak."""
    highest = np.max(list(explained.values()), axis=0)
    clear = np.flatnonzero(highest > max(1.2 * chance, highest.max() / 4))
    return min(len(highest), int(1.5 * clear[-1]) + 20) if len(clear) else len(highest)


def draw_cpa(axes: Axes, result: CpaResult) -> None:
    shown = _interesting(result.explained, result.chance)
    for (number, curve), colour in zip(
        result.explained.items(), (BLUE, VERMILION, GREEN, PURPLE), strict=False
    ):
        axes.plot(
            *_envelope(curve[:shown], result.first_sample),
            color=colour,
            linewidth=0.9,
            label=f"round {number} S-boxes",
        )
    axes.axhline(result.chance, color="black", linestyle="--", linewidth=1, label="limit of chance")
    axes.set_ylim(0, 1.25 * max(result.chance, *(curve.max() for curve in result.explained.values())))
    axes.set_ylabel("Sum of r² over output bits")
    outcome = f"key {result.key.hex()}" if result.recovered else "no key (best guess shown)"
    title = _title(result, outcome)
    _frame(
        axes,
        title,
        result.model,
        range(result.first_sample, result.first_sample + shown),
        result.round_starts,
    )


def draw_traces(axes: Axes, source: TraceSource) -> None:
    batch = source.read(0, min(len(source), max(4_000_000 // source.samples, 1), 256))
    axes.plot(batch.traces[0], color=BLUE, linewidth=0.3, label="first trace")
    axes.plot(
        batch.traces.mean(axis=0), color=VERMILION, linewidth=0.3, alpha=0.7, label=f"mean of {len(batch)}"
    )
    axes.margins(y=0.15)
    axes.set_ylabel("ADC code")
    title = _heading(title_of(source), count_traces(source, len(source)))
    _frame(axes, title, model_of(source), range(source.samples), source.round_starts())
