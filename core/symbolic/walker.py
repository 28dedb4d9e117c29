"""Following every path through one call.

A decision on an unknown word forks the path, once for each value that the word can have. Each copy starts
the instruction again and is given its own answer. Subclasses say what a secret may decide. They see
only the outcome of a decision on the random stream alone, which draws.py describes.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from ..isa.instruction import LR, SP, DecodedInstruction
from .device import MemoryPlace, State, Step, SymbolicDevice
from .draws import Visits, counted_tests, harmful_decision, is_count, replace_decided
from .memory import Memory, Usage
from .merging import forget, merged
from .origins import first_bit, is_drawn, stream_bits
from .solving import Budget, Fact, Model, OutOfBudget, Solver
from .words import KEPT, Expr, Word, behind, is_secret

#: The most values of one word that are followed apart.
MAX_VALUES = 256
#: The most addresses that a load, and a store, may choose from.
MAX_LOADED = 1 << 16
MAX_STORED = 1024
#: So many addresses are found one by one. More are taken to fill a range.
_FEW_ADDRESSES = 16
#: A word that only the stream changes is followed value by value if it has no more than these.
_DRAWN_VALUES = 4
#: A call may fork this often. Paths that have rejoined others do not count.
MAX_FORKS = 600
#: A few forks are always allowed, and more only until the call has cost this many instructions.
_FEW_FORKS = 16
_LONG_CALL = 400_000
#: Comparing so many words of two states costs about as much as an instruction.
_WORDS_PER_INSTRUCTION = 20
#: A message looks up the names of this many words of RAM, and gives this many of the names.
_NAMED_WORDS = 64
_NAMED_VARIABLES = 3
TOO_MUCH = "the calls are too many or too long to follow"
_TOO_MANY_PATHS = "the call has more paths than can be followed"
_COUNTED_TRIES = "the loop counts the random words that it rejects, so its states never repeat"


class Gap(NamedTuple):
    """A place past which the code was not followed, and the words of RAM whose unknown values led there."""

    address: int
    reason: str
    variables: tuple[int, ...] = ()


class Stop(Exception):
    """This path cannot be followed further. `words` are those that stand in the way."""

    def __init__(self, reason: str, *words: Word) -> None:
        self.reason, self.words = reason, words


class TooManyPaths(Exception):
    """The call forks too often for its paths to be followed one by one."""


class _Fork(Exception):
    """The path becomes several, each of which starts the current instruction again."""

    def __init__(self, states: list[State], is_secret: bool, is_drawn: bool = False) -> None:
        self.states, self.is_secret, self.is_drawn = states, is_secret, is_drawn


class _Covered(Exception):
    """Another path has been here in a state that covers this one."""


class _Region(NamedTuple):
    """The paths that diverge at a secret decision, from the state `origin` until they meet again."""

    origin: State
    visited: set[Hashable]
    #: Whether they stop before a result is declared public, and not only where the window opens.
    meets_early: bool = True


def _position(state: State) -> Hashable:
    return state.target, state.if_then, state.round_marks


def _grouped(states: Iterable[State], key: Callable[[State], Hashable]) -> list[list[State]]:
    groups: dict[Hashable, list[State]] = {}
    for state in states:
        groups.setdefault(key(state), []).append(state)
    return list(groups.values())


def kept_behind(*words: Word) -> tuple[int, ...]:
    """The addresses of the words, left by earlier calls, that these depend on."""
    variables = (source.detail for source in behind(*words) if source.op == "variable")
    return tuple(dict.fromkeys(variable.offset for variable in variables if variable.buffer == KEPT))


def blamed(device: SymbolicDevice, addresses: Iterable[int]) -> str:
    """The end of a sentence that names the first few of these words of RAM, if there are any."""
    named = filter(None, map(device.variable, islice(addresses, _NAMED_WORDS)))
    names = list(dict.fromkeys(named))[:_NAMED_VARIABLES]
    return f"; this depends on what earlier calls left in {' and '.join(names)}" if names else ""


class Walker:
    """A symbolic executor of one call at a time.

    By default every decision forks, and an unknown address picks from a table.
    """

    #: Whether paths may be told apart only by the shapes of their words, once there are too many.
    may_forget = True
    #: Whether a decision on the stream counts as one on a secret, unless it is shown to be harmless.
    judges_draws = False

    def __init__(self, device: SymbolicDevice, budget: Budget) -> None:
        self.device, self.budget, self.words = device, budget, device.instruction_set.words
        self.solver = Solver(self.words, budget)
        self.usage = Usage()
        self.gaps: dict[int, Gap] = {}
        #: Each branch with a way that it went, on any path.
        self.sides: set[tuple[int, int]] = set()
        #: The instructions that were run, on all paths.
        self.steps = 0
        self.memory: Memory
        marks = device.marks
        self._marked = {*marks.opening, *marks.closing, *marks.rounds, *marks.functions, *marks.setup}
        #: The start of each stretch of straight code that ends in a fork, and what forked last.
        self._forking_stretches: set[int] = set()
        self._last_fork: Gap | None = None
        #: Whether it has come to that.
        self.forgets = False
        #: The decisions on the stream alone, and those that count as decisions on a secret.
        self.drawn_sites: set[int] = set()
        self.harmful: set[int] = set()
        #: Whether the others go only the way that the path's model takes, as they do in one real call.
        self.samples_draws = False
        self._in_region = False
        #: Whether a register held the outcome of a test of the stream, and whether paths part at those too.
        self._has_counts = self._forks_on_counts = False

    def continue_from(self, surveyor: "Walker", samples_draws: bool) -> None:
        """Take over what a survey has learnt, in order to search real calls."""
        self.usage, self.harmful, self.samples_draws = surveyor.usage, surveyor.harmful, samples_draws

    # One call

    def follow(self, memory: Memory, facts: tuple[Fact, ...], model: Model, exhaustive: bool) -> list[State]:
        """The state at the end of each path. Unless `exhaustive`, there may be more paths than that."""
        self.memory = memory
        ends: list[State] = []
        #: The paths of this call that were given up.
        self.unfinished: list[State] = []
        #: The paths of this call that rejoined others, if their steps are listed.
        self.rejoined: list[State] = []
        self._visits = Visits(self.solver)
        self._in_region = False
        self._forks = 0
        self._first_budget = self.budget.left
        self._visited: set[Hashable] = set()
        start = State(self.device, facts, model)
        try:
            self._walk([start], ends, None)
            if exhaustive and self._finds_harm(ends):
                return self.follow(memory, facts, model, exhaustive)
        except TooManyPaths:
            counts_tries = self._counts_its_tries(ends)
            if exhaustive and self._changes_course(counts_tries):
                return self.follow(memory, facts, model, exhaustive)
            self._give_up(_COUNTED_TRIES if counts_tries else _TOO_MANY_PATHS)
        except OutOfBudget:
            self._give_up(TOO_MUCH)
        return ends

    def _finds_harm(self, ends: Sequence[State]) -> bool:
        """Look for one more decision on the stream that is not harmless."""
        site = self.judges_draws and harmful_decision(self.device, self.solver, self.memory, self.usage, ends)
        if site:
            self.harmful.add(site)
        return bool(site)

    def _changes_course(self, counts_tries: bool) -> bool:
        """After too many paths, choose another way to follow the call, if there is one."""
        if self._has_counts and not self._forks_on_counts:
            self._forks_on_counts = True
        elif self.judges_draws and self._visits.lasting - self.harmful:
            self.harmful |= self._visits.lasting
        elif self.may_forget and not counts_tries:  # a count is a number, and is not forgotten
            self.forgets = True
        else:
            return False
        return True

    def _counts_its_tries(self, ends: Sequence[State]) -> bool:
        """Whether the forks were one long chain of decisions on the stream, each with an end of its own."""
        tries = sum(fact.is_drawn for fact in self.unfinished[-1].facts)
        return min(tries, len(ends)) > MAX_FORKS // 2

    def _give_up(self, reason: str) -> None:
        """Note a gap at the last fork, which is the likeliest cause."""
        self.note((self._last_fork or Gap(self.unfinished[-1].address, ""))._replace(reason=reason))

    def note(self, gap: Gap) -> None:
        self.gaps.setdefault(gap.address, gap)

    def _walk(self, waiting: list[State], ends: list[State], region: _Region | None) -> None:
        """Follow the waiting paths and their forks, and add those that finish to `ends`."""
        while waiting:
            state = waiting.pop()
            self._in_region = region is not None
            try:
                self._advance(state, region)
                ends.append(state)
            except _Fork as fork:
                if fork.is_secret and region is None:
                    waiting += self._reunite(state, fork.states)
                    continue
                if fork.is_drawn:  # they take turns with all others, so that they rejoin them soon
                    waiting[:0] = fork.states
                    continue
                for forked in fork.states:
                    is_new = (forked.address, forked.answers[-1]) not in self.sides
                    if is_new or self.forgets:  # a side that no path has taken is followed first
                        waiting.append(forked)
                    else:
                        waiting.insert(0, forked)
            except Stop as stop:
                variables = kept_behind(*stop.words, *(fact.condition for fact in reversed(state.facts)))
                self.note(Gap(state.address, stop.reason, variables))
                self.unfinished.append(state)
            except _Covered:
                pass
            except (OutOfBudget, TooManyPaths):
                self.unfinished.append(state)
                raise

    def _advance(self, state: State, region: _Region | None) -> None:
        """Run to the end of the call or, in a region, to where its paths must have met."""
        device, step, budget = self.device, self.device.instruction_set.step, self.budget
        while True:
            if not isinstance(state.target, int):
                state.target = self.decide(state, state.target)
                state.answers, state.answered = [], 0
            target = state.target
            if not state.has_passed_marks:
                if region and self._is_meeting_point(state, target, region):
                    return
                if state.begins_stretch:
                    self._begin_stretch(state, target, region)
                if target in self._marked or device.marks.trigger or state.recorded_call:
                    self._pass_marks(state, target)
                state.has_passed_marks = True
            if target == device.stop:
                if state.routine + 1 == len(device.routines):
                    return
                state.routine += 1
                state.registers, state.flags = list(device.registers), list(device.flags)
                state.target = device.routines[state.routine]
                state.has_passed_marks = False
                continue
            if target in device.skipped and not state.recording:
                self.jump(state, self.words.bit_and(state.registers[LR], self.words.ones - 1))
                state.has_passed_marks = False
                continue
            if target not in device.flash:
                raise Stop(f"it may jump to {target:#010x}, which is no code")
            state.address = target
            budget.spend(1)
            self.steps += 1
            step(self, state)
            state.has_passed_marks = False
            if state.answers:
                state.answers, state.answered = [], 0

    def _records(self, state: State, address: int) -> bool:
        """Whether the instruction that comes next, at `address`, is in the window."""
        marks = self.device.marks
        if marks.trigger:
            return state.trigger_is_high
        if self._is_in_setup(state, address):
            return False
        if marks.functions:
            return address in marks.functions or self._stays_in_function(state, address)
        if marks.recorded_rounds and address in marks.rounds:
            return marks.recorded_rounds[0] <= state.round_marks + 1 <= marks.recorded_rounds[1]
        return address in marks.opening or (state.recording and address not in marks.closing)

    def _is_in_setup(self, state: State, address: int) -> bool:
        setup = self.device.marks.setup
        return address == setup[0] if address in setup else state.in_setup

    def _stays_in_function(self, state: State, address: int) -> bool:
        """Whether a recorded call goes on. One that it makes of itself has the same return address."""
        if state.recorded_call is None or address in self.device.marks.closing:
            return False
        returns_to, stack = state.recorded_call
        return address != returns_to or self._number_in(state, SP) < stack

    @staticmethod
    def _number_in(state: State, register: int) -> int:
        if not isinstance(word := state.registers[register], int):
            raise Stop("it is not known where the window's function returns", word)
        return word

    def _pass_function(self, state: State, address: int) -> None:
        if not self._stays_in_function(state, address):
            state.recorded_call = None
            if address in self.device.marks.functions:
                state.recorded_call = self._number_in(state, LR) & ~1, self._number_in(state, SP)

    def _pass_marks(self, state: State, address: int) -> None:
        was_recording = state.recording
        state.in_setup = self._is_in_setup(state, address)
        if self.device.marks.functions and not state.in_setup:
            self._pass_function(state, address)
        state.recording = self._records(state, address)
        if address in self.device.marks.rounds:
            state.round_marks += 1
        if state.recording and not was_recording:
            self.opened(state, address)

    def _begin_stretch(self, state: State, address: int, region: _Region | None) -> None:
        state.stretch, state.begins_stretch = address, False
        if self.forgets and address in self._forking_stretches:
            self.budget.spend(len(state.memory) // 4)
            visited = region.visited if region else self._visited
            outline = forget(self.words, state, region.origin if region else None)
            if outline in visited:
                raise _Covered
            visited.add(outline)

    # Paths that diverge at a secret outside the window

    def _is_meeting_point(self, state: State, address: int, region: _Region) -> bool:
        declassifies = region.meets_early and address in self.device.marks.declassifying
        return declassifies or address == self.device.stop or self._records(state, address)

    def _reunite(self, origin: State, diverged: list[State]) -> list[State]:
        """Follow the paths until they meet, and join them. What then differs between them is secret."""
        for meets_early in (True, False):
            ends: list[State] = []
            self._walk(diverged, ends, _Region(origin, set(), meets_early))
            if joined := self._joined_by_public_path(origin, ends):
                return joined
            groups = _grouped(ends, _position)
            if len(groups) <= 1:
                break
            diverged = ends
        joined = [merged(self.words, self.memory, origin, group, self.forgets) for group in groups]
        if len(joined) > 1:
            self.kept_apart(origin, joined[0].facts[-1].condition)
        else:
            for state in joined:  # between them, the paths cover every case
                state.facts, state.model = origin.facts, origin.model
        return joined

    def _joined_by_public_path(self, origin: State, ends: list[State]) -> list[State] | None:
        """If public values split the paths too, and alike whatever the secret, those are kept apart."""

        def public_facts(end: State) -> tuple[Word, ...]:
            return tuple(
                fact.condition for fact in end.facts[len(origin.facts) :] if not is_secret(fact.condition)
            )

        if self.forgets or not any(map(public_facts, ends)):
            return None
        joined = []
        for group in _grouped(ends, lambda end: (_position(end), public_facts(end))):
            state = merged(self.words, self.memory, origin, group, forgot=False)
            facts = (*origin.facts, *map(Fact, public_facts(group[0])))
            if self.solver.find(self.words.xor(state.facts[-1].condition, 1), facts, state.model):
                return None
            state.facts = facts
            joined.append(state)
        return joined

    # What an instruction asks

    def decide(self, state: State, word: Word) -> int:
        """The outcome of a branch's condition, or the target of a jump."""
        value = (
            word if isinstance(word, int) else self.fork(state, word, self.diverges_at_secret(state, word))
        )
        self.sides.add((state.address, value))
        return value

    def fork(self, state: State, word: Expr, is_secret: bool = False) -> int:
        """The word's value on this path. If it can have several, the path becomes as many."""
        if state.answered == len(state.answers):
            values = self.solver.values(word, state.facts, state.model, MAX_VALUES)
            if values is None:
                raise Stop(f"it depends on a word that may have over {MAX_VALUES} values", word)
            if len(values) > 1:
                self._count_fork(state, word, len(values))
                raise _Fork([self._assuming(state, word, *pair) for pair in values.items()], is_secret)
            state.answers += values
        state.answered += 1
        return state.answers[state.answered - 1]

    def drawn(self, state: State, word: Word) -> Word:
        """A condition or an address. If only the stream decides it, its value on this path."""
        if isinstance(word, int) or not self._is_up_to_stream(state, word):
            return word
        self._has_counts |= any(map(is_count, state.registers))
        if self._forks_on_counts:  # or code that counts accepted words with no branch is never alike
            for test in counted_tests(state):
                self._fork_on_stream(state, test)
        if state.facts and (last := state.facts[-1]).condition is self.words.equal(word, last.value):
            return last.value
        return self._fork_on_stream(state, word)

    def _fork_on_stream(self, state: State, word: Expr) -> Word:
        """The word's value if it has one, and the word itself if it has many. Otherwise the path forks."""
        if (values := self.solver.values(word, state.facts, state.model, _DRAWN_VALUES)) is None:
            return word
        if len(values) == 1:
            return next(iter(values))
        self.drawn_sites.add(state.address)
        if self.samples_draws:
            value = state.model.value(word)
            state.facts = (*state.facts, self._fact(state, word, value, is_drawn=True))
            return value
        replace_decided(state, self.solver)
        self.budget.spend(len(state.memory) // _WORDS_PER_INSTRUCTION)
        if self._visits.rejoins(state, self.remembered(state)):
            self._forks -= 1
            if state.steps:
                self.rejoined.append(state)
            raise _Covered
        self._count_fork(state, word, len(values))
        order = self._visits.rarest_first(state.address, word, values)
        sides = [self._assuming(state, word, value, values[value], is_drawn=True) for value in order]
        for side in sides:
            side.answers = []  # the words that they answered may now be numbers
            replace_decided(side, self.solver)
        raise _Fork(sides, is_secret=False, is_drawn=True)

    def _is_up_to_stream(self, state: State, word: Expr) -> bool:
        """Whether it depends on no secret but this call's stream, where paths can still be compared."""
        if not state.drawn or self.forgets or self._in_region or state.address in self.harmful:
            return False
        return is_drawn(word) and min(stream_bits(word), default=0) >= first_bit(self.memory.call, 0)

    def _fact(self, state: State, word: Expr, value: int, is_drawn: bool) -> Fact:
        horizon = first_bit(self.memory.call, 4 * state.drawn)
        return Fact(self.words.equal(word, value), state.address, value, horizon, is_drawn)

    def _count_fork(self, state: State, word: Expr, ways: int) -> None:
        self._forking_stretches.add(state.stretch)
        self._forks += ways - 1
        if not self._last_fork or self._last_fork.address != state.address:
            self._last_fork = Gap(state.address, "", kept_behind(word))
        self.budget.spend(ways * (len(state.memory) + len(state.steps)) // 100)
        is_long = self._forks > _FEW_FORKS and self._first_budget - self.budget.left > _LONG_CALL
        if not self.forgets and (self._forks > MAX_FORKS or is_long):
            raise TooManyPaths

    def _assuming(self, state: State, word: Expr, value: int, model: Model, is_drawn: bool = False) -> State:
        other = state.copy()
        other.facts = (*state.facts, self._fact(state, word, value, is_drawn))
        other.model = model
        other.answers, other.answered = [*state.answers, value], 0
        return other

    def locate(self, state: State, address: Word, size: int, stores: bool) -> MemoryPlace:
        """Where `size` bytes are about to be loaded or stored."""
        if isinstance(address, int):
            if not self.memory.allows(address, size, stores):
                raise Stop(f"it may {'write' if stores else 'read'} {address:#010x}, which is out of bounds")
            return MemoryPlace(address)
        candidates = self._candidates(state, address, MAX_STORED if stores else MAX_LOADED, stores)
        self.budget.spend(len(candidates))
        if wrong := [at for at in candidates if not self.memory.allows(at, size, stores)]:
            raise Stop(
                f"it may {'write' if stores else 'read'} {wrong[0]:#010x}, which is out of bounds", address
            )
        return MemoryPlace(address, tuple(candidates))

    def _candidates(self, state: State, address: Expr, most: int, stores: bool) -> Sequence[int]:
        """Every address that the word may be. In RAM, no more than those: a neighbour may be a secret."""
        stride = address.unknown & -address.unknown  # its lowest unknown bit
        lowest, highest = self.words.span(address)
        is_index = address.op == "add" and isinstance(address.operands[1], int)
        is_small = highest - lowest < most * stride
        is_constant = not stores and lowest in self.device.flash and highest in self.device.flash
        if not (is_small and (is_constant or (is_index and not state.facts))):
            if few := self.solver.values(address, state.facts, state.model, _FEW_ADDRESSES):
                return sorted(few)
            if not (is_small and self._reaches(state, address, lowest, highest)):
                if not (bounds := self.solver.bounds(address, state.facts, state.model, most * stride - 1)):
                    raise Stop("its address is not known", address)
                lowest, highest = bounds
        return [at for at in range(lowest, highest + 1, stride) if (at & ~address.unknown) == address.value]

    def _reaches(self, state: State, address: Expr, *values: int) -> bool:
        return all(self.solver.find(self.words.equal(address, at), state.facts, state.model) for at in values)

    def jump(self, state: State, target: Word, returns_to: int | None = None) -> None:
        """Go to `target`. A call gives the address that it returns to."""
        state.target, state.begins_stretch = target, True
        if returns_to is not None:
            state.callers = (*state.callers, (state.address, returns_to))
        elif state.callers and state.callers[-1][1] == target:
            state.callers = state.callers[:-1]

    def declassify(self, state: State, word: Word) -> Word:
        state.declassified = (*state.declassified, word)
        return self.words.declassify(word)

    def step_of(self, state: State, op: DecodedInstruction, place: MemoryPlace | None) -> Step:
        return Step(
            address=state.address,
            op=op,
            registers=tuple(state.registers),
            in_it_block=bool(state.if_then),
            recorded=state.recording,
            round_marks=state.round_marks,
            declassifies=state.address in self.device.marks.declassifying,
            place=place,
        )

    # What subclasses change

    def diverges_at_secret(self, state: State, word: Expr) -> bool:
        """Whether the paths that diverge at a branch on this word are to be joined again."""
        return False

    def remembered(self, state: State) -> Sequence[Word]:
        """What else must be alike for one path to rejoin another, such as the latches of a leakage model."""
        return ()

    def kept_apart(self, origin: State, first_way: Word) -> None:
        """The paths from a secret decision do not meet. `first_way` is the condition of some that do."""

    def predicate(self, state: State, condition: Word, is_slow: bool) -> Word:
        """The condition of an instruction that is no branch. A slow one needs a number."""
        return self.decide(state, condition) if is_slow or not is_secret(condition) else condition

    def timed(self, state: State, operands: Iterable[Word]) -> None:
        """The instruction takes a time that depends on these."""

    def combining(self, state: State, numbers: Sequence[int | None], is_logic: bool) -> None:
        """The instruction gates, multiplies or shifts one of these registers by another."""

    def running(self, state: State, op: DecodedInstruction, place: MemoryPlace | None = None) -> None:
        """The instruction has made its decisions, and is about to change the state."""

    def opened(self, state: State, address: int) -> None:
        """The window opens at that address."""
