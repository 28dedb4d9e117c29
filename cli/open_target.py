"""From a command's arguments to a bench, or to stored traces."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import options
from .options import Values
from .progress import progress_bar

if TYPE_CHECKING:
    from ..analysis.preprocessing.steps import Preprocessing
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
    """Build the target, and put it on a simulator."""
    from .. import capture, firmware

    options.refuse(values, options.USB, "it is for --on usb")
    image = firmware.build(target, **options.given(values, options.BUILD))
    return capture.Simulator(image, **options.given(values, options.LEAKAGE))


def open_bench(target: Sequence[str], values: Values) -> Simulator | ChipWhisperer:
    """Build the target, and put it on the bench that --on names."""
    from .. import capture
    from ..firmware.builder import image_or_recipe

    stored_only = (
        *options.FILES,
        *options.LAYOUT,
        options.LABELS,
        options.FIRMWARE,
        options.SAMPLES_PER_CYCLE,
        options.FIRST_SAMPLE,
    )
    options.refuse(values, stored_only, "it adds to stored traces, and this is a target to run")
    if values["on"] != "usb":
        return open_simulator(target, values)
    options.refuse(values, options.LEAKAGE, "it is for the simulator")
    image = image_or_recipe(target, options.given(values, options.BUILD))
    return capture.ChipWhisperer(image, **options.given(values, options.USB))


def is_target(subject: Sequence[str], values: Values) -> bool:
    """Whether the arguments name code to run rather than stored traces."""
    from ..core.ciphers import CIPHERS
    from ..core.parsing import find_name
    from ..firmware.build_options import is_elf_name
    from ..firmware.build_spec import SOURCE_SUFFIXES

    name, path = subject[0], Path(subject[0])
    if any(Path(each).suffix in SOURCE_SUFFIXES or is_elf_name(each) for each in subject):
        return True
    if len(subject) > 1:
        return (bool(find_name(name, CIPHERS)) and not path.exists()) or path.suffix == ".h"
    if not find_name(name, CIPHERS):
        looks_like_a_file = path.exists() or path.suffix or path.name != name
        return not looks_like_a_file  # a misspelt cipher gets its own message
    if (path / "meta.json").exists() and not options.given(values, _BENCH_ONLY):
        raise click.UsageError(
            f"{name} is both a cipher and a trace set here; write ./{name}, or add --on sim"
        )
    return True


def require_few(paths: Sequence[str], takes_classes: bool) -> None:
    """A shell turns a pattern into many names."""
    if len(paths) > (2 if takes_classes else 1):
        most = "one set of traces, or one for each class" if takes_classes else "one set of traces"
        raise click.UsageError(
            f"{len(paths):,} files were named, but this takes {most}. For a file for each trace, name their "
            "folder, or put the pattern in quotes"
        )


def open_stored(
    paths: list[str] | tuple[str, ...], values: Values, takes_key: bool = False, takes_classes: bool = False
) -> TraceSource:
    """Open stored traces, refusing the options of a capture.

    With `takes_key`, --key is their known key. With `takes_classes`, two paths are the two classes.
    """
    from ..core import open_traces
    from ..core.formats.classes import first_traces
    from ..core.parsing import parse_count
    from ..core.traces.metadata import cipher_of

    require_few(paths, takes_classes)
    wanted = [options.KEY] if takes_key else []
    if values.get("firmware"):
        wanted = [options.KEY, options.MODEL, *options.OF_FIRMWARE]
    else:
        options.refuse(values, [options.SAMPLES_PER_CYCLE, options.FIRST_SAMPLE], "it goes with --firmware")
    unwanted = [option for option in _BENCH_ONLY if option not in (*wanted, options.DECRYPT)]
    options.refuse(values, unwanted, f"the traces in {paths[0]} are already recorded")
    reading = options.given(values, (*options.FILES, *options.LAYOUT, options.LABELS, options.DECRYPT))
    source = open_traces(*paths, fixed=options.one_fixed(values), **reading)
    if values.get("cipher"):  # with it, the health check can tell whether the outputs are right
        source.meta = {**source.meta, "cipher": cipher_of(source, values["cipher"]).name}
    return source if values["n"] is None else first_traces(source, parse_count(values["n"]))


def open_firmware(values: Values) -> Image:
    """The image that --firmware names."""
    from .. import firmware
    from ..firmware.build_options import is_elf_name

    if not is_elf_name(values["firmware"]):
        raise click.UsageError(
            f"--firmware takes the .elf or .hex file that the chip ran, not {values['firmware']}"
        )
    settings = options.given(values, options.OF_FIRMWARE)
    plain = firmware.build(
        values["firmware"], **{name: value for name, value in settings.items() if name != "cipher"}
    )
    return (
        firmware.build(values["firmware"], **settings) if plain.external and "cipher" in settings else plain
    )


def locate(source: TraceSource, values: Values) -> TraceSource:
    """Tie stored traces to --firmware, if that is given."""
    from .. import capture

    if not values["firmware"]:
        return source
    for name in ("decimate", "clock", "elastic"):
        if values[name]:
            raise click.UsageError(f"--firmware places the samples as they were recorded; leave out --{name}")
    settings = options.given(
        values, (options.KEY, options.MODEL, options.SAMPLES_PER_CYCLE, options.FIRST_SAMPLE)
    )
    return capture.locate(source, open_firmware(values), **settings)


def count_of(values: Values, default: int) -> int:
    """The number of traces that -n asks for."""
    from ..core.parsing import parse_count

    return default if values["n"] is None else parse_count(values["n"])


def record(bench: Simulator | ChipWhisperer, values: Values, count: int, **settings: Any) -> TraceSource:
    """One capture, to be analysed at once. `settings` replace the options'."""
    from .. import capture

    settings = {"fixed": options.one_fixed(values), **options.given(values, options.PLAN), **settings}
    with progress_bar("Capturing", logged=True) as progress:
        return capture.record(bench, n=count, progress=progress, **settings)


def preprocessing(values: Values) -> Preprocessing:
    from ..analysis.preprocessing.steps import Preprocessing

    return Preprocessing(**options.given(values, (options.SAMPLES, *options.PREPROCESSING)))


def check_plot(values: Values) -> None:
    """Refuse a bad --plot before the work starts."""
    if values["plot"] is not None:
        from ..analysis.plots.common import check_file

        check_file(values["plot"])
