"""What the verifier returns."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...core.findings import Cause, call_sites_of, fault_of, location_as_json, places_as_json
from ...core.leakage.cures import cure_for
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
        causes: Each effect with the instruction that shows it and the earlier one.
        call_sites: If its line is in a macro or an inlined function, the file and line of each such use.
        samples: None if the `chances` are exact, or else the number of draws of the masks that they are
            estimated from.
        bits: For a counterexample, how many bits of the word leak.
        traces_needed: For a counterexample, about how many traces would show it on the fitted chip.
        fix: What would mend it, in one line. It is None where the verifier could not follow the code.
    """

    description: str
    instruction: CodeLocation
    previous: CodeLocation | None = None
    effects: tuple[str, ...] = ()
    round: int | None = None
    inputs: tuple[Mapping[str, str], ...] = ()
    chances: tuple[float, ...] = ()
    causes: tuple[Cause, ...] = field(default=(), repr=False)
    call_sites: tuple[tuple[str, int], ...] = ()
    samples: int | None = None
    bits: int | None = None
    traces_needed: int | None = None
    fix: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The flaw as JSON values. Instructions are given by the keys of a TVLA finding."""
        return {
            **vars(self),
            **location_as_json(self.instruction),
            "previous": self.previous and location_as_json(self.previous),
            "causes": [cause.to_dict() for cause in self.causes],
            "call_sites": places_as_json(self.call_sites),
        }


def merged(flaws: Iterable[Flaw]) -> tuple[Flaw, ...]:
    """The flaws, with one for all copies of a line in a macro or an inlined function: the worst of them.

    The most serious come first. Others stay in the order in which they run.
    """
    faults: dict[Hashable, list[Flaw]] = {}
    for flaw in sorted(flaws, key=lambda flaw: flaw.traces_needed or 0):
        faults.setdefault(fault_of(flaw.instruction), []).append(flaw)
    return tuple(map(_as_one, faults.values()))


def _as_one(copies: list[Flaw]) -> Flaw:
    effects = tuple(dict.fromkeys(effect for copy in copies for effect in copy.effects))
    return replace(
        copies[0],
        effects=effects,
        causes=tuple(dict.fromkeys(cause for copy in copies for cause in copy.causes)),
        call_sites=call_sites_of(copy.instruction for copy in copies),
        fix=cure_for(effects) if effects else None,
    )


@dataclass(frozen=True)
class VerifyResult:
    """The outcome of `verify`.

    Attributes:
        leak: False if proved or if every leak is known, True with a counterexample, and None if unknown.
        verdict: `proved`, `counterexample` or `unknown`, or `known` if the baseline holds every leak.
        summary: The verdict and its scope, in words.
        model: The name of the leakage model.
        rules: The name of the operand rules.
        window: The part of the call that was checked.
        instructions: The number of instructions in the window of the longest path.
        paths: The number of paths that cover all calls.
        checked: The number of distinct words that were checked.
        cuts: How often the computation was cut into smaller problems.
        assumptions: What a proof rests on, a sentence each.
        findings: The instructions that leak, each with a counterexample, the most serious first.
        unproved: The instructions that were neither proved nor refuted.
        known: The leaks that the baseline holds. They are not among `findings`, and do not set `leak`.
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
    known: tuple[Flaw, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `masklab verify --json` prints."""
        flaws = {
            name: [flaw.to_dict() for flaw in getattr(self, name)]
            for name in ("findings", "unproved", "known")
        }
        return vars(self) | flaws
