"""`masklab assess`: every check on one subject, with one verdict and a page to hand over."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from . import options
from .detect import TVLA_TRACES
from .subjects import count_of, is_target, open_bench, open_stored
from .terminal import CHECK_STATUS, print_json, print_table, say

if TYPE_CHECKING:
    from .report.assessment import Assessment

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


def _command(subject: Sequence[str], values: options.Values) -> str:
    """The command line, as a POSIX shell takes it."""
    words = ["masklab", "assess", *(f"./{name}" if name.startswith("-") else name for name in subject)]
    for option in _RECORDED:
        for value in options.given(values, [option]).values():
            for one in value if option.multiple else [value]:
                words += [option.opts[0]] if option.is_flag else [option.opts[0], str(one)]
    return shlex.join([*words, "--out", "repeated.html"])


def run_assessment(subject: Sequence[str], **given: Any) -> Assessment:
    """`given` are the command's options. Any that is left out has its default."""
    from ..capture.seeds import choose_seed
    from .report.of_target import assess_target
    from .report.of_traces import assess_traces

    values: dict[str, Any] = {
        str(o.name): () if o.multiple else False if o.is_flag else None for o in _RECORDED
    }
    values |= given
    settled = {"order": values["order"] or 1}
    if not is_target(subject, values):
        source = open_stored(subject[0], values, takes_key=True)
        return assess_traces(subject[0], source, values | settled, _command(subject, values))
    count = count_of(values, TVLA_TRACES)
    with open_bench(subject, values) as bench:
        if values["on"] != "usb":  # a board's masks stay secret unless the user gives a seed
            values["seed"] = choose_seed(values["seed"])
        if not bench.image.stock:
            values["compiler"] = bench.image.compiler
        return assess_target(bench, values | settled, count, _command(subject, values))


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
    from .report.page import check_report, write_report

    check_report(out)
    found = run_assessment(subject, **values)
    paths = write_report(found, out)
    if as_json:
        print_json(found.to_dict())
    else:
        say(found.summary, "")
        print_table(("Check", "Outcome", ""), ((c.title, c.outcome, c.summary) for c in found.checks))
        say("", f"Report: {paths[0]}, and as JSON {paths[1]}")
    return CHECK_STATUS[found.leak]
