"""The verdict of an exact check, alike for the simulator and the emulator."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...capture.inputs.calls import Operation
from ...core.errors import MasklabError
from ...core.findings import Cause, fault_of
from ...core.symbolic.concrete import Event
from ...core.symbolic.device import RANDOM, STREAM, Decision, SymbolicDevice
from ...core.symbolic.execution import EMPTY_WINDOW
from ...core.text import counted
from ...core.traces.source import CodeLocation
from ...core.verdict import Verdict
from ...firmware import Image
from ..request import Request, name_of
from ..results import TimingFinding
from .every_call import Difference, Outcome, SymbolicSite, check_every_call, differences, none_known
from .messages import DECIDED, SKIPPED, cause_of, finding_at, listed, not_constant, varied

#: The summary names the first doubt, and the notes this many more.
_FURTHER_DOUBTS = 4
#: Each finding's kind, and what the secret decides.
_KINDS = {
    Decision.BRANCH: ("branch", DECIDED["branch"]),
    Decision.OPENING: ("branch", "whether the window opens, or where"),
    Decision.ADDRESS: ("address", DECIDED["address"]),
    Decision.CONDITION: ("variable-time", SKIPPED),
    Decision.DURATION: ("variable-time", DECIDED["variable-time"]),
}


def _observed(device: SymbolicDevice, event: Event) -> str:
    value = event.value[0]
    match event.kind:
        case Decision.BRANCH:
            return {0: "not taken", 1: "taken"}.get(value, f"to {value:#010x}")
        case Decision.CONDITION:
            return "runs" if value else "skipped"
        case Decision.OPENING:
            return "no window" if value == device.stop else f"opens at {value:#010x}"
        case Decision.ADDRESS:
            return f"{value:#010x}"
    return " / ".join(map(hex, event.value))


def finding_of(
    image: Image, operation: Operation, device: SymbolicDevice, difference: Difference
) -> TimingFinding:
    """A difference between two runs as a finding."""
    site = difference.site
    first = difference.events[0]
    kind, decided = _KINDS[site.decision]
    places = [device.instruction(address) for address in (site.address, *first.callers)]
    finding = finding_at(image, kind, places, difference.sources, decided)
    call = len(difference.inputs[0])
    when = f", in call {call:,} after a reset" if call > 1 else ""
    hidden = {RANDOM, STREAM} - set(difference.sources)
    runs = [
        [
            {name: data.hex() for name, data in inputs.items() if data and name not in hidden}
            for inputs in calls
        ]
        for calls in difference.inputs
    ]
    return replace(
        finding,
        description=finding.description + when,
        operation=name_of(image, operation),
        inputs=tuple(calls[-1] for calls in runs),
        observed=tuple(_observed(device, event) for event in difference.events),
        earlier_inputs=tuple(tuple(calls[:-1]) for calls in runs) if call > 1 else (),
    )


def _as_one_fault(findings: Sequence[TimingFinding]) -> TimingFinding:
    """The first of the copies of a line, with the causes of all."""
    return replace(findings[0], causes=tuple(cause for finding in findings for cause in finding.causes))


@dataclass
class Conclusion:
    """What the operations of one check came to. `instruction` gives the one at an address."""

    request: Request
    instruction: Callable[[int], CodeLocation]
    #: The findings that are new, and those that the baseline holds.
    findings: tuple[TimingFinding, ...] = ()
    known: tuple[TimingFinding, ...] = ()
    #: What was not settled, each as a clause.
    doubts: list[str] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    _by_cause: dict[Cause, TimingFinding] = field(default_factory=dict)

    def add(self, findings: Sequence[TimingFinding]) -> None:
        """Add findings. One is kept for each cause, with inputs if any has some."""
        for finding in findings:
            earlier = self._by_cause.get(finding.causes[0])
            if earlier is None or (finding.inputs and not earlier.inputs):
                self._by_cause[finding.causes[0]] = finding
        faults: dict[Hashable, list[TimingFinding]] = {}
        # Addresses come last, since they matter only with a cache.
        for finding in sorted(
            self._by_cause.values(), key=lambda one: (one.kind == "address", not one.inputs)
        ):
            cause = finding.causes[0]
            faults.setdefault((finding.kind, fault_of(cause.previous or cause.instruction)), []).append(
                finding
            )
        self.findings, self.known = self.request.baseline.split(map(_as_one_fault, faults.values()))

    def is_known(self, site: SymbolicSite, callers: Sequence[int]) -> bool:
        """Whether it is the place of a finding that the baseline holds. The latest caller comes first."""
        if not any(cause.instruction.address == site.address for cause in self._by_cause):
            return False
        places = [self.instruction(address) for address in (site.address, *callers)]
        return cause_of(_KINDS[site.decision][0], places) in self._by_cause

    def settle(
        self, operation: Operation, device: SymbolicDevice, is_endless: bool = False, cycles: int = 0
    ) -> Outcome:
        """Check every path of every call of an operation in which running some inputs showed nothing new.

        The paths past a known finding are checked too. Of a call that seems endless, only the beginning is
        searched.
        """
        while True:
            count = len(self._by_cause)
            is_known = self.is_known if self.known else none_known
            outcome = (
                Outcome(differences(device)) if is_endless else check_every_call(device, is_known, cycles)
            )
            image = self.request.image
            self.add([finding_of(image, operation, device, difference) for difference in outcome.differences])
            if self.findings or is_endless or len(self._by_cause) == count:
                self.accept(outcome)
                return outcome

    def accept(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self.doubts += outcome.doubts

    def require_a_window(self, lengths: Iterable[int]) -> None:
        """Refuse to pass an empty window. `lengths` are the window's on the inputs that were run."""
        if self.leak is False and not any(lengths) and not any(outcome.opens for outcome in self.outcomes):
            raise MasklabError(EMPTY_WINDOW)

    @property
    def leak(self) -> bool | None:
        return Verdict.decide(has_findings=bool(self.findings), has_doubts=bool(self.doubts)).leak

    def _outside(self) -> str:
        return listed(self.instruction(address) for outcome in self.outcomes for address in outcome.outside)

    def summary(self, subject: str, decided: str) -> str:
        """The verdict in words. `decided` lists what no secret may decide."""
        if self.findings:
            return not_constant(subject, self.findings)
        if self.doubts:
            return f"Inconclusive: in {subject}, {self.doubts[0]}."
        summary = f"in {subject}, no {varied(self.request)} decides {decided}"
        if any(outcome.keeps_state for outcome in self.outcomes):
            summary += " in any call"
        if any(outcome.public for outcome in self.outcomes):
            summary += ", except through public values"
        if self.known:
            return (
                f"No new finding: {summary}, but for {counted(len(self.known), 'finding')} in the baseline."
            )
        if outside := self._outside():
            return f"Constant time in the window only: {summary}. Outside the window, one does at {outside}."
        return f"Constant time: {summary}."

    def notes(self) -> Iterator[str]:
        if not self.findings:
            yield from (
                f"Also, {doubt}." for doubt in list(dict.fromkeys(self.doubts))[1 : 1 + _FURTHER_DOUBTS]
            )
        if self.leak is None:
            options = "--arg" if self.request.image.function else "--key and --fixed"
            yield (
                "To settle it, bound the value with a mask or a comparison, mark what is no secret with "
                f"MASKLAB_PUBLIC, or give an input that gets there with {options}."
            )
        harmless = (address for outcome in self.outcomes for address in outcome.harmless)
        if self.leak is False and (places := listed(map(self.instruction, harmless))):
            yield (
                f"The time varies with the random words tested at {places}, "
                "which tells nothing of a secret or a mask."
            )
        if outside := self._outside():
            cure = "An earlier trigger" if self.request.image.external else "--window all"
            yield f"Outside the window, a secret decides what happens at {outside}. {cure} checks that too."
