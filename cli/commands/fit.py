"""`masklab fit`: a leakage model of a chip, from stored traces or from a board."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import open_firmware, open_stored, preprocessing
from ..progress import progress_bar
from ..terminal import print_json, print_table, say

if TYPE_CHECKING:
    from ...capture import FitResult

_ON_A_BOARD = (options.PLATFORM, options.COMPILER, *options.USB, options.COUNT, options.SEED)
_OF_STORED = (options.FIRMWARE, options.KEY, options.SAMPLES_PER_CYCLE, *options.FILES, *options.ALIGNING)
_DESCRIBING = [option for option in options.OF_FIRMWARE if option not in _ON_A_BOARD]


def _weight_rows(result: FitResult) -> list[tuple[str, str, str]]:
    response = result.model.response
    assert response
    rows = []
    for name, weight in result.weights.items():
        if name in result.intervals:
            lag = max(response.taps[name], key=response.taps[name].__getitem__) / response.samples_per_cycle
            rows.append(
                (name, "{:.3g} ({:.3g} to {:.3g})".format(weight, *result.intervals[name]), f"{lag:+g}")
            )
        else:
            bound = result.bounds.get(name)
            rows.append(
                (name, "not told apart by this code" if bound is None else f"not seen: under {bound:.2g}", "")
            )
    return rows


def _print_fit(result: FitResult, out: str) -> None:
    model = result.model
    allowed = "" if result.ceiling is None else f", where the noise would allow {result.ceiling:.0%}"
    say(
        f"Fitted to {result.traces:,} traces. On the quarter that was held out, the model explains "
        f"{result.r2:.0%} of the variance between traces{allowed}.",
        f"With each trace given another's inputs, R² is {result.control:.2f}.",
        "",
    )
    print_table(("Effect", "ADC codes a bit", "Lag in cycles"), _weight_rows(result))
    settled = "" if result.are_rules_settled else ", though these traces fit others as well"
    say("", f"Noise: {model.noise:.3g} codes. Operand rules: {model.rules}{settled}.")
    for meeting in result.missing:
        say("The chip also shows {description}, which `pipeline` lacks. It adds {r2:.1%}.".format(**meeting))
    say(f"Wrote {out}. Every effect stays in force for proofs. Use it with --model {out}.")


@options.add(options.ON, *_ON_A_BOARD, *_OF_STORED, *_DESCRIBING, options.JSON)
@click.command()
@click.argument("traces", required=False)
@click.option("--out", required=True, metavar="FILE.json", help="A new file for the model.")
def fit(traces: str | None, out: str, **values: Any) -> None:
    """Fit a leakage model to stored TRACES of --firmware, or with --on usb to the board.

    With --on usb it replaces the target's firmware by kernels of its own, and captures -n traces
    (default 4k).
    """
    from ... import capture
    from ...core.output_paths import require_new

    require_new(out, ".json")
    if values["on"] == "usb":
        if traces is not None:
            raise click.UsageError("give TRACES or --on usb, not both")
        options.refuse(values, (*_OF_STORED, *_DESCRIBING), "on a board, fit runs kernels of its own")
        with progress_bar("Capturing", logged=True) as progress:
            result = capture.fit_board(progress=progress, **options.given(values, _ON_A_BOARD))
    else:
        if traces is None or values["firmware"] is None:
            raise click.UsageError("give TRACES and their --firmware, or --on usb")
        source = preprocessing(values).apply(open_stored([traces], values))
        settings = options.given(values, (options.KEY, options.SAMPLES_PER_CYCLE))
        result = capture.fit(source, open_firmware(values), **settings)
    result.save(out)
    if values["as_json"]:
        print_json({"out": out, **result.to_dict()})
    else:
        _print_fit(result, out)
