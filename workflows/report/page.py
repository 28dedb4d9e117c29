"""An assessment as one HTML page and its JSON twin. The page has no script and loads nothing."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import jinja2
from markupsafe import Markup

from ...core.activity import activity
from ...core.errors import MasklabError
from ...core.output_paths import require_new
from ...core.text import printable
from ...core.traces.source import CodeLocation
from ..assessment.result import Assessment
from . import figures
from .listing import SHADES, instructions_behind, make_listing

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


def _code(
    found: Assessment, behind: list[CodeLocation | None], tests: list[figures.Picture]
) -> dict[str, Any]:
    """The listing is coloured by the lowest order that counts and leaks, or else by the first."""
    result = next((result for result in found.tvla[: found.order] if result.leak), found.tvla[0])
    strip = figures.strip(result, behind)
    linked = [link.instruction.address for picture in (strip, *tests) for link in picture.links]
    linked += [
        f.address for one in found.tvla for f in one.findings[:SHOWN_FINDINGS] if f.address is not None
    ]
    rows, omitted = make_listing(behind, result, found.image, linked)
    return {"order": result.order, "strip": strip, "rows": rows, "omitted": omitted, "shades": SHADES}


def render(found: Assessment) -> str:
    longest = max(found.tvla, key=lambda result: result.samples, default=None)
    behind = instructions_behind(found.tested, longest) if found.tested and longest else []
    tests = [figures.of_test(result, behind) for result in found.tvla]
    code = _code(found, behind, tests) if any(behind) else None
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": _figure, "name": lambda file: PurePath(file).name}
    setup = {"report": {"date": found.setup["date"]}, **found.setup}
    return environment.get_template("report.html.j2").render(
        found=found,
        facts={
            name: [*_facts(part)][:_MOST_FACTS] for name, part in setup.items() if isinstance(part, Mapping)
        },
        tests=list(zip(found.tvla, tests, strict=True)),
        plot=lambda result: figures.plain(result.plot(), result.summary),
        code=code,
        listed={row.instruction.address for row in code["rows"]} if code else set(),
        shown=SHOWN_FINDINGS,
    )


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
