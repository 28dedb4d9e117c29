"""`masklab dudect`: is this constant time?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..argument_names import with_options
from ..open_target import check_plot
from ..progress import progress_bar
from ..terminal import (
    exit_status,
    list_buffers,
    list_call_sites,
    print_json,
    print_known,
    print_omitted,
    print_table,
    say,
    source_lines,
)

if TYPE_CHECKING:
    from ...dudect import DudectResult, MatrixResult, TimingFinding
    from ...dudect.runs import ExactRun, TimedRun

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
    options.ARG,
    options.WINDOW,
    options.DECRYPT,
    *options.LENGTHS,
    options.BASELINE,
    options.SEED,
)
_FIRMWARE_ONLY = [
    option
    for option in options.BUILD
    if option.name in ("protocol", "command", "key_command", "mask_command", "baud")
]


def _print_findings(findings: Sequence[TimingFinding]) -> None:
    """The first of each kind at each source line."""
    firsts: dict[tuple[str, str | int], TimingFinding] = {}
    for index, finding in enumerate(findings):
        firsts.setdefault((finding.kind, finding.place or index), finding)
    shown = list(firsts.values())[:_SHOWN_FINDINGS]
    for finding in shown:
        say("", "  ".join(filter(None, (finding.kind, finding.place, finding.instruction))))
        say(*(f"  {line}" for cause in finding.causes[:1] for line in source_lines(cause.instruction)))
        say(f"  In {finding.operation}, {finding.description}.")
        if finding.call_sites:
            say(f"  It is {list_call_sites(finding.call_sites)}.")
        for observed, buffers in zip(finding.observed, finding.inputs, strict=True):
            say(f"  {observed:>10} with {list_buffers(buffers)}")
    if len(findings) > len(shown):
        say("")
        print_omitted(len(findings) - len(shown))


def _exact_row(run: ExactRun) -> tuple[str, str, str]:
    span = "too many"
    if run.lengths:
        span = " to ".join(f"{length:,}" for length in sorted({min(run.lengths), max(run.lengths)}))
    return run.operation, span, str(run.paths)


def _timed_row(run: TimedRun) -> tuple[str, ...]:
    return (
        run.plan,
        f"{run.measurements:,}",
        run.test,
        f"{run.test_measurements:,}",
        f"{run.max_t:,.1f}",
        f"{run.tau:.2g}",
        f"{run.needed:,}" if run.needed else "never",
    )


def _print_result(result: DudectResult) -> None:
    from ...dudect.runs import ExactRun, TimedRun

    say(result.summary)
    _print_findings(result.findings)
    print_known(result.known)
    say("")
    if result.on == "sim":
        exact = [_exact_row(run) for run in result.runs if isinstance(run, ExactRun)]
        print_table(("Operation", result.unit.capitalize(), "Paths"), exact, right=(1, 2))
    else:
        headings = ("Plan", "Measurements", "Deciding test", "Its count", "|t|", "tau", "For t = 5")
        timed = [_timed_row(run) for run in result.runs if isinstance(run, TimedRun)]
        print_table(headings, timed, right=(1, 3, 4, 5, 6))
    say("", *result.notes, f"Seed {result.seed}.")


def _print_matrix(result: MatrixResult) -> None:
    say(result.summary, "")
    levels = list(dict.fromkeys(build.level for build in result.builds))
    compilers = dict.fromkeys(build.compiler for build in result.builds)
    rows = [
        [name, *(build.outcome for build in result.builds if build.compiler == name)] for name in compilers
    ]
    print_table(("Compiler", *levels), rows)
    for build in result.builds:  # the first that explains a verdict which is no pass
        if result.leak is not False and build.result and build.leak is result.leak:
            say("", f"With {build.compiler} {build.level}: {build.result.summary}")
            _print_findings(build.result.findings)
            break
    say(*map(with_options, result.notes))


@options.add(_ON, _MATRIX, *_CHECK, *options.BUILD, options.SCOPE, options.PLOT, options.JSON)
@click.command()
@options.target
def dudect(target: tuple[str, ...], **values: Any) -> int:
    """Is TARGET constant time?

    The simulator answers exactly: it names each branch, address and instruction whose time a secret decides.
    --on host and --on usb measure instead, by the method of Reparaz, Balasch and Verbauwhede's dudect.
    --platform aarch64 is emulated, or timed with --on host on an Arm computer.
    On the host, TARGET may also be a dudect harness with its own main.
    """
    from ...dudect import api

    on = values["on"] or "sim"
    if on != "usb":
        options.refuse(values, [options.SCOPE], "it is for --on usb")
    if on == "host":
        options.refuse(values, _FIRMWARE_ONLY, "it describes firmware, and this runs on the host")
    if values["matrix"]:
        options.refuse(values, [options.PLOT], "it shows one build; drop --matrix")
    check_plot(values)
    building = options.given(values, (*options.BUILD, options.SCOPE))
    checking = options.given(values, _CHECK)

    if values["matrix"]:
        with progress_bar("Checking") as progress:
            matrix = api.matrix(target, on=on, progress=progress, **building, **checking)
        if values["as_json"]:
            print_json(matrix.to_dict())
        else:
            _print_matrix(matrix)
        return exit_status(matrix.leak)

    with api.open_bench(target, on, **building) as bench, progress_bar("Checking") as progress:
        result = api.check(bench, progress=progress, **checking)
    if values["plot"]:
        result.plot(values["plot"])
    if values["as_json"]:
        print_json(result.to_dict())
    else:
        _print_result(result)
    return exit_status(result.leak)
