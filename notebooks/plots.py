"""The notebooks' frames and pictures, in Okabe and Ito's colours, which colour-blind readers tell apart."""

from collections.abc import Mapping, Sequence

import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from ..analysis.plots.charts import BLUE, GREEN, GREY, PURPLE, VERMILION
from ..core import TraceSource

_COLOURS = (BLUE, VERMILION, GREEN, PURPLE)
_TINTS = ("#56B4E9", "#E69F00", "#F0E442", "#FFFFFF")


def new_figure(width: float, height: float) -> Figure:
    from matplotlib import pyplot  # whose import chooses a back end

    return pyplot.figure(figsize=(width, height), layout="constrained")


def axes(title: str, x: str, y: str, *, rounds: TraceSource | None = None) -> Axes:
    """Labelled axes on a new figure. With `rounds`, the rounds of those traces are marked."""
    frame = new_figure(9, 3.4).subplots()
    frame.set_prop_cycle(cycler(color=_COLOURS))
    frame.set_title(title, loc="left", fontsize=11, pad=16 if rounds else 6)
    frame.set(xlabel=x, ylabel=y)
    if rounds is not None:
        frame.set_xlim(0, rounds.samples)
        starts = [(sample, number) for sample, number in rounds.round_starts() if number]
        for sample, number in starts[:: max(len(starts) // 8, 1)]:
            frame.axvline(sample, color=GREY, linewidth=0.7, linestyle=":")
            frame.text(sample, 1.02, f"round {number}", transform=frame.get_xaxis_transform(), fontsize=8)
    return frame


def threshold(frame: Axes, level: float = 4.5, *, both_signs: bool = True) -> None:
    """Draw a dashed line at `level` and, with `both_signs`, at its negative."""
    frame.axhline(level, color="black", linestyle="--", linewidth=1, label=f"threshold {level:.3g}")
    if both_signs:
        frame.axhline(-level, color="black", linestyle="--", linewidth=1)


def t_trace(t: ArrayLike, title: str, level: float = 4.5, *, rounds: TraceSource | None = None) -> None:
    """The plot of every test in the course: t at each sample, with its sign, between the thresholds."""
    frame = axes(title, "Sample", "t", rounds=rounds)
    frame.plot(np.asarray(t), linewidth=0.8, label="t")
    threshold(frame, level)
    legend(frame)


def legend(frame: Axes) -> None:
    """Put the legend beside the axes, where it hides nothing."""
    for line in frame.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9).get_lines():
        line.set_linewidth(1.5)


def wiring(permutation: Sequence[int], title: str) -> None:
    """A wire from each bit to where it goes. Each of the four slices has a colour and a dash of its own."""
    frame, cells = axes(title, "Bit of the state", ""), len(permutation) // 4
    for bit, target in enumerate(permutation):
        style, label = ("-", "--", "-.", ":")[bit % 4], f"slice {bit}" if bit < 4 else None
        frame.plot([bit, target], [1, 0], style, color=_COLOURS[bit % 4], linewidth=1, label=label)
    for cell in range(cells):
        for bottom in (1, -0.14):
            frame.add_patch(Rectangle((4 * cell - 0.4, bottom), 3.8, 0.14, facecolor="white", edgecolor="k"))
            frame.text(4 * cell + 1.5, bottom + 0.06, str(cell), ha="center", va="center", fontsize=8)
    frame.set(xlim=(4 * cells, -1), ylim=(-0.2, 1.2), xticks=range(0, 4 * cells, 8))
    frame.set_yticks([1.07, -0.07], ["S-boxes", "Next round's\nS-boxes"])
    legend(frame)


def grids(rows: Mapping[str, Sequence[Sequence[int]]], columns: Sequence[str], title: str) -> None:
    """16-bit words as squares, with position 0 at the top left and four positions to a line.

    Each word lists what its positions hold. The tint is the line on which that number would be at home.
    """
    figure = new_figure(1.55 * len(columns) + 0.6, 1.55 * len(rows) + 0.6)
    figure.suptitle(title, fontsize=11)
    frames = figure.subplots(len(rows), len(columns), squeeze=False)
    for line, (name, words) in zip(frames, rows.items(), strict=True):
        line[0].set_ylabel(name)
        for frame, word in zip(line, words, strict=True):
            frame.set(xlim=(0, 4), ylim=(4, 0), xticks=[], yticks=[], aspect="equal")
            for (y, x), held in np.ndenumerate(np.reshape(word, (4, 4))):
                frame.add_patch(Rectangle((x, y), 1, 1, facecolor=_TINTS[held // 4 % 4], edgecolor=GREY))
                frame.text(x + 0.5, y + 0.55, str(held), ha="center", va="center", fontsize=9)
    for frame, heading in zip(frames[0], columns, strict=True):
        frame.set_title(heading, fontsize=9)
