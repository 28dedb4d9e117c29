"""What a plot against the samples shows. Matplotlib draws it as a picture, and Bokeh so that it zooms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.traces.metadata import count_traces, title_of
from ...core.traces.source import TraceSource

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, PURPLE, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#666666"
PALE = "#B5B5B5"


@dataclass(frozen=True, eq=False)
class Line:
    """A value for each sample. Those that are `flagged` stand out."""

    values: Array
    colour: str
    label: str | None = None
    flagged: Array | None = None


@dataclass(frozen=True)
class Level:
    """A horizontal line, which is also drawn below zero in a panel that reaches there."""

    value: float
    label: str
    style: str = "dashed"


@dataclass(frozen=True, eq=False)
class Panel:
    """Lines on one vertical axis. `height` is relative to the other panels."""

    label: str
    lines: Sequence[Line]
    limits: tuple[float, float]
    levels: Sequence[Level] = ()
    height: float = 1.0

    def heights_of(self, level: Level) -> list[float]:
        return [value for value in (level.value, -level.value) if self.limits[0] < value < self.limits[1]]


@dataclass(frozen=True, eq=False)
class Marks:
    """What lies behind the samples. `index` picks one of the `labels` for each, or is -1.

    A label that starts with `#` is the id of a table's row on the same page, which holds the text.
    """

    labels: Sequence[str]
    index: Array

    @classmethod
    def at(cls, labelled: dict[int, str], first: int, count: int) -> "Marks":
        index = np.full(count, -1)
        inside = {sample - first: text for sample, text in labelled.items() if 0 <= sample - first < count}
        index[list(inside)] = np.arange(len(inside))
        return cls([text.lstrip("#") for text in inside.values()], index)


@dataclass(frozen=True, eq=False)
class Chart:
    """Panels one above another, on one axis of samples. `marks` explain the last line of the last panel."""

    title: str
    span: range
    panels: Sequence[Panel]
    round_starts: Sequence[tuple[int, int]] = ()
    marks: Marks | None = None
    #: The samples that a picture shows, if not all.
    focus: range | None = None


def limits_of(*curves: Array) -> tuple[float, float]:
    """Those of the values, with a margin."""
    low, high = min(float(curve.min()) for curve in curves), max(float(curve.max()) for curve in curves)
    margin = (high - low) * 0.08 or 1.0
    return low - margin, high + margin


def extremes(values: Array, width: int) -> Array:
    """Where the lowest and the highest of each `width` values lie, in order. So no peak is lost."""
    if width <= 2:
        return np.arange(len(values))
    runs = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    places = np.sort([runs.argmin(axis=1), runs.argmax(axis=1)], axis=0).T
    return np.asarray((places + width * np.arange(len(runs))[:, None]).ravel())


def traces_chart(source: TraceSource) -> Chart:
    """The first trace, and the mean of the first few."""
    batch = source.read(0, min(len(source), max(4_000_000 // source.samples, 2), 256))
    lines = [Line(batch.traces[0].astype(float), PALE, "first trace")]
    lines.append(Line(batch.traces.mean(axis=0, dtype=float), BLUE, f"mean of the first {len(batch):,}"))
    low, high = limits_of(*(line.values for line in lines))
    label = "ADC code" if batch.traces.dtype.kind in "iu" else "Sample value"
    title = ", ".join(filter(None, (title_of(source), count_traces(source, len(source)))))
    panel = Panel(label, lines, (low, high + (high - low) / 8), height=0.8)
    return Chart(title, range(source.samples), [panel], source.round_starts())
