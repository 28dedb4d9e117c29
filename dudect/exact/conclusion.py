"""The verdict of an exact check, alike for the simulator and the emulator."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...capture.inputs.calls import Operation
from ...core.errors import MasklabError
from ...core.symbolic.concrete import Event
from ...core.symbolic.device import RANDOM, Decision, SymbolicDevice
from ...core.symbolic.execution import EMPTY_WINDOW
from ...core.traces.source import CodeLocation
from ...core.verdict import Verdict
from ...firmware import Image
from ..request import Request, name_of
from ..results import TimingFinding
from .every_call import Difference, Outcome, check_every_call, differences
from .messages import DECIDED, SKIPPED, blame, listed, not_constant, varied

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
    description, own = blame(image, site.address, places, difference.sources, decided)
    call = len(difference.inputs[0])
    if call > 1:
        description += f", in call {call:,} after a reset"
    hidden = () if RANDOM in difference.sources else (RANDOM,)
    runs = [
        [
            {name: data.hex() for name, data in inputs.items() if data and name not in hidden}
            for inputs in calls
        ]
        for calls in difference.inputs
    ]
    return TimingFinding(
        kind=kind,
        description=description,
        operation=name_of(image, operation),
        inputs=tuple(calls[-1] for calls in runs),
        observed=tuple(_observed(device, event) for event in difference.events),
        depends_on=difference.sources,
        address=site.address,
        instruction=places[0].text,
        file=own.file,
        line=own.line,
        earlier_inputs=tuple(tuple(calls[:-1]) for calls in runs) if call > 1 else (),
    )


@dataclass
class Conclusion:
    """What the operations of one check came to. `instruction` gives the one at an address."""

    request: Request
    instruction: Callable[[int], CodeLocation]
    findings: list[TimingFinding] = field(default_factory=list)
    #: What was not settled, each as a clause.
    doubts: list[str] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)

    def add(self, findings: Sequence[TimingFinding]) -> None:
        """Add findings. One is kept for each instruction and kind, with inputs if any has some."""
        chosen = {(finding.address, finding.kind): finding for finding in self.findings}
        for finding in findings:
            earlier = chosen.get((finding.address, finding.kind))
            if earlier is None or (finding.inputs and not earlier.inputs):
                chosen[finding.address, finding.kind] = finding
        # Addresses come last, since they matter only with a cache.
        self.findings = sorted(
            chosen.values(), key=lambda finding: (finding.kind == "address", not finding.inputs)
        )

    def settle(self, operation: Operation, device: SymbolicDevice, is_endless: bool = False) -> Outcome:
        """Check every path of every call of an operation in which running some inputs showed nothing.

        Of a call that seems endless, only the beginning is searched.
        """
        outcome = Outcome(differences(device)) if is_endless else check_every_call(device)
        self.add(
            [
                finding_of(self.request.image, operation, device, difference)
                for difference in outcome.differences
            ]
        )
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
        if outside := self._outside():
            return f"Constant time in the window only: {summary}. Outside the window, one does at {outside}."
        return f"Constant time: {summary}."

    def notes(self) -> Iterator[str]:
        if not self.findings:
            yield from (
                f"Also, {doubt}." for doubt in list(dict.fromkeys(self.doubts))[1 : 1 + _FURTHER_DOUBTS]
            )
        if self.leak is None:
            yield (
                "To settle it, bound the value with a mask or a comparison, mark what is no secret with "
                "MASKLAB_PUBLIC, or give an input that gets there with --key and --fixed."
            )
        if outside := self._outside():
            cure = "An earlier trigger" if self.request.image.external else "--window all"
            yield f"Outside the window, a secret decides what happens at {outside}. {cure} checks that too."
