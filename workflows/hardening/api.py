"""`harden`: repair the transitions that leak in masked code, and prove the repair."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from ...analysis import Finding
from ...capture import Simulator
from ...capture.recording import CallOptions
from ...core.errors import MasklabError
from ...core.output_paths import require_empty, write_files
from ...core.parsing import parse_count
from ...core.text import counted
from ...core.traces.source import Progress
from ...firmware import Image
from ...firmware.cache import cache_folder
from ...firmware.reassembly import Reassembly
from ...masking import Flaw
from ...masking.repair.text.lines import text_of
from .checks import Checks, Outcome
from .output import files_to_write, trouble_with
from .repair import Repair
from .reporting import fixes_of, unchecked_in
from .result import Fix, HardenResult
from .sources import read_sources, unchanged_texts

_EQUIVALENCE = (
    "Code outside these files keeps to the calling convention.",
    "Nothing below the stack pointer is needed, and the arguments point at plain memory, not at a device.",
)
_UNWIPED = "A share is left in a latch or on the stack at the end of the call, where no clear reaches it."


def _where(findings: Sequence[Flaw | Finding]) -> str:
    """Such as `gadget.c:12, in and2: the value itself, bit 0`."""
    first = findings[0]
    at = (
        first.instruction
        if isinstance(first, Flaw)
        else first.causes[0].instruction
        if first.causes
        else None
    )
    if at is None:
        return first.description
    function = f", in {at.function}" if at.function else ""
    description = first.description.removeprefix("the verifier stops here, since ")
    return f"At {PurePath(at.place).name}{function}: {description}"


def _refused(blank: HardenResult, outcome: Outcome, why: str) -> HardenResult:
    findings = tuple(outcome.findings)
    if outcome.leak:
        verdict, summary = "unrepairable", f"Unrepairable: {why}. {_where(findings)}."
    else:
        verdict, summary = (
            "inconclusive",
            f"Inconclusive: neither `verify` nor TVLA can decide. {outcome.detail}",
        )
    return replace(
        blank,
        leak=outcome.leak,
        verdict=verdict,
        summary=f"{summary} Nothing was written.",
        findings=findings,
    )


def _summary(result: HardenResult, outcome: Outcome, title: str) -> str:
    assert result.cycles_after is not None
    scope = f"under model {result.model}, in the window {result.window}"
    subject = f"the repaired {title} computes what the old code did, and" if result.fixes else title
    if result.verdict == "proved":
        verdict = f"Proved: {subject} has no first-order leak {scope}."
    else:
        left = counted(len(outcome.doubts), "instruction")
        verdict = f"Tested, not proved: {subject} shows no leak {scope}. "
        verdict += f"`verify` cannot decide {left}. {outcome.detail}"
    if not result.fixes:
        return f"{verdict} Nothing needed to change."
    added = result.cycles_after - result.cycles_before
    wiping = f", of which {result.wipe_cycles:,} wipe on exit" if result.wipe_cycles else ""
    return (
        f"{verdict} A call takes {result.cycles_after:,} modelled cycles in place of "
        f"{result.cycles_before:,}: {added:+,} ({added / result.cycles_before:+.1%}){wiping}."
    )


def _harden(image: Image, checks: Checks, reassembly: Reassembly, progress: Progress | None) -> HardenResult:
    window = checks.options.operation_for(image).window
    blank = HardenResult(None, "", "", checks.model.name, str(window), checks.cycles(image))
    triage = checks.triage(image)
    if triage.leak:
        return _refused(
            blank, triage, f"{image.title} has a leak that is no transition, so no reordering can mend it"
        )
    repair = Repair(
        image, read_sources(image, reassembly, keeps_rounds=bool(window.rounds)), reassembly, checks
    )
    outcome = repair.as_it_is(can_be_proved=triage.leak is False)
    fixes: tuple[Fix, ...] = ()
    if outcome.leak is False:
        sources = unchanged_texts(repair.old, repair.new)
    else:
        heading = (
            f"Repaired for the leakage model {checks.model.name} on the {image.platform.processor.title}.\n"
            "The order, registers and encodings of these instructions matter. Each change says what it mends."
        )
        outcome = repair.mend(heading, can_be_proved=triage.leak is False, progress=progress)
        if outcome.leak is not False:
            left = [*map(repair.in_the_source, outcome.findings or outcome.doubts)]
            outcome = outcome._replace(findings=left)
            return _refused(blank, outcome, repair.obstacle(outcome.findings))
        fixes = fixes_of(repair.planner.leaks, repair.repaired, repair.run)
        sources = {file.name: text_of(file.lines) for file in repair.new.linked.files}
    repair.require_equivalence()
    result = replace(
        blank,
        leak=False,
        verdict="tested" if outcome.doubts else "proved",
        equivalent=True,
        cycles_after=checks.cycles(repair.new.image),
        wipe_cycles=sum(fix.cycles for fix in fixes if fix.file is None),
        bytes_added=len(repair.new.image.flash) - len(repair.old.image.flash),
        fixes=fixes,
        unchecked=unchecked_in(repair.program, repair.run),
        assumptions=(*outcome.assumptions, *_EQUIVALENCE),
        notes=(*repair.notes, *(() if repair.planner.is_wiped else [_UNWIPED])),
        sources=sources,
        image=repair.new.image,
    )
    return replace(result, summary=_summary(result, outcome, image.title))


def harden(
    bench: Simulator,
    out: str | os.PathLike[str] | None = None,
    *,
    window: str | None = None,
    decrypt: bool = False,
    ad_bytes: int | None = None,
    message_bytes: int | None = None,
    n: int | str | None = None,
    progress: Progress | None = None,
) -> HardenResult:
    """Repair the transitions that leak in masked code, and prove the repair.

    It swaps operands, renames registers, reorders and regroups, and adds clears where those are not enough.
    Two checks that do not trust this search follow: the new machine code computes what the old did, and
    `verify` finds no leak under any of the processor's operand rules. Where it cannot decide, TVLA does.

    Args:
        bench: A `Simulator` of an image that was built from sources. Its leakage model is that of the repair.
        out: A new or empty folder for the repaired files. Without it they are only in the result's `sources`.
        window: The part of the work that must not leak, as for `capture.record`.
        decrypt: Whether to repair decryption.
        ad_bytes: The length of an AEAD's associated data, by default 16.
        message_bytes: The length of an AEAD's message, by default 16.
        n: The traces of each run of TVLA. By default there are from 10,000 to 100,000, more for shorter code.
        progress: Called with the number of instructions searched so far, and the total.

    Returns:
        The verdict, the changes and their cost. Unless it is `proved` or `tested`, nothing is written.

    Raises:
        MasklabError: If the image has no sources, the folder holds files, or the code cannot be rewritten.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("giftb64", variant="masked-paper"))
    >>> harden(bench, window="rounds:1").verdict
    'proved'
    """
    if not isinstance(bench, Simulator):
        raise MasklabError("harden takes a capture.Simulator, made from an image")
    if out is not None:
        require_empty(out)
    options = CallOptions(window=window, decrypt=decrypt, ad_bytes=ad_bytes, message_bytes=message_bytes)
    checks = Checks(bench.device.model, options, None if n is None else parse_count(n))
    with TemporaryDirectory(prefix="repair-", dir=cache_folder()) as scratch:
        reassembly = Reassembly(bench.image, Path(scratch))
        result = _harden(bench.image, checks, reassembly, progress)
        if out is None or result.leak is not False:
            return result
        files = files_to_write(result.sources, bench.image, reassembly)
    written = write_files(out, files)
    return replace(result, files=tuple(written), notes=(*result.notes, *trouble_with(written, bench.image)))
