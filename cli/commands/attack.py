"""The commands that recover a key, from traces fresh from a bench or stored: cpa and template."""

from __future__ import annotations

import re
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import check_plot, count_of, is_target, open_bench, open_stored, preprocessing, record
from ..progress import progress_bar
from ..terminal import exit_status, print_json, print_omitted, print_table, say

if TYPE_CHECKING:
    from ...analysis import CpaResult
    from ...core import TraceSource

#: How many traces a target gives by default.
CPA_TRACES = 2_000
SECOND_ORDER_TRACES = 100_000
TEMPLATE_TRACES = 500
PROFILING_TRACES = 20_000
_NEAR_MISSES = click.Option(
    ["--near-misses"], metavar="N", help="Keys to try on the known pair. Default: 16,384."
)
_RANK = click.Option(["--rank"], is_flag=True, help="Also rank the true key against the trace count.")
_REPEATS = click.Option(
    ["--repeats"], type=int, metavar="N", help="Average --rank over N independent attacks."
)
_CELL = click.Option(["--cell"], metavar="N[,N|-N]", multiple=True, help="Attack only these S-boxes, from 0.")
#: They are to the traces of --profile what --inputs and its like are to those attacked.
_OF_PROFILE = (
    *(
        click.Option([f"--profile-{column}"], metavar="FILE", help=f"The {column} of the profiling traces.")
        for column in ("inputs", "outputs", "keys")
    ),
    click.Option(["--profile-key"], metavar="HEX", help="The one key of all profiling traces."),
)
#: A table of more cells than this is left to --json.
_SHOWN_CELLS = 64
_SHARED = (_CELL, options.ROUND, _NEAR_MISSES, _RANK, _REPEATS, *options.ANALYSIS)


def _hypothesis(text: str | None) -> Any:
    """A name, or the function that FILE.py[:NAME] holds."""
    if not (match := re.fullmatch(r"(.+\.py)(?::(\w+))?", (text or "").strip())):
        return text
    path, name = Path(match[1]).expanduser(), match[2] or "selection"
    if not path.is_file():
        raise click.UsageError(f"{path} does not exist")
    try:
        function = runpy.run_path(str(path)).get(name)
    except (Exception, SystemExit) as error:
        raise click.UsageError(f"{path} failed with {type(error).__name__}: {error}") from error
    if not callable(function):
        raise click.UsageError(f"{path} defines no function {name}(known, guess)")
    return function


def _run(
    attack: Callable[..., CpaResult], source: TraceSource, values: options.Values, **settings: Any
) -> int:
    """Make the attack, and any ranking of the true key, and print the results. Returns the status."""
    from ... import analysis
    from ...analysis.guesses import cell_table
    from ...analysis.results import remarks

    settings = {name: value for name, value in settings.items() if value is not None}
    settings |= options.given(values, (_CELL, options.CIPHER, options.ROUND, options.SCHEDULER, options.JOBS))
    settings["samples"] = preprocessing(values).samples_left
    ranks = None
    if values["rank"]:
        with progress_bar("Ranking") as progress:
            ranks = analysis.disclosure(
                source, progress=progress, **options.given(values, (options.KEY, _REPEATS)), **settings
            )
    with progress_bar("Attacking") as progress:
        result = attack(
            source, progress=progress, **options.given(values, (_NEAR_MISSES, options.KEY)), **settings
        )
    if values["plot"]:
        (ranks or result).plot(values["plot"])
    if values["as_json"]:
        print_json(
            {**result.to_dict(), "seed": source.meta.get("seed"), "disclosure": ranks and ranks.to_dict()}
        )
    else:
        say(result.summary)
        if result.round_key:
            say(f"The last round's key is {'' if result.recovered else 'then '}{result.round_key}.")
        headings, *rows = cell_table(result.cells)
        say("")
        print_table(headings, rows[:_SHOWN_CELLS], right=range(len(headings) - 1))
        print_omitted(len(rows) - _SHOWN_CELLS)
        say("")
        if ranks:
            say(ranks.summary)
        say(*dict.fromkeys([*remarks(result), *(ranks.notes if ranks else ())]))
        if result.model:
            seed = source.meta.get("seed")
            say(f"Model {result.model}{'' if seed is None else f', seed {seed}'}.")
    return exit_status(False if result.recovered else None)  # without a key, nothing is settled


def _check(values: options.Values) -> None:
    """Refuse bad options before the work starts."""
    check_plot(values)
    if not values["rank"]:
        options.refuse(values, [_REPEATS], "it goes with --rank")


@options.add(options.BIT, options.ENGINE, *_SHARED)
@click.command()
@options.subject
@click.option(
    "--hypothesis",
    metavar="H",
    help="weight, distance, bit, bits, sliced or FILE.py[:NAME]. Default: tries some.",
)
@click.option("--order", type=int, metavar="K", help="1 (default), or 2 for masked code.")
@click.option(
    "--distance", type=int, metavar="N", help="At order 2, how far apart paired samples lie. Default: 32."
)
def cpa(subject: tuple[str, ...], hypothesis: str | None, **values: Any) -> int:
    """Recover the key of TARGET or stored TRACES by correlation.

    TARGET is a cipher, or with --cipher your own .c and .S files or a SimpleSerial .elf. It gives -n traces
    (default 2k, or 100k at order 2) under --key or a random key. TRACES is a trace set or any file that
    `masklab convert` reads.
    """
    from ... import analysis

    _check(values)
    settings = {name: values[name] for name in ("order", "distance", "bit", "engine")}
    settings["hypothesis"] = _hypothesis(hypothesis)
    if is_target(subject, values):
        count = count_of(values, SECOND_ORDER_TRACES if values["order"] == 2 else CPA_TRACES)
        with open_bench(subject, values) as bench:
            source = record(bench, values, count)
    else:
        source = open_stored(subject, values, takes_key=True)
    return _run(analysis.cpa, preprocessing(values).apply(source), values, **settings)


@options.add(*_OF_PROFILE, *_SHARED)
@click.command()
@options.subject
@click.option(
    "--profile", metavar="TRACES|N", help="Traces with known keys, or how many TARGET gives. Default: 20k."
)
@click.option(
    "--points", type=int, metavar="N", help="The samples in each S-box's template. Default: up to 32."
)
@click.option(
    "--fit",
    metavar="classes|bits|weight",
    help="A mean for each class, or a regression. Default: by the count.",
)
def template(subject: tuple[str, ...], profile: str | None, points: int | None, **values: Any) -> int:
    """Recover the key of TARGET or stored TRACES with templates.

    The templates are learnt from --profile. TARGET is profiled under random keys, and then gives -n traces
    (default 500) under --key or a random key.
    """
    from ... import analysis, core
    from ...core.parsing import parse_count

    _check(values)
    profiling = None
    wanted = PROFILING_TRACES
    if profile is not None and profile.strip()[:1].isdigit() and not Path(profile).exists():
        wanted = parse_count(profile, "--profile")
    elif profile is not None:
        data = {
            name.removeprefix("profile_"): value for name, value in options.given(values, _OF_PROFILE).items()
        }
        profiling = core.open_traces(
            profile, **data, **options.given(values, (*options.LAYOUT, options.DECRYPT))
        )
    if profiling is None:
        options.refuse(values, _OF_PROFILE, "it goes with --profile TRACES")
    if is_target(subject, values):
        with open_bench(subject, values) as bench:
            source = record(bench, values, count_of(values, TEMPLATE_TRACES))
            if profiling is None:  # only the random class is used, so it takes twice the traces
                seed = None if values["seed"] is None else values["seed"] ^ 1  # for other inputs and noise
                profiling = record(
                    bench, values, 2 * wanted, plan="fixed-vs-random-key", key=None, fixed=None, seed=seed
                )
    else:
        source = open_stored(subject, values, takes_key=True)
    if profiling is None:
        raise click.UsageError("stored traces need --profile TRACES: others like them, whose keys are known")
    steps = preprocessing(values)
    source = steps.apply(source, like=profiling)
    return _run(
        analysis.template, source, values, profile=steps.apply(profiling), points=points, fit=values["fit"]
    )
