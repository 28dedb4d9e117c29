"""From flagged samples to findings that name an instruction, a source line and an effect."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import PurePath
from typing import Any

from ..core.findings import Cause, call_sites_of, fault_of, places_as_json
from ..core.leakage import Effect
from ..core.traces.source import CodeLocation, Origin, TraceSource

#: A finding about timing names up to so many further places where it varies.
_OTHER_PLACES = 5


@dataclass(frozen=True)
class Finding:
    """One leaking instruction or, where instructions are unknown, one stretch of leaking samples.

    All copies of a line in a macro or an inlined function are one finding, at the strongest of them.

    Attributes:
        t: The t of its strongest leak.
        sample: The sample of that leak, or None if it lies in no sample, as with a difference in timing.
        description: What leaks, in words.
        count: How many samples were flagged.
        address: The instruction's address. This and the next three are None where they are unknown.
        instruction: Its disassembly.
        file: Its source file.
        line: Its line in that file.
        effects: The names of the leakage model's effects that leak, strongest first, or `length` for a
            difference in timing.
        rounds: The rounds of the cipher in which it leaks, counted from 1.
        partner: In a bivariate test, the later sample of the strongest pair.
        causes: Each effect with the instruction that shows it and the earlier one, strongest first.
        call_sites: If its line is in a macro or an inlined function, the file and line of each leaking use.
    """

    t: float
    sample: int | None
    description: str
    count: int = 1
    address: int | None = None
    instruction: str | None = None
    file: str | None = None
    line: int | None = None
    effects: tuple[str, ...] = ()
    rounds: tuple[int, ...] = ()
    partner: int | None = None
    causes: tuple[Cause, ...] = field(default=(), repr=False)
    call_sites: tuple[tuple[str, int], ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The finding as JSON values."""
        causes = [cause.to_dict() for cause in self.causes]
        return vars(self) | {"causes": causes, "call_sites": places_as_json(self.call_sites)}


@dataclass(frozen=True)
class Flag:
    """One sample at which both halves of the traces exceed the threshold."""

    source: TraceSource
    sample: int
    t: float
    effects: tuple[Effect, ...]
    #: What the test asked, if it was on an intermediate, and the other sample, if it was on a pair.
    label: str | None = None
    partner: int | None = None

    def details(self) -> list[str]:
        details = [self.label] if self.label else []
        if self.partner is not None:
            place = ""
            if origin := self.source.explain(self.partner):
                place = f" ({PurePath(origin.instruction.place).name}, `{origin.instruction.text}`)"
            details.append(f"sample {self.sample} together with sample {self.partner}{place}")
        return details

    def causes(self, origin: Origin) -> list[Cause]:
        """What leaks, given where the sample comes from."""
        if self.partner is not None and (later := self.source.explain(self.partner)):
            return [Cause("pair", later.instruction, origin.instruction)]
        causes = [Cause(each.name, origin.instruction, origin.previous.get(each)) for each in self.effects]
        return causes or [Cause("sum", origin.instruction)]


def _at(instruction: CodeLocation, finding: Finding) -> Finding:
    return replace(
        finding,
        address=instruction.address,
        instruction=instruction.text,
        file=instruction.file,
        line=instruction.line,
    )


def _phrase(effect: Effect, origin: Origin) -> str:
    """Such as "operand B, after the instruction at line 41"."""
    previous = origin.previous.get(effect)
    if previous is None:
        return effect.title
    place = f"{previous.address:#010x}"
    if previous.file:
        same_file = previous.file == origin.instruction.file
        place = f"line {previous.line}" if same_file else f"{PurePath(previous.file).name}:{previous.line}"
    return f"{effect.title}, after the instruction at {place} (`{previous.text}`)"


@dataclass
class _Tally:
    """The flags of one instruction, added strongest first."""

    strongest: Flag
    instruction: CodeLocation
    phrases: dict[str, str] = field(default_factory=dict)
    samples: set[int] = field(default_factory=set)
    rounds: set[int] = field(default_factory=set)
    copies: set[CodeLocation] = field(default_factory=set)
    causes: dict[Cause, None] = field(default_factory=dict)

    def add(self, flag: Flag, origin: Origin) -> None:
        self.samples.add(flag.sample)
        self.copies.add(origin.instruction)
        self.causes |= dict.fromkeys(flag.causes(origin))
        if origin.round:
            self.rounds.add(origin.round)
        for effect in flag.effects:
            if effect.name not in self.phrases:
                self.phrases[effect.name] = _phrase(effect, origin)

    def finding(self) -> Finding:
        peak = self.strongest
        description = "; ".join([*peak.details(), *self.phrases.values()]) or "the sum of all effects"
        finding = Finding(
            t=peak.t,
            sample=peak.sample,
            description=description,
            count=len(self.samples),
            effects=tuple(self.phrases),
            rounds=tuple(sorted(self.rounds)),
            partner=peak.partner,
            causes=tuple(self.causes),
            call_sites=call_sites_of(self.copies),
        )
        return _at(self.instruction, finding)


def _stretches(flags: list[Flag]) -> Iterable[Finding]:
    """One finding for each run of consecutive samples. The flags come strongest first."""
    strongest = {flag.sample: flag for flag in reversed(flags)}
    # Within a run, each sample less its position is the same.
    for _, run in groupby(enumerate(sorted(strongest)), lambda pair: pair[1] - pair[0]):
        samples = [sample for _, sample in run]
        peak = max((strongest[sample] for sample in samples), key=lambda flag: abs(flag.t))
        where = f"samples {samples[0]} to {samples[-1]}" if len(samples) > 1 else f"sample {samples[0]}"
        description = "; ".join([where, *peak.details()])
        yield Finding(peak.t, peak.sample, description, len(samples), partner=peak.partner)


def collect(flags: Iterable[Flag]) -> list[Finding]:
    """One finding for each instruction, however often it ran or was copied, in no particular order."""
    origins: dict[tuple[int, int], Origin | None] = {}
    tallies: dict[Hashable, _Tally] = {}
    unexplained = []
    for flag in sorted(flags, key=lambda flag: (-abs(flag.t), flag.sample)):
        key = id(flag.source), flag.sample
        if key not in origins:
            origins[key] = flag.source.explain(flag.sample)
        origin = origins[key]
        if origin is None:
            unexplained.append(flag)
            continue
        fault = fault_of(origin.instruction)
        if fault not in tallies:
            tallies[fault] = _Tally(flag, origin.instruction)
        tallies[fault].add(flag, origin)
    return [*(tally.finding() for tally in tallies.values()), *_stretches(unexplained)]


def length_finding(t: float, source: TraceSource) -> Finding:
    """The finding that the trace length depends on the class. It names where the traces first diverge."""
    culprits = source.divergences()
    description = "the trace length depends on the class"
    places = list(dict.fromkeys(culprit.place for culprit in culprits))
    if others := places[1 : 1 + _OTHER_PLACES]:
        description += f"; timing also varies at {', '.join(others)}"
    finding = Finding(
        t,
        None,
        description,
        effects=("length",),
        causes=tuple(Cause("length", culprit) for culprit in culprits),
        call_sites=call_sites_of(culprits[:1]),
    )
    return _at(culprits[0], finding) if culprits else finding
