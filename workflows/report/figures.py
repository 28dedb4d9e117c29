"""Figures as parts of a page, with links from a test's peaks to their instructions."""

import base64
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from ...analysis import TvlaResult
from ...analysis.plots import common, detection
from ...core.traces.source import CodeLocation

_DPI = 130
#: A lone peak is about a pixel wide, so a click this many stretches away still finds it.
_REACH = 4


@dataclass(frozen=True)
class Link:
    """A strip of the picture, in pixels, and the peak that a click on it means."""

    x: float
    width: float
    sample: int
    t: float
    instruction: CodeLocation


@dataclass(frozen=True)
class Picture:
    """A figure as a PNG in a data URI, with its size in pixels."""

    uri: str
    width: int
    height: int
    description: str
    links: tuple[Link, ...] = ()
    #: The top and the height of every link.
    top: float = 0.0
    depth: float = 0.0


def _render(figure: Figure) -> tuple[str, int, int]:
    figure.set_dpi(_DPI)
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a file's name may be in any script
        figure.savefig(image, format="png", dpi=_DPI)
    width, height = figure.get_size_inches() * _DPI
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}", int(width), int(height)


def plain(figure: Figure, description: str) -> Picture:
    return Picture(*_render(figure), description)


def _peaks(result: TvlaResult) -> list[tuple[int, int, int]]:
    """The first sample, the end and the peak of each run of the plot's stretches that share a peak."""
    size = np.abs(result.t)
    edges = [*common.envelope(size, 0)[0].tolist(), len(size)]
    ranking = np.where(result.flagged, size + size.max() + 1, size)  # a flagged sample beats any other
    own = [start + int(ranking[start:stop].argmax()) for start, stop in pairwise(edges)]
    reach = _REACH * len(own) // common.MOST_POINTS
    strips: list[tuple[int, int, int]] = []
    for index, peak in enumerate(own):
        near = sorted(
            range(max(index - reach, 0), min(index + reach + 1, len(own))), key=lambda i: abs(i - index)
        )
        peak = next((own[i] for i in near if result.flagged[own[i]]), peak)
        start = strips.pop()[0] if strips and strips[-1][2] == peak else edges[index]
        strips.append((start, edges[index + 1], peak))
    return strips


def _linked(figure: Figure, result: TvlaResult, behind: Sequence[CodeLocation | None]) -> Picture:
    uri, width, height = _render(figure)
    box = figure.axes[0].get_position()
    scale = box.width * width / len(result.t)
    links = tuple(
        Link(
            box.x0 * width + start * scale,
            (stop - start) * scale,
            result.first_sample + at,
            result.t[at],
            found,
        )
        for start, stop, at in _peaks(result)
        if at < len(behind) and (found := behind[at])
    )
    return Picture(
        uri, width, height, result.summary, links=links, top=(1 - box.y1) * height, depth=box.height * height
    )


def of_test(result: TvlaResult, behind: Sequence[CodeLocation | None]) -> Picture:
    return _linked(result.plot(), result, behind)


def strip(result: TvlaResult, behind: Sequence[CodeLocation | None]) -> Picture:
    """A low picture of t alone, to stay in view above the listing."""
    figure = common.Page(figsize=(11, 2.2), layout="constrained")
    axes = figure.subplots()
    detection.draw_tvla(axes, result)
    axes.set_title("", loc="left")
    axes.set_title(" ")
    axes.set_ylabel(f"|t|, order {result.order}")
    return _linked(figure, result, behind)
