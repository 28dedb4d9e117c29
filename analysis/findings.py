"""From flagged samples to findings that name an instruction, a source line and an effect."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import PurePath
from typing import Any

from ..core.findings import Cause, call_sites_of, fault_of, places_as_json
from ..core.leakage.effects import BIT_INTERACTION, Effect
from ..core.leakage.severity import rounded_traces, traces_from_t
from ..core.traces.source import CodeLocation, Origin, TraceSource

#: A finding about timing names up to so many further places where it varies.
_OTHER_PLACES = 5
#: Effects that show the same word agree in their t to so many decimals. The heavier is then named first.
_SAME_T = 6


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
        bits: How many bits of the word leak. It is None where the words are not known, as in measured traces.
        traces_needed: About how many traces would show it: on the fitted chip if it is simulated, and
            otherwise on the bench that measured it.
        uncertainty: If the instruction is inferred from a measured sample, by how many cycles it may be out.
            `effects` are then only the likely ones.
        fix: What would mend it, in one line. It is None for measured traces that name no effect.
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
    bits: int | None = None
    traces_needed: int | None = None
    uncertainty: int | None = None
    fix: str | None = None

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
    #: The sample that `source` explains. An effect may show before or after the cycle of its instruction.
    cycle: int
    #: The test's traces, degrees of freedom and order, and whether it was on one effect without noise.
    traces: int
    freedom: int = 0
    order: int = 1
    is_noise_free: bool = False
    #: What the test asked, if it was on an intermediate, and the other sample, if it was on a pair.
    label: str | None = None
    partner: int | None = None

    @property
    def weight(self) -> int:
        return max((effect.weight for effect in self.effects), default=1)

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
    #: The flags of each time that it ran, in each run.
    visits: dict[tuple[int, int], list[Flag]] = field(default_factory=dict)
    uncertainty: int | None = None
    #: Whether its effects are only those that a model expects.
    is_inferred: bool = False

    def add(self, flag: Flag, origin: Origin) -> None:
        self.samples.add(flag.sample)
        self.copies.add(origin.instruction)
        self.causes |= dict.fromkeys(flag.causes(origin))
        self.visits.setdefault((id(flag.source), flag.cycle), []).append(flag)
        if origin.uncertainty is not None:
            self.uncertainty = max(self.uncertainty or 0, origin.uncertainty)
        self.is_inferred |= origin.likely is not None
        if origin.round:
            self.rounds.add(origin.round)
        for effect in flag.effects:
            if effect.name not in self.phrases:
                self.phrases[effect.name] = _phrase(effect, origin)

    def worst_visit(self) -> list[Flag]:
        return max(self.visits.values(), key=lambda flags: sum(abs(flag.t) * flag.weight for flag in flags))

    def finding(self) -> Finding:
        # Where single bits leak, pairs of them do too, so those come last.
        effects = sorted(self.phrases, key=lambda name: name == BIT_INTERACTION)
        peak, phrases = self.strongest, [self.phrases[name] for name in effects]
        if self.is_inferred:
            phrases = [f"likely {phrase}" for phrase in phrases] or ["no effect of the model accounts for it"]
        description = "; ".join([*peak.details(), *phrases]) or "the sum of all effects"
        finding = Finding(
            t=peak.t,
            sample=peak.sample,
            description=description,
            count=len(self.samples),
            effects=tuple(effects),
            rounds=tuple(sorted(self.rounds)),
            partner=peak.partner,
            causes=tuple(self.causes),
            call_sites=call_sites_of(self.copies),
            uncertainty=self.uncertainty,
        )
        return _at(self.instruction, finding)


def _stretches(flags: Sequence[Flag]) -> Iterator[tuple[list[int], Flag]]:
    """Each run of consecutive samples, with its strongest flag. The flags come strongest first."""
    strongest = {flag.sample: flag for flag in reversed(flags)}
    # Within a run, each sample less its position is the same.
    for _, run in groupby(enumerate(sorted(strongest)), lambda pair: pair[1] - pair[0]):
        samples = [sample for _, sample in run]
        yield samples, max((strongest[sample] for sample in samples), key=lambda flag: abs(flag.t))


def _of_stretch(samples: Sequence[int], peak: Flag) -> Finding:
    where = f"samples {samples[0]} to {samples[-1]}" if len(samples) > 1 else f"sample {samples[0]}"
    description = "; ".join([where, *peak.details()])
    return Finding(peak.t, peak.sample, description, len(samples), partner=peak.partner)


def collect(flags: Iterable[Flag]) -> list[tuple[Finding, list[Flag]]]:
    """One finding for each instruction, however often it ran or was copied, in no particular order.

    Each comes with the flags of the visit that leaks most.
    """
    origins: dict[tuple[int, int], Origin | None] = {}
    tallies: dict[Hashable, _Tally] = {}
    unexplained = []
    flags = sorted(flags, key=lambda flag: (-round(abs(flag.t), _SAME_T), -flag.weight, flag.sample))
    peaks = {peak.sample for _, peak in _stretches(flags)}
    for flag in flags:
        key = id(flag.source), flag.cycle
        if key not in origins:
            origins[key] = flag.source.explain(flag.cycle)
        origin = origins[key]
        if origin is None:
            unexplained.append(flag)
            continue
        # A chip's supply carries a leak on into later cycles, whose instructions are not to blame.
        if origin.rings and not (origin.likely or flag.sample in peaks):
            continue
        if origin.likely is not None:
            flag = replace(flag, effects=origin.likely)
        fault = fault_of(origin.instruction)
        if fault not in tallies:
            tallies[fault] = _Tally(flag, origin.instruction)
        tallies[fault].add(flag, origin)
    named = [(tally.finding(), tally.worst_visit()) for tally in tallies.values()]
    return [*named, *((_of_stretch(samples, peak), [peak]) for samples, peak in _stretches(unexplained))]


def length_finding(t: float, source: TraceSource, traces: int) -> Finding:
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
        traces_needed=rounded_traces(traces_from_t(t, traces)),
    )
    return _at(culprits[0], finding) if culprits else finding
