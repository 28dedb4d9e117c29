"""Running inputs on the emulated AArch64 until two differ at each decision that a secret can reach."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ....capture.inputs.calls import Calls
from ....core.activity import activity
from .taint import SECRET, TaintedDecision
from .trial import Subject, Trial

#: So many inputs are compared even where tracking has found nothing that they could change.
LEAST_INPUTS = 4
#: The most instructions and paths that are run for one operation, before and after anything is found.
MAX_INSTRUCTIONS = 6_000_000
INSTRUCTIONS_AFTER_A_FINDING = 500_000
MAX_PATHS = 128
PATHS_AFTER_A_FINDING = 24


class EmulatedSite(NamedTuple):
    """An instruction, and the kind of finding that the emulator has there."""

    address: int
    kind: str


class EmulatedWitness(NamedTuple):
    """Two trials that ran alike up to the instruction numbered `step`, and differ there."""

    decision: TaintedDecision
    trials: tuple[Trial, Trial]
    step: int


class _Tracked(NamedTuple):
    trial: Trial
    decisions: dict[int, TaintedDecision]


@dataclass
class Comparison:
    """The search through one operation's paths on the emulator, comparing each input with those before."""

    subject: Subject
    found: dict[EmulatedSite, EmulatedWitness] = field(default_factory=dict)
    #: What a secret can reach in the window.
    suspects: set[EmulatedSite] = field(default_factory=set)
    #: The instructions that secrets could not be followed through.
    unknown: set[int] = field(default_factory=set)
    #: Each input's instructions in the window.
    lengths: list[int] = field(default_factory=list)
    #: Whether the code keeps no state, and no input can decide anything. Then every call is like the first.
    is_plain: bool = True

    def __post_init__(self) -> None:
        self._paths: list[_Tracked] = []

    @property
    def paths(self) -> int:
        return len(self._paths)

    def _is_open(self) -> bool:
        """Whether another input could tell more."""
        unchecked = not self.found and len(self.lengths) < LEAST_INPUTS
        return bool(unchecked or self.suspects - self.found.keys() or self.unknown)

    @activity("Comparing inputs on the emulator")
    def explore(self, inputs: Iterable[Calls]) -> None:
        spent = 0
        for calls in inputs:
            if self.found:
                is_spent = spent > INSTRUCTIONS_AFTER_A_FINDING or self.paths >= PATHS_AFTER_A_FINDING
            else:
                is_spent = spent > MAX_INSTRUCTIONS or self.paths >= MAX_PATHS
            if not self._is_open() or (is_spent and len(self.lengths) >= LEAST_INPUTS):
                return
            spent += self._try(calls)

    def _try(self, calls: Calls) -> int:
        """Run one input, and track it if its path is new. Returns the instructions that it took."""
        trial = self.subject.run(calls)
        self.lengths.append(trial.runs[0].instructions)
        matches = [self._compare(path, trial) for path in self._paths]  # each may hold a witness
        if not any(matches):
            self._track(trial)
        return len(trial.addresses)

    def _track(self, trial: Trial) -> None:
        tracker = self.subject.track(trial)
        self._paths.append(_Tracked(trial, tracker.decisions))
        self.unknown |= tracker.unknown
        self.is_plain &= not (tracker.decisions or tracker.unknown or self.paths > 1)
        self.is_plain = self.is_plain and not self.subject.keeps_state(trial)
        self.suspects |= {
            EmulatedSite(int(trial.addresses[index]), decision.kind)
            for index, decision in tracker.decisions.items()
            if decision.label & SECRET and trial.recorded[index]
        }

    def _compare(self, path: _Tracked, trial: Trial) -> bool:
        """Note where they differ, as far as they run together. Returns whether that is to the end."""
        first = path.trial
        count = min(len(path.trial.addresses), len(trial.addresses))
        diverged = np.flatnonzero(first.addresses[:count] != trial.addresses[:count])
        together = int(diverged[0]) if len(diverged) else count
        moved = np.flatnonzero(first.accessed[:together] != trial.accessed[:together])
        differences = [(index, "address") for index in moved.tolist()]
        differences += [
            (index, decision.kind)
            for index, decision in path.decisions.items()
            if decision.kind == "variable-time" and index < together
            if first.operands[index] != trial.operands[index]
        ]
        if len(diverged):
            differences.append((together - 1, "branch"))
        excused = False
        for index, kind in sorted(differences):
            # What tracking did not foresee is a finding too, unless a public value may be behind it.
            decision = path.decisions.get(index, TaintedDecision(kind, 0, ()))
            is_secret = decision.label & SECRET or not (decision.label or excused)
            excused |= not is_secret
            if is_secret and first.recorded[index]:
                site = EmulatedSite(int(first.addresses[index]), kind)
                self.found.setdefault(site, EmulatedWitness(decision, (first, trial), index))
        return not len(diverged)
