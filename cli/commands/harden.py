"""`masklab harden`: repair the transitions that leak in masked code, and prove the repair."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import open_simulator
from ..progress import progress_bar
from ..terminal import exit_status, place_of, print_json, print_omitted, print_table, say
from .detect import print_findings
from .verify import print_flaw

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ...core.arguments import Signature
    from ...workflows import Fix, HardenResult

_SHOWN_FIXES, _SHOWN_FINDINGS, _SHOWN_FUNCTIONS = 12, 5, 6
_OUT = click.Option(
    ["--out"], metavar="DIR", required=True, help="A new or empty folder for the repaired files."
)
_ALL = click.Option(["--all", "lists_all"], is_flag=True, help="Print every fix and finding, however many.")
_CALL = (options.WINDOW, options.DECRYPT, *options.LENGTHS)


def print_fixes(fixes: Sequence[Fix], count: int) -> None:
    """The table of leak, fix and cost, for so many leaks and any wiping."""
    leaks = [fix for fix in fixes if fix.file]
    rows = [
        (
            place_of(fix.file, fix.line, 0) if fix.file else "on exit",
            fix.instruction or "",
            ", ".join(fix.effects),
            ", ".join(fix.changes) or "mended by a change nearby",
            f"{fix.cycles:,}",
        )
        for fix in (*leaks[:count], *fixes[len(leaks) :])
    ]
    print_table(("Where", "Instruction", "Leak", "Fix", "Cycles"), rows, right=(4,))
    print_omitted(len(leaks) - count)


def _print_unchecked(result: HardenResult) -> None:
    for reason, words in (
        ("not reached", "No analysed call reaches"),
        ("outside the window", "Outside the window lie"),
    ):
        parts = [
            f"{each.instructions:,} in {each.function}" for each in result.unchecked if each.reason == reason
        ]
        more = f" and {len(parts) - _SHOWN_FUNCTIONS:,} more functions" if parts[_SHOWN_FUNCTIONS:] else ""
        if parts:
            listed = ", ".join(parts[:_SHOWN_FUNCTIONS])
            say(f"{words} some instructions, which may still leak: {listed}{more}.")


def _print_result(result: HardenResult, signature: Signature, lists_all: bool) -> None:
    from ...masking import Flaw

    say(result.summary)
    if result.fixes:
        say("")
        print_fixes(result.fixes, len(result.fixes) if lists_all else _SHOWN_FIXES)
    shown = result.findings[: None if lists_all else _SHOWN_FINDINGS]
    for finding in shown:
        if isinstance(finding, Flaw):
            print_flaw(finding, signature)
        else:
            print_findings([finding])
    print_omitted(len(result.findings) - len(shown))
    if result.files:
        say("", f"Wrote {', '.join(map(str, result.files))}.")
        _print_unchecked(result)
        say(*result.notes, "", "Assumptions:", *(f"  - {assumption}" for assumption in result.assumptions))


@options.add(_OUT, *_CALL, *options.BUILD, options.MODEL, options.RULES, options.COUNT, _ALL, options.JSON)
@click.command()
@options.target
def harden(target: tuple[str, ...], **values: Any) -> int:
    """Repair the transitions that leak in TARGET, and prove the repair.

    TARGET is a .py description, your own .c and .S files with --shares, or a masked cipher. Each source file
    is written to --out as assembly, and your own files stay as they are. The repair holds under all the
    processor's operand rules, whichever --rules names. Where `verify` cannot decide, TVLA does, with -n
    traces a run.
    """
    from ... import workflows
    from ...core.output_paths import require_empty

    require_empty(values["out"])
    is_all_rules = (values["rules"] or "").strip().lower() == "all"
    bench = open_simulator(target, {**values, "rules": None} if is_all_rules else values)
    with progress_bar("Repairing") as progress:
        result = workflows.harden(
            bench, values["out"], n=values["n"], progress=progress, **options.given(values, _CALL)
        )
    if values["as_json"]:
        print_json(result.to_dict())
    else:
        _print_result(result, bench.image.layout.signature, values["lists_all"])
    return exit_status(result.leak)
