"""Running inputs on the emulated AArch64 until two differ at each decision that a secret can reach."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..capture.operation import Calls
from .a64_flow import Kind
from .a64_tracking import SECRET, Decision
from .trials import Subject, Trial

#: So many inputs are compared even where tracking has found nothing that they could change.
LEAST_INPUTS = 4
#: For each operation: the instructions that are run, and the paths. The second holds once there is a finding.
MAX_INSTRUCTIONS, MAX_PATHS = (6_000_000, 500_000), (128, 24)
MAX_GUESSED_BRANCHES = 32


class Site(NamedTuple):
    address: int
    kind: str


class Witness(NamedTuple):
    """Two trials that ran alike up to the instruction numbered `step`, and differ there."""

    decision: Decision
    trials: tuple[Trial, Trial]
    step: int


class _Tracked(NamedTuple):
    trial: Trial
    decisions: dict[int, Decision]


@dataclass
class Comparison:
    subject: Subject
    found: dict[Site, Witness] = field(default_factory=dict)
    #: What a secret can reach, inside the window and outside it, and what only public values can.
    suspects: set[Site] = field(default_factory=set)
    outside: set[Site] = field(default_factory=set)
    public: set[Site] = field(default_factory=set)
    #: The instructions that secrets could not be followed through.
    unknown: set[int] = field(default_factory=set)
    #: Each input's instructions in the window.
    lengths: list[int] = field(default_factory=list)
    complete: bool = True

    def __post_init__(self) -> None:
        self._paths: list[_Tracked] = []
        #: Where each branch that the input decides was seen to go.
        self._ways: dict[int, set[int]] = {}
        self._unguessed: deque[tuple[int, Trial, Decision]] = deque()

    @property
    def paths(self) -> int:
        return len(self._paths)

    @property
    def unshown(self) -> set[Site]:
        return self.suspects - self.found.keys()

    @property
    def one_sided(self) -> set[int]:
        return {
            at for at, kind in self.public - self.suspects if kind == "branch" and len(self._ways[at]) < 2
        }

    @property
    def steered(self) -> bool:
        """Whether a secret outside the window picks a path or a place to write. Tracking misses that."""
        return any(
            kind == "branch" or self.subject.flow_at(at).kind is Kind.STORE for at, kind in self.outside
        )

    def _is_open(self) -> bool:
        """Whether another input could tell more."""
        unchecked = not self.found and len(self.lengths) < LEAST_INPUTS
        return bool(unchecked or self.unshown or self.public or self.unknown or self.steered)

    def explore(self, inputs: Iterable[Calls]) -> None:
        waiting, spent, guessed = deque(inputs), 0, 0
        while self._is_open():
            if len(self.lengths) >= LEAST_INPUTS:
                if spent > MAX_INSTRUCTIONS[bool(self.found)] or self.paths >= MAX_PATHS[bool(self.found)]:
                    self.complete = False
                    return
                while self._unguessed and guessed < MAX_GUESSED_BRANCHES:
                    address, trial, decision = self._unguessed.popleft()
                    if address in self.one_sided or Site(address, "branch") in self.unshown:
                        waiting.extendleft(self.subject.guesses(trial, decision))
                        guessed += 1
            if not waiting:
                return
            spent += self._try(waiting.popleft())

    def _try(self, calls: Calls) -> int:
        """Returns the instructions that it took."""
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
        addresses = [*trial.addresses.tolist(), 0]
        for index, decision in tracker.decisions.items():
            site = Site(addresses[index], decision.kind)
            secrets = self.suspects if trial.recorded[index] else self.outside
            (secrets if decision.label & SECRET else self.public).add(site)
            if decision.kind == "branch":
                if site.address not in self._ways:
                    self._unguessed.append((site.address, trial, decision))
                self._ways.setdefault(site.address, set()).add(addresses[index + 1])

    def _compare(self, path: _Tracked, trial: Trial) -> bool:
        """Note where they differ, as far as they run together. Returns whether that is to the end."""
        first, count = path.trial, min(len(path.trial.addresses), len(trial.addresses))
        parted = np.flatnonzero(first.addresses[:count] != trial.addresses[:count])
        together = int(parted[0]) if len(parted) else count
        moved = np.flatnonzero(first.accessed[:together] != trial.accessed[:together])
        differences = [(index, "address") for index in moved.tolist()]
        differences += [
            (index, decision.kind)
            for index, decision in path.decisions.items()
            if decision.kind == "variable-time" and index < together
            if first.operands[index] != trial.operands[index]
        ]
        differences += [(together - 1, "branch")] * bool(len(parted))
        excused = False
        for index, kind in sorted(differences):
            # What tracking did not foresee is a finding too, unless a public value may be behind it.
            decision = path.decisions.get(index, Decision(kind, 0, ()))
            is_secret = decision.label & SECRET or not (decision.label or excused)
            excused |= not is_secret
            if is_secret and (first.recorded[index] or (kind == "branch" and self._shows(first, trial))):
                site = Site(int(first.addresses[index]), kind)
                self.found.setdefault(site, Witness(decision, (first, trial), index))
        return not len(parted)

    def _shows(self, first: Trial, second: Trial) -> bool:
        """Whether a branch outside the window changes what happens inside, where nothing else explains it."""
        if any(site.kind == "branch" for site in self.public) or self.found.keys() & self.suspects:
            return False
        inside = [np.stack([one.addresses, one.accessed])[:, one.recorded] for one in (first, second)]
        return not np.array_equal(inside[0], inside[1])
