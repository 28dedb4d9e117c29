"""Charts that zoom and pan, as HTML for a notebook or a report. It loads nothing from elsewhere.

Bokeh draws only as many points as a screen can show. zoomable.js picks them again at every zoom.
"""

import base64
import gzip
import html
import json
import uuid
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.integers import ceil_div
from .charts import GREY, VERMILION, Chart, Line, Panel, extremes

#: By default a chart's lines have at most this many points in all. Past that, each keeps its peaks.
MOST_POINTS = 4_000_000
#: A line of more points than this has 8 bits for each, and a shorter one 16.
_MOST_FINE_POINTS = 200_000
_PANEL_PIXELS, _AXIS_PIXELS, _LEFT_PIXELS = 210, 45, 62
_MOST_ROUNDS = 200


def packed(data: bytes) -> str:
    """As `unpack` in zoomable.js takes it."""
    return base64.b64encode(gzip.compress(data, 6, mtime=0)).decode()


@cache
def scripts() -> str:
    """BokehJS and our own script, fit to stand between script tags."""
    from bokeh.resources import Resources

    library = Resources("inline", components=["bokeh"]).js_raw[0]
    return "\n".join([library, Path(__file__).with_name("zoomable.js").read_text("utf-8")])


def _encoded(line: Line, panel: Panel, most: int) -> dict[str, Any]:
    """Whole numbers, on a scale that is linear up to the panel's levels and logarithmic beyond them."""
    width = 1 if len(line.values) <= most else max(2 * ceil_div(len(line.values), most), 4)
    places = extremes(line.values, width)
    low, high = panel.limits
    centre, scale = (
        (0.0, max(level.value for level in panel.levels) or 1.0)
        if panel.levels
        else ((low + high) / 2, high - low)
    )
    squeezed = np.arcsinh((line.values[places] - centre) / scale)
    kind = np.dtype("<u2" if len(places) <= _MOST_FINE_POINTS else "u1")
    least, step = float(squeezed.min()), float(np.ptp(squeezed)) / np.iinfo(kind).max or 1.0
    flags = None
    if line.flagged is not None and line.flagged.any():
        flags = packed(np.packbits(line.flagged[places], bitorder="little").tobytes())
    return {
        "codes": packed(np.rint((squeezed - least) / step).astype(kind).tobytes()),
        "bytes": kind.itemsize,
        "scale": [centre, scale, least, step],
        "pitch": max(width / 2, 1),
        "flags": flags,
    }


def _figure(chart: Chart, number: int, x_range: Any) -> Any:
    """One panel, with empty lines that are named for the script to fill."""
    from bokeh import models, plotting
    from bokeh.models.annotations.geometry import Span

    panel, is_last = chart.panels[number], number == len(chart.panels) - 1
    zoom = models.BoxZoomTool(dimensions="width")
    figure = plotting.figure(
        name=f"panel {number}",
        height=int(_PANEL_PIXELS * panel.height) + _AXIS_PIXELS * is_last,
        sizing_mode="stretch_width",
        x_range=x_range,
        y_range=models.Range1d(start=panel.limits[0], end=panel.limits[1]),
        y_axis_label=panel.label,
        min_border_left=_LEFT_PIXELS,
        tools=["reset", zoom, "xpan", "xzoom_out", "xwheel_zoom"],
        active_drag=zoom,
        toolbar_location="above" if is_last else None,
    )
    figure.toolbar.logo = None
    figure.xaxis[0].update(visible=is_last, axis_label="Sample", formatter=models.NumeralTickFormatter())
    for axis in figure.axis:
        axis.update(axis_label_text_font_style="normal", axis_label_text_font_size="11px")
    figure.grid.visible = False
    starts = [at for at, each in chart.round_starts[:_MOST_ROUNDS] if each]
    figure.vspan(x=starts, line_color=GREY, line_alpha=0.2)
    for index, line in enumerate(panel.lines):
        points, flagged = (
            models.ColumnDataSource({"x": [], "y": []}, name=f"{kind} {number} {index}")
            for kind in ("line", "flagged")
        )
        figure.line(source=points, color=line.colour)
        if line.flagged is not None:
            figure.segment("x", 0, "x", "y", source=flagged, color=VERMILION, line_width=1.5)
    for level in panel.levels:
        figure.hspan(y=panel.heights_of(level), line_color="black", line_dash=level.style)
    if is_last:
        figure.subscribed_events.add("tap")
        figure.add_layout(Span(name="cursor", dimension="height", line_alpha=0.15, line_width=9))
    return figure


def _index(index: Array) -> str:
    """Steps from each sample to the next, which repeat and so pack well."""
    return packed(np.diff(index, prepend=0).astype("<i4").tobytes())


def _key(chart: Chart) -> str:
    lines = [line for panel in chart.panels for line in panel.lines]
    entries = [(f"solid {line.colour}", line.label) for line in lines if line.label]
    if any(line.flagged is not None and line.flagged.any() for line in lines):
        entries.append((f"solid {VERMILION}", "flagged"))
    entries += [(f"{level.style} black", level.label) for panel in chart.panels for level in panel.levels]
    return " ".join(
        f'<span style="white-space:nowrap;margin-right:1em"><span style="display:inline-block;width:1.5em;'
        f'vertical-align:middle;border-top:2px {style}"></span> {html.escape(label or "")}</span>'
        for style, label in entries
    )


def image(png: bytes, description: str, style: str = "") -> str:
    data = base64.b64encode(png).decode()
    source = f"data:image/png;base64,{data}"
    return f'<img alt="{html.escape(description)}" style="max-width:100%;{style}" src="{source}">'


def fragment(chart: Chart, still: str, aside: str = "", most_points: int = MOST_POINTS) -> str:
    """An element that `masklabCharts()` brings to life. Until then, and on paper, it shows `still`."""
    from bokeh import embed, layouts, models

    ends = chart.span.start - 0.5, chart.span.stop - 0.5
    x_range = models.Range1d(
        start=ends[0], end=ends[1], bounds=ends, min_interval=min(4, len(chart.span)), name="samples"
    )
    figures = [_figure(chart, number, x_range) for number in range(len(chart.panels))]
    # The last panel is the one to study, so it gets most of the points.
    shares = [1 / (4 * max(len(figures) - 1, 1))] * (len(figures) - 1) + [0.75 if figures[1:] else 1.0]
    content = {
        "item": embed.json_item(layouts.column(figures, sizing_mode="stretch_width")),
        "span": [chart.span.start, chart.span.stop],
        "label": chart.panels[-1].label,
        "lines": [
            [
                _encoded(line, panel, max(int(most_points * share / len(panel.lines)), 16))
                for line in panel.lines
            ]
            for panel, share in zip(chart.panels, shares, strict=True)
        ],
        "marks": chart.marks and {"labels": list(chart.marks.labels), "index": _index(chart.marks.index)},
    }
    data = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")
    lines = 3 if chart.marks else 0
    title = html.escape(chart.title).replace("\n", ". ")
    return (
        f'<div class="masklab-chart" style="background:#fff;color:#1b1b1b"><div class="still">{still}</div>'
        f'<div class="live" hidden><div style="font-size:13px"><b>{title}</b><br>{_key(chart)}</div>'
        f'<div class="canvas" id="chart-{uuid.uuid4().hex}"></div>'
        f'<p class="peak" aria-live="polite" style="min-height:{lines}em;font-size:13px"></p>{aside}</div>'
        f'<script type="application/json">{data}</script></div>'
    )


def with_scripts(element: str) -> str:
    """An element that stands alone, as a notebook's output must. Its scripts run only once."""
    return f"""{element}<script>(async () => {{
window.masklabLoaded ??= fetch("data:;base64,{_packed_scripts()}")
  .then((data) => new Response(data.body.pipeThrough(new DecompressionStream("gzip"))).text())
  .then((code) => (0, eval)(code));
await window.masklabLoaded;
masklabCharts();
}})();</script>"""


@cache
def _packed_scripts() -> str:
    return packed(scripts().encode())
