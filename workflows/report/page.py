"""An assessment as one HTML page and its JSON twin. The page holds its own scripts, and loads nothing."""

import base64
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

import jinja2
from markupsafe import Markup

from ...analysis.guesses import cell_table
from ...analysis.plots import zoomable
from ...analysis.plots.charts import traces_chart
from ...analysis.plots.common import Page, chart_figure
from ...core.activity import activity
from ...core.errors import MasklabError
from ...core.output_paths import require_new
from ...core.text import printable
from ..assessment.result import Assessment
from .listing import SHADES, instructions_behind, make_listing, marks_for

MAX_PAGE_BYTES = 5_000_000
#: So many findings of a check are in view. The rest are a click away.
SHOWN_FINDINGS = 12
#: A file's own record of its capture may be of any size.
_MOST_FACTS = 120
_MOST_CHARACTERS = 2000


def check_report(out: str | os.PathLike[str]) -> tuple[Path, Path]:
    """The page's path and its twin's, once it is clear that both can be written."""
    page = require_new(out, ".html", ".htm")
    return page, require_new(page.with_suffix(".json"), ".json")


def _facts(content: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A section's values by name. A mapping within a mapping within it is written on one line."""
    for name, value in content.items():
        if isinstance(value, Mapping) and not prefix:
            yield from _facts(value, f"{name}: ")
        elif isinstance(value, Mapping):
            if value:
                yield prefix + name, ", ".join(f"{key} {part}" for key, part in value.items())
        elif isinstance(value, list):
            if value:
                yield prefix + name, " ".join(map(str, value))
        elif value is not None:
            yield prefix + name, str(value)


def _text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value if len(value) <= _MOST_CHARACTERS else value[:_MOST_CHARACTERS] + "…")
    return "" if value is None else value


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.1f}".removesuffix(".0")


@dataclass(frozen=True)
class _Room:
    """What a page may hold: the points of its main chart, its listing in bytes, and each check's findings.

    If it `packs` its long tables, a script unpacks them.
    """

    points: int
    listing_bytes: int
    packs: bool = True
    findings: int | None = None


#: A page takes the first of these with which it stays small enough.
_ROOMS = (
    _Room(1_400_000, 2_000_000, packs=False),
    _Room(1_400_000, 6_000_000),
    _Room(300_000, 2_000_000),
    _Room(60_000, 500_000),
    _Room(60_000, 500_000, findings=20_000),
    _Room(20_000, 100_000, findings=2000),
)
#: Any other chart has this share of the points.
_MINOR_CHART = 0.1


class _Report:
    """The parts of a page that are slow to make, so that it can be laid out in several sizes."""

    def __init__(self, found: Assessment) -> None:
        self._found = found
        longest = max(found.tvla, key=lambda result: result.samples, default=None)
        self._behind = instructions_behind(found.tested, longest) if found.tested and longest else []
        #: The lowest order that counts and leaks, or else the first. It colours the listing.
        self._main = next(
            (test for test in found.tvla[: found.order] if test.leak), next(iter(found.tvla), None)
        )
        self._figures: dict[int, Page] = {}
        self._traces = chart_figure(found.traces or traces_chart(found.source), None)

    def _code(self, room: _Room) -> dict[str, Any] | None:
        if not (self._main and any(self._behind)):
            return None
        tests = self._found.tvla
        linked = [
            f.address for test in tests[: self._found.order] for f in test.findings if f.address is not None
        ]
        rows, omitted = make_listing(self._behind, self._main, self._found.image, linked, room.listing_bytes)
        return {"order": self._main.order, "rows": rows, "omitted": omitted, "shades": SHADES}

    def _plot(self, result: Any, room: _Room, code: dict[str, Any] | None) -> Markup:
        if id(result) not in self._figures:
            self._figures[id(result)] = result.plot()
        figure = self._figures[id(result)]
        if code and figure.chart and any(result is test for test in self._found.tvla):
            marks = marks_for(self._behind, code["rows"], len(figure.chart.span))
            figure.chart = replace(figure.chart, marks=marks)
        return Markup(figure.html(int(room.points * (1 if result is self._main else _MINOR_CHART))))

    def render(self, room: _Room) -> str:
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            finalize=_text,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {
            "figure": _figure,
            "name": lambda file: PurePath(file).name,
            "packed": lambda rows: Markup(zoomable.packed(rows.encode())),
        }
        found, code = self._found, self._code(room)
        setup = {"report": {"date": found.setup["date"]}, **found.setup}
        script = f"{zoomable.scripts()}\nmasklabCharts();"
        return environment.get_template("report.html.j2").render(
            found=found,
            facts={
                name: [*_facts(part)][:_MOST_FACTS]
                for name, part in setup.items()
                if isinstance(part, Mapping)
            },
            traces=Markup(self._traces.html(int(2 * room.points * _MINOR_CHART))),
            plot=lambda result: self._plot(result, room, code),
            cell_table=cell_table,
            code=code,
            listed={row.instruction.address for row in code["rows"]} if code else set(),
            shown=SHOWN_FINDINGS,
            room=room,
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )


def render(found: Assessment) -> str:
    for page in map(_Report(found).render, _ROOMS):
        if len(page.encode()) < MAX_PAGE_BYTES:
            break
    return page


def write_report(assessment: Assessment, out: str | os.PathLike[str]) -> tuple[Path, Path]:
    """Write an assessment as one HTML page that loads nothing, with the same as JSON beside it.

    Args:
        assessment: What `assess` returned.
        out: The page's name, which ends in `.html`.

    Returns:
        The paths of the page and of the JSON file.

    Raises:
        MasklabError: If the name has another suffix, either file exists already, or its folder does not.
    """
    if not isinstance(assessment, Assessment):
        raise MasklabError("`assessment=` must be what workflows.assess returns, and it comes before `out=`")
    with activity("Writing the report"):
        contents = render(assessment), json.dumps(assessment.to_dict(), indent=2, allow_nan=False) + "\n"
    paths = check_report(out)
    for path, content in zip(paths, contents, strict=True):
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(content)
    return paths
