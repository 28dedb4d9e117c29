"""Figures of leakage tests."""

import os

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...core.verdict import Verdict
from .common import BLUE, GREY, PLAIN, VERMILION, Page, count_axis, envelope, frame, save, title_for
from .fields import SnrCurves, TestCurves

_MARKERS = {Verdict.LEAK: (VERMILION, "^"), Verdict.CLEAN: (BLUE, "o"), Verdict.INCONCLUSIVE: (GREY, "s")}


def _measure(result: TestCurves) -> str:
    if result.test in ("chi-squared", "snr"):
        return f"Normal score of the {'F' if result.test == 'snr' else result.test} test"
    strongest = "" if result.summed else ", strongest effect"
    return f"|t|, order {result.order}" + (", strongest bit" if result.intermediate else strongest)


def _title(result: TestCurves) -> str:
    subject = f" on {result.intermediate}" if result.intermediate else ""
    return title_for(result, Verdict(result.leak).of_test + subject)


def draw_tvla(axes: Axes, result: TestCurves) -> None:
    size = np.abs(result.t)
    at, peaks = envelope(size, result.first_sample)
    _, flagged = envelope(result.flagged, 0)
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
    axes.yaxis.set_major_formatter(PLAIN)
    axes.set_ylabel(_measure(result))
    title = _title(result)
    frame(
        axes,
        title,
        range(result.first_sample, result.first_sample + len(size)),
        result.round_starts,
    )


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


def _draw_snr(axes: Axes, result: SnrCurves) -> None:
    label = f"each of {len(result.snr)} cells" if len(result.snr) > 1 else "SNR"
    for cell, curve in enumerate(result.snr):
        axes.plot(*envelope(curve, result.first_sample), linewidth=0.7, label=None if cell else label)
    axes.axhline(result.floor, color="black", linestyle="--", linewidth=1, label="mean with no leak")
    axes.set_ylim(0, 1.25 * max(result.max_snr, result.floor))
    axes.set_ylabel("SNR")
    frame(
        axes,
        _title(result),
        range(result.first_sample, result.first_sample + result.samples),
        result.round_starts,
    )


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


def _page(result: TestCurves) -> tuple[Figure, Axes]:
    """A page with the history at its side, and the empty main axes."""
    page = Page(figsize=(11, 5 if result.pairs is not None else 3.6), layout="constrained")
    main, side = page.subplots(1, 2, width_ratios=(3, 1))
    draw_history(side, result)
    return page, main


def tvla_figure(result: TestCurves, file: str | os.PathLike[str] | None) -> Figure:
    page, axes = _page(result)
    if result.pairs is None:
        draw_tvla(axes, result)
    else:
        _draw_pairs(axes, result)
    return save(page, file)


def snr_figure(result: SnrCurves, file: str | os.PathLike[str] | None) -> Figure:
    page, axes = _page(result)
    _draw_snr(axes, result)
    return save(page, file)
