"""What all figures share. They are made without pyplot, so no window opens and no global state changes."""

import io
import os
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ...core.errors import MasklabError
from ...core.integers import ceil_div
from . import zoomable
from .charts import GREY, VERMILION, Chart, Line, extremes
from .fields import Curves

PLAIN = FuncFormatter(lambda value, _: f"{value:,.0f}")
#: A picture draws the lowest and the highest sample of so many stretches.
_STRETCHES = 1000
_DPI, _ASIDE_DPI = 130, 96
_MOST_TICKS = 4
HTML_HEAD = (
    '<!DOCTYPE html><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    '<body style="font-family:system-ui,sans-serif">'
)

R = TypeVar("R")


class Page(Figure):
    """Shows itself in a notebook even when pyplot was never imported.

    If it has a `chart`, it zooms and pans there, unless it has been changed since it was made.
    """

    chart: Chart | None = None
    #: Draws the small plot at the chart's side.
    aside: Callable[[Axes], None] | None = None

    def png(self, dpi: int = _DPI) -> bytes:
        image, was_stale = io.BytesIO(), self.stale
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # a file's name may be in any script
            self.savefig(image, format="png", dpi=dpi)
        self.stale = was_stale
        return image.getvalue()

    @cached_property
    def _images(self) -> tuple[str, str]:
        """The whole figure and its aside, as HTML."""
        aside = ""
        if self.aside:
            small = Page(figsize=(4.2, 2.4), layout="constrained")
            self.aside(small.subplots())
            aside = zoomable.image(small.png(2 * _ASIDE_DPI), "A summary of the plot", "width:400px")
        return zoomable.image(self.png(), self.chart.title if self.chart else "A plot"), aside

    def html(self, most_points: int = zoomable.MOST_POINTS) -> str:
        """As an element of a page that has `zoomable.scripts`."""
        still, aside = self._images
        return zoomable.fragment(self.chart, still, aside, most_points) if self.chart else still

    def _repr_png_(self) -> bytes:
        return self.png(100)

    def _repr_html_(self) -> str | None:
        return zoomable.with_scripts(self.html()) if self.chart and not self.stale else None


def check_file(file: str | os.PathLike[str]) -> Path:
    """Refuse a plot's path before the work that it is to show."""
    path, types = Path(file).expanduser(), FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in (*types, "html"):
        raise MasklabError(f"cannot write a plot to {path}: end its name in .png, .svg, .pdf or .html")
    if not path.parent.is_dir():
        raise MasklabError(f"cannot write a plot to {path}: the folder {path.parent} does not exist")
    return path


def save(figure: Page, file: str | os.PathLike[str] | None) -> Page:
    if file is not None:
        path = check_file(file)
        try:
            if path.suffix.lower() == ".html":
                element = zoomable.with_scripts(figure.html()) if figure.chart else figure.html()
                path.write_text(HTML_HEAD + element, "utf-8")
            else:
                figure.savefig(path, dpi=_DPI)
        except OSError as error:
            raise MasklabError(f"cannot write a plot to {path}: {error.strerror}") from None
    figure.stale = False
    return figure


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


def _draw_line(axes: Axes, line: Line, first: int, shown: range) -> None:
    part = slice(shown.start - first, shown.stop - first)
    values = line.values[part]
    at = extremes(values, 2 * ceil_div(len(values), 2 * _STRETCHES))
    axes.plot(shown.start + at, values[at], color=line.colour, linewidth=0.6, label=line.label)
    if line.flagged is not None and len(at := at[line.flagged[part][at]]):
        axes.vlines(
            shown.start + at, 0, values[at], color=VERMILION, linewidth=0.8, label="flagged", zorder=3
        )


def _mark_rounds(axes: Axes, span: range, rounds: Sequence[tuple[int, int]]) -> None:
    shown = [(at, number) for at, number in rounds if at in span and number]
    above, labelled = axes.get_xaxis_transform(), -np.inf  # x in samples, y in heights of the axes
    axes.vlines([at for at, _ in shown], 1, 1.03, transform=above, clip_on=False, color=GREY, linewidth=0.6)
    for at, number in shown:
        if at - labelled >= len(span) / 12:
            text, align = (f"round {number}", "left") if labelled < 0 else (str(number), "center")
            axes.text(at, 1.04, text, transform=above, ha=align, fontsize=7, color=GREY, in_layout=False)
            labelled = at + len(span) / 40 if labelled < 0 else at  # the first label is wider


def draw_chart(column: Sequence[Axes], chart: Chart) -> None:
    """The last panels of a chart, as many as there are axes."""
    shown = chart.focus or chart.span
    for axes, panel in zip(column, chart.panels[-len(column) :], strict=True):
        for line in panel.lines:
            _draw_line(axes, line, chart.span.start, shown)
        for level in panel.levels:
            for index, height in enumerate(panel.heights_of(level)):
                label = None if index else level.label
                axes.axhline(
                    height, color="black", linestyle=level.style, linewidth=0.9, label=label, zorder=4
                )
        axes.set(xlim=(shown.start - 0.5, shown.stop - 0.5), ylim=panel.limits)
        axes.set_ylabel(panel.label, fontsize=9, parse_math=False)
        axes.xaxis.set_major_formatter(PLAIN)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        axes.tick_params(labelbottom=axes is column[-1])
    column[0].set_title(
        chart.title, loc="left", fontsize=10, parse_math=False, y=1, pad=16 if chart.round_starts else 6
    )
    _mark_rounds(column[0], shown, chart.round_starts)
    column[-1].set_xlabel("Sample")
    column[-1].legend(
        loc="upper right", fontsize=8, ncols=5, columnspacing=1.2, framealpha=0.9, edgecolor="none"
    )


def chart_figure(
    chart: Chart, file: str | os.PathLike[str] | None, aside: Callable[[Axes], None] | None = None
) -> Page:
    """Its first axes are those of the last panel, which is the one to study."""
    heights = [panel.height for panel in chart.panels]
    page = Page(figsize=(11 if aside else 9, 1.1 + 2.6 * sum(heights)), layout="constrained")
    page.chart, page.aside = chart, aside
    cells = page.add_gridspec(
        len(heights), 2 if aside else 1, height_ratios=heights, width_ratios=(3, 1) if aside else None
    )
    main = page.add_subplot(cells[-1, 0])
    if aside:
        aside(page.add_subplot(cells[-1, 1]))
    draw_chart(
        [*(page.add_subplot(cells[row, 0], sharex=main) for row in range(len(heights) - 1)), main], chart
    )
    return save(page, file)


def heading(*parts: str | None) -> str:
    return ", ".join(part for part in parts if part)


def title_for(result: Curves, outcome: str) -> str:
    subject = heading(result.title or "Recorded traces", result.model and f"model {result.model}")
    return f"{subject}\n{result.traces:,} {'simulated ' if result.model else ''}traces: {outcome}"
