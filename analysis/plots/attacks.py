"""Figures of attacks."""

import os
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from ...core.arrays import Array
from ...core.integers import ceil_div
from ...core.text import counted
from .charts import BLUE, GREEN, PALE, VERMILION, Chart, Line, Marks, Panel
from .common import Page, chart_figure, count_axis, draw_chart, heading, save, title_for
from .fields import AttackCurves, RankCurves


def _interesting(right: Array, others: Array) -> range:
    """The samples to show: the clear peaks and a margin."""
    clear = np.flatnonzero(right > max(1.1 * others.max(), right.max() / 2))
    if not len(clear):
        return range(len(right))
    margin = int(clear[-1] - clear[0]) // 2 + 20
    return range(max(int(clear[0]) - margin, 0), min(int(clear[-1]) + margin, len(right)))


def _name(result: AttackCurves) -> str:
    return "right guess" if result.curves.is_true or result.recovered else "best guess"


def cpa_chart(result: AttackCurves) -> Chart:
    """At each sample, the right guess of any cell against the highest of all the others."""
    curves, first = result.curves, result.first_sample
    lines = [Line(curves.right, VERMILION, _name(result) if curves.others.any() else "points of interest")]
    if curves.others.any():
        lines.insert(0, Line(curves.others, PALE, "highest other guess"))
    highest = max(float(line.values.max()) for line in lines) or 1.0
    panel = Panel(curves.measure + (", best pair" if result.order == 2 else ""), lines, (0, 1.25 * highest))
    outcome = "no key"
    if result.recovered:
        outcome = f"key {result.key.hex()}" if result.key else "the cells are settled"
    labelled = {
        cell.sample: f"Round {cell.round}, cell {cell.cell}: {cell.guess:#x}." for cell in result.cells
    }
    span, focus = range(first, first + len(curves.right)), _interesting(curves.right, curves.others)
    marks = Marks.at(labelled, first, len(span))
    return Chart(
        title_for(result, outcome), span, [panel], result.round_starts, marks, span[focus.start : focus.stop]
    )


def draw_cpa(axes: Axes, result: AttackCurves) -> None:
    draw_chart([axes], cpa_chart(result))


def _draw_scores(axes: Axes, result: AttackCurves) -> None:
    scores, places = result.curves.scores, np.arange(len(result.cells))
    if result.method in ("template", "sliced", "parities"):  # only their differences mean anything
        scores = scores - np.median(scores, axis=1, keepdims=True)
    axes.plot(np.repeat(places, scores.shape[1]), scores.ravel(), "_", color=PALE, markersize=4)
    axes.plot(places, scores[places, result.curves.shown], "o", color=VERMILION, markersize=3)
    ticks = places[:: ceil_div(len(places), 4)]
    rounds = len({cell.round for cell in result.cells})
    cells = [result.cells[at] for at in ticks]
    axes.set_xticks(ticks, [f"{cell.round}: {cell.cell}" if rounds > 1 else str(cell.cell) for cell in cells])
    axes.set(xlabel="Round: cell" if rounds > 1 else "Cell", ylabel=f"Score by {result.method}")


def key_figure(result: AttackCurves, file: str | os.PathLike[str] | None) -> Page:
    return chart_figure(cpa_chart(result), file, partial(_draw_scores, result=result))


def rank_figure(result: RankCurves, file: str | os.PathLike[str] | None) -> Page:
    page = Page(figsize=(9, 3.6), layout="constrained")
    entropy, success = page.subplots(1, 2, width_ratios=(2, 1))
    counts, middle, lower, upper, rate = (
        [getattr(point, name) for point in result.points]
        for name in ("traces", "guessing_entropy", "lower", "upper", "success_rate")
    )
    entropy.fill_between(counts, lower, upper, color=BLUE, alpha=0.3, linewidth=0)
    entropy.plot(counts, middle, "o-", color=BLUE, markersize=3, linewidth=1, clip_on=False)
    entropy.set_ylim(0, 1.05 * max(8, *upper))
    entropy.set_ylabel("Guessing entropy, bits" + (" (conditional)" if result.conditional else ""))
    success.plot(counts, rate, "o-", color=GREEN, markersize=3, linewidth=1)
    success.set(ylim=(-0.03, 1.03), ylabel=f"Success rate of {counted(result.repeats, 'attack')}")
    for axes in (entropy, success):
        count_axis(axes, counts)
    subject = heading(result.title, result.model and f"model {result.model}", f"method {result.method}")
    page.suptitle(f"{subject}\n{result.summary}", x=0.01, ha="left", fontsize=10, parse_math=False)
    return save(page, file)
