"""The paths that the verifier checks, as lists of steps in which every address is a number."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ....core.isa.dataflow import transferred
from ....core.isa.instruction import MULTIPLE_TRANSFERS, DecodedInstruction
from ....core.symbolic.calls import Call, Survey, is_possible
from ....core.symbolic.device import STREAM, MemoryPlace, State, Step, SymbolicDevice
from ....core.symbolic.solving import Budget
from ....core.symbolic.walker import Stop, Walker, kept_behind
from ....core.symbolic.words import Expr, Shape, Word, behind, is_secret, shape_of


def _operands(op: DecodedInstruction) -> list[int | None]:
    return [op.rd, op.rn, op.rm, op.ra, *(transferred(op) if op.kind in MULTIPLE_TRANSFERS else ())]


class Lister(Walker):
    """A walker that lists a path's steps up to the first branch that a share decides.

    The window may not lie past that.
    """

    may_forget = False
    #: Whether a share decides if the current instruction runs.
    _is_predicated = False

    def __init__(self, device: SymbolicDevice, budget: Budget) -> None:
        super().__init__(device, budget)
        #: The instructions in the window whose time depends on a share.
        self.timed_by_shares: set[int] = set()

    def _unlist(self, state: State, what: str) -> None:
        if state.recording:
            raise Stop(f"{what} depends on a share")
        if state.is_listed:
            state.unlisted_from = dict(state.memory)

    def running(self, state: State, op: DecodedInstruction, place: MemoryPlace | None = None) -> None:
        if state.is_listed:
            step = self.step_of(state, op, place)
            state.steps.append(step._replace(predicate=state.if_then >> 4) if self._is_predicated else step)
            form = op.kind, op.operation, op.shift, *(number is None for number in _operands(op)[:4])
            state.last_steps[form] = len(state.steps) - 1, self._memory_met(state, op, place)
        self._is_predicated = False

    def _memory_met(
        self, state: State, op: DecodedInstruction, place: MemoryPlace | None
    ) -> tuple[Word, ...]:
        """The whole words that a load or a store is about to put on the bus."""
        if place is None or not isinstance(place.address, int) or place.address not in self.device.ram:
            return ()
        stop = place.address + (op.width or 4) * len(transferred(op))
        return tuple(self.memory.word(state, at) for at in range(place.address & ~3, stop, 4))

    def remembered(self, state: State) -> Sequence[Word]:
        """A latch holds an operand or a result of the last instruction of some form, whatever the model."""
        words: list[Word] = []
        for number, memory in sorted(state.last_steps.values(), key=lambda last: last[0]):
            step = state.steps[number]
            after = state.steps[number + 1].registers if number + 1 < len(state.steps) else state.registers
            numbers = [register for register in _operands(step.op) if register is not None]
            words += step.op.kind, step.op.operation or 0, step.op.immediate, *memory
            words += (registers[register] for registers in (step.registers, after) for register in numbers)
        return words

    def opened(self, state: State, address: int) -> None:
        if not state.is_listed:
            state.address = state.steps[-1].address
            raise Stop("a branch before the window depends on a share")

    def diverges_at_secret(self, state: State, word: Expr) -> bool:
        if word.secret:
            self._unlist(state, "a branch")
        return bool(word.secret)

    def predicate(self, state: State, condition: Word, is_slow: bool) -> Word:
        if is_secret(condition) and is_slow:
            self._unlist(state, "a condition")
        runs = super().predicate(state, condition, is_slow)
        self._is_predicated = isinstance(runs, Expr)
        return runs

    def timed(self, state: State, operands: Iterable[Word]) -> None:
        """A time that tells of one share moves the later samples, which may tell of the other."""
        if state.recording and any(map(is_secret, operands)):
            self.timed_by_shares.add(state.address)

    def locate(self, state: State, address: Word, size: int, stores: bool) -> MemoryPlace:
        place = super().locate(state, address, size, stores)
        if isinstance(address, int) or address.secret or not state.is_listed:
            return place
        words = {at & ~3 for first in place.candidates for at in range(first, first + size)}
        if stores or any(is_secret(self.memory.word(state, at)) for at in words):
            return MemoryPlace(self.fork(state, address))
        return place  # a public table


@dataclass(frozen=True, eq=False)
class CallPath:
    """One way through a call. `found` gives the shape of any aligned word as the call finds it."""

    call: Call
    state: State
    found: Callable[[int], Shape]
    #: Whether the call was followed to its end, though its last steps may not be listed.
    has_ended: bool
    #: Whether it stops at a branch on the stream, from which another path goes on for it.
    has_rejoined: bool = False

    @property
    def steps(self) -> Sequence[Step]:
        return self.state.steps

    @property
    def is_real(self) -> bool:
        """Whether some inputs are known to take it."""
        return self.call.is_real and is_possible(self.state)

    @property
    def tested_draws(self) -> set[int]:
        """The numbers of the words of the stream that its conditions say something about."""
        conditions = (fact.condition for fact in self.state.facts if is_secret(fact.condition))
        variables = (source.detail for source in behind(*conditions) if source.op == "variable")
        return {variable.offset // 4 for variable in variables if variable.buffer == STREAM}

    @property
    def variables(self) -> tuple[int, ...]:
        """The words, left by earlier calls, that lead to it."""
        return kept_behind(*(fact.condition for fact in self.state.facts))


def paths_of(call: Call, device: SymbolicDevice, survey: Survey | None = None) -> list[CallPath]:
    """Every path of a call. With a survey, words that it never reads may be as any call leaves them."""
    leftovers: Mapping[int, Shape] = survey.leftovers if survey else {}

    def found(address: int) -> Shape:
        if address in device.renewed:
            return Shape(device.word(address))
        kept = shape_of(call.memory.kept.get(address, device.word(address)))
        if survey is None or address not in leftovers:
            return kept
        return leftovers[address].with_bits(survey.live.get(address, 0), kept)

    return [
        *(CallPath(call, end, found, has_ended=True) for end in call.ends),
        *(CallPath(call, state, found, has_ended=False) for state in call.unfinished),
        *(CallPath(call, state, found, has_ended=False, has_rejoined=True) for state in call.rejoined),
    ]
