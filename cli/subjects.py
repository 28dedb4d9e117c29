"""From a command's arguments to a bench, or to stored traces."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import options
from .options import Values
from .terminal import progress_bar

if TYPE_CHECKING:
    from ..capture import ChipWhisperer, Simulator
    from ..core import TraceSource
    from ..firmware import Image

_BENCH_ONLY = (
    *(option for option in options.BUILD if option is not options.CIPHER),
    options.ON,
    *options.USB,
    *options.LEAKAGE,
    *options.PLAN,
)


def open_simulator(target: Sequence[str], values: Values) -> Simulator:
    from .. import capture, firmware

    options.refuse(values, options.USB, "it is for --on usb")
    image = firmware.build(target, **options.given(values, options.BUILD))
    return capture.Simulator(image, **options.given(values, options.LEAKAGE))


def open_bench(target: Sequence[str], values: Values) -> Simulator | ChipWhisperer:
    from .. import capture
    from ..firmware.builder import image_or_recipe

    options.refuse(values, options.FILES, "it adds to stored traces, and this is a target to run")
    if values["on"] != "usb":
        return open_simulator(target, values)
    options.refuse(values, options.LEAKAGE, "it is for the simulator")
    image = image_or_recipe(target, options.given(values, options.BUILD))
    return capture.ChipWhisperer(image, **options.given(values, options.USB))


def is_target(subject: Sequence[str], values: Values) -> bool:
    """Whether the arguments name code to run rather than stored traces."""
    from ..core.ciphers import CIPHERS
    from ..core.values import find_name
    from ..firmware.choices import is_elf_name
    from ..firmware.targets import SOURCE_SUFFIXES

    name, path = subject[0], Path(subject[0])
    if len(subject) > 1 or path.suffix in SOURCE_SUFFIXES or is_elf_name(name):
        return True
    if not find_name(name, CIPHERS):
        return not (
            path.exists() or path.suffix or path.name != name
        )  # a misspelt cipher gets its own message
    if (path / "meta.json").exists() and not options.given(values, _BENCH_ONLY):
        raise click.UsageError(
            f"{name} is both a cipher and a trace set here; write ./{name}, or add --on sim"
        )
    return True


def open_stored(path: str, values: Values, takes_key: bool = False) -> TraceSource:
    from ..analysis.provenance import cipher_of
    from ..core import open_traces
    from ..core.source import FirstRows
    from ..core.values import parse_count

    unwanted = [option for option in _BENCH_ONLY if not (takes_key and option is options.KEY)]
    options.refuse(values, unwanted, f"the traces in {path} are already recorded")
    source = open_traces(path, fixed=options.one_fixed(values), **options.given(values, options.FILES))
    if values.get("cipher"):  # with it, the health check can tell whether the outputs are right
        source.meta = {**source.meta, "cipher": cipher_of(source, values["cipher"]).name}
    return source if values["n"] is None else FirstRows(source, parse_count(values["n"]))


def count_of(values: Values, default: int) -> int:
    from ..core.values import parse_count

    return default if values["n"] is None else parse_count(values["n"])


def record(bench: Simulator | ChipWhisperer, values: Values, count: int, **settings: Any) -> TraceSource:
    """One capture, to be analysed at once. `settings` replace the options'."""
    from .. import capture

    settings = {"fixed": options.one_fixed(values), **options.given(values, options.PLAN), **settings}
    with progress_bar("Capturing", logged=True) as progress:
        return capture.record(bench, n=count, progress=progress, **settings)


def attack_window(image: Image, window: str | None) -> str | None:
    """The given window, or by default the rounds that CPA needs. It is an error if CPA does not apply."""
    from ..analysis.attacks.targets import Target
    from ..core import MasklabError
    from ..firmware.window import Window

    if image.reference is None:
        raise MasklabError("the code claims to be no cipher; see --cipher")
    if window is not None and Window.parse(window, image.rounds).span == "key-schedule":
        raise MasklabError("the key schedule sees no input to correlate with")
    stages = Target.of(image.reference).stages
    return f"rounds:1-{stages + 2}" if window is None and image.rounds else window


def preprocessed(source: TraceSource, values: Values, like: TraceSource | None = None) -> TraceSource:
    """The traces aligned and decimated, as asked. Decimation also takes care of --samples."""
    from .. import analysis

    if values["align"]:
        source = analysis.align(source, samples=values["samples"], max_shift=values["max_shift"], like=like)
    elif values["max_shift"] is not None:
        raise click.UsageError("--max-shift goes with --align")
    if values["decimate"] is not None:
        source = analysis.decimate(analysis.crop(source, values["samples"] or ":"), values["decimate"])
    return source


def samples_left(values: Values) -> str | None:
    """The range still to be picked from `preprocessed` traces."""
    return values["samples"] if values["decimate"] is None else None


def check_plot(values: Values) -> None:
    """Refuse a bad --plot before the work starts."""
    if values["plot"] is not None:
        from ..analysis.plots.frames import check_file

        check_file(values["plot"])
