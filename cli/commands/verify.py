"""`masklab verify`: a proof that masked code has no first-order leak, or a counterexample."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import open_simulator
from ..progress import progress_bar
from ..terminal import (
    as_typed,
    exit_status,
    list_buffers,
    list_call_sites,
    place_of,
    print_json,
    print_known,
    say,
    source_lines,
)

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ...core.arguments import Signature
    from ...core.traces.source import CodeLocation
    from ...masking import Flaw

_SHOWN_FLAWS = 5
_ALL = click.Option(["--all", "all_findings"], is_flag=True, help="Find and print every leak, however many.")
_STEPPED = (options.WINDOW, options.DECRYPT, *options.LENGTHS)


def _print_instruction(role: str, at: CodeLocation) -> None:
    say(f"  {role:<5}  {place_of(at.file, at.line, at.address)}  {at.text}")
    say(*(f"{'':9}{line}" for line in source_lines(at)))


def _typed(signature: Signature, buffers: Mapping[str, str]) -> dict[str, str]:
    """Bytes stay in hex, and wider elements become numbers."""
    import numpy as np

    typed = dict(buffers)
    for name, text in buffers.items():
        if (argument := signature[name]).dtype.itemsize > 1:
            typed[name] = as_typed(argument, np.frombuffer(bytes.fromhex(text), argument.dtype))
    return typed


def print_flaw(flaw: Flaw, signature: Signature) -> None:
    from ...core.leakage.severity import severity_in_words

    say("", f"{'Leak' if flaw.inputs else 'Unproved'}: {flaw.description}")
    if flaw.previous:
        _print_instruction("first", flaw.previous)
    _print_instruction("then" if flaw.previous else "at", flaw.instruction)
    if flaw.call_sites:
        say(f"  {list_call_sites(flaw.call_sites)}")
    if flaw.traces_needed:
        say(f"  {severity_in_words(flaw.bits, flaw.traces_needed)}")
    about = "about " if flaw.samples else ""
    for probability, buffers in zip(flaw.chances, flaw.inputs, strict=True):
        say(f"  probability {about}{probability:.4g} with {list_buffers(_typed(signature, buffers))}")
    if flaw.fix:
        say(f"  fix: {flaw.fix}")


@options.add(*_STEPPED, *options.BUILD, options.MODEL, options.RULES, options.BASELINE, _ALL, options.JSON)
@click.command()
@options.target
def verify(target: tuple[str, ...], **values: Any) -> int:
    """Prove that TARGET's machine code has no first-order leak, or show one.

    TARGET is a cipher, a .py circuit or description, or your own .c and .S files with --shares. The check is
    exact, for the leakage model that --model names. A cipher's default variant is not masked: add
    --variant masked. With --rules all, one proof covers every side of the disputed rules.
    """
    from ... import capture, masking

    all_rules = (values["rules"] or "").strip().lower() == "all"
    bench = open_simulator(target, {**values, "rules": None} if all_rules else values)
    execution = capture.single_step(bench, all_rules=all_rules, **options.given(values, _STEPPED))
    with progress_bar("Verifying") as progress:
        result = masking.verify(
            execution, all_findings=values["all_findings"], baseline=values["baseline"], progress=progress
        )
    if values["as_json"]:
        print_json(result.to_dict())
    else:
        say(result.summary)
        flaws = result.findings or result.unproved
        shown = len(flaws) if values["all_findings"] else _SHOWN_FLAWS
        for flaw in flaws[:shown]:
            print_flaw(flaw, execution.signature)
        if flaws[shown:]:
            say("", f"... and {len(flaws) - shown:,} more. Add --all to print them.")
        print_known(result.known)
        say("", "Assumptions:", *(f"  - {assumption}" for assumption in result.assumptions))
    return exit_status(result.leak)
