"""The commands around the generator: verify, bench and export."""

from __future__ import annotations

from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

from . import options
from .subjects import open_simulator
from .terminal import CHECK_STATUS, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from ..capture import Cost
    from ..core.source import Instruction
    from ..masking import Flaw

_SHOWN_FLAWS = 5
_STEPPED = (options.WINDOW, options.DECRYPT, *options.LENGTHS)
_CHOICES = (options.VARIANT, options.OPTIMIZE, options.SET, options.PLATFORM)
_BENCHED = (*_CHOICES, options.COMPILER)


def _listed(instruction: Instruction) -> str:
    file, line = instruction.file, instruction.line
    place = f"{PurePath(file).name}:{line}" if file else f"{instruction.address:#010x}"
    return f"{place}  {instruction.text}"


def _print_flaw(flaw: Flaw) -> None:
    say("", f"{'Leak' if flaw.inputs else 'Unproved'}: {flaw.description}")
    if flaw.previous:
        say(f"  first  {_listed(flaw.previous)}")
    say(f"  {'then' if flaw.previous else 'at':<5}  {_listed(flaw.instruction)}")
    for chance, data in zip(flaw.chances, flaw.inputs, strict=True):
        say(
            f"  chance {chance:.4g} with "
            + ", ".join(f"{name} {text}" for name, text in data.items() if text)
        )


@options.add(*_STEPPED, *options.BUILD, options.MODEL, options.RULES, options.JSON)
@click.command()
@click.argument("target", nargs=-1, required=True)
def verify(target: tuple[str, ...], **values: Any) -> int:
    """Prove that TARGET's machine code has no first-order leak, or show one.

    TARGET is a cipher, a .py circuit, or your own .c and .S files with --shares 2. The check is exact, for
    the leakage model that --model names. A cipher's default variant is not masked: add --variant masked.
    """
    from .. import capture, masking

    execution = capture.single_step(open_simulator(target, values), **options.given(values, _STEPPED))
    with progress_bar("Verifying") as progress:
        result = masking.verify(execution, progress=progress)
    if values["as_json"]:
        print_json(result.to_dict())
    else:
        say(result.summary)
        flaws = result.findings or result.unproved
        for flaw in flaws[:_SHOWN_FLAWS]:
            _print_flaw(flaw)
        if flaws[_SHOWN_FLAWS:]:
            say("", f"... and {len(flaws) - _SHOWN_FLAWS:,} more, which --json lists.")
        say("", "Assumptions:", *(f"  - {assumption}" for assumption in result.assumptions))
    return CHECK_STATUS[result.leak]


def _cost_row(cost: Cost) -> list[str]:
    paper = cost.paper_cycles
    figures = (
        cost.code_bytes,
        cost.paper_code_bytes,
        cost.stack_bytes,
        cost.paper_stack_bytes,
        cost.random_bytes,
    )
    return [
        cost.cipher,
        cost.variant,
        cost.operation,
        f"{cost.cycles:,.1f}".removesuffix(".0"),
        f"{paper:,}" if paper else "",
        f"{cost.cycles / paper:.2f}" if paper else "",
        *("" if figure is None else f"{figure:,}" for figure in figures),
    ]


@options.add(*_BENCHED, options.JSON)
@click.command()
@click.argument("cipher", required=False)
def bench(cipher: str | None, **values: Any) -> None:
    """Show modelled cycles, code, stack and randomness beside the papers' figures.

    Without CIPHER or --variant it covers them all, which takes some minutes the first time.
    """
    from .. import capture, firmware
    from ..firmware.catalogue import select_entries
    from ..firmware.fit import TooLarge
    from ..firmware.platforms import DEFAULT_PLATFORM, get_platform

    settings, rows = options.given(values, _BENCHED), list["Cost"]()
    entries = select_entries(
        cipher,
        settings.pop("variant", None),
        values["settings"],
        get_platform(settings.get("platform", DEFAULT_PLATFORM)).architecture,
    )
    too_large: list[str] = []
    with progress_bar("Building and counting") as progress:
        for done, entry in enumerate(entries):
            progress(done, len(entries))
            try:
                rows += capture.costs(firmware.build(entry.cipher, variant=entry.variant, **settings))
            except TooLarge:
                too_large.append(f"{entry.cipher} {entry.variant}")
                if len(too_large) == len(entries):
                    raise
    if values["as_json"]:
        print_json({"rows": [row.to_dict() for row in rows], "too_large": too_large})
        return
    first = rows[0]
    say(f"Modelled for {first.platform} with no wait states, optimised for {first.optimize}.", "")
    headings = (
        "Cipher",
        "Variant",
        "Operation",
        "Cycles",
        "Paper",
        "Ratio",
        "Code",
        "Paper",
        "Stack",
        "Paper",
        "Random",
    )
    print_table(headings, map(_cost_row, rows), right=range(3, 11))
    say(
        "",
        "Cycles are per block, per 16 bytes of a long message, or per key. The rest are bytes per call.",
        f"The papers measured on chips. Making random bytes is not counted. {first.compiler} built the C.",
        *[f"Too large for it: {', '.join(too_large)}."] * bool(too_large),
    )


@options.add(*_CHOICES, options.JSON)
@click.command()
@click.argument("cipher")
@click.option("--out", required=True, metavar="DIR", help="A new or empty folder.")
def export(cipher: str, out: str, **values: Any) -> None:
    """Write CIPHER, or a .py circuit, as .S, .c and .h files for your own project.

    The header documents the functions. For masked code, add --variant masked.
    """
    from .. import firmware

    files = [str(path) for path in firmware.export(cipher, out, **options.given(values, _CHOICES))]
    if values["as_json"]:
        print_json({"out": out, "files": files})
    else:
        say(*files)
