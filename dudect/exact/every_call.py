"""Constant time on every path of every call, for code that keeps state or has more than one path.

A survey of all calls names the places that a secret may decide. If there are any, real calls are searched
for two sequences of inputs that agree on all that is declared public and differ at such a place.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple, TypeAlias

from ...capture.symbolic.external import Handler
from ...core.activity import activity
from ...core.arguments import Public
from ...core.symbolic.calls import QUICK, Patience, Survey, search, survey
from ...core.symbolic.concrete import Event, Runner, inputs_of
from ...core.symbolic.device import MASK, STREAM, Decision, MemoryPlace, State, SymbolicDevice
from ...core.symbolic.solving import Budget, Fact, Model, OutOfBudget
from ...core.symbolic.walker import Gap, Walker, blamed, kept_behind
from ...core.symbolic.words import Expr, Shape, Variable, Word, behind, shape_of

#: The instructions that may be run to cover all calls, and to find two that differ.
SURVEY_BUDGET = 1_500_000
SEARCH_BUDGET = 350_000
#: A long call may have its own length on top, up to so many in all. They take minutes, and 2.5 GB.
_LONGEST_SURVEYED = 4_000_000
#: In the search, a place is tried on this many paths of each call.
_TRIES_IN_A_CALL = 3
#: Two runs are compared for this many instructions past the suspect.
_SPARE_STEPS = 2000
#: The commands are followed in turn at most this often, until none leaves the others anything new.
_TURNS = 4


class SymbolicSite(NamedTuple):
    """An instruction, and what symbolic execution found that a word decides there."""

    address: int
    decision: Decision


#: Whether a site, under these callers with the latest first, is the place of a finding that is accepted.
IsKnown: TypeAlias = Callable[[SymbolicSite, Sequence[int]], bool]


def none_known(site: SymbolicSite, callers: Sequence[int]) -> bool:
    return False


class _Suspect(NamedTuple):
    """A secret word that can have two values at a site, with what was known of its path."""

    word: Word
    facts: tuple[Fact, ...]
    model: Model
    declassified: tuple[Word, ...]
    #: At least the instructions that were run from the reset to here.
    steps: int

    @property
    def variables(self) -> tuple[int, ...]:
        """The words, left by earlier calls, that it or its path depends on."""
        return kept_behind(self.word, *(fact.condition for fact in reversed(self.facts)))


class Difference(NamedTuple):
    """The first thing in which two runs from a reset differ, as each showed it, and their inputs by call."""

    site: SymbolicSite
    events: tuple[Event, Event]
    inputs: tuple[list[dict[str, bytes]], list[dict[str, bytes]]]
    #: The buffers that the deciding word depends on.
    sources: tuple[str, ...]


@dataclass
class Outcome:
    """The result of following every call.

    With no `differences` and no `doubts`, no secret decides anything in the window of any call.
    """

    differences: list[Difference] = field(default_factory=list)
    #: What was not settled, each as a clause.
    doubts: list[str] = field(default_factory=list)
    #: Where a secret decides something outside the window, and where a declassified one does inside it.
    outside: set[int] = field(default_factory=set)
    public: set[int] = field(default_factory=set)
    paths: int = 0
    keeps_state: bool = False
    #: Whether any path has a window.
    opens: bool = False
    #: The decisions on random words that tell nothing of a secret or a mask.
    harmless: set[int] = field(default_factory=set)


def _is_declassified(word: Word) -> bool:
    return any(source.op == "declassify" for source in behind(word))


class _TimingWalker(Walker):
    """A walker that notes what a secret may decide in the window, and then follows only one way."""

    judges_draws = True

    def __init__(
        self,
        device: SymbolicDevice,
        budget: Budget,
        is_known: IsKnown,
        tries: int = 1,
        forks_on_moves: bool = False,
    ) -> None:
        """With `forks_on_moves`, a conditional move on a public condition is followed as a branch is."""
        super().__init__(device, budget)
        self.is_known = is_known
        self._tries = tries
        self._forks_on_moves = forks_on_moves
        #: Whether both outcomes of such a move went into one word, which is then secret if either is.
        self.has_merged_moves = False
        self.suspects: dict[SymbolicSite, list[_Suspect]] = {}
        #: As in `Outcome`.
        self.outside: set[int] = set()
        self.public: set[int] = set()
        self.opens = False

    def opened(self, state: State, address: int) -> None:
        self.opens = True

    def _is_accepted(self, state: State, decision: Decision) -> bool:
        callers = [address for address, _ in reversed(state.callers)]
        return self.is_known(SymbolicSite(state.address, decision), callers)

    def _suspect(self, state: State, decision: Decision, word: Word) -> None:
        suspects = self.suspects.setdefault(SymbolicSite(state.address, decision), [])
        if len(suspects) < self._tries:
            suspects.append(_Suspect(word, state.facts, state.model, state.declassified, self.steps))

    def _leaks(self, state: State, decision: Decision, word: Word) -> bool:
        """Whether a secret in the window can change the word."""
        if isinstance(word, int):
            return False
        if not word.secret:
            if state.recording and state.address not in self.public and _is_declassified(word):
                self.public.add(state.address)
            return False
        if not state.recording:
            self.outside.add(state.address)
            return False
        if self._is_accepted(state, decision):
            return False
        if SymbolicSite(state.address, decision) not in self.suspects:
            other = self.words.differs(word, state.model.value(word))
            if self.solver.find(other, state.facts, state.model) is None:
                return False
        self._suspect(state, decision, word)
        return True

    def _decided(self, state: State, decision: Decision, word: Word) -> int:
        if not self._leaks(state, decision, word):
            return super().decide(state, word)
        if self.drawn_sites:  # all paths of a sampler go the same way, or the sampler would seem to matter
            zero = self.solver.find(self.words.equal(word, 0), state.facts, state.model)
            state.model = zero if zero and not self.solver.guessed else state.model
        value = state.model.value(word)
        state.facts = (*state.facts, Fact(self.words.equal(word, value)))
        return value

    def decide(self, state: State, word: Word) -> int:
        return self._decided(state, Decision.BRANCH, word)

    def predicate(self, state: State, condition: Word, is_slow: bool) -> Word:
        if is_slow:
            return self._decided(state, Decision.CONDITION, condition)
        if isinstance(condition, Expr) and not condition.secret:
            if self._forks_on_moves:
                return self.fork(state, condition)
            self.has_merged_moves = True
        return condition

    def diverges_at_secret(self, state: State, word: Expr) -> bool:
        return bool(word.secret) and not state.recording

    def kept_apart(self, origin: State, first_way: Word) -> None:
        if not self._is_accepted(origin, Decision.OPENING):
            self._suspect(origin, Decision.OPENING, first_way)

    def locate(self, state: State, address: Word, size: int, stores: bool) -> MemoryPlace:
        if self._leaks(state, Decision.ADDRESS, address):  # the verdict no longer needs the other addresses
            address = state.model.value(address)
        return super().locate(state, address, size, stores)

    def timed(self, state: State, operands: Iterable[Word]) -> None:
        for operand in operands:
            self._leaks(state, Decision.DURATION, operand)


def _first_difference(
    walker: _TimingWalker, models: Sequence[Model], calls: int, steps: int
) -> tuple[Event, Event] | None:
    """Run two models' inputs, and return the first events that differ.

    None if the runs are alike, or if they first differ in a value that is declared public.
    """
    device = walker.device
    runners = [Runner(device, Budget(steps)) for _ in models]
    for runner, model in zip(runners, models, strict=True):
        if runner.run(model, calls):  # a window that never opens differs from one that does
            runner.events.append(Event(Decision.OPENING, device.stop, (device.stop,), calls - 1, ()))
    for first, second in zip(*(runner.events for runner in runners), strict=False):
        if first.is_like(second):
            continue
        is_one_place = first.kind and (first.kind, first.address) == (second.kind, second.address)
        if not (
            first.kind
            and is_one_place
            and walker.is_known(SymbolicSite(first.address, first.kind), first.callers)
        ):
            return (first, second) if first.kind and second.kind else None
    return None


def _two_models(walker: _TimingWalker, suspect: _Suspect) -> tuple[Model, Model] | None:
    """Two inputs on the suspect's path that agree in all that is public, and give its word two values."""
    words, solver = walker.words, walker.solver
    names = {buffer.name for buffer in walker.device.buffers if isinstance(buffer.argument, Public)}
    roots = (suspect.word, *suspect.declassified, *(fact.condition for fact in suspect.facts))
    public = [word for word in behind(*roots) if word.op == "variable" and word.detail.buffer in names]

    def unlike(first: Model, agreeing: Iterable[Word]) -> Model | None:
        agreed = (Fact(words.equal(word, first.value(word))) for word in agreeing)
        other = words.differs(suspect.word, first.value(suspect.word))
        return solver.find(other, (*suspect.facts, *agreed), first)

    firsts = [suspect.model]
    if public and (elsewhere := unlike(suspect.model, ())):  # it may take other public values to show
        firsts.append(elsewhere)
    for first in firsts:
        if second := unlike(first, (*suspect.declassified, *public)):
            return first, second
    return None


def _confirmed(walker: _TimingWalker, site: SymbolicSite, suspect: _Suspect, calls: int) -> Difference | None:
    """Look for a second input that changes the suspect word, and run both to see them differ."""
    device = walker.device
    if (models := _two_models(walker, suspect)) is None:
        return None
    first, second = models
    variables = Fact(suspect.word).variables.union(*(fact.variables for fact in suspect.facts))
    behind_it = {variable.buffer.removesuffix(MASK) for variable in variables}
    if any(buffer.is_loose and buffer.name in behind_it for buffer in device.buffers):
        return None  # the models may be no inputs
    steps = suspect.steps + _SPARE_STEPS
    walker.budget.left -= min(steps, walker.steps) // 2
    if (events := _first_difference(walker, (first, second), calls, steps)) is None:
        return None
    count = min(event.call for event in events) + 1
    inputs = [[inputs_of(device, model, call) for call in range(count)] for model in (first, second)]
    names = {variable.buffer.removesuffix(MASK) for variable in Fact(suspect.word).variables}
    secrets = [buffer.name for buffer in device.buffers if not isinstance(buffer.argument, Public)]
    sources = tuple(name for name in (*secrets, STREAM) if name in names)
    for model, by_call in zip(models, inputs, strict=True):
        for call, values in enumerate(by_call):
            drawn = [variable.offset for variable in variables if variable[:2] == (STREAM, call)]
            offsets = range(max(drawn, default=-1) + 1)
            values[STREAM] = bytes(model[Variable(STREAM, call, offset)] & 0xFF for offset in offsets)
    if events[0].kind is events[1].kind is not Decision.OPENING:  # it may come before the suspect
        assert events[0].kind
        site = SymbolicSite(events[0].address, events[0].kind)
    return Difference(site, events, (inputs[0], inputs[1]), sources)


@activity("Searching for two inputs that take different times")
def differences(
    device: SymbolicDevice,
    surveyor: Walker | None = None,
    is_known: IsKnown = none_known,
    samples_draws: bool = True,
) -> list[Difference]:
    """Search real calls for pairs of inputs that differ. Returns those of the earliest call that has any."""
    walker = _TimingWalker(device, Budget(SEARCH_BUDGET), is_known, _TRIES_IN_A_CALL)
    walker.continue_from(surveyor or walker, samples_draws)
    found: dict[SymbolicSite, Difference] = {}
    for call in search(walker):
        left = walker.budget.left
        walker.budget.left = SEARCH_BUDGET  # what was found by now is worth a try
        try:
            for site, suspects in walker.suspects.items():
                tries = (_confirmed(walker, site, suspect, call.memory.call + 1) for suspect in suspects)
                if difference := next(filter(None, tries), None):
                    found.setdefault(difference.site, difference)
        except OutOfBudget:
            pass
        if found:
            break
        walker.budget.left += left - SEARCH_BUDGET
        walker.suspects.clear()
    return list(found.values())


def _doubts(walker: _TimingWalker, gaps: Iterable[Gap]) -> Iterator[str]:
    device = walker.device
    lines: dict[tuple[str, str], list[int]] = {}
    unjudged = walker.drawn_sites - walker.harmful if walker.forgets else set()
    for address in sorted(unjudged & {site.address for site in walker.suspects}):
        yield (
            f"random words decide what happens at {device.instruction(address).place}, "
            "on too many paths to show that those words are discarded"
        )
    for site, (suspect, *_) in walker.suspects.items():
        what = "whether the window opens" if site.decision is Decision.OPENING else "what happens"
        lines.setdefault((what, device.instruction(site.address).place), []).extend(suspect.variables)
    for (what, place), kept in lines.items():
        cause = blamed(device, kept)
        yield f"a secret may decide {what} at {place}, though no inputs were found that show it{cause}"
    for address, reason, variables in gaps:
        cause = blamed(device, variables)
        yield f"the code was not followed past {device.instruction(address).place}, since {reason}{cause}"


def _surveyed(
    device: SymbolicDevice, is_known: IsKnown, patience: Patience, forks_on_moves: bool, budget: int
) -> tuple[_TimingWalker, Survey]:
    walker = _TimingWalker(device, Budget(budget), is_known, forks_on_moves=forks_on_moves)
    return walker, survey(walker, patience)


def _closely_surveyed(
    device: SymbolicDevice, is_known: IsKnown, budget: int, forks_on_moves: bool = False
) -> tuple[_TimingWalker, Survey]:
    """A quick survey, or a closer one if that leaves doubts which its own coarseness may have caused."""
    walker, found = _surveyed(device, is_known, QUICK, forks_on_moves, budget)
    causes = [suspects[0].variables for suspects in walker.suspects.values()]
    if (causes or found.gaps) and (patience := found.more_patience(causes)):
        closer_walker, closer = _surveyed(device, is_known, patience, forks_on_moves, budget)
        if not closer.is_unfinished:
            walker, found = closer_walker, closer
    if walker.suspects and walker.has_merged_moves:
        closer_walker, closer = _closely_surveyed(device, is_known, budget, forks_on_moves=True)
        if not closer.gaps:
            return closer_walker, closer
    return walker, found


def _outcome(walker: _TimingWalker, found: Survey) -> Outcome:
    return Outcome(
        doubts=list(_doubts(walker, found.gaps)),
        outside=walker.outside,
        public=walker.public,
        paths=max(len(call.ends) for call in found.calls),
        keeps_state=any(call.memory.kept for call in found.calls),
        opens=walker.opens,
        harmless=set() if walker.forgets else walker.drawn_sites - walker.harmful,
    )


def check_every_call(device: SymbolicDevice, is_known: IsKnown = none_known, cycles: int = 0) -> Outcome:
    """Survey all calls and, if that leaves doubts, search for inputs that confirm them.

    `cycles` is the length of a call, if it is known.
    """
    budget = SURVEY_BUDGET + (cycles if cycles <= _LONGEST_SURVEYED else 0)
    walker, found = _closely_surveyed(device, is_known, min(budget, _LONGEST_SURVEYED))
    outcome = _outcome(walker, found)
    if outcome.doubts:
        outcome.differences = differences(device, walker, is_known)
        if walker.drawn_sites and not outcome.differences:  # it may take a word that is seldom drawn
            outcome.differences = differences(device, walker, is_known, samples_draws=False)
    return outcome


def _left_unknown(found: Survey) -> Iterator[tuple[int, Shape]]:
    """The words that calls may leave with more than one value, each as a secret."""
    ends = [(call.memory, end) for call in found.calls for end in call.ends]
    for address in {address for _, end in ends for address in end.memory}:
        shape = reduce(Shape.join, (shape_of(memory.word(end, address)) for memory, end in ends))
        if shape.unknown:
            yield address, shape._replace(secret=shape.unknown)


def check_every_command(handlers: Sequence[Handler], is_known: IsKnown) -> Outcome:
    """Survey the commands of external firmware, each on what the others may leave in memory.

    Its inputs are only unknown bytes here, so there are doubts but no findings.
    """
    if any(handler.stops_early for handler in handlers):
        return Outcome(doubts=["the command cannot be followed to its end, since it also waits for the UART"])
    devices = [handler.device for handler in handlers]
    surveys: dict[int, tuple[_TimingWalker, Survey]] = {}
    for _ in range(_TURNS):
        for index, device in enumerate(devices):
            if index not in surveys:
                surveys[index] = _closely_surveyed(device, is_known, SURVEY_BUDGET)
            for other in {*range(len(devices))} - {index}:
                varying = dict(devices[other].varying)
                for address, shape in _left_unknown(surveys[index][1]):
                    if address not in handlers[other].framing:
                        varying[address] = shape.join(varying.get(address, shape))
                changed = {at for at, shape in varying.items() if shape != devices[other].varying.get(at)}
                if other in surveys and not changed.isdisjoint(surveys[other][0].usage.read):
                    del surveys[other]
                devices[other] = replace(devices[other], varying=varying)
        if len(surveys) == len(devices):
            break
    else:
        return Outcome(doubts=["what its commands leave for each other does not settle"])
    for walker, _ in surveys.values():  # a frame that is refused opens no window, and is never sent
        walker.suspects = {
            site: suspects
            for site, suspects in walker.suspects.items()
            if site.decision is not Decision.OPENING
        }
    *others, outcome = (_outcome(*surveys[index]) for index in range(len(devices)))
    for device, earlier in zip(devices, others, strict=False):  # no trigger says which part of these counts
        places = dict.fromkeys(device.instruction(address).place for address in sorted(earlier.outside))
        outcome.doubts += earlier.doubts
        outcome.doubts += (
            f"a secret may decide what happens at {place}, while the key or the masks are set"
            for place in places
        )
    if not outcome.opens and not outcome.doubts:
        outcome.doubts.append("the command could not be followed as far as its trigger")
    return outcome
