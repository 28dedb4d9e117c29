"""Paths that part at a decision on the random stream alone, as in rejection sampling.

A path that comes to such a decision in a state that an earlier path has had there *rejoins* it, and ends.
So a loop that draws until it accepts a word has few paths. A decision is *harmless* if the paths from it
compute the same from the secrets and leave the same results. Its outcome then tells nothing of any mask.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple, TypeGuard

from ..isa.instruction import TRANSFERS, Alu, DecodedInstruction, Kind, Shift
from .device import State, SymbolicDevice
from .memory import Memory, Usage
from .origins import is_drawn, origin_of, stream_bits
from .renaming import common_facts, stands_for
from .solving import Fact, Model, Solver
from .words import Expr, Word, behind, shape_of

#: So many states are kept for later paths to rejoin. Paths advance in turns, so they rejoin recent ones.
_KEPT_VISITS = 256
#: So many random models tell which outcome of a decision is the usual one.
_TRIED_MODELS = 32
#: A word is looked into this far before the solver is asked about it.
_NEAR_EXPRESSIONS = 16


class _Visit(NamedTuple):
    """A state at a decision: all of it that is no expression, and then its expressions."""

    outline: tuple[object, ...]
    words: list[Word]
    facts: tuple[Fact, ...]


def _visit(state: State, remembered: Sequence[Word]) -> _Visit:
    addresses = sorted(state.memory)
    words = [
        *state.registers,
        *map(state.flag, range(len(state.flags))),
        state.uses,
        *state.declassified,
        *remembered,
        *map(state.memory.__getitem__, addresses),
    ]
    place = state.address, state.if_then, state.routine, state.callers, state.recorded_call
    window = state.recording, state.trigger_is_high, state.round_marks, state.is_listed
    numbers = tuple([word if isinstance(word, int) else None for word in words])
    outline = place, window, len(state.declassified), numbers, addresses, state.written.copy()
    return _Visit(outline, [word for word in words if not isinstance(word, int)], state.facts)


class Visits:
    """The latest states in which paths came to a decision on the stream."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._outcomes: dict[int, Counter[int]] = {}
        self._visits = deque[_Visit](maxlen=_KEPT_VISITS)
        #: The decisions whose two sides were seen to meet again at once, with a difference in their data.
        self.lasting: set[int] = set()

    def rarest_first(self, address: int, word: Expr, values: Iterable[int]) -> list[int]:
        """The outcomes of a decision, in the order in which their paths are to wait.

        The last runs first. If that is the usual one, paths that meet parted only just before, and there is
        little to compare.
        """
        if address not in self._outcomes:
            models = (Model(self._solver.words, seed=seed) for seed in range(_TRIED_MODELS))
            self._outcomes[address] = Counter(model.value(word) for model in models)
        return sorted(values, key=self._outcomes[address].__getitem__)

    def rejoins(self, state: State, remembered: Sequence[Word]) -> bool:
        """Whether an earlier state stands for this one. If none does, it is added."""
        visit = _visit(state, remembered)
        for earlier in reversed(self._visits):
            if earlier.outline != visit.outline:
                continue
            if stands_for(
                self._solver, earlier.facts, visit.facts, zip(earlier.words, visit.words, strict=True)
            ):
                return True
            common = common_facts(earlier.facts, visit.facts)
            if len(earlier.facts) == len(visit.facts) == common + 1 and visit.facts[-1].is_drawn:
                self.lasting.add(visit.facts[-1].address)
        self._visits.append(visit)
        return False


def is_count(word: Word) -> TypeGuard[Expr]:
    """Whether it may count accepted words: it is made from comparisons of the stream, and no other secret."""
    return is_drawn(word) and origin_of(word).has_test


def counted_tests(state: State) -> list[Expr]:
    """The single tests of the stream that went into the registers' counts, the earliest first."""
    tests: dict[frozenset[int], Expr] = {}
    for word in behind(*filter(is_count, state.registers)):
        if word.unknown == 1 and is_count(word):
            tests.setdefault(frozenset(stream_bits(word)), word)
    return [tests[bits] for bits in sorted(tests, key=max) if not any(other < bits for other in tests)]


def _follows_from(word: Word, fact: Fact) -> bool:
    """Whether a word is made only of numbers and of the word that a fork decided, or of its inverse."""
    assert isinstance(fact.condition, Expr)
    decided = fact.condition.operands[0]
    while isinstance(decided, Expr) and decided.op == "xor" and isinstance(decided.operands[1], int):
        decided = decided.operands[0]

    def still_open(words: Iterable[Word]) -> list[Expr]:
        return [one for one in words if isinstance(one, Expr) and one is not decided]

    pending = still_open([word])
    for _ in range(_NEAR_EXPRESSIONS):
        if not pending:
            return True
        top = pending.pop()
        if top.op == "variable":
            break
        pending += still_open(top.operands)
    return False


def replace_decided(state: State, solver: Solver) -> None:
    """Put numbers for the words that the latest decision leaves one value, such as a count."""
    if not state.facts or not state.facts[-1].is_drawn:
        return
    last = state.facts[-1]
    since = min(stream_bits(last.condition), default=0)

    def decided(word: Word) -> Word:
        if is_count(word) and origin_of(word).latest >= since:
            if _follows_from(word, last) and state.model.value(last.condition):
                return state.model.value(word)
            return state.model.value(word) if solver.values(word, state.facts, state.model, most=1) else word
        return word

    state.registers = list(map(decided, state.registers))
    for address, word in state.memory.items():
        if not isinstance(word, int) and (word.origin or origin_of(word)).has_test:
            state.memory[address] = decided(word)


def with_uses(uses: Word, *words: Word) -> Word:
    """`State.uses` with more words. It is no number, only a record that can be compared as words are."""
    return Expr("uses", (uses, *words), 0, 1, 1)


def note_use(state: State, op: DecodedInstruction) -> None:
    """Record an instruction that is about to compute on a secret. Copying one is no use of it."""
    is_copy = op.kind == Kind.MOVE_PAIR or (op.operation == Alu.MOV and op.shift == Shift.NONE)
    if is_copy or op.kind in TRANSFERS:
        return
    operands = [state.registers[number] for number in (op.rn, op.rm, op.ra) if number is not None]
    if any(shape_of(word).secret and origin_of(word).is_given for word in operands):
        state.uses = with_uses(state.uses, op.kind, op.operation or 0, op.immediate, *operands)


def _other_decisions(facts: Sequence[Fact]) -> Iterator[tuple[int, int]]:
    return ((fact.address, fact.value) for fact in facts if not fact.is_drawn)


def differ_only_in_draws(first: State, second: State) -> bool:
    """Whether two paths parted at the stream, and no other decision went one way on one and not the other."""
    common = common_facts(first.facts, second.facts)
    own = first.facts[common:], second.facts[common:]
    if not (own[0] and own[0][0].is_drawn):
        return False
    for one, other in zip(_other_decisions(own[0]), _other_decisions(own[1]), strict=False):
        if one != other:
            return one[0] != other[0]
    return True


def harmful_decision(
    device: SymbolicDevice, solver: Solver, memory: Memory, usage: Usage, ends: Sequence[State]
) -> int | None:
    """The address of a decision on the stream that is not harmless, or None if all are."""
    if not any(fact.is_drawn and shape_of(fact.condition).secret for end in ends for fact in end.facts):
        return None
    live = usage.live()

    def are_alike(first: State, second: State) -> bool:
        results = (at for at in {*first.memory, *second.memory} if at not in device.stack or at in live)
        pairs = [(memory.word(first, at), memory.word(second, at)) for at in results]
        pairs.append((first.uses, second.uses))
        return stands_for(solver, first.facts, second.facts, pairs) or stands_for(
            solver, second.facts, first.facts, (pair[::-1] for pair in pairs)
        )

    # The paths that parted last differ in the fewest decisions.
    siblings = [pair for pair in combinations(ends, 2) if differ_only_in_draws(*pair)]
    for first, second in sorted(siblings, key=lambda pair: -common_facts(pair[0].facts, pair[1].facts)):
        if not are_alike(first, second):
            return first.facts[common_facts(first.facts, second.facts)].address
    return None
