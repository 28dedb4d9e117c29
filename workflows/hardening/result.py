"""What `harden` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...analysis import Finding
from ...firmware import Image
from ...masking import Flaw


@dataclass(frozen=True)
class Fix:
    """What was done about the leaks of one source line.

    Attributes:
        file: The source file, or None for the wiping at the end of a call.
        line: The line in it.
        instruction: The first instruction of that line that leaked.
        effects: The names of the effects that leaked.
        changes: The kinds of change that mend it, such as `operands swapped`. There are none if a change
            for another leak mends this one too.
        cycles: About how many cycles its clears add to one call.
    """

    file: str | None
    line: int | None
    instruction: str | None
    effects: tuple[str, ...]
    changes: tuple[str, ...]
    cycles: int


@dataclass(frozen=True)
class Unchecked:
    """Code that the verdict says nothing of.

    Attributes:
        function: The routine that holds it.
        instructions: How many of its instructions are meant.
        reason: `not reached` if no analysed call runs them, or `outside the window`.
    """

    function: str
    instructions: int
    reason: str


@dataclass(frozen=True)
class HardenResult:
    """The outcome of `harden`.

    Attributes:
        leak: False if the verdict is `proved` or `tested`, True if `unrepairable`, and otherwise None.
        verdict: `proved`, `tested`, `unrepairable`, or `inconclusive` if neither check could decide.
        summary: The verdict and its scope, in words.
        model: The name of the leakage model. The repair holds under all the processor's operand rules.
        window: The part of the call that was repaired.
        equivalent: True if the new code is proved to compute what the old did, or None if there is none.
        files: The files that were written.
        cycles_before: The modelled cycles of one call of the old code.
        cycles_after: Those of the new code, or None if there is none.
        wipe_cycles: How many of those wipe the registers, latches and stack at the end of the call.
        bytes_added: How much larger the code has become.
        fixes: What was changed, the dearest first.
        findings: What could not be repaired or decided, from `verify` or from `tvla`.
        unchecked: The code that no analysed call runs inside the window.
        assumptions: What the verdict rests on, a sentence each.
        notes: Anything else that a reader should know.
        sources: The content of each repaired file, by name.
        image: The firmware from the repaired files, for `capture.Simulator`.
    """

    leak: bool | None
    verdict: str
    summary: str
    model: str
    window: str
    cycles_before: int
    equivalent: bool | None = None
    files: tuple[Path, ...] = ()
    cycles_after: int | None = None
    wipe_cycles: int = 0
    bytes_added: int = 0
    fixes: tuple[Fix, ...] = field(default=(), repr=False)
    findings: tuple[Flaw | Finding, ...] = field(default=(), repr=False)
    unchecked: tuple[Unchecked, ...] = field(default=(), repr=False)
    assumptions: tuple[str, ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = ()
    sources: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    image: Image | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab harden --json` prints."""
        plain = {name: value for name, value in vars(self).items() if name not in ("sources", "image")}
        return plain | {
            "files": [str(file) for file in self.files],
            "fixes": [vars(fix) for fix in self.fixes],
            "findings": [finding.to_dict() for finding in self.findings],
            "unchecked": [vars(part) for part in self.unchecked],
        }
