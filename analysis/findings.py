"""From flagged samples to findings that name an instruction, a source line and an effect."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import PurePath

from ..core.leakage import Effect
from ..core.traces.source import CodeLocation, Origin, TraceSource


@dataclass(frozen=True)
class Finding:
    """One leaking instruction or, where instructions are unknown, one stretch of leaking samples.

    `t` and `sample` are those of its strongest leak. `count` is how many samples were flagged.
    `effects` are names from the leakage model, strongest first, or `length` for a timing difference.
    In a bivariate test, `partner` is the later sample of the strongest pair.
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


@dataclass(frozen=True)
class Flag:
    """One test that both halves failed."""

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
            origin = self.source.explain(self.partner)
            place = (
                f" ({PurePath(origin.instruction.place).name}, `{origin.instruction.text}`)" if origin else ""
            )
            details.append(f"sample {self.sample} together with sample {self.partner}{place}")
        return details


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

    def add(self, flag: Flag, origin: Origin) -> None:
        self.samples.add(flag.sample)
        if origin.round:
            self.rounds.add(origin.round)
        for effect in flag.effects:
            if effect.name not in self.phrases:
                self.phrases[effect.name] = _phrase(effect, origin)

    def finding(self) -> Finding:
        peak, effects, rounds = self.strongest, tuple(self.phrases), tuple(sorted(self.rounds))
        description = "; ".join([*peak.details(), *self.phrases.values()]) or "the sum of all effects"
        found = Finding(peak.t, peak.sample, description, len(self.samples), effects=effects, rounds=rounds)
        return _at(self.instruction, replace(found, partner=peak.partner))


def _stretches(flags: list[Flag]) -> Iterable[Finding]:
    strongest = {flag.sample: flag for flag in reversed(flags)}
    for _, run in groupby(enumerate(sorted(strongest)), lambda pair: pair[1] - pair[0]):
        samples = [sample for _, sample in run]
        peak = max((strongest[sample] for sample in samples), key=lambda flag: abs(flag.t))
        where = f"samples {samples[0]} to {samples[-1]}" if samples[1:] else f"sample {samples[0]}"
        description = "; ".join([where, *peak.details()])
        yield Finding(peak.t, peak.sample, description, len(samples), partner=peak.partner)


def collect(flags: Iterable[Flag]) -> list[Finding]:
    """One finding for each instruction, however often it ran, in no particular order."""
    origins: dict[tuple[int, int], Origin | None] = {}
    tallies: dict[int, _Tally] = {}
    unexplained = []
    for flag in sorted(flags, key=lambda flag: (-abs(flag.t), flag.sample)):
        key = id(flag.source), flag.sample
        if key not in origins:
            origins[key] = flag.source.explain(flag.sample)
        origin = origins[key]
        if origin is None:
            unexplained.append(flag)
            continue
        if origin.instruction.address not in tallies:
            tallies[origin.instruction.address] = _Tally(flag, origin.instruction)
        tallies[origin.instruction.address].add(flag, origin)
    return [*(tally.finding() for tally in tallies.values()), *_stretches(unexplained)]


def length_finding(t: float, source: TraceSource) -> Finding:
    """The trace length depends on the class. The first instruction seen to part the traces is named."""
    culprits = source.divergences()
    description = "the trace length depends on the class"
    if others := list(dict.fromkeys(culprit.place for culprit in culprits))[1:6]:
        description += f"; timing also varies at {', '.join(others)}"
    finding = Finding(t, None, description, effects=("length",))
    return _at(culprits[0], finding) if culprits else finding
