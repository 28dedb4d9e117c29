"""The commands that test traces for leakage, fresh from a bench or stored: tvla and snr."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import check_plot, count_of, is_target, open_bench, open_stored, preprocessing, record
from ..terminal import exit_status, print_json, progress_bar, say

if TYPE_CHECKING:
    from ...analysis import Finding, Intermediate, TvlaResult
    from ...core import TraceSource

TVLA_TRACES = 10_000
_SHOWN_FINDINGS, _SHOWN_EFFECTS = 8, 2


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
    from ...analysis.results import remarks
    from ...core.verdict import Verdict

    say(result.summary)
    if result.findings:
        say("")
        print_findings(result.findings[:_SHOWN_FINDINGS])
        if result.findings[_SHOWN_FINDINGS:]:
            say(f"... and {len(result.findings) - _SHOWN_FINDINGS:,} more, which --json lists.")
        say("")
    score = "Max |t|" if result.test in ("t", "bivariate") else "Largest normal score"
    say(
        f"{score} {result.max_t:,.2f} at sample {result.max_sample}, over {result.samples:,} samples. "
        f"Threshold {result.threshold:.2f} in each half."
    )
    say(*(f"Order {v.order}: {Verdict(v.leak).of_test}, max |t| {v.max_t:,.2f}." for v in result.orders[:-1]))
    if result.traces_to_detection and len(result.history) > 1:
        say(f"The leak shows at every checkpoint from {result.traces_to_detection:,} traces on.")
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
    say(*remarks(result))


def _intermediate(values: options.Values, stored: bool, default: str | None = None) -> Intermediate | None:
    from ...analysis import Intermediate

    if (name := values["intermediate"] or default) is None:
        options.refuse(values, options.PARTS, "it picks a part of an --intermediate")
        return None
    parts = options.given(values, (*options.PARTS, options.CIPHER, *[options.KEY] * stored))
    if "value" in parts:
        if not (digits := re.fullmatch(r"(?:0x)?([0-9a-f]{1,2})", parts["value"].strip().lower())):
            raise click.UsageError(f"--value must be one or two hex digits, not {parts['value']!r}")
        parts["value"] = int(digits[1], 16)
    return Intermediate(name, **parts)


def _sources(
    subject: Sequence[str], values: options.Values, specific: bool, stack: ExitStack
) -> list[TraceSource]:
    from ... import capture

    if not is_target(subject, values):
        return [open_stored(subject[0], values, takes_key=specific)]
    count, bench = count_of(values, TVLA_TRACES), open_bench(subject, values)
    stack.enter_context(bench)
    if specific:
        return [record(bench, values, count)]
    reads_again = values["align"] or values["decimate"] or values["scheduler"]
    if values["on"] == "usb" and reads_again:  # a board's rows come only once
        return [record(bench, values, count, plan=values["plan"] or "fixed-vs-random")]
    return list(
        capture.campaign(bench, n=count, fixed=values["fixed"], **options.given(values, options.PLAN))
    )


def _report(result: TvlaResult, values: options.Values, *more: str) -> int:
    if values["plot"]:
        result.plot(values["plot"])
    if values["as_json"]:
        print_json(result.to_dict())
    else:
        _print_tvla(result)
        say(*more)
    return exit_status(result.leak)


@options.add(options.SUMMED, options.INTERMEDIATE, *options.PARTS, options.ENGINE, *options.ANALYSIS)
@click.command()
@options.subject
@click.option("--order", type=int, metavar="K", help="1 (default) to 4. Lower orders are reported too.")
@click.option("--bivariate", is_flag=True, help="Test every pair of samples, at second order.")
@click.option("--chi-squared", is_flag=True, help="Compare whole distributions.")
def tvla(subject: tuple[str, ...], **values: Any) -> int:
    """Test TARGET or stored TRACES for leakage.

    TARGET is a cipher, a .py circuit, your own .c and .S files, or a SimpleSerial .elf. It is simulated
    effect by effect, with three fixed inputs of -n traces each (default 10k), or with --on usb it is
    measured, with one. TRACES is a trace set or any file that `masklab convert` reads.

    With --intermediate, the inputs are random and each bit of that value makes the two classes.
    """
    from ... import analysis

    check_plot(values)
    intermediate = _intermediate(values, not is_target(subject, values))
    settings = {name: values[name] for name in ("order", "bivariate", "chi_squared", "summed")}
    settings |= options.given(values, (options.ENGINE, options.SCHEDULER, options.JOBS))
    with ExitStack() as stack:
        sources = [
            preprocessing(values).apply(s) for s in _sources(subject, values, intermediate is not None, stack)
        ]
        progress = stack.enter_context(progress_bar("Testing", logged=values["on"] == "usb"))
        result = analysis.tvla(
            sources,
            intermediate=intermediate,
            samples=preprocessing(values).samples_left,
            progress=progress,
            **settings,
        )
    if values["noise"] is not None and not result.summed:
        result = replace(result, notes=(*result.notes, "--noise had no effect: only --summed adds noise."))
    return _report(result, values)


@options.add(options.INTERMEDIATE, *options.PARTS, *options.ANALYSIS)
@click.command()
@options.subject
def snr(subject: tuple[str, ...], **values: Any) -> int:
    """Measure the signal-to-noise ratio of a value in the cipher.

    The value is --intermediate, by default sbox_output, in --round, by default the first. TARGET gives -n
    traces (default 10k) of random inputs. Stored TRACES need their keys, or --key.
    """
    from ... import analysis

    check_plot(values)
    intermediate = _intermediate(values, not is_target(subject, values), "sbox_output")
    assert intermediate
    settings = options.given(values, (options.SCHEDULER, options.JOBS))
    with ExitStack() as stack:
        source = preprocessing(values).apply(_sources(subject, values, True, stack)[0])
        progress = stack.enter_context(progress_bar("Testing"))
        result = analysis.snr(
            source,
            intermediate=intermediate,
            samples=preprocessing(values).samples_left,
            progress=progress,
            **settings,
        )
    peak = max(result.peaks, key=lambda peak: peak["snr"])
    return _report(
        result,
        values,
        f"Largest SNR {peak['snr']:.3g}, for {peak['label']}, at sample {peak['sample']}. "
        f"With no leak it is about {result.floor:.2g}.",
    )
