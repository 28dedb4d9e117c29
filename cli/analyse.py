"""The commands that judge traces, fresh from a bench or stored: tvla and cpa."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

from . import options
from .subjects import check_plot, is_target, open_bench, open_stored
from .terminal import CHECK_STATUS, DONE, INCONCLUSIVE, print_json, progress_bar, say

if TYPE_CHECKING:
    from ..analysis import Finding, TvlaResult

TVLA_TRACES, CPA_TRACES = 10_000, 2_000
_SHOWN_FINDINGS, _SHOWN_EFFECTS = 8, 2
_subject = click.argument("subject", nargs=-1, required=True, metavar="TARGET|TRACES")
_shared = options.add(
    options.COUNT,
    options.SAMPLES,
    *options.PLAN,
    options.FIXED,
    *options.BUILD,
    options.ON,
    *options.USB,
    *options.LEAKAGE,
    *options.FILES,
    options.JOBS,
    options.PLOT,
    options.JSON,
)


def _count(values: options.Values, default: int) -> int:
    from ..core.values import parse_count

    return default if values["n"] is None else parse_count(values["n"])


def print_findings(findings: Sequence[Finding]) -> None:
    """Each instruction, then its strongest effects, a line each."""
    for f in findings:
        size, effects = f"t = {f.t:,.1f}".rjust(14), f.description.split("; ")
        if f.address is None:
            say(f"{size}  {f.description}")
            continue
        place = f"{PurePath(f.file).name}:{f.line}" if f.file else f"{f.address:#010x}"
        shown = effects[:_SHOWN_EFFECTS]
        if others := f.effects[_SHOWN_EFFECTS:]:
            shown.append(f"also {', '.join(others)}")
        say(f"{size}  {place}  {f.instruction}", *(" " * 18 + line for line in shown))


def _print_tvla(result: TvlaResult) -> None:
    say(result.summary)
    if result.findings:
        say("")
        print_findings(result.findings[:_SHOWN_FINDINGS])
        if result.findings[_SHOWN_FINDINGS:]:
            say(f"... and {len(result.findings) - _SHOWN_FINDINGS:,} more, which --json lists.")
        say("")
    say(
        f"Max |t| {result.max_t:,.2f} at sample {result.max_sample}, over {result.samples:,} samples. "
        f"Threshold {result.threshold:.2f} in each half."
    )
    if result.runs[0].plan:
        how = "effect by effect, without noise"
        if result.summed:
            how = "on the noisy sum" if result.model else "as measured"
        plans = " and ".join(dict.fromkeys(str(run.plan) for run in result.runs))
        say(
            f"{len(result.runs)} run{'s' * (len(result.runs) > 1)} of {plans}, tested {how}. "
            f"Seed {result.runs[0].seed}."
        )
    if result.control:
        say("The control fired: with the masks off, the same window leaks.")
    say(*result.notes)


@_shared
@click.command()
@_subject
@click.option("--order", type=int, default=1, metavar="K", help="1 (default), 2 or 3.")
@click.option("--summed", is_flag=True, help="Test only the noisy sum of the effects, as a scope sees it.")
def tvla(subject: tuple[str, ...], order: int, summed: bool, **values: Any) -> int:
    """Test TARGET or stored TRACES for leakage.

    TARGET is a cipher, a .py circuit, your own .c and .S files, or a SimpleSerial .elf. It is simulated
    effect by effect, with three fixed inputs of -n traces each (default 10k), or with --on usb it is
    measured, with one. TRACES is a trace set, a .cwp project or a .npy file.
    """
    from .. import analysis, capture

    check_plot(values)
    with ExitStack() as stack:
        if is_target(subject, values):
            count, bench = _count(values, TVLA_TRACES), stack.enter_context(open_bench(subject, values))
            plan = options.given(values, options.PLAN)
            sources = capture.campaign(bench, n=count, fixed=values["fixed"], **plan)
        else:
            sources = [open_stored(subject[0], values)]
        progress = stack.enter_context(progress_bar("Testing", logged=values["on"] == "usb"))
        settings = options.given(values, (options.SAMPLES, options.JOBS))
        result = analysis.tvla(sources, order=order, summed=summed, progress=progress, **settings)
    if values["noise"] is not None and not summed:
        result = replace(result, notes=(*result.notes, "--noise had no effect: only --summed adds noise."))
    if values["plot"]:
        result.plot(values["plot"])
    if values["as_json"]:
        print_json(result.to_dict())
    else:
        _print_tvla(result)
    return CHECK_STATUS[result.leak]


@_shared
@click.command()
@_subject
def cpa(subject: tuple[str, ...], **values: Any) -> int:
    """Recover the key of TARGET or stored TRACES.

    TARGET is a cipher, or with --cipher your own .c and .S files or a SimpleSerial .elf. It gives -n
    traces (default 2k) under --key or a random key. TRACES is a trace set, a .cwp project or a .npy file.
    """
    from .. import analysis, capture

    check_plot(values)
    if is_target(subject, values):
        count, settings = _count(values, CPA_TRACES), options.given(values, options.PLAN)
        fixed = options.one_fixed(values)
        with open_bench(subject, values) as bench, progress_bar("Capturing", logged=True) as progress:
            source = capture.record(bench, n=count, fixed=fixed, progress=progress, **settings)
    else:
        source = open_stored(subject[0], values)
    with progress_bar("Attacking") as progress:
        result = analysis.cpa(
            source,
            progress=progress,
            **options.given(values, (options.CIPHER, options.SAMPLES, options.JOBS)),
        )
    if values["plot"]:
        result.plot(values["plot"])
    if values["as_json"]:
        print_json({**result.to_dict(), "seed": source.meta.get("seed")})
    else:
        say(result.summary, *result.notes)
        if result.model:
            say(f"Model {result.model}, seed {source.meta.get('seed')}.")
    return DONE if result.recovered else INCONCLUSIVE
