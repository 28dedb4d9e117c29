"""What the verifier returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from ...core.traces.source import CodeLocation


@dataclass(frozen=True)
class Flaw:
    """An instruction that leaks or, with no `inputs`, one that could be neither proved nor refuted.

    Attributes:
        description: What leaks, or why nothing was proved.
        instruction: Where that is.
        previous: The instruction that left the old value, if a transition leaks.
        effects: The names of the leakage effects that show it.
        round: The cipher's round, if the instruction is in one.
        inputs: The counterexample: two inputs, each with every buffer's plain value in hex.
        chances: For each of the `inputs`, the probability that the bit in the description is 1.
    """

    description: str
    instruction: CodeLocation
    previous: CodeLocation | None = None
    effects: tuple[str, ...] = ()
    round: int | None = None
    inputs: tuple[Mapping[str, str], ...] = ()
    chances: tuple[float, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The flaw as JSON values. Instructions are given by the keys of a TVLA finding."""

        def listed(at: CodeLocation) -> dict[str, Any]:
            return {"address": at.address, "instruction": at.text, "file": at.file, "line": at.line}

        return asdict(self) | listed(self.instruction) | {"previous": self.previous and listed(self.previous)}


@dataclass(frozen=True)
class VerifyResult:
    """The outcome of `verify`.

    Attributes:
        leak: False if proved, True with a counterexample, and None if unknown.
        verdict: `proved`, `counterexample` or `unknown`.
        summary: The verdict and its scope, in words.
        model: The name of the leakage model.
        rules: The name of the operand rules.
        window: The part of the call that was checked.
        instructions: The number of instructions in the window of the longest path.
        paths: The number of paths that cover all calls.
        checked: The number of distinct words that were checked.
        cuts: How often the computation was cut into smaller problems.
        assumptions: What a proof rests on, a sentence each.
        findings: The instructions that leak, each with a counterexample.
        unproved: The instructions that were neither proved nor refuted.
    """

    leak: bool | None
    verdict: str
    summary: str
    model: str
    rules: str
    window: str
    instructions: int
    paths: int
    checked: int
    cuts: int
    assumptions: tuple[str, ...] = field(repr=False)
    findings: tuple[Flaw, ...] = field(repr=False)
    unproved: tuple[Flaw, ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab verify --json` prints."""
        flaws = {name: [flaw.to_dict() for flaw in getattr(self, name)] for name in ("findings", "unproved")}
        return vars(self) | flaws
