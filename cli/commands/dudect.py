"""`masklab dudect`: is this constant time?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import check_plot
from ..terminal import exit_status, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from ...dudect import DudectResult, MatrixResult, TimingFinding

_SHOWN_FINDINGS = 5
_ON = click.Option(
    ["--on"],
    type=click.Choice(["sim", "host", "usb"], case_sensitive=False),
    help="Where it runs. Default: sim.",
)
_MATRIX = click.Option(["--matrix"], is_flag=True, help="Both compilers at -O0, -O1, -O2, -O3 and -Os.")
_CHECK = (
    click.Option(
        ["-n", "n"], metavar="N", help="Measurements for each plan, such as 1M. Default on a board: 1k."
    ),
    click.Option(
        ["--seconds"], type=float, metavar="S", help="The time for all plans. Default on the host: 6."
    ),
    click.Option(
        ["--plan"], metavar="NAME", help="fixed-vs-random, fixed-vs-random-key or wrong-tag. Default: all."
    ),
    click.Option(["--fixed"], metavar="HEX", help="The fixed class's value, or your code's right tag."),
    options.KEY,
    options.WINDOW,
    options.DECRYPT,
    *options.LENGTHS,
    options.SEED,
)
_FIRMWARE_ONLY = [o for o in options.BUILD if o.name in ("protocol", "command", "key_command", "baud")]


def _print_findings(findings: Sequence[TimingFinding]) -> None:
    """The first at each source line."""
    lines = {(f.kind, f.place or index): f for index, f in reversed(list(enumerate(findings)))}
    shown = [f for f in findings if any(f is first for first in lines.values())][:_SHOWN_FINDINGS]
    for f in shown:
        say(
            "",
            "  ".join(filter(None, (f.kind, f.place, f.instruction))),
            f"  In {f.operation}, {f.description}.",
        )
        for observed, data in zip(f.observed, f.inputs, strict=True):
            say(
                f"  {observed:>10} with " + ", ".join(f"{name} {text}" for name, text in data.items() if text)
            )
    if len(findings) > len(shown):
        say("", f"... and {len(findings) - len(shown):,} more, which --json lists.")


def _print_result(result: DudectResult) -> None:
    say(result.summary)
    _print_findings(result.findings)
    say("")
    runs = [run.to_dict() for run in result.runs]
    if result.on == "sim":
        from ...dudect.runs import ExactRun

        spans = [
            " to ".join(f"{n:,}" for n in sorted({min(run.lengths), max(run.lengths)}))
            if run.lengths
            else "too many"
            for run in result.runs
            if isinstance(run, ExactRun)
        ]
        rows = [(run["operation"], span, str(run["paths"])) for run, span in zip(runs, spans, strict=True)]
        print_table(("Operation", result.unit.capitalize(), "Paths"), rows, right=(1, 2))
    else:
        headings = ("Plan", "Measurements", "Deciding test", "Its count", "|t|", "tau", "For t = 5")
        cells = ("{plan}", "{measurements:,}", "{test}", "{test_measurements:,}", "{max_t:,.1f}", "{tau:.2g}")
        table = [
            [*(cell.format(**run) for cell in cells), f"{run['needed']:,}" if run["needed"] else "never"]
            for run in runs
        ]
        print_table(headings, table, right=(1, 3, 4, 5, 6))
    say("", *result.notes, f"Seed {result.seed}.")


def _print_matrix(result: MatrixResult) -> None:
    say(result.summary, "")
    levels = list(dict.fromkeys(build.level for build in result.builds))
    compilers = dict.fromkeys(build.compiler for build in result.builds)
    rows = [
        [name, *(build.outcome for build in result.builds if build.compiler == name)] for name in compilers
    ]
    print_table(("Compiler", *levels), rows)
    failing = [build for build in result.builds if build.result and build.leak is result.leak is not False]
    if failing and failing[0].result:
        say("", f"With {failing[0].compiler} {failing[0].level}: {failing[0].result.summary}")
        _print_findings(failing[0].result.findings)
    say(*result.notes)


@options.add(_ON, _MATRIX, *_CHECK, *options.BUILD, options.SCOPE, options.PLOT, options.JSON)
@click.command()
@click.argument("target", nargs=-1, required=True)
def dudect(target: tuple[str, ...], **values: Any) -> int:
    """Is TARGET constant time?

    The simulator answers exactly: it names each branch, address and instruction whose time a secret decides.
    --on host and --on usb measure instead, by the method of Reparaz, Balasch and Verbauwhede's dudect.
    --platform aarch64 is emulated, or timed with --on host on an Arm computer.
    On the host, TARGET may also be a dudect harness with its own main.
    """
    from ...dudect import api

    on, result = values["on"] or "sim", None
    options.refuse(values, [options.SCOPE] * (on != "usb"), "it is for --on usb")
    options.refuse(
        values, _FIRMWARE_ONLY * (on == "host"), "it describes firmware, and this runs on the host"
    )
    options.refuse(values, [options.PLOT] * values["matrix"], "it shows one build; drop --matrix")
    check_plot(values)
    building, checking = options.given(values, (*options.BUILD, options.SCOPE)), options.given(values, _CHECK)
    with progress_bar("Checking") as progress:
        if values["matrix"]:
            table = api.matrix(target, on=on, progress=progress, **building, **checking)
        else:
            with api.open_bench(target, on, **building) as bench:
                result = api.check(bench, progress=progress, **checking)
    if result and values["plot"]:
        result.plot(values["plot"])
    if values["as_json"]:
        print_json((result or table).to_dict())
    elif result:
        _print_result(result)
    else:
        _print_matrix(table)
    return exit_status((result or table).leak)
