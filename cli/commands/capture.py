"""`masklab capture`: traces from a bench, stored as a trace set."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import check_plot, open_bench, open_simulator, open_stored
from ..progress import progress_bar
from ..terminal import print_json, printable, say

if TYPE_CHECKING:
    from ...core import TraceSource

#: With --like, the stored traces have settled these.
_SETTLED = (
    *(option for option in options.PLAN if option not in (options.KEY, options.SEED)),
    options.FIXED,
    options.JOBS,
)


@options.add(
    options.COUNT,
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
@click.command()
@options.target
@click.option("--out", required=True, metavar="SET", help="A new or empty folder.")
@click.option("--resume", is_flag=True, help="Continue SET up to -n traces. Repeat the other options.")
@click.option(
    "--like", metavar="TRACES", help="Simulate the inputs of these traces, without noise unless --noise."
)
def capture(target: tuple[str, ...], out: str, resume: bool, like: str | None, **values: Any) -> None:
    """Record -n traces of TARGET into a trace set. The default plan is random.

    With --like it simulates the inputs of stored TRACES, row for row. With a fitted --model the
    samples match too.
    """
    from ...capture import record
    from ...core.formats.traceset_writer import check_folder
    from ...core.parsing import parse_count
    from ...core.traces.metadata import count_traces, notes_of
    from ..live_t import LiveT

    if like is not None:
        if resume or values["on"] == "usb":
            raise click.UsageError(
                "--like makes a whole set in the simulator; leave out --resume and --on usb"
            )
        _capture_like(target, like, out, values)
        return
    if values["n"] is None:
        raise click.UsageError("say how many traces to record with -n")
    count = parse_count(values["n"])
    fixed = options.one_fixed(values)
    folder = check_folder(out, resume)
    check_plot(values)
    settings = options.given(values, (*options.PLAN, options.JOBS))
    live = LiveT()
    measured = values["on"] == "usb"
    if measured or sys.stderr.isatty():
        settings["watch"] = live.watch
    try:
        with (
            open_bench(target, values) as bench,
            progress_bar("Capturing", live.text, logged=True) as progress,
        ):
            traces = record(
                bench, n=count, fixed=fixed, out=out, resume=resume, progress=progress, **settings
            )
    except KeyboardInterrupt:
        if (folder / "meta.json").exists():
            click.echo(printable(f"The traces so far are kept in {out}. Add --resume to go on."), err=True)
        raise
    _plot(traces, values)
    if values["as_json"]:
        print_json({"out": out, "traces": len(traces), "samples": traces.samples, **traces.meta})
    else:
        say(
            f"Stored {count_traces(traces, len(traces))} of {traces.samples:,} samples in {out} (plan "
            f"{traces.meta['plan']}, seed {traces.meta['seed']})."
        )
        if measured:
            say(_describe_bench(traces.meta, live.largest()), *notes_of(traces))


def _plot(traces: TraceSource, values: options.Values) -> None:
    if values["plot"]:
        from ...analysis.plots import charts, common

        common.chart_figure(charts.traces_chart(traces), values["plot"])


def _capture_like(target: tuple[str, ...], like: str, out: str, values: options.Values) -> None:
    from ...capture import replay
    from ...capture.twin.like import explained_variance
    from ...core.formats.traceset_writer import check_folder
    from ...core.traces.metadata import count_traces

    options.refuse(values, _SETTLED, "with --like, the traces settle it")
    check_folder(out, resume=False)
    check_plot(values)
    measured = open_stored([like], {"n": values["n"], **options.given(values, options.FILES)})
    bench = open_simulator(target, {**values, "noise": values["noise"] or 0.0})
    with progress_bar("Simulating") as progress:
        settings = options.given(values, (options.KEY, options.SEED))
        traces = replay(bench, measured, out=out, progress=progress, **settings)
    r2 = explained_variance(measured, traces) if bench.device.model.response else None
    _plot(traces, values)
    if values["as_json"]:
        print_json({"out": out, "traces": len(traces), "samples": traces.samples, "r2": r2, **traces.meta})
        return
    say(
        f"Stored {count_traces(traces, len(traces))} of {traces.samples:,} samples in {out}, "
        f"with the inputs of {like}."
    )
    if r2 is not None and r2 <= 0:
        say(
            "They explain none of the variance between those traces. Check the key, the model and the offset."
        )
    elif r2 is not None:
        say(f"They explain {r2:.0%} of the variance between those traces, over all samples.")


def _describe_bench(meta: Mapping[str, Any], largest_t: float | None) -> str:
    bench, gain = meta["bench"], meta["bench"]["setup"]["gain_db"]
    parts = [f"ChipWhisperer {bench['scope']}", meta["firmware"]["platform"]]
    if gain is not None:
        parts.append(f"gain {gain:g} dB")
    absent = {"retries": "no retries", "clipped": "no clipping"}
    parts += [text for name, text in absent.items() if not any(meta["tally"][name].values())]
    gauge = "" if largest_t is None else f" Max |t| {largest_t:,.1f}; `masklab tvla` gives the verdict."
    return f"{', '.join(parts)}.{gauge}"
