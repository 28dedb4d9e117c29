"""The paths that the verifier checks, as lists of steps in which every address is a number."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ...core.isa.instruction import DecodedInstruction
from ...core.symbolic.calls import Call, Survey, is_possible
from ...core.symbolic.device import MemoryPlace, State, Step, SymbolicDevice
from ...core.symbolic.walker import Stop, Walker, kept_behind
from ...core.symbolic.words import Expr, Shape, Word, is_secret, shape_of


class Lister(Walker):
    """A walker that lists a path's steps up to the first thing that a share decides.

    The window may not lie past that.
    """

    may_forget = False

    def _unlist(self, state: State, what: str) -> None:
        if state.recording:
            raise Stop(f"{what} depends on a share")
        if state.is_listed:
            state.unlisted_from = dict(state.memory)

    def running(self, state: State, op: DecodedInstruction, place: MemoryPlace | None = None) -> None:
        if state.is_listed:
            state.steps.append(self.step_of(state, op, place))

    def opened(self, state: State, address: int) -> None:
        if not state.is_listed:
            state.address = state.steps[-1].address
            raise Stop("a branch or an address before the window depends on a share")

    def diverges_at_secret(self, state: State, word: Expr) -> bool:
        if word.secret:
            self._unlist(state, "a branch")
        return bool(word.secret)

    def predicate(self, state: State, condition: Word, is_slow: bool) -> Word:
        if is_secret(condition):
            self._unlist(state, "a condition")
        return super().predicate(state, condition, is_slow)

    def locate(self, state: State, address: Word, size: int, stores: bool) -> MemoryPlace:
        if is_secret(address):
            self._unlist(state, "an address")
        place = super().locate(state, address, size, stores)
        if isinstance(address, int) or not state.is_listed:
            return place
        words = {at & ~3 for first in place.candidates for at in range(first, first + size)}
        if stores or any(is_secret(self.memory.word(state, at)) for at in words):
            return MemoryPlace(self.fork(state, address))
        return place  # a public table

    def combining(self, state: State, numbers: Sequence[int | None], is_logic: bool) -> None:
        """A share can be shifted or multiplied only by a number."""
        words = {number: state.registers[number] for number in numbers if number is not None}
        if not is_logic and state.is_listed and any(map(is_secret, words.values())):
            values = {
                number: self.fork(state, word)
                for number, word in words.items()
                if isinstance(word, Expr) and not word.secret
            }
            for number, value in values.items():
                state.registers[number] = value


@dataclass(frozen=True, eq=False)
class CallPath:
    """One way through a call. `found` gives the shape of any aligned word as the call finds it."""

    call: Call
    state: State
    found: Callable[[int], Shape]
    #: Whether the call was followed to its end, though its last steps may not be listed.
    has_ended: bool

    @property
    def steps(self) -> Sequence[Step]:
        return self.state.steps

    @property
    def is_real(self) -> bool:
        """Whether some inputs are known to take it."""
        return self.call.is_real and is_possible(self.state)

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
    ]
