"""`masklab bench`: what each built-in cipher costs, beside the papers' figures."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from .. import options
from ..progress import progress_bar
from ..terminal import print_json, print_table, say

if TYPE_CHECKING:
    from ...capture import Cost
    from ...firmware.catalogue import Entry

_BENCHED = (options.VARIANT, options.OPTIMIZE, options.SET, options.PLATFORM, options.COMPILER)

#: A heading, and the function that gives each row's text under it.
_Column = tuple[str, Callable[["Cost"], str]]


def _figure(heading: str, field: str, form: str = ",.1f") -> _Column:
    def cell(cost: Cost) -> str:
        value = getattr(cost, field)
        return "" if value is None else format(value, form).removesuffix(".0")

    return heading, cell


def _ratio(field: str) -> _Column:
    def cell(cost: Cost) -> str:
        theirs = getattr(cost, f"paper_{field}")
        return f"{getattr(cost, field) / theirs:.2f}" if theirs else ""

    return "Ratio", cell


def _beside_paper(heading: str, field: str, form: str = ",.1f") -> list[_Column]:
    return [_figure(heading, field, form), _figure("Paper", f"paper_{field}", form)]


_PAPER_PER_BYTE = _figure("Paper's cycles/byte", "paper_cycles_per_byte")
_PER_BYTE = [_figure("Instructions/byte", "instructions_per_byte"), _PAPER_PER_BYTE]
_PER_CALL = [
    *_beside_paper("Code", "code_bytes"),
    *_beside_paper("Stack", "stack_bytes"),
    _figure("Random words", "random_words"),
]
_ROM = _beside_paper("ROM", "code_bytes")
_GAIN = _beside_paper("Gain", "gain", ".0%")
_SHORT_NOTES = (
    "Each figure per byte is the mean over messages of 1 to 8 blocks, with no associated data.",
    "Sizes are bytes for one call. A gain is the time that the precomputed schedule saves.",
)


class _Table(NamedTuple):
    is_aarch64: bool
    short_messages: bool


#: The columns and the notes of each table.
_TABLES: dict[_Table, tuple[list[_Column], tuple[str, ...]]] = {
    _Table(is_aarch64=False, short_messages=False): (
        [
            *_beside_paper("Cycles", "cycles"),
            _ratio("cycles"),
            *_PER_CALL,
            _figure("Their cycles", "random_cycles"),
        ],
        (
            "Cycles are per block, per 16 bytes of a long message, or per key. Code and stack are in bytes.",
            "Random words are the most that a call draws. Their cycles are extra, at the paper's 49 each.",
        ),
    ),
    _Table(is_aarch64=False, short_messages=True): (
        [
            *_beside_paper("Cycles/byte", "cycles_per_byte", ",.0f"),
            _ratio("cycles_per_byte"),
            *_GAIN,
            *_ROM,
            *_beside_paper("RAM", "ram_bytes"),
        ],
        (*_SHORT_NOTES, "The paper's figures are shown with --platform cortex-m0."),
    ),
    _Table(is_aarch64=True, short_messages=False): (
        [_figure("Instructions", "instructions"), *_PER_BYTE, *_PER_CALL],
        ("Instructions are per block, per 16 bytes of a long message, or per key. Sizes are per call.",),
    ),
    _Table(is_aarch64=True, short_messages=True): (
        [
            *_PER_BYTE,
            _GAIN[0],
            *_ROM,
            _figure("Stack", "stack_bytes"),
            _figure("Paper's RAM", "paper_ram_bytes"),
        ],
        _SHORT_NOTES,
    ),
}


def _print_costs(rows: Sequence[Cost], is_aarch64: bool, short_messages: bool) -> None:
    figures, notes = _TABLES[_Table(is_aarch64, short_messages)]
    names: list[_Column] = [("Cipher", lambda cost: cost.cipher), ("Variant", lambda cost: cost.variant)]
    builds = {(row.cipher, row.variant, *row.options.values()) for row in rows}
    if len(builds) > len({build[:2] for build in builds}):
        names.append(("--set", lambda cost: " ".join(map("=".join, cost.options.items()))))
    names.append(("Operation", lambda cost: cost.operation))
    columns = [*names, *figures]
    print_table(
        [heading for heading, _ in columns],
        ([cell(row) for _, cell in columns] for row in rows),
        right=range(len(names), len(columns)),
    )
    say("", *notes, "")


def _settings(entry: Entry, given: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Those given, and each combination of the other choices that the entry compares."""
    from ...core.parsing import find_name

    settled = {find_name(name, entry.choices) for name in given}
    names = [name for name in entry.compared if name not in settled]
    for values in product(*(entry.compared[name] for name in names)):
        yield {**given, **dict(zip(names, values, strict=True))}


@options.add(*_BENCHED, options.JSON)
@click.command()
@click.argument("cipher", required=False)
def bench(cipher: str | None, **values: Any) -> None:
    """Show modelled cycles, code, stack and randomness beside the papers' figures.

    Without CIPHER or --variant it covers them all, which takes some minutes the first time. ForkAE, masked
    Ascon and masked-paper AES get a row for each choice that --set leaves open. On aarch64 it counts
    instructions, not cycles.
    """
    from ... import capture, firmware
    from ...capture.cost.result import with_gains
    from ...firmware.build_options import read_settings
    from ...firmware.catalogue import select_entries
    from ...firmware.platforms import DEFAULT_PLATFORM, get_platform
    from ...firmware.size_check import TooLarge

    chosen = options.given(values, _BENCHED)
    rows: list[Cost] = []
    too_large: list[str] = []
    platform = get_platform(chosen.get("platform", DEFAULT_PLATFORM))
    given = read_settings(chosen.pop("settings", ()))
    entries = select_entries(cipher, chosen.pop("variant", None), values["settings"], platform.architecture)
    builds = [(entry, settings) for entry in entries for settings in _settings(entry, given)]
    if not builds:
        raise click.UsageError(f"no such code runs on {platform.name}; see `masklab list` and --platform")
    with progress_bar("Building and counting") as progress:
        for done, (entry, settings) in enumerate(builds):
            progress(done, len(builds))
            try:
                image = firmware.build(entry.cipher, variant=entry.variant, settings=settings, **chosen)
            except TooLarge:
                varied = (f"{name}={value}" for name, value in settings.items() if name not in given)
                too_large.append(" ".join([entry.cipher, entry.variant, *varied]))
                if len(too_large) == len(builds):
                    raise
            else:
                rows += capture.costs(image)
    rows = with_gains(rows)
    if values["as_json"]:
        print_json({"rows": [row.to_dict() for row in rows], "too_large": too_large})
        return
    if platform.is_aarch64:
        method = f"Instructions, not cycles, counted under emulation of {platform.name}"
    else:
        method = f"Modelled for {platform.name} with no wait states"
    say(f"{method}, optimised for {rows[0].optimize}.", "")
    for short_messages in (False, True):
        if some := [row for row in rows if row.short_messages == short_messages]:
            _print_costs(some, platform.is_aarch64, short_messages)
    say(f"The papers measured on chips. {rows[0].compiler} built the C.")
    if too_large:
        say(f"Too large for it: {', '.join(too_large)}.")
