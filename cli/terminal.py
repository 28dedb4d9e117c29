"""Exit statuses, text and tables. Only results go to standard output."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

from .failures import printable as printable

if TYPE_CHECKING:
    from ..core.arguments import Argument
    from ..core.arrays import Array
    from ..core.baseline import HasCauses
    from ..core.traces.source import CodeLocation

_PIPE_WIDTH = 200
_SHOWN_CALL_SITES = 4
_SHOWN_ELEMENTS = 64
_SHOWN_SOURCE = 100
_SHOWN_KNOWN = 8


def exit_status(leak: bool | None) -> int:
    """The status for a result's `leak`."""
    from ..core.verdict import Verdict

    return Verdict(leak).exit_status


def say(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))


def place_of(file: str | None, line: int | None, address: int) -> str:
    """A source line such as `gadget.S:12` or, where there is none, the address."""
    return f"{PurePath(file).name}:{line}" if file else f"{address:#010x}"


def source_lines(instruction: CodeLocation) -> list[str]:
    """The line of C behind an instruction, if it is known. In assembly the instruction says as much."""
    if not instruction.source or PurePath(instruction.file or "").suffix.lower() == ".s":
        return []
    return [f"| {instruction.source.strip()[:_SHOWN_SOURCE]}"]


def list_buffers(buffers: Mapping[str, str]) -> str:
    """Such as `key 00ff, input 1234`. Empty buffers are left out."""
    return ", ".join(f"{name} {text}" for name, text in buffers.items() if text)


def as_typed(argument: Argument, values: Array) -> str:
    """As --arg takes it: hex for bytes and for whole words, and otherwise decimal."""
    from ..core.shares import Add

    shown = values[:_SHOWN_ELEMENTS]
    more = (
        f" ... and {len(values) - len(shown):,} more, which --json lists" if len(shown) < len(values) else ""
    )
    if argument.dtype.itemsize == 1 and argument.length > 1:
        return shown.tobytes().hex() + more
    is_ranged = isinstance(argument.shared, Add) or getattr(argument, "below", None)
    form = "d" if is_ranged or argument.dtype.kind == "i" else f"#0{2 + 2 * argument.dtype.itemsize}x"
    return ",".join(format(value, form) for value in shown.tolist()) + more


def print_omitted(count: int) -> None:
    """Say that so many findings were not shown, if any."""
    if count > 0:
        say(f"... and {count:,} more, which --json lists.")


def list_call_sites(call_sites: Sequence[tuple[str, int]]) -> str:
    """Such as `used at gadget.S:12, gadget.S:14 and 3 more`."""
    shown = ", ".join(f"{PurePath(file).name}:{line}" for file, line in call_sites[:_SHOWN_CALL_SITES])
    others = len(call_sites) - _SHOWN_CALL_SITES
    return f"used at {shown} and {others:,} more" if others > 0 else f"used at {shown}"


def print_known(findings: Sequence[HasCauses]) -> None:
    """List the findings that the baseline holds, if there are any."""
    if not findings:
        return
    say("", "Known from the baseline:")
    for finding in findings[:_SHOWN_KNOWN]:
        at = finding.causes[0].instruction
        effects = ", ".join(dict.fromkeys(cause.effect for cause in finding.causes))
        say(f"  {place_of(at.file, at.line, at.address)}  {at.text}  ({effects})")
    print_omitted(len(findings) - _SHOWN_KNOWN)


def print_json(content: Mapping[str, Any]) -> None:
    click.echo(json.dumps(content, indent=2, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[int] = ()) -> None:
    """`right` lists the columns of numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if index in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH, force_jupyter=False)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
