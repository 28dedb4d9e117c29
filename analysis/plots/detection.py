"""Figures of leakage tests."""

import os
from functools import partial
from itertools import cycle
from pathlib import PurePath

import numpy as np
from matplotlib.axes import Axes

from ...core.verdict import Verdict
from ..findings import Finding
from ..thresholds import CUSTOMARY
from .charts import BLUE, GREEN, GREY, PURPLE, VERMILION, Chart, Level, Line, Marks, Panel, limits_of
from .common import PLAIN, Page, chart_figure, count_axis, draw_chart, save, title_for
from .fields import SnrCurves, TestCurves

#: The axis ends here, so that the threshold stays in sight beside a leak without noise.
_HIGHEST_T = 100.0
_MARKERS = {Verdict.LEAK: (VERMILION, "^"), Verdict.CLEAN: (BLUE, "o"), Verdict.INCONCLUSIVE: (GREY, "s")}


def _measure(result: TestCurves) -> str:
    if result.test in ("chi-squared", "snr"):
        return f"Normal score of the {'F' if result.test == 'snr' else result.test} test"
    strongest = "" if result.summed else ", strongest effect"
    return f"t, order {result.order}" + (", strongest bit" if result.intermediate else strongest)


def _title(result: TestCurves) -> str:
    subject = f" on {result.intermediate}" if result.intermediate else ""
    return title_for(result, Verdict(result.leak).of_test + subject)


def _chart(result: TestCurves, panel: Panel, remark: str = "") -> Chart:
    """The panel under the mean trace, with the findings as its marks."""
    panels, count = [panel], len(result.t)
    if (mean := result.mean_trace) is not None and len(mean) == count:
        label = "Mean trace" if result.summed else "Mean bits"
        panels.insert(0, Panel(label, [Line(mean, GREY)], limits_of(mean), height=0.45))
    labelled = {
        finding.sample: " ".join(filter(None, (finding.instruction, _place(finding), finding.description)))
        for finding in result.findings
        if finding.sample is not None
    }
    span = range(result.first_sample, result.first_sample + count)
    marks = Marks.at(labelled, span.start, count)
    return Chart(_title(result) + remark, span, panels, result.round_starts, marks)


def _place(finding: Finding) -> str:
    return f"({PurePath(finding.file).name}:{finding.line})" if finding.file else ""


def tvla_chart(result: TestCurves) -> Chart:
    """The signed t against the customary ±4.5, and against the threshold where that is higher."""
    is_signed = result.test in ("t", "bivariate")
    levels = [Level(CUSTOMARY, f"{'±' if is_signed else ''}{CUSTOMARY}")]
    if round(result.threshold, 1) > CUSTOMARY:
        levels.append(Level(result.threshold, f"threshold {result.threshold:.1f}, in each half", "dotted"))
    top = min(max(result.max_t, 1.2 * result.threshold), max(_HIGHEST_T, 2 * result.threshold))
    remark = f"; peaks are cut off, and reach {result.max_t:,.0f}" if result.max_t > 1.3 * top else ""
    limits = (-1.08 * top if is_signed else 0, 1.3 * top)
    return _chart(
        result, Panel(_measure(result), [Line(result.t, BLUE, None, result.flagged)], limits, levels), remark
    )


def draw_tvla(axes: Axes, result: TestCurves) -> None:
    draw_chart([axes], tvla_chart(result))


def _draw_pairs(axes: Axes, result: TestCurves) -> None:
    assert result.pairs is not None
    ends = result.first_sample - 0.5, result.first_sample + result.samples - 0.5
    pixels = np.where(np.tri(len(result.pairs), dtype=bool), result.pairs, np.nan)
    highest = max(min(result.max_t, 5 * result.threshold), 2 * result.threshold)
    image = axes.imshow(
        pixels,
        "magma_r",
        vmin=0,
        vmax=highest,
        origin="lower",
        extent=(*ends, *ends),
        aspect="auto",
        interpolation="none",
    )
    bar = axes.figure.colorbar(
        image, label="|t| of the pair", extend="max" if result.max_t > highest else "neither"
    )
    bar.ax.axhline(result.threshold, color="black", linestyle="--", linewidth=1)
    axes.set_title(_title(result), loc="left", fontsize=10, parse_math=False)
    axes.set(xlabel="Earlier sample", ylabel="Later sample")


def _snr_chart(result: SnrCurves) -> Chart:
    label = f"each of {len(result.snr)} cells" if len(result.snr) > 1 else "SNR"
    colours = cycle((BLUE, VERMILION, GREEN, PURPLE))
    lines = [Line(curve, next(colours), None if cell else label) for cell, curve in enumerate(result.snr)]
    limits = 0, 1.25 * max(result.max_snr, result.floor) or 1
    return _chart(result, Panel("SNR", lines, limits, [Level(result.floor, "mean with no leak")]))


def draw_history(axes: Axes, result: TestCurves) -> None:
    counts = [point.traces for point in result.history]
    axes.plot(counts, [point.max_t for point in result.history], color=GREY, linewidth=0.8)
    for verdict, (colour, marker) in _MARKERS.items():
        leak, label = verdict.leak, verdict.of_test
        if points := [(point.traces, point.max_t) for point in result.history if point.leak is leak]:
            axes.plot(*np.transpose(points), marker, markersize=5, color=colour, label=label, clip_on=False)
    axes.axhline(result.threshold, color="black", linestyle="--", linewidth=1)
    axes.set_yscale("symlog", linthresh=10, linscale=1)
    axes.set_ylim(0, 8 * max(5, *(point.max_t for point in result.history)))
    axes.yaxis.set_major_formatter(PLAIN)
    axes.set_ylabel("Largest score" if result.test in ("chi-squared", "snr") else "Largest |t|")
    count_axis(axes, counts)
    axes.legend(loc="upper left", fontsize=8, frameon=False)


def tvla_figure(result: TestCurves, file: str | os.PathLike[str] | None) -> Page:
    if result.pairs is None:
        return chart_figure(tvla_chart(result), file, partial(draw_history, result=result))
    page = Page(figsize=(11, 5), layout="constrained")
    main, side = page.subplots(1, 2, width_ratios=(3, 1))
    draw_history(side, result)
    _draw_pairs(main, result)
    return save(page, file)


def snr_figure(result: SnrCurves, file: str | os.PathLike[str] | None) -> Page:
    return chart_figure(_snr_chart(result), file, partial(draw_history, result=result))
