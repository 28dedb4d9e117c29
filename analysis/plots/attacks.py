"""Figures of attacks."""

import os
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...core.arrays import Array
from ...core.text import counted
from .common import (
    BLUE,
    GREEN,
    PURPLE,
    VERMILION,
    Page,
    count_axis,
    envelope,
    frame,
    heading,
    save,
    single,
    title_for,
)
from .fields import AttackCurves, RankCurves


def _interesting(explained: Mapping[int, Array], chance: float) -> range:
    """The samples to show: the clear peaks and a margin."""
    highest = np.max(list(explained.values()), axis=0)
    clear = np.flatnonzero(highest > max(1.2 * chance, highest.max() / 4))
    if not len(clear):
        return range(len(highest))
    margin = int(clear[-1] - clear[0]) // 2 + 20
    return range(max(int(clear[0]) - 2 * margin, 0), min(int(clear[-1]) + margin, len(highest)))


def draw_cpa(axes: Axes, result: AttackCurves) -> None:
    shown = _interesting(result.explained, result.chance)
    first = result.first_sample + shown.start
    for (number, curve), colour in zip(
        result.explained.items(), (BLUE, VERMILION, GREEN, PURPLE), strict=False
    ):
        axes.plot(
            *envelope(curve[shown.start : shown.stop], first),
            color=colour,
            linewidth=0.9,
            label=f"round {number} S-boxes",
        )
    axes.axhline(result.chance, color="black", linestyle="--", linewidth=1, label="limit of chance")
    axes.set_ylim(0, 1.25 * max(result.chance, *(curve.max() for curve in result.explained.values())))
    axes.set_ylabel("Sum of r² over output bits" + (", best pair" if result.order == 2 else ""))
    outcome = f"key {result.key.hex()}" if result.recovered else "no key (best guess shown)"
    title = title_for(result, outcome)
    frame(
        axes,
        title,
        range(first, first + len(shown)),
        result.round_starts,
    )


def key_figure(result: AttackCurves, file: str | os.PathLike[str] | None) -> Figure:
    return single(draw_cpa, result, file)


def rank_figure(result: RankCurves, file: str | os.PathLike[str] | None) -> Figure:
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
