"""`masklab assess`: every check on one subject, with one verdict and a page to hand over."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import is_target, open_bench, open_stored
from ..progress import step_progress
from ..terminal import exit_status, print_json, print_table, say

if TYPE_CHECKING:
    from ...workflows.assessment.result import Assessment

_OWN = (
    click.Option(
        ["--order"],
        type=click.IntRange(1, 4),
        metavar="K",
        help="The highest order that counts towards the verdict. Default: 1.",
    ),
    options.SUMMED,
    click.Option(["--control"], metavar="TRACES", help="Traces of a known leak, from the same set-up."),
)
_RECORDED = (*_OWN, *(option for option in options.ANALYSIS if option not in (options.PLOT, options.JSON)))
_FOR_ANY_SUBJECT = (
    *_OWN,
    *options.PREPROCESSING,
    options.SAMPLES,
    options.KEY,
    options.FIXED,
    options.JOBS,
    options.SCHEDULER,
)


def _command(subject: Sequence[str], values: options.Values) -> str:
    """The command line, as a POSIX shell takes it."""
    words = ["masklab", "assess", *(f"./{name}" if name.startswith("-") else name for name in subject)]
    for option in _RECORDED:
        for value in options.given(values, [option]).values():
            if option is options.ARG:
                value = [f"{name}={text}" for name, text in value.items()]
            for one in value if option.multiple else [value]:
                words += [option.opts[0]] if option.is_flag else [option.opts[0], str(one)]
    return shlex.join([*words, "--out", "repeated.html"])


def run_assessment(subject: Sequence[str], **given: Any) -> Assessment:
    """`given` are the command's options. Any that is left out has its default."""
    from ...workflows.assessment.api import assess as run_checks

    values: dict[str, Any] = {str(option.name): () if option.multiple else None for option in _RECORDED}
    values |= given
    shared = options.given(values, _FOR_ANY_SUBJECT)
    with step_progress() as progress:
        if not is_target(subject, values):
            source = open_stored([*subject], values, takes_key=True, takes_classes=True)
            if values["control"] is None:  # these traces have been sorted by it already
                shared.pop("fixed", None)
            found = run_checks(
                source, title=" and ".join(subject), cipher=values["cipher"], progress=progress, **shared
            )
        else:
            with open_bench(subject, values) as bench:
                chosen = shared | options.given(values, (*options.PLAN, options.COUNT))
                found = run_checks(bench, progress=progress, **chosen)
                if not bench.image.external:
                    values["compiler"] = bench.image.compiler
                if not bench.device.is_physical:  # a board's masks stay secret unless the user gives a seed
                    values["seed"] = found.source.meta["seed"]
    found.command = _command(subject, values)
    return found


@options.add(*_RECORDED, options.JSON)
@click.command()
@options.subject
@click.option("--out", required=True, metavar="REPORT.html", help="A new file. REPORT.json goes beside it.")
def assess(subject: tuple[str, ...], out: str, as_json: bool, **values: Any) -> int:
    """Assess TARGET or stored TRACES, and write a report to hand over.

    It checks known answers, runs TVLA with a positive control, verifies masked code, attacks with CPA and
    checks the timing. TARGET gives -n traces (default 10k) for each run. The report is one page that loads
    nothing, and from the simulator it holds the source code.
    """
    from ...workflows.report.page import check_report, write_report

    check_report(out)
    found = run_assessment(subject, **values)
    paths = write_report(found, out)
    if as_json:
        print_json(found.to_dict())
    else:
        say(found.summary, "")
        print_table(("Check", "Outcome", ""), ((c.title, c.outcome, c.summary) for c in found.checks))
        say("", f"Report: {paths[0]}, and as JSON {paths[1]}")
    return exit_status(found.leak)
