"""What the verifier returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from ...core.traces.source import CodeLocation


@dataclass(frozen=True)
class Flaw:
    """A counterexample or, with no `inputs`, something that could be neither proved nor refuted.

    `previous` is the instruction that left the old value. On each of the two `inputs`, which give every
    buffer's plain value in hex, the bit in the description is 1 with the matching one of `chances`.
    """

    description: str
    instruction: CodeLocation
    previous: CodeLocation | None = None
    effects: tuple[str, ...] = ()
    round: int | None = None
    inputs: tuple[Mapping[str, str], ...] = ()
    chances: tuple[float, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Instructions are given by the keys of a TVLA finding."""

        def listed(one: CodeLocation) -> dict[str, Any]:
            return {"address": one.address, "instruction": one.text, "file": one.file, "line": one.line}

        return asdict(self) | listed(self.instruction) | {"previous": self.previous and listed(self.previous)}


@dataclass(frozen=True)
class VerifyResult:
    """`verdict` is `proved`, `counterexample` or `unknown`, and `leak` is False, True or None to match."""

    leak: bool | None
    verdict: str
    summary: str
    model: str
    rules: str
    window: str
    #: The instructions in the window of the longest path, and the paths that cover all calls.
    instructions: int
    paths: int
    #: The distinct words that were checked, and the cuts that were made.
    checked: int
    cuts: int
    assumptions: tuple[str, ...] = field(repr=False)
    findings: tuple[Flaw, ...] = field(repr=False)
    unproved: tuple[Flaw, ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab verify --json` prints."""
        flaws = {name: [flaw.to_dict() for flaw in getattr(self, name)] for name in ("findings", "unproved")}
        return vars(self) | flaws
