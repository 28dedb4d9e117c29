"""The commands that test traces for leakage, fresh from a bench or stored: tvla and snr."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import (
    check_plot,
    count_of,
    is_target,
    locate,
    open_bench,
    open_stored,
    preprocessing,
    record,
)
from ..progress import progress_bar
from ..terminal import (
    exit_status,
    list_call_sites,
    place_of,
    print_json,
    print_known,
    print_omitted,
    say,
    source_lines,
)

if TYPE_CHECKING:
    from ...analysis import Finding, Intermediate, TvlaResult
    from ...core import TraceSource

TVLA_TRACES = 10_000
_SHOWN_FINDINGS = 8
_SHOWN_EFFECTS = 2
_T_WIDTH = 14
_LOCATING = (options.FIRMWARE, options.SAMPLES_PER_CYCLE, options.FIRST_SAMPLE)


def print_findings(findings: Sequence[Finding]) -> None:
    """Each instruction, then its strongest effects, a line each."""
    from ...core.leakage.severity import severity_in_words
    from ...core.text import counted

    for finding in findings:
        size = f"t = {finding.t:,.1f}".rjust(_T_WIDTH)
        if finding.address is None:
            needs = f"; {severity_in_words(None, finding.traces_needed)}" if finding.traces_needed else ""
            say(f"{size}  {finding.description}{needs}")
            say(*([f"{'':{_T_WIDTH + 4}}fix: {finding.fix}"] if finding.fix else ()))
            continue
        say(f"{size}  {place_of(finding.file, finding.line, finding.address)}  {finding.instruction}")
        lines = source_lines(finding.causes[0].instruction) if finding.causes else []
        lines += finding.description.split("; ")[:_SHOWN_EFFECTS]
        if others := finding.effects[_SHOWN_EFFECTS:]:
            lines.append(f"also {', '.join(others)}")
        if finding.uncertainty is not None:
            lines.append(f"placed to within {counted(finding.uncertainty, 'cycle')}")
        if finding.traces_needed:
            lines.append(severity_in_words(finding.bits, finding.traces_needed))
        if finding.call_sites:
            lines.append(list_call_sites(finding.call_sites))
        if finding.fix:
            lines.append(f"fix: {finding.fix}")
        say(*(" " * (_T_WIDTH + 4) + line for line in lines))


def _print_tvla(result: TvlaResult) -> None:
    from ...analysis.results import remarks
    from ...core.text import counted
    from ...core.verdict import Verdict

    say(result.summary)
    if result.findings:
        say("")
        print_findings(result.findings[:_SHOWN_FINDINGS])
        print_omitted(len(result.findings) - _SHOWN_FINDINGS)
    print_known(result.known)
    if result.findings or result.known:
        say("")
    score = "Max |t|" if result.test in ("t", "bivariate") else "Largest normal score"
    say(
        f"{score} {result.max_t:,.2f} at sample {result.max_sample}, over {result.samples:,} samples. "
        f"Threshold {result.threshold:.2f} in each half."
    )
    for lower in result.orders[:-1]:
        say(f"Order {lower.order}: {Verdict(lower.leak).of_test}, max |t| {lower.max_t:,.2f}.")
    if result.traces_to_detection and len(result.history) > 1:
        say(f"The leak shows at every checkpoint from {result.traces_to_detection:,} traces on.")
    if result.runs[0].plan:
        how = "effect by effect, without noise"
        if result.summed:
            how = "on the noisy sum" if result.model else "as measured"
        plans = " and ".join(dict.fromkeys(str(run.plan) for run in result.runs))
        say(f"{counted(len(result.runs), 'run')} of {plans}, tested {how}. Seed {result.runs[0].seed}.")
    if result.control:
        say("The control fired: with the masks off, the same window leaks.")
    say(*remarks(result))


def _intermediate(values: options.Values, stored: bool, default: str | None = None) -> Intermediate | None:
    from ...analysis import Intermediate

    if values["labels"]:
        options.refuse(values, [options.INTERMEDIATE, options.ROUND], "--labels sorts the traces")
        default = "labels"
    if (name := values["intermediate"] or default) is None:
        options.refuse(values, options.PARTS, "it picks a part of an --intermediate")
        return None
    parts = options.given(values, (*options.PARTS, options.CIPHER))
    if stored:  # a target's key goes to its capture
        parts |= options.given(values, [options.KEY])
    if "value" in parts:
        if not (digits := re.fullmatch(r"(?:0x)?([0-9a-f]{1,2})", parts["value"].strip().lower())):
            raise click.UsageError(f"--value must be one or two hex digits, not {parts['value']!r}")
        parts["value"] = int(digits[1], 16)
    return Intermediate(name, **parts)


def _sources(
    subject: Sequence[str], values: options.Values, specific: bool, stack: ExitStack
) -> list[TraceSource]:
    """The traces to test. A `specific` test is one on an intermediate. `stack` closes any bench."""
    from ... import capture

    if not is_target(subject, values):
        return [open_stored([*subject], values, takes_key=specific, takes_classes=not specific)]
    count = count_of(values, TVLA_TRACES)
    bench = open_bench(subject, values)
    stack.enter_context(bench)
    if specific:
        plan = values["plan"] or ("random-secrets" if bench.image.function else "random")
        return [record(bench, values, count, plan=plan)]
    reads_again = preprocessing(values).changes_traces or values["scheduler"]
    if values["on"] == "usb" and reads_again:  # a board's traces come only once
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


@options.add(
    options.SUMMED,
    options.BASELINE,
    options.INTERMEDIATE,
    *options.PARTS,
    options.LABELS,
    options.ENGINE,
    *_LOCATING,
    *options.ANALYSIS,
)
@click.command()
@options.subject
@click.option("--order", type=int, metavar="K", help="1 (default) to 4. Lower orders are reported too.")
@click.option("--bivariate", is_flag=True, help="Test every pair of samples, at second order.")
@click.option("--chi-squared", is_flag=True, help="Compare whole distributions.")
def tvla(subject: tuple[str, ...], **values: Any) -> int:
    """Test TARGET or stored TRACES for leakage.

    TARGET is a cipher, a .py description or circuit, your own files, or a SimpleSerial .elf or .hex. It is
    simulated effect by effect, with three fixed inputs of -n traces each (default 10k), or with --on usb it
    is measured, with one. TRACES is a trace set, any file that `masklab convert` reads, or a folder of
    them. Two are the fixed and the random class. With --firmware, their findings name instructions too.

    With --intermediate, the inputs are random and each bit of that value makes the two classes.
    """
    from ... import analysis
    from ...core.baseline import read_baseline

    check_plot(values)
    read_baseline(values["baseline"])  # a bad file is refused before any capture
    intermediate = _intermediate(values, not is_target(subject, values))
    settings = {name: values[name] for name in ("order", "bivariate", "chi_squared", "summed")}
    settings |= options.given(values, (options.BASELINE, options.ENGINE, options.SCHEDULER, options.JOBS))
    with ExitStack() as stack:
        recorded = _sources(subject, values, intermediate is not None, stack)
        sources = [locate(preprocessing(values).apply(source), values) for source in recorded]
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


@options.add(options.INTERMEDIATE, *options.PARTS, options.LABELS, *_LOCATING, *options.ANALYSIS)
@click.command()
@options.subject
def snr(subject: tuple[str, ...], **values: Any) -> int:
    """Measure the signal-to-noise ratio of a value in the cipher.

    The value is --intermediate, by default sbox_output, in --round, by default the first. TARGET gives -n
    traces (default 10k) of random inputs. Stored TRACES need their keys, or --key. Of a described function,
    the value is an argument, by default its first secret. With --labels it is those, and needs no cipher.
    """
    from ... import analysis
    from ...analysis.detection.intermediates import default_intermediate

    check_plot(values)
    is_stored = not is_target(subject, values)
    _intermediate(values, is_stored, "sbox_output")  # bad parts are refused before any capture
    settings = options.given(values, (options.SCHEDULER, options.JOBS))
    with ExitStack() as stack:
        source = locate(preprocessing(values).apply(_sources(subject, values, True, stack)[0]), values)
        progress = stack.enter_context(progress_bar("Testing"))
        result = analysis.snr(
            source,
            intermediate=_intermediate(values, is_stored, default_intermediate(source)),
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
