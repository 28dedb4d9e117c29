"""The distributions behind a constant-time verdict."""

import math
import os
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..analysis.plots.charts import BLUE, VERMILION
from ..analysis.plots.common import PLAIN, Page, save
from ..core.arrays import Array
from ..core.integers import ceil_div
from ..core.verdict import Verdict
from .runs import ExactRun, TimedRun

_MOST_BINS = 80
#: The fraction of each class's slowest durations that is left out. A tenth as many of the fastest are.
_TAIL = 0.01
_MOST_PANELS = 6
_PANELS_IN_A_ROW = 3


def _edges(durations: Array, counts: Array) -> Array:
    """Bins over all but each class's extremes. A clock moves in steps, and each bin holds as many."""
    cumulative = counts.cumsum(axis=1) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    first = min(int(np.searchsorted(row, _TAIL / 10, "right")) for row in cumulative if row[-1])
    last = max(int(np.searchsorted(row, 1 - _TAIL)) for row in cumulative if row[-1])
    if len(durations) <= _MOST_BINS:  # there is room for rare durations, but for no interruptions
        first, last = 0, int(np.searchsorted(durations, 2 * durations[last], "right")) - 1
    shown = durations[first : last + 1]
    gaps = np.diff(shown)
    wide = gaps[gaps > 1]
    step = float(np.median(wide)) if len(shown) > 2 and 3 * len(wide) >= len(gaps) else 1.0
    step *= max(math.ceil((shown[-1] - shown[0]) / (step * _MOST_BINS)), 1)
    return np.asarray(shown[0] + step * (np.arange(-2, (shown[-1] - shown[0]) // step + 4) - 0.5))


def _draw_timed(axes: Axes, run: TimedRun) -> None:
    verdict = Verdict(run.leak).of_timing(is_exact=False)
    axes.set_title(f"{run.plan}: {verdict}\n|t| = {run.max_t:,.1f}, {run.test}", loc="left", fontsize=10)
    if not run.measurements:
        return
    edges = _edges(run.durations, run.counts)
    for name, counts, colour, filled in zip(
        run.classes, run.counts, (BLUE, VERMILION), (True, False), strict=True
    ):
        heights = 100 * np.histogram(run.durations, edges, weights=counts)[0] / max(counts.sum(), 1)
        label = f"{name} ({counts.sum():,})"
        axes.stairs(
            heights, edges, fill=filled, color=colour, alpha=0.45 if filled else 1, linewidth=1.4, label=label
        )
    if run.limit is not None and run.limit < edges[-1]:
        crop = run.limit - (edges[1] - edges[0]) / 2
        axes.axvline(crop, ymax=0.75, color="black", linestyle="--", linewidth=1, label="crop")
    axes.margins(y=0.35)
    axes.set_ylabel("Share of the class (%)")
    axes.legend(loc="upper right", fontsize=8, frameon=False)


def _draw_exact(axes: Axes, run: ExactRun) -> None:
    values, counts = np.unique(run.lengths, return_counts=True)
    axes.vlines(values, 0, counts, color=BLUE, linewidth=3)
    margin = max(2, (values[-1] - values[0]) / 20)
    axes.set(
        xlim=(values[0] - margin, values[-1] + margin), ylim=(0, 1.1 * counts.max()), ylabel="Inputs tried"
    )
    axes.set_title(run.operation.replace(" and ", " and\n"), loc="left", fontsize=10)


def figure(
    runs: Sequence[TimedRun | ExactRun],
    *,
    title: str,
    on: str,
    unit: str,
    file: str | os.PathLike[str] | None,
) -> Figure:
    """One panel for each of the first few runs. It is saved if `file` is given."""
    runs = runs[:_MOST_PANELS]
    columns = min(len(runs), _PANELS_IN_A_ROW)
    rows = ceil_div(len(runs), _PANELS_IN_A_ROW)
    page = Page(figsize=(max(4.3 * columns, 7), 0.4 + 3.3 * rows), layout="constrained")
    for number, run in enumerate(runs, 1):
        axes = page.add_subplot(rows, columns, number)
        if isinstance(run, TimedRun):
            _draw_timed(axes, run)
        elif run.lengths:
            _draw_exact(axes, run)
        axes.set_xlabel(f"Duration ({unit})")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.xaxis.set_major_formatter(PLAIN)
    where = {"sim": "in the simulator", "host": "on the host", "usb": "on a board"}[on]
    page.suptitle(f"{title} {where}", x=0.01, ha="left", fontsize=11, parse_math=False)
    return save(page, file)
