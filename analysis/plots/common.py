"""What all figures share. They are made without pyplot, so no window opens and no global state changes."""

import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.integers import ceil_div
from ...core.traces.metadata import count_traces, title_of
from ...core.traces.source import TraceSource
from .fields import Curves

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, PURPLE, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#666666"
PLAIN = FuncFormatter(lambda value, _: f"{value:,.0f}")
MOST_POINTS = 600
_MOST_TICKS = 4

R = TypeVar("R")


class Page(Figure):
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


def save(figure: Figure, file: str | os.PathLike[str] | None) -> Figure:
    if file is not None:
        path = check_file(file)
        try:
            figure.savefig(path, dpi=130)
        except OSError as error:
            raise MasklabError(f"cannot write a plot to {path}: {error.strerror}") from None
    return figure


def single(draw: Callable[[Axes, R], None], result: R, file: str | os.PathLike[str] | None) -> Figure:
    figure = Page(figsize=(9, 3.6), layout="constrained")
    draw(figure.subplots(), result)
    return save(figure, file)


def grid(
    draw: Callable[[Axes, R], None], rows: Sequence[Sequence[R]], file: str | os.PathLike[str]
) -> Figure:
    """Several results on one page, each row on one scale."""
    figure = Page(figsize=(5.6 * len(rows[0]), 3.1 * len(rows)), layout="constrained")
    for line, results in zip(figure.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True):
        for axes, result in zip(line, results, strict=True):
            draw(axes, result)
        for axes in line:
            axes.set_ylim(
                min(other.get_ylim()[0] for other in line), max(other.get_ylim()[1] for other in line)
            )
    return save(figure, file)


def count_axis(axes: Axes, counts: Sequence[int]) -> None:
    axes.set_xscale("log")
    axes.set_xlim(counts[0] / 1.3, counts[-1] * 1.3)
    axes.set_xticks(counts[:: -ceil_div(len(counts), _MOST_TICKS)], minor=False)
    axes.set_xticks([], minor=True)
    axes.xaxis.set_major_formatter(PLAIN)
    axes.set_xlabel("Traces")


def envelope(values: Array, first: int) -> tuple[Array, Array]:
    """The start and the peak of each of a limited number of stretches, so that no peak is lost."""
    starts = np.arange(0, len(values), ceil_div(len(values), MOST_POINTS))
    return first + starts, np.maximum.reduceat(values, starts)


def frame(axes: Axes, title: str, span: range, rounds: Sequence[tuple[int, int]]) -> None:
    """Add the title, the axis of samples, the legend, and a mark where each round starts."""
    axes.set_title(title, loc="left", fontsize=10, parse_math=False, y=1, pad=16 if rounds else 6)
    axes.set_xlabel("Sample")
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
            labelled = at + len(span) / 40 if labelled < 0 else at  # the first label is wider


def heading(*parts: str | None) -> str:
    return ", ".join(part for part in parts if part)


def title_for(result: Curves, outcome: str) -> str:
    subject = heading(result.title or "Recorded traces", result.model and f"model {result.model}")
    return f"{subject}\n{result.traces:,} {'simulated ' if result.model else ''}traces: {outcome}"


def draw_traces(axes: Axes, source: TraceSource) -> None:
    batch = source.read(0, min(len(source), max(4_000_000 // source.samples, 1), 256))
    axes.plot(batch.traces[0], color=BLUE, linewidth=0.3, label="first trace")
    axes.plot(
        batch.traces.mean(axis=0), color=VERMILION, linewidth=0.3, alpha=0.7, label=f"mean of {len(batch)}"
    )
    axes.margins(y=0.15)
    axes.set_ylabel("ADC code")
    title = heading(title_of(source), count_traces(source, len(source)))
    frame(axes, title, range(source.samples), source.round_starts())
