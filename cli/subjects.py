"""From a command's arguments to a bench, or to stored traces."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from . import options
from .options import Values

if TYPE_CHECKING:
    from ..capture import ChipWhisperer, Simulator
    from ..core import TraceSource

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
    from .. import capture, firmware
    from ..firmware.builder import is_elf_name

    options.refuse(values, options.FILES, "it adds to stored traces, and this is a target to run")
    if values["on"] != "usb":
        return open_simulator(target, values)
    options.refuse(values, options.LEAKAGE, "it is for the simulator")
    settings = options.given(values, options.BUILD)

    def build(platform: str) -> firmware.Image:
        return firmware.build(target, platform=platform, **settings)

    known = "platform" in settings or is_elf_name(target[0])
    image = firmware.build(target, **settings) if known else build
    return capture.ChipWhisperer(image, **options.given(values, options.USB))


def is_target(subject: Sequence[str], values: Values) -> bool:
    """Whether the arguments name code to run rather than stored traces."""
    from ..core.ciphers import CIPHERS
    from ..core.values import find_name
    from ..firmware.builder import is_elf_name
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


def open_stored(path: str, values: Values) -> TraceSource:
    from ..core import open_traces
    from ..core.source import FirstRows
    from ..core.values import parse_count

    options.refuse(values, _BENCH_ONLY, f"the traces in {path} are already recorded")
    source = open_traces(path, fixed=options.one_fixed(values), **options.given(values, options.FILES))
    return source if values["n"] is None else FirstRows(source, parse_count(values["n"]))


def check_plot(values: Values) -> None:
    """Refuse a bad --plot before the work starts."""
    if values["plot"] is not None:
        from ..analysis import plots

        plots.check_file(values["plot"])
